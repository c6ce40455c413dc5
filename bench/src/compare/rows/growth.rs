//! A node with ten million items beside one with a million.

use anyhow::Result;

use super::million::fill;
use super::store::{Store, Workload};
use crate::args::flag_value;
use crate::compare::options::Options;
use crate::compare::row::{MILLION, Row};
use crate::experiment::interleave;
use crate::lab::{Lab, Roost, Topology};
use crate::report::{Section, Series, Target};

pub async fn run(lab: &Lab, options: &Options) -> Result<Section> {
    let (mut section, target) = (Row::Growth.section(), Row::Growth.target());
    for &keys in &options.keys {
        let (mut clusters, mut stores, mut bytes) = (Vec::new(), Vec::new(), Vec::new());
        for count in [10 * MILLION, MILLION].map(|count| options.scaled(count)) {
            // A flush of ten million keys would share the client's core through every round.
            let topology =
                Topology { holds_flush: true, ..Topology::synced(options.durability[0]) };
            let roost = Roost::start(lab, topology).await?;
            let mut store = Store::roost(&roost, keys, count)?;
            store.name = format!("{count} {} keys", flag_value(keys));
            bytes.push(Series::plain(&store.name, [fill(&store).await?]));
            stores.push(store);
            clusters.push(roost);
        }
        let mut judge = |what: &str, pair: &[Series], target| {
            let case = format!("{} keys: {what}, 10M / 1M", flag_value(keys));
            section.judge(&case, pair[0].figure.ratio_to(&pair[1].figure), target);
        };
        judge("bytes per item", &bytes, target);
        let mut measured = Vec::new();
        for (workload, what, target) in [
            (Workload::FiftyConnections, "CPU, 50 connections", target),
            (Workload::Pipelined, "CPU, pipeline 16", Target::NONE),
        ] {
            let samples = interleave(options.rounds, &mut stores, async |store| {
                let (_, cost) = store.measure(options.duration, workload).await?;
                Ok((cost.micros_each(cost.server), cost))
            });
            let samples = samples.await?;
            let series = |side: usize| {
                Series::costed(&format!("{}: {what}", stores[side].name), &samples[side])
            };
            let pair = [0, 1].map(series);
            judge(what, &pair, target);
            measured.extend(pair);
        }
        section.measured.extend(measured);
        let note =
            |Series { name, figure, .. }| format!("{name}: {:.0} bytes per item", figure.median);
        section.notes.extend(bytes.into_iter().map(note));
    }
    Ok(section)
}
