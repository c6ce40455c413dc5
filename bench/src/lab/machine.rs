//! The machine's cores, and the processes that one run pins to them.

use std::cell::Cell;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tempfile::TempDir;

use crate::launch::{Group, Process, until};

#[derive(Clone, Copy, Default)]
pub enum Core {
    #[default]
    Server,
    Client,
    Any,
}

pub struct Lab {
    /// The binary to measure, if not this one.
    pub(super) roost: Option<PathBuf>,
    /// The cores that this process may use. The client gets the first and the server the last,
    /// which are seldom two threads of one physical core.
    pub(super) cores: Vec<usize>,
    pub(super) group: Group,
    names_given: Cell<usize>,
}

/// A process that listens on a Unix socket.
pub struct Server {
    pub process: Process,
    pub socket: String,
}

impl Server {
    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn address(&self) -> String {
        format!("unix:{}", self.socket)
    }
}

impl Lab {
    /// Names are unique only within a lab, so each needs a folder of its own.
    pub fn new(roost: Option<PathBuf>, folder: &TempDir) -> Result<Self> {
        let allowed = sched_getaffinity(None)?;
        let cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect();
        let lab =
            Self { roost, cores, group: Group::new(folder.path())?, names_given: Cell::new(0) };
        lab.pin_to(Core::Client)?;
        Ok(lab)
    }

    pub fn core_ids(&self, core: Core) -> &[usize] {
        match core {
            Core::Client => &self.cores[..1],
            Core::Server => &self.cores[self.cores.len() - 1..],
            Core::Any => &self.cores,
        }
    }

    /// Pins this thread, and with it the threads and processes that it starts.
    pub fn pin_to(&self, core: Core) -> Result<()> {
        let mut set = CpuSet::new();
        self.core_ids(core).iter().for_each(|&number| set.set(number));
        sched_setaffinity(None, &set).context("cannot pin to a core")
    }

    /// Returns a name that no other process or file of this run has.
    pub fn name(&self, kind: &str) -> String {
        format!("{kind}-{}", self.names_given.replace(self.names_given.get() + 1))
    }

    pub fn path(&self, name: &str, extension: &str) -> String {
        self.group.folder().join(format!("{name}.{extension}")).display().to_string()
    }

    pub fn write(&self, name: &str, extension: &str, text: &str) -> Result<String> {
        let path = self.path(name, extension);
        std::fs::write(&path, text)?;
        Ok(path)
    }

    pub fn spawn(&self, name: &str, core: Core, command: &mut Command) -> Result<Process> {
        self.start_on(core, || self.group.spawn(name, command))
    }

    /// The threads and processes that `start` makes stay on `core`.
    pub fn start_on<T>(&self, core: Core, start: impl FnOnce() -> Result<T>) -> Result<T> {
        self.pin_to(core)?;
        let started = start();
        self.pin_to(Core::Client)?;
        started
    }

    /// Starts a process that is to listen on `NAME.sock`, and waits until it does.
    pub(super) async fn serve(
        &self,
        name: &str,
        core: Core,
        command: &mut Command,
    ) -> Result<Server> {
        let (mut process, socket) = (self.spawn(name, core, command)?, self.path(name, "sock"));
        until(&format!("{name} to listen"), Duration::from_millis(5), async || {
            process.ensure_running()?;
            Ok(UnixStream::connect(&socket).ok())
        })
        .await?;
        Ok(Server { process, socket })
    }

    pub fn roost_path(&self) -> Option<PathBuf> {
        self.roost.clone().or_else(|| std::env::current_exe().ok())
    }
}

/// Searches the PATH and /usr/sbin, where Debian puts haproxy and which only root has on it.
pub(super) fn find_all(program: &str) -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
    folders.map(|folder| folder.join(program)).filter(|path| path.is_file()).collect()
}

pub fn find_program(program: &str) -> Option<PathBuf> {
    find_all(program).into_iter().next()
}

pub fn command(program: &str) -> Result<Command> {
    Ok(Command::new(
        find_program(program).with_context(|| format!("{program} is not on the PATH"))?,
    ))
}
