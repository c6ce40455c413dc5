//! A Unix socket as a source. A writer that closes its side is told how its lines fared.

use std::io::ErrorKind::{ConnectionRefused, Interrupted, WouldBlock};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::thread::{self, ScopedJoinHandle};
use std::time::Duration;

use roost_model::random_u64;

use super::POLL_EVERY;
use super::lines::Lines;
use super::publisher::Publisher;

/// Further ones wait to be accepted.
const MAX_CONNECTIONS: usize = 64;
const READ_BYTES: usize = 256 << 10;
const POLL_FOR_STOP_EVERY: Duration = Duration::from_millis(250);

/// It replaces a socket that nobody listens on.
pub(super) fn bind(path: &Path) -> io::Result<UnixListener> {
    let is_socket = path.symlink_metadata().is_ok_and(|it| it.file_type().is_socket());
    if is_socket && UnixStream::connect(path).is_err_and(|it| it.kind() == ConnectionRefused) {
        std::fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)?;
    listener.set_nonblocking(true).map(|()| listener)
}

pub(super) fn serve(listener: &UnixListener, path: &Path, publisher: &Publisher) {
    thread::scope(|scope| {
        let mut readers: Vec<ScopedJoinHandle<_>> = Vec::new();
        while !publisher.is_stopping() {
            readers.retain(|reader| !reader.is_finished());
            match (readers.len() < MAX_CONNECTIONS).then(|| listener.accept()) {
                Some(Ok((stream, _))) => readers
                    .extend(thread::Builder::new().spawn_scoped(scope, || read(stream, publisher))),
                _ => thread::sleep(POLL_EVERY),
            }
        }
        let _ = std::fs::remove_file(path);
    });
}

/// It reads no faster than the log takes events, so a writer is held back.
fn read(mut stream: UnixStream, publisher: &Publisher) -> io::Result<()> {
    stream.set_read_timeout(Some(POLL_FOR_STOP_EVERY))?;
    stream.set_write_timeout(Some(POLL_FOR_STOP_EVERY))?;
    let (mut lines, mut buffer, id_prefix) =
        (Lines::from_offset(0, &[]), vec![0; READ_BYTES], random_u64());
    let (mut last_slot, mut total, mut set_aside, mut is_cut_off) = (None, 0, 0, false);
    loop {
        if publisher.is_stopping() && !std::mem::replace(&mut is_cut_off, true) {
            // What was written can still be read, and a further write fails.
            stream.shutdown(std::net::Shutdown::Read)?;
        }
        let count = match stream.read(&mut buffer) {
            Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => continue,
            read => read?,
        };
        let some =
            if count == 0 { Vec::from_iter(lines.finish()) } else { lines.feed(&buffer[..count]) };
        let slot = publisher.pick_slot(last_slot);
        last_slot = Some(slot);
        let bad = publisher.send(&some, id_prefix, slot)?;
        (total, set_aside) = (total + some.len(), set_aside + bad);
        if count == 0 {
            // In one piece, for a writer that reads once.
            let reply =
                serde_json::json!({ "accepted": total - set_aside, "set_aside": set_aside });
            return stream.write_all(format!("{reply}\n").as_bytes());
        }
    }
}
