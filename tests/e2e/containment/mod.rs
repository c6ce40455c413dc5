//! What must stay a local matter: floods, tasks that run away, and storage that is full.

mod floods;
mod full;
mod no_node;
mod tasks;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, prlimit};

use crate::support::*;

const MIB: u64 = 1 << 20;

/// What the manual allows beyond `memory` and `flow.memory`, for 16 MiB in flight.
const MARGIN_MIB: u64 = 3 * 16 + 32;

/// It runs on Redis, so that the embedded backend's memory does not blur the bound.
fn confined_up(options: Options) -> (Up, Confined, Redis) {
    let (redis, up) = Up::on_redis(options.set("memory", "64MiB"));
    let confined = Confined::new(&up.process);
    (up, confined, redis)
}

/// Runs `fault` while a visitor counts, each of whose requests must succeed with the right count.
fn while_counting(up: &Up, fault: impl FnOnce()) {
    let (mut visitor, (running, end)) = (up.browser(), mpsc::channel::<()>());
    std::thread::scope(|scope| {
        scope.spawn(move || {
            for expected in 1.. {
                let wait = end.recv_timeout(Duration::from_millis(5));
                assert_eq!(visitor.count(), expected);
                if wait == Err(RecvTimeoutError::Disconnected) {
                    break;
                }
            }
        });
        let _running = running;
        fault();
    });
}

/// A process under a limit of 2 GiB, whose resident memory is watched.
struct Confined {
    status_file: String,
    idle_mib: u64,
}

impl Confined {
    fn new(process: &Process) -> Self {
        limit(process, Resource::Data, 2048 * MIB);
        let status_file = format!("/proc/{}/status", process.pid().as_raw_nonzero());
        Self { idle_mib: mib_in(&status_file, "VmRSS:"), status_file }
    }

    /// Growth is the peak, less what it held at first.
    #[track_caller]
    fn assert_grew_at_most(&self, mib: u64) {
        let growth = mib_in(&self.status_file, "VmHWM:") - self.idle_mib;
        assert!(growth <= mib, "it grew by {growth} MiB");
    }
}

fn limit(process: &Process, resource: Resource, bytes: u64) {
    let limit = Rlimit { current: Some(bytes), maximum: Some(bytes) };
    prlimit(Some(process.pid()), resource, limit).unwrap();
}

fn mib_in(status_file: &str, field: &str) -> u64 {
    let status = std::fs::read_to_string(status_file).unwrap();
    let kib = status.lines().find_map(|line| line.strip_prefix(field)).expect("it has ended");
    kib.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10
}

/// The sum of the series whose name and labels start so. `None` if there is none.
fn metric(site: &impl Site, start: &str) -> Option<f64> {
    let text = site.metrics();
    let series = text.lines().filter(|line| line.starts_with(start));
    series.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).reduce(|a, b| a + b)
}

#[test]
#[should_panic = "it grew by"]
fn growth_past_the_bound_is_caught() {
    let script = "import sys; sys.stdin.read(); held = b'x' * (64 << 20); print('held', file=sys.stderr); import signal; signal.pause()";
    let (input, go) = std::io::pipe().unwrap();
    let mut python = std::process::Command::new("python3");
    let process = Process::start_with_input(python.args(["-c", script]), input);
    let confined = Confined::new(&process);
    drop(go);
    process.wait_for_log("held");
    confined.assert_grew_at_most(32);
}
