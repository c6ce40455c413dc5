//! How much of the machine is in use, as Linux counts it. What cannot be read counts as unused.

use std::fs;
use std::time::{Duration, Instant};

use roost_streams_model::placement::Usage;

/// Over a shorter interval, the kernel's ticks are too coarse.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(500);

/// Totals since the machine started.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Counters {
    busy_ticks: u64,
    all_ticks: u64,
    received_bytes: u64,
    sent_bytes: u64,
}

pub(super) struct Machine {
    /// Nodes that call each other on one machine have no other network.
    counts_loopback: bool,
    full_network: f64,
    last: (Instant, Counters),
    usage: Usage,
}

impl Machine {
    pub fn new(counts_loopback: bool, full_network: usize) -> Self {
        let last = (Instant::now(), read_counters(counts_loopback));
        Self { counts_loopback, full_network: full_network as f64, last, usage: Usage::default() }
    }

    /// Returns the average since it was last asked.
    pub fn usage(&mut self) -> Usage {
        let (interval, old) = (self.last.0.elapsed(), self.last.1);
        if interval >= SHORTEST_INTERVAL {
            let new = read_counters(self.counts_loopback);
            let grown =
                |count: fn(&Counters) -> u64| count(&new).saturating_sub(count(&old)) as f64;
            let bytes = grown(|it| it.received_bytes).max(grown(|it| it.sent_bytes))
                / interval.as_secs_f64();
            self.usage = Usage {
                cpu: grown(|it| it.busy_ticks) / grown(|it| it.all_ticks).max(1.0),
                memory: memory_in(&text_of("/proc/meminfo")).unwrap_or(0.0),
                network: bytes / self.full_network,
                network_bytes_per_second: bytes,
            };
            self.last = (Instant::now(), new);
        }
        self.usage
    }
}

fn text_of(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

fn read_counters(counts_loopback: bool) -> Counters {
    counters_in(&text_of("/proc/stat"), &text_of("/proc/net/dev"), counts_loopback)
}

fn numbers_in(line: &str) -> Vec<u64> {
    line.split_whitespace().filter_map(|word| word.parse().ok()).collect()
}

fn counters_in(stat: &str, devices: &str, counts_loopback: bool) -> Counters {
    let mut counters = Counters::default();
    let ticks = numbers_in(stat.lines().next().unwrap_or(""));
    if let [user, nice, system, idle, waiting, irq, soft_irq, stolen, ..] = ticks[..] {
        counters.busy_ticks = user + nice + system + irq + soft_irq + stolen;
        counters.all_ticks = counters.busy_ticks + idle + waiting;
    }
    for (name, line) in devices.lines().filter_map(|line| line.split_once(':')) {
        if let [received, _, _, _, _, _, _, _, sent, ..] = numbers_in(line)[..]
            && (counts_loopback || name.trim() != "lo")
        {
            counters.received_bytes += received;
            counters.sent_bytes += sent;
        }
    }
    counters
}

fn memory_in(meminfo: &str) -> Option<f64> {
    let value =
        |name| Some(*numbers_in(meminfo.lines().find(|it| it.starts_with(name))?).first()? as f64);
    Some(1.0 - value("MemAvailable:")? / value("MemTotal:")?.max(1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_tables_are_read_by_column() {
        let stat = "cpu  10 1 5 100 4 0 2 2 7 0\ncpu0 1 1 1 1 1 1 1 1 1 1\n";
        let devices =
            "Inter-| Receive\n    lo: 7 1 0 0 0 0 0 0 7 1 0\n  eth0:100 2 0 0 0 0 0 0 300 4 0\n";
        let expected =
            Counters { busy_ticks: 20, all_ticks: 124, received_bytes: 100, sent_bytes: 300 };
        assert_eq!(counters_in(stat, devices, false), expected);
        assert_eq!(counters_in(stat, devices, true).sent_bytes, 307);
        let meminfo = "MemTotal: 800 kB\nMemFree: 1 kB\nMemAvailable: 200 kB\n";
        assert_eq!(memory_in(meminfo), Some(0.75));
    }
}
