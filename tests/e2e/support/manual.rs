//! Lets tests follow the manual.

use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Output, Process, TempDir, finish, wait_until};

pub fn project_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn project_text(path: &str) -> String {
    std::fs::read_to_string(project_file(path)).unwrap()
}

/// The page's code blocks in `language`, from the line `heading` on.
pub fn blocks(page: &str, heading: &str, language: &str) -> Vec<String> {
    let text = project_text(page);
    let (_, rest) = text.split_once(&format!("{heading}\n")).expect("no such heading");
    fenced(rest).filter(|block| block.0 == language).map(|block| block.1.into()).collect()
}

/// The code blocks in `text`, each as its language and its code.
pub fn fenced(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

/// It stops at the first command that fails.
pub fn shell(script: &str, dir: &TempDir) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(dir.path("")).env("no_proxy", "*");
    shell
}

pub fn run_shell(script: &str, dir: &TempDir) -> Output {
    finish(&mut shell(script, dir))
}

/// Starts HAProxy or nginx, and waits until it listens at `address`.
pub fn start_front_proxy(command: &str, address: SocketAddr, dir: &TempDir) -> Process {
    let proxy = Process::start(&mut shell(&format!("PATH=$PATH:/usr/sbin; exec {command}"), dir));
    wait_until("the proxy listens", || {
        assert!(!proxy.has_exited(), "{}", proxy.stderr());
        TcpStream::connect(address).is_ok()
    });
    proxy
}
