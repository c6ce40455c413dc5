//! `roost bench kv`: closed-loop load over the memcached text protocol, or Redis's.

mod batch;
mod driver;
mod options;
mod templates;

use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use rustix::time::ClockId;
use serde::Serialize;

use self::batch::{Batch, Tally};
use self::driver::Driver;
pub use self::options::Options;
use self::templates::{ABSENT, Templates};
use crate::report::Verdict;
use crate::stats::{CauseCounts, Histogram, Latency, cpu_time, ratio};

const PRELOAD_BATCH_BYTES: usize = 64 << 10;
const MAX_BUFFERED_BYTES: usize = 1 << 30;

#[derive(Debug, Serialize)]
pub struct Report {
    pub seconds: Option<f64>,
    /// The number of successful operations, of which a multiget is one.
    pub operations: u64,
    pub operations_per_second: Option<f64>,
    pub sets: u64,
    pub gets: u64,
    pub hit_rate: Option<f64>,
    /// Misses on preloaded keys, as when the server evicts.
    pub unexpected_misses: u64,
    pub latency_us: Latency,
    pub client_cpu_us_per_operation: Option<f64>,
    pub errors: u64,
    pub error_causes: CauseCounts,
}

impl Verdict for Report {
    fn passed(&self) -> bool {
        self.errors == 0
    }
}

pub fn run(options: &Options) -> Result<Report> {
    let templates = &Templates::new(options)?;
    ensure!(options.threads <= options.connections, "--threads must not exceed --connections");
    let operation_bytes = options.value_bytes + options.multiget * options.key_bytes;
    ensure!(
        operation_bytes * options.pipeline * options.connections <= MAX_BUFFERED_BYTES,
        "the requests in flight would take over 1 GiB: lower --connections, --pipeline or --value-bytes"
    );
    if !options.no_preload {
        preload(options)?;
    }
    let drivers = (0..options.threads)
        .map(|thread| (options.connections + thread) / options.threads)
        .map(|connections| Driver::connect(options, templates, connections))
        .collect::<Result<Vec<_>>>()?;

    let (started, cpu_before) = (Instant::now(), cpu_time(ClockId::ProcessCPUTime));
    let (mut tally, mut latencies) = (Tally::default(), Histogram::default());
    std::thread::scope(|scope| {
        let mut workers = Vec::new();
        for driver in drivers {
            let work = move || driver.run(mixed_load(options));
            workers.push(std::thread::Builder::new().spawn_scoped(scope, work)?);
        }
        workers.into_iter().try_for_each(|worker| {
            let measured = worker.join().map_err(|_| anyhow!("a load thread panicked"))??;
            tally.merge(&measured.0);
            latencies.merge(&measured.1);
            anyhow::Ok(())
        })
    })?;
    let seconds = started.elapsed().as_secs_f64();
    let cpu = cpu_time(ClockId::ProcessCPUTime) - cpu_before;

    let operations = tally.operations();
    Ok(Report {
        seconds: ratio(seconds, 1.0),
        operations,
        operations_per_second: ratio(operations as f64, seconds).map(f64::round),
        sets: tally.sets,
        gets: tally.gets,
        hit_rate: ratio(tally.hits as f64, (tally.hits + tally.misses) as f64),
        unexpected_misses: tally.unexpected_misses,
        latency_us: latencies.summary(),
        client_cpu_us_per_operation: ratio(cpu.as_secs_f64() * 1e6, operations as f64),
        errors: tally.errors.total(),
        error_causes: tally.errors,
    })
}

pub(crate) fn preload(options: &Options) -> Result<()> {
    let tally = visit_all(options, |batch, number| batch.set(number))?;
    let causes = serde_json::to_string(&tally.errors)?;
    ensure!(tally.errors.total() == 0, "cannot preload {}: {causes}", options.server);
    Ok(())
}

/// Returns the key with this number, and the value that the load expects it to have.
pub(crate) fn item(options: &Options, number: u64) -> Result<(String, String)> {
    let Templates { key, value, .. } = Templates::new(options)?;
    let [key, value] = [key, value].map(|template| template.filled(number));
    Ok((String::from_utf8(key)?, String::from_utf8(value)?))
}

/// Reads every key, and says how many did not come back with their value.
pub(crate) fn count_missing(options: &Options) -> Result<u64> {
    let tally = visit_all(options, |batch, number| batch.get([number].into_iter()))?;
    Ok(options.keys as u64 - tally.hits)
}

fn visit_all(options: &Options, ask: fn(&mut Batch<'_>, u64)) -> Result<Tally> {
    let templates = Templates::new(options)?;
    let per_batch = PRELOAD_BATCH_BYTES.div_ceil(options.key_bytes + options.value_bytes);
    let mut numbers = 0..options.keys as u64;
    let (tally, _) = Driver::connect(options, &templates, 1)?
        .run(|batch, _| numbers.by_ref().take(per_batch).for_each(|number| ask(batch, number)))?;
    Ok(tally)
}

/// Runs the load on this thread, and returns its count and latencies. Any error or miss fails it.
pub(crate) fn run_without_errors(options: &Options) -> Result<(u64, Histogram)> {
    let templates = Templates::new(options)?;
    let driver = Driver::connect(options, &templates, options.connections)?;
    let (tally, latencies) = driver.run(mixed_load(options))?;
    ensure!(tally.errors.total() == 0, "errors: {}", serde_json::to_string(&tally.errors)?);
    ensure!(tally.unexpected_misses == 0, "{} stored keys were missed", tally.unexpected_misses);
    Ok((tally.operations(), latencies))
}

/// The duration counts from the first batch, so a thread that starts late still has one to measure.
fn mixed_load(options: &Options) -> impl FnMut(&mut Batch<'_>, Instant) {
    let (mut random, mut end) = (fastrand::Rng::new(), None);
    let ((sets, gets), keys) = (options.ratio, options.keys as u64);
    let choose = move |random: &mut fastrand::Rng| match &options.only_keys[..] {
        [] => random.u64(..keys),
        only => only[random.usize(..only.len())],
    };
    move |batch, now| {
        if now >= *end.get_or_insert(now + options.duration) {
            return;
        }
        for _ in 0..options.pipeline {
            if random.u32(..sets + gets) < sets {
                batch.set(choose(&mut random));
            } else {
                batch.get((0..options.multiget).map(|_| {
                    choose(&mut random) + if random.f64() < options.hit_rate { 0 } else { ABSENT }
                }));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::args;

    #[test]
    fn a_load_that_starts_late_still_runs_for_its_duration() {
        let options: Options = args::parse("kv --duration 20ms").unwrap();
        let (templates, mut fill) = (Templates::new(&options).unwrap(), mixed_load(&options));
        let start = Instant::now() + Duration::from_secs(1);
        let sends = [0, 19, 20].map(|millis| {
            let mut batch = Batch::new(&templates);
            fill(&mut batch, start + Duration::from_millis(millis));
            !batch.is_answered()
        });
        assert_eq!(sends, [true, true, false]);
    }
}
