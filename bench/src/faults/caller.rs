//! Finds out which process has opened a connection on loopback. Nothing that it sends tells a node
//! from a router.

use std::io;
use std::net::SocketAddr;
use std::path::Path;

/// Returns whether one of `processes` holds the end at `from` of a connection to `to`.
pub fn is_among(processes: &[u32], from: SocketAddr, to: SocketAddr) -> io::Result<bool> {
    let [from, to] = [from, to].map(|address| format!(":{:04X}", address.port()));
    let table = std::fs::read_to_string("/proc/net/tcp")?;
    let socket = table.lines().find_map(|line| {
        let [_, local, remote, _, _, _, _, _, _, inode, ..] =
            Vec::from_iter(line.split_whitespace())[..]
        else {
            return None;
        };
        (local.ends_with(&from) && remote.ends_with(&to)).then(|| format!("socket:[{inode}]"))
    });
    Ok(socket.is_some_and(|socket| processes.iter().any(|&id| holds(id, Path::new(&socket)))))
}

/// A process that has ended holds nothing.
fn holds(process: u32, file: &Path) -> bool {
    let mut open = std::fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten();
    open.any(|entry| std::fs::read_link(entry.path()).is_ok_and(|target| target == file))
}
