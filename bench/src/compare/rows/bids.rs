//! Bids at a fixed rate while the queue is flushed and a second host joins.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use tokio::time::timeout;

use super::store::Store;
use crate::args;
use crate::bid::{self, Completion};
use crate::compare::options::{Keys, Options};
use crate::compare::plot::{self, Phase};
use crate::compare::row::{MILLION, Row};
use crate::lab::{Core, CpuMeter, Lab, Roost, Topology, stub_server};
use crate::report::{Samples, Section, Series, Target, percentiles_ms, rounded};
use crate::stats::{Histogram, Latency};

/// The one campaign has a frequency cap, which makes each bid look its user up.
const CAP: &str = r#"frequency_cap = { feature = "impressions_24h", max = 3 }"#;
/// The limit on a run, which bounds the memory for its completed requests.
const LONGEST_RUN: Duration = Duration::from_secs(600);
/// On two cores, the bids' own writes leave Redis so little time that the flush takes far longer.
const LONGEST_FLUSH_ALONE: Duration = Duration::from_secs(30);
const CALM: &str = "calm";

struct Round {
    report: bid::Report,
    started: Instant,
    completions: Vec<Completion>,
    phases: Vec<Phase>,
    /// The same load on a server that does nothing, which shows the machine's own tail.
    baseline: Latency,
    /// The CPU time of one bid in the host's process.
    cpu_us: f64,
}

impl Round {
    fn second_of(&self, request: &Completion) -> f64 {
        request.due.saturating_duration_since(self.started).as_secs_f64()
    }

    /// Returns the latencies from the start of the flush to the end of the join, with the shed.
    fn disturbed(&self) -> Latency {
        let phases = || self.phases.iter().filter(|phase| phase.name != CALM);
        self.latency(&|it| {
            phases().any(|phase| (phase.from..phase.to).contains(&self.second_of(it)))
        })
    }

    fn percentiles(&self, is_counted: &dyn Fn(&Completion) -> bool) -> String {
        percentiles_ms(&self.latency(is_counted))
    }

    fn latency(&self, is_counted: &dyn Fn(&Completion) -> bool) -> Latency {
        let mut latencies = Histogram::default();
        for each in self.completions.iter().filter(|each| is_counted(each)) {
            latencies.record(each.latency, 1);
        }
        latencies.summary()
    }

    fn notes(&self) -> Result<Vec<String>> {
        let bid::Report { requests, replies, send_lag_us, client_cpu_us_per_request, .. } =
            &self.report;
        let mut notes = vec![format!("{requests} requests: {}", serde_json::to_string(replies)?)];
        for Phase { name, from, to } in &self.phases {
            let is_within = |request: &Completion| (*from..*to).contains(&self.second_of(request));
            let shed = self.completions.iter().filter(|it| it.was_shed && is_within(it)).count();
            let percentiles = self.percentiles(&is_within);
            notes.push(format!("{name}, {:.1} s, {shed} shed: {percentiles}", to - from));
        }
        let [p99, p999] = [send_lag_us.p99, send_lag_us.p999].map(|micros| rounded(micros / 1e3));
        let host = rounded(self.cpu_us);
        let generator = rounded(client_cpu_us_per_request.unwrap_or_default());
        notes.extend([
            format!("without the shed: {}", self.percentiles(&|request| !request.was_shed)),
            format!("the generator's own lag, which is included: p99 {p99}, p99.9 {p999}"),
            format!("a server that does nothing: {}", percentiles_ms(&self.baseline)),
            format!("CPU us a bid: the host {host}, generator {generator}"),
        ]);
        Ok(notes)
    }
}

pub async fn run(lab: &Lab, options: &Options) -> Result<Section> {
    let mut section = Row::Bids.section();
    let (users, rate, mut reports) = (options.scaled(MILLION), options.bid_rate, Vec::new());
    let mut tails = Vec::new();
    for _ in 0..options.slow_rounds {
        let round = measure(lab, options, users).await?;
        section.notes.extend(round.notes()?);
        if let Some(path) = &options.plot {
            let title = format!("Bid latency at {rate} requests a second, {users} resident users");
            let point = |request| (round.second_of(request), request.latency);
            let latencies = Vec::from_iter(round.completions.iter().map(point));
            let written = std::fs::write(path, plot::svg(&title, &latencies, &round.phases));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        tails.push([round.disturbed(), round.baseline]);
        reports.push(round.report);
    }
    let mut judge = |label: &str, figure: fn(&Latency) -> f64| {
        let [ours, nothing] =
            [(0, "roost"), (1, "a server that does nothing")].map(|(side, name)| {
                let rounds = tails.iter().map(|tail| figure(&tail[side]) / 1e3);
                [Series::plain(format!("{name}, {label}"), rounds)]
            });
        section.compare(&ours, &nothing, Row::Bids.target());
    };
    judge("p99", |latency| latency.p99);
    judge("p99.9", |latency| latency.p999);
    // One lost bid in any round counts, so these are no medians.
    let shed = reports.iter().filter_map(|report| report.replies.shed.get("unavailable"));
    section.judge("shed as unavailable", Samples::of([shed.sum::<u64>() as f64]), Target::ZERO);
    let failed: u64 = reports.iter().map(|report| report.replies.failed()).sum();
    section.judge("failed requests", Samples::of([failed as f64]), Target::ZERO);
    Ok(section)
}

async fn measure(lab: &Lab, options: &Options, users: usize) -> Result<Round> {
    let campaigns = lab.write("campaigns", "toml", &bid::one_campaign(CAP))?;
    let tasks = lab.write("tasks", "jsflow", bid::IMPRESSIONS_TASK)?;
    let topology = Topology {
        node_flags: vec!["--campaigns".into(), campaigns, "--tasks".into(), tasks],
        holds_flush: true,
        ..Topology::synced(options.durability[0]).in_one_process()
    };
    // The generator keeps its own core awake, and Redis needs all that it leaves.
    let _awake = lab.spin_on(&[Core::Server])?;
    let mut roost = Roost::start(lab, topology).await?;
    Store::roost(&roost, Keys::User, users)?.preload().await?;

    // Otherwise the generator would wait behind the flush, which would count as Roost's latency.
    roost.deprioritize_redis()?;

    let ((host, router), rate) = (roost.router()?, options.bid_rate);
    let load_on = |server: &str, duration: Duration| {
        args::parse(&format!(
            "bid --router {server} --rate {rate} --users {users} --duration {duration:?}"
        ))
    };
    let quiet = options.duration * options.rounds as u32;
    let (stub, mut baseline) = (lab.start_on(Core::Server, stub_server)?, Histogram::default());
    let mut time_stub = || {
        let (_, latencies) = run_on_thread(load_on(&stub.address, quiet)?)?;
        baseline.merge(&latencies);
        anyhow::Ok(())
    };
    // The machine's own tail changes over minutes, so it is taken both before and after.
    time_stub()?;
    let (load, meter) = (load_on(&router, quiet / 2)?, CpuMeter::of_server(host));
    let cost = meter.measure(async { Ok(run_on_thread(load)?.0) }).await?;
    let cpu_us = cost.micros_each(cost.server);

    let load = load_on(&router, LONGEST_RUN)?;
    let (stop, started) = (Arc::new(AtomicBool::new(false)), Instant::now());
    let stopped = stop.clone();
    let generator = std::thread::Builder::new().spawn(move || {
        // The room is reserved, because growing the vector would delay requests.
        let mut completions = Vec::with_capacity(rate * LONGEST_RUN.as_secs() as usize);
        bid::run_until(&load, &stopped, &mut |each| completions.push(each))
            .map(|report| (report, completions))
    })?;
    let phases = timeout(LONGEST_RUN, flush_and_join(&mut roost, started, quiet)).await;
    stop.store(true, Ordering::Relaxed);
    let (report, completions) = join_generator(generator)?;
    let phases =
        phases.with_context(|| format!("the flush and join took over {LONGEST_RUN:?}"))??;
    ensure!(report.replies.bids > 0, "no request got a bid");
    // Memory that is freed can stall a whole virtual machine, which would inflate the baseline.
    roost.pause()?;
    time_stub()?;
    Ok(Round { report, started, completions, phases, baseline: baseline.summary(), cpu_us })
}

/// Runs the generator on a new thread, because its runtime cannot run inside ours. Returns
/// the number of requests, and their latencies.
fn run_on_thread(load: bid::Options) -> Result<(u64, Histogram)> {
    join_generator(std::thread::Builder::new().spawn(move || {
        let (mut latencies, never) = (Histogram::default(), AtomicBool::new(false));
        let report = bid::run_until(&load, &never, &mut |each| latencies.record(each.latency, 1))?;
        Ok((report.requests, latencies))
    })?)
}

fn join_generator<T>(generator: JoinHandle<Result<T>>) -> Result<T> {
    generator.join().map_err(|_| anyhow!("the generator panicked"))?
}

async fn flush_and_join(
    roost: &mut Roost<'_>,
    started: Instant,
    quiet: Duration,
) -> Result<Vec<Phase>> {
    let mut phases: Vec<Phase> = Vec::new();
    let mut end = |name| {
        let from = phases.last().map_or(0.0, |phase| phase.to);
        phases.push(Phase { name, from, to: started.elapsed().as_secs_f64() });
    };
    tokio::time::sleep(quiet).await;
    end(CALM);
    match timeout(LONGEST_FLUSH_ALONE, roost.flush()).await {
        Ok(flushed) => flushed.map(|_| end("flush"))?,
        Err(_) => end("flush, which goes on through the join"),
    }
    roost.add_node().await?;
    roost.await_warm().await?;
    end("host joins");
    tokio::time::sleep(quiet).await;
    end(CALM);
    Ok(phases)
}
