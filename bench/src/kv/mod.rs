//! `roost bench kv`: closed-loop load over the memcached text protocol, or Redis's.

mod batch;
mod driver;
mod templates;

use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use rustix::time::ClockId;
use serde::Serialize;

use self::batch::{Batch, Tally};
use self::driver::Driver;
use self::templates::{ABSENT, MAX_KEYS, Templates};
use crate::args;
use crate::report::{Causes, Latency, Verdict, Waits, cpu_time, ratio};

const PRELOAD_BATCH_BYTES: usize = 64 << 10;
const MAX_BUFFERED_BYTES: usize = 1 << 30;

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// host:port or unix:PATH
    #[arg(long, value_name = "ADDR", default_value = "unix:./roost-data/node-1.sock")]
    pub(crate) server: String,
    /// Connections, shared out over the threads
    #[arg(long, value_name = "N", default_value = "50", value_parser = args::one_to(10_000))]
    pub(crate) connections: usize,
    /// Operations that a connection sends before it waits for their replies
    #[arg(long, value_name = "N", default_value = "1", value_parser = args::one_to(4096))]
    pub(crate) pipeline: usize,
    /// The mix of operations
    #[arg(long, value_name = "SETS:GETS", default_value = "1:10", value_parser = parse_mix)]
    pub(crate) ratio: (u32, u32),
    /// Starts every key; with --user-keys it follows the user
    #[arg(long, value_name = "TEXT", default_value = "bench:")]
    pub(crate) key_prefix: String,
    /// Give each key a user of its own, as {USER}:…
    #[arg(long)]
    pub(crate) user_keys: bool,
    /// Keys to preload, and then to choose from at random
    #[arg(long, value_name = "N", default_value = "100000", value_parser = args::one_to(MAX_KEYS))]
    pub(crate) keys: usize,
    /// Skip the preload, as an earlier run has stored the keys
    #[arg(long)]
    pub(crate) no_preload: bool,
    /// The length of every key
    #[arg(long, value_name = "N", default_value = "40", value_parser = args::one_to(250))]
    pub(crate) key_bytes: usize,
    /// The length of every value
    #[arg(long, value_name = "N", default_value = "100", value_parser = args::one_to(1 << 20))]
    pub(crate) value_bytes: usize,
    /// The share of gets that ask for a stored key, from 0 to 1
    #[arg(long, value_name = "SHARE", default_value = "1", value_parser = parse_share)]
    pub(crate) hit_rate: f64,
    /// Keys in each get
    #[arg(long, value_name = "N", default_value = "1", value_parser = args::one_to(1000))]
    pub(crate) multiget: usize,
    /// Use mg and ms instead of get and set
    #[arg(long)]
    pub(crate) meta: bool,
    /// Speak to Redis, with GET and SET
    #[arg(long, conflicts_with = "meta")]
    pub(crate) resp: bool,
    /// What a classic set gives its key, or 0 for none.
    #[arg(skip)]
    pub(crate) exptime: u64,
    /// How long to measure, after the preload
    #[arg(long, default_value = "10s", value_parser = args::duration)]
    pub(crate) duration: Duration,
    /// Threads of the load generator
    #[arg(long, value_name = "N", default_value = "1", value_parser = args::one_to(1024))]
    pub(crate) threads: usize,
    /// How long to wait for a reply
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = args::duration)]
    pub(crate) timeout: Duration,
    /// Print the report as one line of JSON
    #[arg(long)]
    pub(crate) json: bool,
}

fn parse_mix(text: &str) -> Result<(u32, u32), &'static str> {
    let part = |text: &str| text.parse::<u16>().ok().map(u32::from);
    text.split_once(':')
        .and_then(|(sets, gets)| part(sets).zip(part(gets)))
        .filter(|&mix| mix != (0, 0))
        .ok_or("expected two whole numbers that are not both 0, such as 1:10")
}

fn parse_share(text: &str) -> Result<f64, &'static str> {
    let share = text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    share.ok_or("expected a number from 0 to 1, such as 0.9")
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub seconds: Option<f64>,
    /// Successful ones. A multiget is one operation.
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
    pub error_causes: Causes,
}

impl Verdict for Report {
    fn passed(&self) -> bool {
        self.errors == 0
    }
}

pub fn run(options: &Options) -> anyhow::Result<Report> {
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
        .collect::<anyhow::Result<Vec<_>>>()?;

    let (started, cpu_before) = (Instant::now(), cpu_time(ClockId::ProcessCPUTime));
    let (mut tally, mut waits) = (Tally::default(), Waits::default());
    std::thread::scope(|scope| {
        let mut workers = Vec::new();
        for driver in drivers {
            let work = move || driver.run(mixed_load(options, started + options.duration));
            workers.push(std::thread::Builder::new().spawn_scoped(scope, work)?);
        }
        workers.into_iter().try_for_each(|worker| {
            let measured = worker.join().map_err(|_| anyhow!("a load thread panicked"))??;
            tally.merge(&measured.0);
            waits.merge(&measured.1);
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
        latency_us: waits.summary(),
        client_cpu_us_per_operation: ratio(cpu.as_secs_f64() * 1e6, operations as f64),
        errors: tally.errors.total(),
        error_causes: tally.errors,
    })
}

pub(crate) fn preload(options: &Options) -> anyhow::Result<()> {
    let tally = visit_all(options, |batch, number| batch.set(number))?;
    let causes = serde_json::to_string(&tally.errors)?;
    ensure!(tally.errors.total() == 0, "cannot preload {}: {causes}", options.server);
    Ok(())
}

/// Reads every key, and says how many did not come back with their value.
pub(crate) fn count_missing(options: &Options) -> anyhow::Result<u64> {
    let tally = visit_all(options, |batch, number| batch.get([number].into_iter()))?;
    Ok(options.keys as u64 - tally.hits)
}

fn visit_all(options: &Options, ask: fn(&mut Batch<'_>, u64)) -> anyhow::Result<Tally> {
    let templates = Templates::new(options)?;
    let per_batch = PRELOAD_BATCH_BYTES.div_ceil(options.key_bytes + options.value_bytes);
    let mut numbers = 0..options.keys as u64;
    let (tally, _) = Driver::connect(options, &templates, 1)?
        .run(|batch, _| numbers.by_ref().take(per_batch).for_each(|number| ask(batch, number)))?;
    Ok(tally)
}

/// The load alone, on this thread. Gives the operations and their waits, if every one succeeded.
pub(crate) fn run_flawlessly(options: &Options) -> anyhow::Result<(u64, Waits)> {
    let templates = Templates::new(options)?;
    let driver = Driver::connect(options, &templates, options.connections)?;
    let (tally, waits) = driver.run(mixed_load(options, Instant::now() + options.duration))?;
    ensure!(tally.errors.total() == 0, "errors: {}", serde_json::to_string(&tally.errors)?);
    ensure!(tally.unexpected_misses == 0, "{} stored keys were missed", tally.unexpected_misses);
    Ok((tally.operations(), waits))
}

fn mixed_load(options: &Options, end: Instant) -> impl FnMut(&mut Batch<'_>, Instant) {
    let mut random = fastrand::Rng::new();
    let ((sets, gets), keys) = (options.ratio, options.keys as u64);
    move |batch, now| {
        if now >= end {
            return;
        }
        for _ in 0..options.pipeline {
            if random.u32(..sets + gets) < sets {
                batch.set(random.u64(..keys));
            } else {
                batch.get((0..options.multiget).map(|_| {
                    random.u64(..keys) + if random.f64() < options.hit_rate { 0 } else { ABSENT }
                }));
            }
        }
    }
}
