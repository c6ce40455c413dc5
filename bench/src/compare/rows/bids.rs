//! Bids at a fixed rate while the queue is flushed and a second node joins.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use super::store::Store;
use crate::args;
use crate::bid::{self, Completion};
use crate::compare::options::{Keys, Options};
use crate::compare::plot::{self, Phase};
use crate::compare::row::{MILLION, Row};
use crate::lab::{Core, CpuMeter, Lab, Roost, StubServer, Topology};
use crate::report::{Samples, Section, Target, percentiles_ms, rounded};
use crate::stats::{Histogram, Latency};

/// The one campaign has a frequency cap, which makes each bid look its user up.
const CAMPAIGNS: &str = r#"
[[campaign]]
id = "bench"
price = 2.00
adomain = "shop.example"
frequency_cap = { feature = "impressions_24h", max = 3 }

[[campaign.creative]]
id = "bench-300"
w = 300
h = 250
landing = "https://shop.example/"
markup = '<a href="${ROOST_CLICK_URL}"><img src="https://shop.example/ad.png"></a>'
"#;
/// The limit on a run, which bounds the memory for its completed requests.
const LONGEST_RUN: Duration = Duration::from_secs(600);

struct Round {
    report: bid::Report,
    started: Instant,
    completions: Vec<Completion>,
    phases: Vec<Phase>,
    /// The same load on a server that does nothing, which shows the machine's own tail.
    baseline: bid::Report,
    router_cpu_us: f64,
    node_cpu_us: f64,
}

impl Round {
    fn second_of(&self, request: &Completion) -> f64 {
        request.due.saturating_duration_since(self.started).as_secs_f64()
    }

    fn latencies(&self, is_counted: impl Fn(&Completion) -> bool) -> Histogram {
        let mut latencies = Histogram::default();
        for each in self.completions.iter().filter(|each| is_counted(each)) {
            latencies.record(each.latency, 1);
        }
        latencies
    }

    fn notes(&self) -> Result<Vec<String>> {
        let ms = |micros: f64| rounded(micros / 1e3);
        let latency_note =
            |what: &str, latency: &Latency| format!("{what}: {}", percentiles_ms(latency));
        let bid::Report { requests, replies, send_lag_us, client_cpu_us_per_request, .. } =
            &self.report;
        let mut notes = vec![format!("{requests} requests: {}", serde_json::to_string(replies)?)];
        for Phase { name, from, to } in &self.phases {
            let is_within = |request: &Completion| (*from..*to).contains(&self.second_of(request));
            let latencies = self.latencies(is_within);
            let shed =
                self.completions.iter().filter(|each| each.was_shed && is_within(each)).count();
            notes.push(latency_note(
                &format!("{name}, {:.1} s, {shed} shed", to - from),
                &latencies.summary(),
            ));
        }
        notes.push(latency_note(
            "without the shed",
            &self.latencies(|request| !request.was_shed).summary(),
        ));
        let (p99, p999) = (ms(send_lag_us.p99), ms(send_lag_us.p999));
        notes.push(format!("the generator's own lag, which is included: p99 {p99}, p99.9 {p999}"));
        notes.push(latency_note("a server that does nothing", &self.baseline.latency_us));
        let generator = client_cpu_us_per_request.unwrap_or_default();
        let [router, node, generator] =
            [self.router_cpu_us, self.node_cpu_us, generator].map(rounded);
        notes.push(format!("CPU us a bid: router {router}, node {node}, generator {generator}"));
        Ok(notes)
    }
}

pub async fn run(lab: &Lab, options: &Options) -> Result<Section> {
    let mut section = Row::Bids.section();
    let (users, mut reports) = (options.scaled(MILLION), Vec::new());
    for _ in 0..options.slow_rounds {
        let round = measure(lab, options, users).await?;
        section.notes.extend(round.notes()?);
        if let Some(path) = &options.plot {
            let title = format!(
                "Bid latency at {} requests a second, {users} resident users",
                options.bid_rate
            );
            let latencies: Vec<_> = round
                .completions
                .iter()
                .map(|each| (round.second_of(each), each.latency))
                .collect();
            let written = std::fs::write(path, plot::svg(&title, &latencies, &round.phases));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        reports.push(round.report);
    }
    let over_rounds = |figure: fn(&bid::Report) -> f64| Samples::of(reports.iter().map(figure));
    let p99 = over_rounds(|report| report.latency_us.p99 / 1e3);
    section.judge(&format!("p99 at {} a second, ms", options.bid_rate), p99, Target::under(5.0));
    let p999 = over_rounds(|report| report.latency_us.p999 / 1e3);
    section.judge("p99.9, ms", p999, section.target);
    let shed = over_rounds(|report| report.replies.shed.values().sum::<u64>() as f64);
    section.judge("shed 204s", shed, Target::NONE);
    let failed: u64 = reports.iter().map(|report| report.replies.failed()).sum();
    section.judge("failed requests", Samples::of([failed as f64]), Target::ZERO);
    Ok(section)
}

async fn measure(lab: &Lab, options: &Options, users: usize) -> Result<Round> {
    let campaigns = lab.write("campaigns", "toml", CAMPAIGNS)?;
    let tasks = lab.write("tasks", "jsflow", bid::IMPRESSIONS_TASK)?;
    let topology = Topology {
        router_on: Some(Core::Server),
        node_flags: vec!["--campaigns".into(), campaigns, "--tasks".into(), tasks],
        holds_flush: true,
        ..Topology::new(options.durability[0])
    };
    let _awake = lab.keep_awake()?;
    let mut roost = Roost::start(lab, topology).await?;
    Store::roost(&roost, Keys::User, users)?.preload().await?;

    // Otherwise the generator would wait behind the flush, which would count as Roost's latency.
    roost.deprioritize_backend()?;

    let ((router_id, router), rate) = (roost.router()?, options.bid_rate);
    let load_on = |server: &str, duration: Duration| {
        args::parse(&format!(
            "bid --router {server} --rate {rate} --users {users} --duration {duration:?}"
        ))
    };
    let quiet = options.duration * options.rounds as u32;
    let stub = lab.start_on(Core::Server, StubServer::start)?;
    let baseline = run_on_thread(load_on(&stub.address, quiet)?)?;
    let mut cpu_us = Vec::new();
    for meter in [router_id, roost.node().id()].map(CpuMeter::of_server) {
        let load = load_on(&router, quiet / 2)?;
        let cost = meter.measure(async { Ok(run_on_thread(load)?.requests) }).await?;
        cpu_us.push(cost.micros_each(cost.server));
    }

    let load = load_on(&router, LONGEST_RUN)?;
    let (stop, started) = (Arc::new(AtomicBool::new(false)), Instant::now());
    let stopped = stop.clone();
    let generator = std::thread::Builder::new().spawn(move || {
        // The room is reserved, because growing the vector would delay requests.
        let mut completions = Vec::with_capacity(rate * LONGEST_RUN.as_secs() as usize);
        bid::run_until(&load, &stopped, &mut |each| completions.push(each))
            .map(|report| (report, completions))
    })?;
    let phases = flush_and_join(&mut roost, started, quiet).await;
    let lasted = !generator.is_finished();
    stop.store(true, Ordering::Relaxed);
    let (report, completions) =
        generator.join().map_err(|_| anyhow!("the generator panicked"))??;
    let phases = phases?;
    ensure!(lasted, "the flush and the join took over {LONGEST_RUN:?}");
    ensure!(report.replies.bids > 0, "no request got a bid");
    let (router_cpu_us, node_cpu_us) = (cpu_us[0], cpu_us[1]);
    Ok(Round { report, started, completions, phases, baseline, router_cpu_us, node_cpu_us })
}

/// Runs the generator on a new thread, because its runtime cannot run inside ours.
fn run_on_thread(load: bid::Options) -> Result<bid::Report> {
    let generator = std::thread::Builder::new().spawn(move || bid::run(&load))?;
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
    end("calm");
    roost.flush().await?;
    end("flush");
    roost.add_node().await?;
    roost.await_warm().await?;
    end("node joins");
    tokio::time::sleep(quiet).await;
    end("calm");
    Ok(phases)
}
