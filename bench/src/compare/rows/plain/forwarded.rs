//! What a write costs when it is forwarded, or must recall a copy, beside a write on the owner.

use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::nodes::{FORWARDER, Key, Nodes, OWNER};
use crate::compare::options::Options;
use crate::compare::row::Row;
use crate::experiment::interleave;
use crate::memcached;
use crate::report::{Section, Series};
use crate::stats::Histogram;

/// A turn writes each of this many keys once, as a key is not copied again at once.
const KEYS: usize = 15;

struct Case {
    name: &'static str,
    writer: usize,
    recalls: bool,
    keys: Vec<Key>,
}

impl Case {
    /// Returns the median time of a `set` and its `sync`, in microseconds.
    async fn measure(&self, nodes: &Nodes<'_>) -> Result<f64> {
        if self.recalls {
            nodes.await_copies(&self.keys).await?;
        }
        let (mut stream, mut times) = (nodes.connect(self.writer).await?, Histogram::default());
        let before = nodes.stats().await?;
        for key in &self.keys {
            let started = Instant::now();
            memcached::set_and_sync(&mut stream, &key.name, &key.value).await?;
            times.record(started.elapsed(), 1);
        }
        let counted = nodes.stats().await?.since(before);
        let is_as_named = (counted.recalls > 0) == self.recalls
            && (counted.forwarded > 0) == (self.writer != OWNER);
        ensure!(is_as_named, "the nodes did something else: {counted:?}");
        Ok(times.micros_at(0.5))
    }
}

pub async fn run(nodes: &mut Nodes<'_>, options: &Options) -> Result<Section> {
    let mut cases = Vec::new();
    for (name, writer, recalls) in [
        ("on the owner", OWNER, false),
        ("forwarded", FORWARDER, false),
        ("on the owner, with a recall", OWNER, true),
        ("forwarded, with a recall", FORWARDER, true),
    ] {
        cases.push(Case { name, writer, recalls, keys: nodes.new_keys(OWNER, KEYS).await? });
    }
    let samples = interleave(options.rounds, &mut cases, async |case| {
        case.measure(nodes).await.with_context(|| format!("while measuring a write {}", case.name))
    });
    let samples = samples.await?;
    let series = Series::each(cases.iter().map(|case| case.name), samples);
    let mut section = Row::Forwarded.section();
    section.compare(&series[1..], &series[..1], Row::Forwarded.target());
    section.notes.push("the copy is on a third node; the nodes share one core".into());
    Ok(section)
}
