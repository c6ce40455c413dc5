//! Child processes that never outlive the harness.

use std::fs::{File, OpenOptions};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use super::wait::{STEP_TIMEOUT, until_within};

/// Starts processes in a group of their own, with their output in one folder.
///
/// The group's leader is a shell that kills the group when its input closes. That covers the ends
/// that run no destructor: an abort, or `kill -9` of the harness.
pub struct Group {
    leader: Child,
    folder: PathBuf,
}

impl Group {
    pub fn new(folder: &Path) -> Result<Self> {
        let leader = Command::new("sh")
            .args(["-c", "trap '' HUP; read -r _; kill -s KILL 0"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .process_group(0)
            .spawn();
        Ok(Self { leader: leader.context("cannot start sh")?, folder: folder.into() })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        let [output, log] =
            ["out", "log"].map(|extension| self.folder.join(format!("{name}.{extension}")));
        command
            .stdin(Stdio::null())
            .stdout(File::create(&output)?)
            .stderr(OpenOptions::new().create(true).append(true).open(&log)?)
            .process_group(i32::try_from(self.leader.id())?);
        let child = command.spawn();
        let child =
            child.with_context(|| format!("cannot run {}", command.get_program().display()))?;
        Ok(Process { name: name.into(), child, output, log })
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // Waiting closes the leader's input first.
        let _ = self.leader.wait();
    }
}

/// A child process, which is killed with SIGKILL when dropped.
pub struct Process {
    pub name: String,
    child: Child,
    output: PathBuf,
    log: PathBuf,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        // The id of a process that has been waited for may be another's by now.
        self.ensure_running()?;
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// Sends SIGSTOP, and waits until every thread has stopped.
    pub fn pause(&mut self) -> Result<()> {
        self.signal(Signal::STOP)?;
        let changes = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&self.child)), changes)?;
        self.ensure_running()
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!(self.exit_message(status)),
            None => Ok(()),
        }
    }

    fn exit_message(&self, status: ExitStatus) -> String {
        let log = std::fs::read(&self.log).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().filter(|line| !line.is_empty()).collect();
        let extension = lines[lines.len().saturating_sub(3)..].join(" | ");
        format!("{} ended with {status}; its log ends: {extension}", self.name)
    }

    /// Waits for the line of JSON that a Roost process prints when it is ready.
    pub async fn ready_line(&mut self) -> Result<serde_json::Value> {
        self.ready_line_within(STEP_TIMEOUT).await
    }

    pub async fn ready_line_within(&mut self, timeout: Duration) -> Result<serde_json::Value> {
        let what = format!("{} to be ready", self.name);
        until_within(timeout, &what, Duration::from_millis(2), async || {
            self.ensure_running()?;
            let output = std::fs::read_to_string(&self.output)?;
            let Some((line, _)) = output.split_once('\n') else { return Ok(None) };
            Ok(Some(serde_json::from_str(line).context("the ready line is not JSON")?))
        })
        .await
    }

    /// Waits for a successful exit, and gives what the process printed.
    pub async fn finish(&mut self) -> Result<String> {
        self.finish_within(STEP_TIMEOUT).await
    }

    pub async fn finish_within(&mut self, timeout: Duration) -> Result<String> {
        let what = format!("{} to exit", self.name);
        let status = until_within(timeout, &what, Duration::from_millis(2), async || {
            Ok(self.child.try_wait()?)
        });
        let status = status.await?;
        ensure!(status.success(), self.exit_message(status));
        Ok(std::fs::read_to_string(&self.output)?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_stopped_child_ends_with_the_group_though_it_is_never_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let group = Group::new(folder.path()).unwrap();
        let mut sleeper = group.spawn("sleeper", Command::new("sleep").arg("600")).unwrap();
        sleeper.pause().unwrap();
        drop(group);
        assert!(sleeper.finish().await.unwrap_err().to_string().contains("SIGKILL"));
    }

    #[tokio::test]
    async fn a_process_that_fails_to_start_is_explained_by_its_log() {
        let folder = tempfile::tempdir().unwrap();
        let group = Group::new(folder.path()).unwrap();
        let script = ["-c", "echo no such setting >&2; exit 2"];
        let mut process = group.spawn("node", Command::new("sh").args(script)).unwrap();
        let error = process.ready_line().await.unwrap_err();
        assert!(format!("{error:#}").contains("no such setting"), "{error:#}");
    }
}
