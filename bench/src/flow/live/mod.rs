//! From a published event to its feature, on a cluster that is bidding meanwhile.

mod publisher;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::time::ClockId;

pub use self::publisher::{BATCH, Published, Publisher};
use super::options::Options;
use crate::lab::{Core, Durability, Lab, Roost, Topology, resident_bytes};
use crate::report::{Samples, Section, Series, Target, latency_note, rounded};
use crate::stats::{MIB, cpu_time};
use crate::{args, bid};

const USERS: usize = 1_000_000;
pub const EVENTS_PER_SECOND: usize = 10_000;
const BIDS_PER_SECOND: usize = 1000;
/// Batches and bids are each sent at least this often a second, however small the scale.
pub const LOWEST_RATE: usize = 20;
/// This limit keeps every event in the task's window, so that the counts are known.
const LONGEST_PHASE: Duration = Duration::from_secs(600);

pub const TASKS: &str = r#"register task Clicks {
  window("clicks", range 1 hour, every event)
  -> group by u = $.user into {user: u, value: count($)}
  -> tofeature("clicks_1h");
}"#;
/// Every user has clicked, so a request without a bid did not find the feature.
const RULE: &str = "when = '$.features.clicks_1h > 0'";

pub async fn run(lab: &Lab, options: &Options, section: &mut Section) -> Result<()> {
    let duration = options.duration;
    ensure!(duration <= LONGEST_PHASE, "--duration may be at most {LONGEST_PHASE:?}");
    let [batch_rate, bid_rate] = [EVENTS_PER_SECOND / BATCH, BIDS_PER_SECOND]
        .map(|rate| options.scaled(rate).max(LOWEST_RATE));
    let tasks = lab.write("clicks", "jsflow", TASKS)?;
    let campaigns = lab.write("campaigns", "toml", &bid::one_campaign(RULE))?;
    let topology = Topology {
        node_flags: vec!["--tasks".into(), tasks, "--campaigns".into(), campaigns],
        holds_flush: true,
        ..Topology::new(Durability::Queued).with_router(Core::Client)
    };
    let roost = Roost::start(lab, topology).await?;
    let (users, started) = (options.scaled(USERS), Instant::now());
    let publisher = Publisher::preload(&roost.admin, &roost.node().socket, users).await?;
    let preloaded = format!(
        "{users} users preloaded in {} s, after which the node holds {} MiB",
        rounded(started.elapsed().as_secs_f64()),
        rounded(resident_bytes(roost.node().id())? / MIB),
    );
    eprintln!("  {preloaded}");
    let load = format!(
        "{} events a second in batches of {BATCH}, {bid_rate} bids a second, {duration:?} a phase; \
         durability queued; no flush",
        batch_rate * BATCH
    );
    section.notes.extend([preloaded, load]);

    let _awake = lab.keep_awake()?;
    let router = roost.router()?.1;
    let bids =
        format!("bid --router {router} --rate {bid_rate} --users {users} --duration {duration:?}");
    let (quiet, ()) = phase(&roost, "without events", &bids, section, async { Ok(()) }).await?;
    let publishing = publisher.run(batch_rate, duration);
    let (busy, published) = phase(&roost, "with events", &bids, section, publishing).await?;
    judge(section, &published, &quiet, &busy)
}

/// Sends bids while `beside` runs, and lists each process's share of a core.
async fn phase<T>(
    roost: &Roost<'_>,
    name: &str,
    bids: &str,
    section: &mut Section,
    beside: impl Future<Output = Result<T>>,
) -> Result<(bid::Report, T)> {
    let load = args::parse(bids)?;
    let (started, own) = (Instant::now(), cpu_time(ClockId::ThreadCPUTime));
    let both = async { tokio::join!(tokio::task::spawn_blocking(move || bid::run(&load)), beside) };
    let ((bids, outcome), mut times) = roost.cpu_during(both).await?;
    let (bids, outcome, wall) = (bids??, outcome?, started.elapsed());

    let bidding_us = bids.client_cpu_us_per_request.unwrap_or_default() * bids.requests as f64;
    let publishing = cpu_time(ClockId::ThreadCPUTime) - own;
    times.push(("generators", publishing + Duration::from_secs_f64(bidding_us / 1e6)));
    section.measured.extend(times.into_iter().map(|(role, time)| {
        Series::plain(format!("{name}: {role}, % of a core"), [time.div_duration_f64(wall) * 100.0])
    }));
    eprintln!("  {}", latency_note(&format!("bids {name}"), &bids.latency_us));
    Ok((bids, outcome))
}

fn judge(
    section: &mut Section,
    published: &Published,
    quiet: &bid::Report,
    busy: &bid::Report,
) -> Result<()> {
    let Published { events, reads, wrong_reads, failures, .. } = published;
    let until_reply = published.until_reply.summary();
    let [calm_p99, busy_p99] = [quiet, busy].map(|bids| bids.latency_us.p99 / 1e3);
    let both =
        |count: fn(&bid::Replies) -> u64| (count(&quiet.replies) + count(&busy.replies)) as f64;
    let shed_percent =
        100.0 * busy.replies.shed.values().sum::<u64>() as f64 / busy.requests.max(1) as f64;
    let findings = [
        ("publish to readable, p99, ms", until_reply.p99 / 1e3, section.target),
        ("failed events", failures.total() as f64, Target::ZERO),
        ("features read back", *reads as f64, Target::at_least(1.0)),
        ("wrong features", wrong_reads.total() as f64, Target::ZERO),
        ("bids with events, p99, ms", busy_p99, section.target),
        ("bids without events, p99, ms", calm_p99, Target::NONE),
        ("bids' p99, with events / without", busy_p99 / calm_p99, Target::NONE),
        // The deadline cuts waits short, so past this share the p99 would say nothing.
        ("bids with events, % shed", shed_percent, Target::under(1.0)),
        ("bids that missed the feature", both(|it| it.no_bids), Target::ZERO),
        ("failed bids", both(bid::Replies::failed), Target::ZERO),
    ];
    for (case, value, target) in findings {
        section.judge(case, Samples::of([value]), target);
    }
    section.notes.push(latency_note(&format!("{events} events, until the reply"), &until_reply));
    let until_read = published.until_read.summary();
    section.notes.push(latency_note(&format!("{reads} of them, until read back"), &until_read));
    for causes in [failures, wrong_reads].into_iter().filter(|causes| causes.total() > 0) {
        section.notes.push(serde_json::to_string(causes)?);
    }
    for (name, bids) in [("bids without events", quiet), ("bids with events", busy)] {
        let replies = serde_json::to_string(&bids.replies)?;
        section.notes.push(format!("{}; {replies}", latency_note(name, &bids.latency_us)));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::row::Row;
    use crate::stats::Latency;

    fn bids() -> bid::Report {
        let latency_us = Latency { p99: 9900.0, ..Latency::default() };
        bid::Report { requests: 1, latency_us, ..bid::Report::default() }
    }

    #[track_caller]
    fn check(plant: fn(&mut Published, &mut bid::Report), expected: &[&str]) {
        let (mut published, mut busy) = (Published { reads: 1, ..Published::default() }, bids());
        published.until_reply.record(Duration::from_millis(9), 98);
        plant(&mut published, &mut busy);
        let mut section = Row::Live.section();
        judge(&mut section, &published, &bids(), &busy).unwrap();
        assert_eq!(section.missed(), expected);
    }

    #[test]
    fn each_verdict_catches_its_miss() {
        const SLOW: Duration = Duration::from_millis(10);
        check(|_, _| (), &[]);
        check(|events, _| events.until_reply.record(SLOW, 2), &["publish to readable, p99, ms"]);
        check(|events, _| events.failures.add("refused", 1), &["failed events"]);
        check(|events, _| events.reads = 0, &["features read back"]);
        check(|events, _| events.wrong_reads.add("no count", 1), &["wrong features"]);
        check(|_, bids| bids.latency_us.p99 = 10_000.0, &["bids with events, p99, ms"]);
        check(|_, bids| bids.replies.shed.extend([("deadline", 1)]), &["bids with events, % shed"]);
        check(|_, bids| bids.replies.no_bids = 1, &["bids that missed the feature"]);
        check(|_, bids| bids.replies.errors = 1, &["failed bids"]);
    }
}
