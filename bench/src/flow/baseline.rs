//! The rows that are judged against another build, in the same run.

use std::path::Path;

use anyhow::{Result, ensure};

use super::live::{BATCH, EVENTS_PER_SECOND, LOWEST_RATE, Published, Publisher, TASKS};
use super::options::Options;
use super::throughput::Workload;
use crate::experiment::interleave;
use crate::lab::{Core, Durability, Lab, Roost, Topology};
use crate::report::{Bound, Samples, Section, Series, Target};

const READABLE_ROUNDS: usize = 5;
const HOPPING_ROUNDS: usize = 5;

/// Each round has a cluster of its own, so that neither build's background work delays the other.
pub async fn readable(lab: &Lab, options: &Options, section: &mut Section) -> Result<()> {
    let tasks = lab.write("clicks", "jsflow", TASKS)?;
    let rate = options.scaled(EVENTS_PER_SECOND / BATCH).max(LOWEST_RATE);
    let (users, duration) = (options.scaled(options.users), options.duration / 4);
    let measure = async |binary: &mut Option<&Path>| {
        let topology = Topology {
            binary: binary.map(Into::into),
            node_flags: vec!["--tasks".into(), tasks.clone()],
            env: options.server_env.clone(),
            holds_flush: true,
            ..Topology::new(Durability::Queued).with_router(Core::Client)
        };
        let roost = Roost::start(lab, topology).await?;
        let publisher = Publisher::preload(&roost.admin, &roost.node().socket, users).await?;
        let _awake = lab.keep_awake()?;
        let Published { until_reply, reads, wrong_reads, failures, .. } =
            publisher.run(rate, duration).await?;
        ensure!(failures.total() == 0, "events failed: {failures:?}");
        ensure!(reads > 0 && wrong_reads.total() == 0, "of {reads} reads: {wrong_reads:?}");
        Ok(until_reply.micros_at(0.99) / 1e3)
    };
    let rounds = options.rounds.unwrap_or(READABLE_ROUNDS);
    let p99s = interleave(rounds, &mut builds(options), measure).await?;
    section.judge("p99, ms", Samples::of(p99s[0].clone()), Target::aim_only(Bound::Under(5.0)));
    judge(section, "p99 in ms", p99s);
    let events = rate * BATCH;
    section.notes.push(format!("{users} users, {events} events a second, {duration:?} a round"));
    Ok(())
}

pub async fn hopping(lab: &Lab, options: &Options, section: &mut Section) -> Result<()> {
    let workload = Workload::write(lab, options)?;
    let measure = async |&mut binary: &mut Option<&Path>| {
        let took = workload.time_with(binary, lab, Core::Server, &["--threads", "1"]).await?;
        Ok(workload.records as f64 / took.as_secs_f64())
    };
    let rounds = options.rounds.unwrap_or(HOPPING_ROUNDS);
    let rates = interleave(rounds, &mut builds(options), measure).await;
    section.notes.push(workload.into_note()?);
    judge(section, "records a second", rates?);
    Ok(())
}

/// Lists this build, which has no path, and then any baseline.
fn builds(options: &Options) -> Vec<Option<&Path>> {
    [None].into_iter().chain(options.baseline.as_deref().map(Some)).collect()
}

fn judge(section: &mut Section, figure: &str, samples: Vec<Vec<f64>>) {
    match &Series::each([figure, "the baseline's"], samples)[..] {
        [ours, theirs] => {
            section.compare(
                std::slice::from_ref(ours),
                std::slice::from_ref(theirs),
                section.target,
            );
        }
        ours => {
            section.measured.extend_from_slice(ours);
            section.leave_out(&format!("{figure} / the baseline's"), "it needs --baseline");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::row::Row;

    #[test]
    fn a_longer_wait_or_a_lower_rate_than_the_baselines_is_caught() {
        let misses = |row: Row, ours| {
            let mut section = row.section();
            judge(&mut section, "ours", vec![vec![ours], vec![100.0]]);
            !section.missed().is_empty()
        };
        assert_eq!([99.0, 100.0, 101.0].map(|it| misses(Row::Readable, it)), [false, false, true]);
        assert_eq!([99.0, 100.0, 101.0].map(|it| misses(Row::Hopping, it)), [true, false, false]);
    }
}
