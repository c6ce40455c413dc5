//! How long a write waits when a node that has a copy of its key has just been paused or killed.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::Signal;
use tokio::io::AsyncWriteExt;

use super::nodes::{HOLDER, Nodes, OWNER};
use crate::compare::options::Options;
use crate::compare::row::Row;
use crate::experiment::interleave;
use crate::launch::DEFAULT_LEASE;
use crate::memcached;
use crate::report::{Samples, Section, Series, Target};

/// The wait depends on when the holder was last heard from, so one round would not do.
const ROUNDS: usize = 5;
const NEW_VALUE: &str = "new";

#[derive(Clone, Copy)]
enum Death {
    Paused,
    Killed,
}

struct Round {
    wait: Duration,
    /// Whether the holder, once resumed, answered with the value from before the write.
    read_stale: bool,
}

async fn measure(nodes: &mut Nodes<'_>, death: Death) -> Result<Round> {
    let keys = nodes.new_keys(OWNER, 1).await?;
    let (mut owner, mut holder) = (nodes.connect(OWNER).await?, nodes.connect(HOLDER).await?);
    nodes.await_copies(&keys).await?;
    match death {
        Death::Paused => nodes.roost.nodes[HOLDER].server.process.pause()?,
        Death::Killed => drop(nodes.roost.kill_node(HOLDER)),
    }
    let started = Instant::now();
    memcached::set_and_sync(&mut owner, &keys[0].name, NEW_VALUE).await?;
    let mut round = Round { wait: started.elapsed(), read_stale: false };
    match death {
        Death::Paused => {
            // The read is there before the holder has any time to learn what it has missed.
            holder.write_all(format!("mg {} s\r\n", keys[0].name).as_bytes()).await?;
            nodes.roost.nodes[HOLDER].server.process.signal(Signal::CONT)?;
            let reply = memcached::ask_line(&mut holder, "").await?;
            round.read_stale = is_stale(&reply);
        }
        Death::Killed => nodes.roost.add_node().await?,
    }
    nodes.roost.await_warm().await?;
    Ok(round)
}

/// Judges the reply to a request for the value's size. A node may refuse while it is unsure.
fn is_stale(reply: &str) -> bool {
    reply != format!("HD s{}", NEW_VALUE.len()) && !reply.starts_with("SERVER_ERROR")
}

pub async fn run(nodes: &mut Nodes<'_>, options: &Options) -> Result<Section> {
    let mut deaths = [("paused", Death::Paused), ("killed", Death::Killed)];
    let rounds = options.slow_rounds * ROUNDS.min(options.rounds);
    let samples = interleave(rounds, &mut deaths, async |&mut (name, death)| {
        measure(nodes, death).await.with_context(|| format!("while a holder was {name}"))
    });
    let samples = samples.await?;
    let mut section = Row::DeadHolder.section();
    for ((name, _), rounds) in deaths.iter().zip(&samples) {
        judge(&mut section, name, rounds);
    }
    let stale = samples.iter().flatten().filter(|round| round.read_stale).count();
    section.judge(
        "stale reads on a holder that resumes",
        Samples::of([stale as f64]),
        Target::ZERO,
    );
    section.notes.push(format!("the lease is {DEFAULT_LEASE:?}"));
    Ok(section)
}

fn judge(section: &mut Section, name: &str, rounds: &[Round]) {
    let waits = || rounds.iter().map(|round| round.wait);
    let in_ms = waits().map(|wait| wait.as_secs_f64() * 1e3);
    section.measured.push(Series::plain(format!("the holder is {name}"), in_ms));
    let in_leases = Samples::of(waits().map(|wait| wait.div_duration_f64(DEFAULT_LEASE)));
    section.judge(&format!("{name}: a write's wait / the lease"), in_leases, section.target);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_past_the_lease_and_a_stale_read_are_caught() {
        let mut section = Row::DeadHolder.section();
        for (name, wait) in [("paused", DEFAULT_LEASE / 2), ("killed", DEFAULT_LEASE * 2)] {
            judge(&mut section, name, &[Round { wait, read_stale: false }]);
        }
        assert_eq!(section.missed(), ["killed: a write's wait / the lease"]);
        let replies = ["HD s3", "SERVER_ERROR refused: no lease", "HD s100", "EN"];
        assert_eq!(replies.map(is_stale), [false, false, true, true]);
    }
}
