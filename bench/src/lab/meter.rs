//! CPU time and memory, as the kernel counts them.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::time::ClockId;

use crate::stats::{Cost, cpu_time};

/// The processes whose CPU time counts as the server's, and as the backend's.
#[derive(Clone, Default)]
pub struct CpuMeter {
    pub server: Vec<u32>,
    pub backend: Vec<u32>,
}

impl CpuMeter {
    pub fn of_server(process: u32) -> Self {
        Self { server: vec![process], backend: Vec::new() }
    }

    /// Runs `load`, which counts its operations. The calling thread is the client; this process's
    /// other threads count as backend.
    pub async fn measure(&self, load: impl Future<Output = Result<u64>>) -> Result<Cost> {
        let read = |ids: &[u32]| ids.iter().map(|&id| CpuReading::of(id)).collect::<Result<_>>();
        let own = || [ClockId::ThreadCPUTime, ClockId::ProcessCPUTime].map(cpu_time);
        let (server, backend) = (read(&self.server)?, read(&self.backend)?);
        let (started, before) = (Instant::now(), own());
        let operations = load.await?;
        let (wall, after) = (started.elapsed(), own());
        ensure!(operations > 0, "no operation ended within --duration");
        let since = |all: Vec<_>| all.iter().map(CpuReading::elapsed).sum::<Result<Duration>>();
        let client = after[0] - before[0];
        let backend = since(backend)? + (after[1] - before[1]).saturating_sub(client);
        Ok(Cost { operations, wall, server: since(server)?, backend, client })
    }
}

pub struct CpuReading {
    process: u32,
    /// The CPU time to the nanosecond, but only of the threads that are alive.
    exact: Duration,
    /// The CPU time of all threads, to the clock tick.
    coarse: Duration,
}

fn tick() -> Duration {
    Duration::from_secs(1) / rustix::param::clock_ticks_per_second() as u32
}

impl CpuReading {
    pub fn of(process: u32) -> Result<Self> {
        let mut exact = Duration::ZERO;
        for thread in std::fs::read_dir(format!("/proc/{process}/task"))? {
            // A thread may end between the listing and the read.
            exact += sched_stat(&thread?.path()).unwrap_or_default().running;
        }
        ensure!(!exact.is_zero(), "/proc/{process}/schedstat shows no CPU time");
        let stat = std::fs::read_to_string(format!("/proc/{process}/stat"))?;
        let (_, after_name) = stat.rsplit_once(") ").context("cannot read a process's stat")?;
        let user_and_system = after_name.split(' ').skip(11).take(2).map(str::parse::<u32>);
        Ok(Self { process, exact, coarse: tick() * user_and_system.sum::<Result<u32, _>>()? })
    }

    pub fn elapsed(&self) -> Result<Duration> {
        Ok(Self::of(self.process)?.since(self))
    }

    /// Returns the time used. Ticks decide only if they prove that an ended thread did some work.
    fn since(&self, earlier: &Self) -> Duration {
        let at_least = self.coarse.saturating_sub(earlier.coarse + 2 * tick());
        self.exact.saturating_sub(earlier.exact).max(at_least)
    }
}

#[derive(Default)]
pub struct SchedStat {
    pub running: Duration,
    pub waiting_for_core: Duration,
}

/// Reads the scheduler's times of the thread whose folder under /proc is `thread`.
pub fn sched_stat(thread: &Path) -> Result<SchedStat> {
    let text = std::fs::read_to_string(thread.join("schedstat"))?;
    let mut times =
        text.split(' ').filter_map(|nanos| nanos.parse().ok().map(Duration::from_nanos));
    let (running, waiting_for_core) = times.next().zip(times.next()).context("bad schedstat")?;
    Ok(SchedStat { running, waiting_for_core })
}

pub fn resident_bytes(process: u32) -> Result<f64> {
    proc_bytes(&format!("/proc/{process}/smaps_rollup"), "Rss")
}

/// Reads a size that /proc gives in kB, and returns it in bytes.
pub fn proc_bytes(path: &str, name: &str) -> Result<f64> {
    Ok(proc_field(path, name)?.trim_end_matches(" kB").parse::<f64>()? * 1024.0)
}

/// Reads one value from a file of `name: value` lines.
pub fn proc_field(path: &str, name: &str) -> Result<String> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    let pair = pairs.find(|(key, _)| key.trim() == name);
    Ok(pair.with_context(|| format!("{path} has no {name}"))?.1.trim().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_is_exact_unless_an_ended_thread_took_its_share_away() {
        let reading = |exact, ticks: u32| CpuReading { process: 0, exact, coarse: tick() * ticks };
        let (start, a_little) = (reading(tick() * 10, 10), Duration::from_micros(7));
        assert_eq!(reading(tick() * 10 + a_little, 11).since(&start), a_little);
        assert_eq!(reading(tick() * 4, 60).since(&start), tick() * 48);
    }

    #[tokio::test]
    async fn work_is_charged_to_the_process_that_did_it() {
        let work = Duration::from_millis(60);
        let spin = move || while cpu_time(ClockId::ThreadCPUTime) < work {};
        let load = async { Ok(std::thread::spawn(spin).join().map_or(0, |()| 1)) };
        let cost = CpuMeter::of_server(std::process::id()).measure(load).await.unwrap();
        assert!(cost.server >= work / 2 && cost.backend >= work / 2, "{cost:?}");
        assert!(cost.client < work / 2, "{cost:?}");
    }
}
