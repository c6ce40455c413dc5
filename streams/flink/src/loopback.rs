//! A small cluster on loopback, for tests and benchmarks.

use std::fs::{self, File};
use std::io;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::jar::{class_path, java_tool};
use crate::{FileRunner, Flink};

const START_TIME: Duration = Duration::from_secs(180);
const SLOTS_EACH: u64 = 2;
/// Ends the JVM when its own input closes, as that does however this process ends.
const WATCHDOG: &str = r#""$@" </dev/null & read -r _; kill -s KILL $!; wait"#;
const JOB_MANAGER: &str = "org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint";
const TASK_MANAGER: &str = "org.apache.flink.runtime.taskexecutor.TaskManagerRunner";
/// What Flink's scripts work out from the `config.yaml` that it ships with.
const SIZES: &str = "
jobmanager.memory.process.size: 1600m
taskmanager.cpu.cores: 1
taskmanager.memory.framework.heap.size: 128m
taskmanager.memory.framework.off-heap.size: 128m
taskmanager.memory.task.heap.size: 384m
taskmanager.memory.task.off-heap.size: 0m
taskmanager.memory.network.min: 128m
taskmanager.memory.network.max: 128m
taskmanager.memory.managed.size: 512m
taskmanager.memory.jvm-metaspace.size: 256m
taskmanager.memory.jvm-overhead.min: 192m
taskmanager.memory.jvm-overhead.max: 192m
";
/// A task manager's off-heap and network memory together.
const DIRECT_MEMORY: &str = "-XX:MaxDirectMemorySize=256m";

/// A JVM that gets SIGKILL when this is dropped.
struct Jvm(Child);

impl Drop for Jvm {
    fn drop(&mut self) {
        // Waiting closes the watchdog's input first.
        let _ = self.0.wait();
    }
}

pub struct LoopbackFlink {
    pub url: String,
    home: PathBuf,
    task_managers: Vec<Jvm>,
    job_manager: Option<Jvm>,
    folder: TempDir,
}

impl LoopbackFlink {
    /// Starts one for tests, with Flink's default memory, so they find a job that needs more. Their
    /// jobs end before Java's optimising compiler would pay for itself.
    pub fn start(home: &Path, task_managers: usize) -> io::Result<Self> {
        Self::launch(home, task_managers, ["-XX:TieredStopAtLevel=1", "-Xmx512m"])
    }

    pub fn start_at_full_speed(home: &Path, task_managers: usize) -> io::Result<Self> {
        Self::launch(home, task_managers, ["-XX:TieredStopAtLevel=4", "-Xmx3g"])
    }

    /// Returns once it has its slots. Call it outside any async runtime.
    fn launch(home: &Path, task_managers: usize, [compilers, heap]: [&str; 2]) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("roost-flink-").tempdir()?;
        let listeners = [TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?];
        let (rest, rpc) = (listeners[0].local_addr()?.port(), listeners[1].local_addr()?.port());
        drop(listeners);
        let hosts = [
            "jobmanager.rpc.address",
            "jobmanager.bind-host",
            "taskmanager.host",
            "taskmanager.bind-host",
            "rest.address",
            "rest.bind-address",
        ];
        let (hosts, here) =
            (hosts.map(|key| format!("{key}: 127.0.0.1\n")).concat(), folder.path().display());
        let settings = format!(
            "{hosts}{SIZES}rest.port: {rest}\njobmanager.rpc.port: {rpc}\n\
             taskmanager.numberOfTaskSlots: {SLOTS_EACH}\n\
             taskmanager.load-balance.mode: SLOTS\n\
             heartbeat.interval: 1s\nio.tmp.dirs: {here}\nweb.tmpdir: {here}\n\
             execution.checkpointing.dir: file://{here}/checkpoints\n\
             execution.checkpointing.savepoint-dir: file://{here}/savepoints\n"
        );
        fs::write(folder.path().join("config.yaml"), settings)?;
        let url = format!("http://127.0.0.1:{rest}");
        let mut cluster =
            Self { url, home: home.into(), task_managers: Vec::new(), job_manager: None, folder };
        cluster.job_manager = Some(cluster.spawn(JOB_MANAGER, &[compilers, "-Xmx1g"])?);
        for _ in 0..task_managers {
            let jvm = cluster.spawn(TASK_MANAGER, &[compilers, heap, DIRECT_MEMORY])?;
            cluster.task_managers.push(jvm);
        }
        cluster.await_slots(SLOTS_EACH * task_managers as u64).map(|()| cluster)
    }

    pub fn file_runner(&self, parallelism: usize) -> FileRunner {
        let (url, home) = (self.url.clone(), Some(self.home.clone()));
        let parallelism = Some(parallelism);
        FileRunner { url, home, parallelism, callback: None, handles_signals: false }
    }

    /// Sends SIGKILL to the oldest task manager.
    pub fn kill_task_manager(&mut self) {
        self.task_managers.remove(0);
    }

    pub fn kill_job_manager(&mut self) {
        self.job_manager = None;
    }

    /// Returns the ids of the JVMs, and not those of their watchdogs.
    pub fn process_ids(&self) -> io::Result<Vec<u32>> {
        let child_of = |Jvm(watchdog): &Jvm| {
            let list = fs::read_to_string(format!("/proc/{0}/task/{0}/children", watchdog.id()))?;
            list.trim().parse().map_err(|_| io::Error::other("one of Flink's processes has ended"))
        };
        self.job_manager.iter().chain(&self.task_managers).map(child_of).collect()
    }

    fn spawn(&self, class: &str, options: &[&str]) -> io::Result<Jvm> {
        let log = File::options().create(true).append(true).open(self.folder.path().join("log"))?;
        let mut command = Command::new("sh");
        command.args(["-c", WATCHDOG, "flink"]).arg(java_tool("java").get_program());
        for package in ["lang", "util", "util.concurrent", "nio"] {
            command.arg(format!("--add-opens=java.base/java.{package}=ALL-UNNAMED"));
        }
        command.args(options).args(["-XX:+UseSerialGC", "-cp"]).arg(class_path(&self.home)?);
        command.args([class, "--configDir"]).arg(self.folder.path());
        command.stdin(Stdio::piped()).stdout(log.try_clone()?).stderr(log).spawn().map(Jvm)
    }

    fn await_slots(&self, wanted: u64) -> io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (flink, started) = (Flink::new(&self.url)?, Instant::now());
        while !runtime.block_on(flink.slots()).is_ok_and(|(total, _)| total == wanted) {
            std::thread::sleep(Duration::from_millis(200));
            if started.elapsed() > START_TIME || self.process_ids().is_err() {
                let log = fs::read_to_string(self.folder.path().join("log"))?;
                let cause = crate::rest::root_cause(&log);
                return Err(io::Error::other(format!("Flink has not started: {cause}")));
            }
        }
        Ok(())
    }
}
