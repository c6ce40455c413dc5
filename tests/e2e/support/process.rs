//! Child processes that end with their test, and show their log if it fails.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use serde_json::Value;

use super::{Json, TIMEOUT, assert_contains, project_file, wait_for, wait_until, wait_within};

const LOG_LINES_SHOWN: usize = 40;

pub struct TempDir(tempfile::TempDir);

impl Default for TempDir {
    fn default() -> Self {
        Self(tempfile::tempdir().unwrap())
    }
}

impl TempDir {
    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    /// Returns the file's path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }
}

/// Settings, passed as `ROOST_*` variables.
#[derive(Clone)]
pub struct Options(Vec<(String, String)>);

impl Default for Options {
    /// Small sizes and long timeouts suit a debug build on a busy machine.
    fn default() -> Self {
        Self(Vec::new())
            .set("threads", 2)
            .set("cluster.slots", 16)
            .set("cluster.lease", "10s")
            .set("timeouts.hold", "30s")
            .set("timeouts.gate", "30s")
            .set("timeouts.app_check", "30s")
            .set("timeouts.unready", 0)
            .set("backend.timeout", "10s")
            .set("backend.check_durability", false)
            .set("bidder.deadline", "30s")
    }
}

impl Options {
    /// Roost's own defaults, in place of those that suit most tests.
    pub fn none() -> Self {
        Self(Vec::new())
    }

    /// `key` is spelt as in the settings file. An empty value restores Roost's default.
    pub fn set(self, key: &str, value: impl ToString) -> Self {
        self.env(&format!("ROOST_{}", key.replace('.', "_").to_uppercase()), value)
    }

    /// Loads the example tasks and campaigns, which an app turns off.
    pub fn with_examples(self) -> Self {
        self.set("tasks", project_file("examples/tasks").display())
            .set("campaigns", project_file("examples/campaigns.toml").display())
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.0.push((name.into(), value.to_string()));
        self
    }
}

/// The binary, with none of the developer's own settings.
pub fn roost(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_roost"));
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"ROOST_") {
            command.env_remove(name);
        }
    }
    command.args(args);
    command
}

pub fn interpreter() -> Command {
    let mut python =
        Command::new(std::env::var("TEST_PYTHON").unwrap_or("/usr/bin/python3".into()));
    python.arg("-B");
    python
}

/// `script` is a path from the project's root.
pub fn python(script: &str) -> Command {
    let mut python = interpreter();
    python.arg(project_file(script));
    python
}

/// Starts the example cart, and does not wait for it. Its worker ends with it.
pub fn gunicorn(address: &str) -> Process {
    let mut command = interpreter();
    command.args(["-m", "gunicorn", "--threads", "4", "--bind", address, "cart:app"]);
    Process::start(command.current_dir(project_file("examples/python")))
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Standard output, given exit code 0.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Standard error, given exit code 1.
    #[track_caller]
    pub fn failure(self) -> String {
        assert_eq!(self.code, Some(1), "{}{}", self.stdout, self.stderr);
        self.stderr
    }

    /// Checks that it succeeded, and that standard output contains `part`.
    #[track_caller]
    pub fn prints(self, part: &str) {
        assert_contains(&self.success(), part);
    }

    /// Checks that it failed, and that standard error contains `cause`.
    #[track_caller]
    pub fn fails_with(self, cause: &str) {
        assert_contains(&self.failure(), cause);
    }

    /// Parses standard output, whatever the exit code.
    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.stdout).expect(&self.stderr)
    }

    #[track_caller]
    pub fn success_json(self) -> Value {
        serde_json::from_str(&self.success()).unwrap()
    }
}

/// Runs any program to its end.
pub fn finish(command: &mut Command) -> Output {
    Process::start(command).finish()
}

/// Runs `roost` to its end.
pub fn run(args: &[&str]) -> Output {
    finish(&mut roost(args))
}

/// Runs `roost` with the words of `line` as its arguments.
pub fn run_line(line: &str) -> Output {
    run(&Vec::from_iter(line.split_whitespace()))
}

pub struct Process {
    child: Child,
    title: String,
    logs: TempDir,
}

impl Process {
    /// Starts any program.
    pub fn start(command: &mut Command) -> Self {
        Self::start_with_input(command, Stdio::null())
    }

    pub fn start_with_input(command: &mut Command, input: impl Into<Stdio>) -> Self {
        let logs = TempDir::default();
        let log = |name| File::create(logs.path(name)).unwrap();
        let program = Path::new(command.get_program()).display().to_string();
        let title = format!("{program} {:?}", command.get_args().collect::<Vec<_>>());
        let child = command.stdin(input).stdout(log("stdout")).stderr(log("stderr")).spawn();
        let child = child.unwrap_or_else(|error| panic!("this test needs {program}: {error}"));
        Self { child, title, logs }
    }

    /// Starts a serving role on free ports, and does not wait for it.
    pub fn spawn(args: &[&str], options: &Options) -> Self {
        Self::serve(roost(args), args[0], options)
    }

    /// As [`spawn`](Self::spawn), for a command that leads to the binary.
    pub fn serve(mut command: Command, role: &str, options: &Options) -> Self {
        if matches!(role, "up" | "router") {
            command.env("ROOST_LISTEN", "127.0.0.1:0").env("ROOST_ADMIN", "127.0.0.1:0");
        }
        Self::start(command.arg("--json").envs(options.0.iter().cloned()))
    }

    /// Waits for the ready line.
    pub fn ready(&self) -> Value {
        wait_for(&format!("{} is ready", self.title), || {
            assert!(!self.has_exited(), "{} has exited", self.title);
            Some(serde_json::from_str(self.stdout().split_once('\n')?.0).unwrap())
        })
    }

    /// An address in the ready line, by JSON pointer: `/router`, `/nodes/0/memcached`.
    pub fn address(&self, pointer: &str) -> SocketAddr {
        self.ready().pointer(pointer).and_then(Value::as_str).unwrap().parse().unwrap()
    }

    pub fn socket(&self, node: &str) -> PathBuf {
        let ready = self.ready();
        let node = ready["nodes"].items().iter().find(|n| n["name"] == node).unwrap();
        node["socket"].text().into()
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("the log says {text:?}"), || self.stderr().contains(text));
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// Call this only before [`wait`](Self::wait), after which the id may be someone else's.
    pub fn signal(&self, signal: Signal) {
        assert!(!self.has_exited(), "{} has exited", self.title);
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn pause(&self) {
        self.signal(Signal::STOP);
        // The signal goes to one thread, and the others work on until that one gets to run.
        wait_until("all its threads have stopped", || self.is(WaitIdOptions::STOPPED));
    }

    pub fn resume(&self) {
        self.signal(Signal::CONT);
    }

    pub fn has_exited(&self) -> bool {
        self.is(WaitIdOptions::EXITED)
    }

    fn is(&self, state: WaitIdOptions) -> bool {
        let how = state | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let look = waitid(WaitId::Pid(self.pid()), how);
        !matches!(look, Ok(None))
    }

    /// Sends SIGKILL.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    /// Sends SIGTERM, and waits for the exit.
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait_for(&format!("{} exits", self.title), || self.child.try_wait().unwrap())
    }

    pub fn finish(mut self) -> Output {
        // The timeout is long enough for a whole load run.
        wait_within(TIMEOUT * 5, &format!("{} ends", self.title), || {
            self.child.try_wait().unwrap()
        });
        Output { code: self.wait().code(), stdout: self.stdout(), stderr: self.stderr() }
    }

    fn read(&self, log: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.logs.path(log)).unwrap()).into()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.stderr();
            let lines: Vec<&str> = log.lines().collect();
            let tail = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..];
            eprintln!("--- {}\n{}", self.title, tail.join("\n"));
        }
    }
}
