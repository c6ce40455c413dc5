//! Measures the rows, in groups that share their servers.

mod bids;
mod disk;
mod growth;
mod memtier;
mod million;
mod page;
mod plain;
mod redis_cost;
mod store;
mod waits;
mod web;

use anyhow::Result;

use super::options::Options;
use super::row::{Row, Sections};
use crate::args::flag_value;
use crate::lab::Lab;
use crate::report::{Outcome, Section};

/// The rows in the order of measuring. Those of one group share their servers.
const GROUPS: [&[Row]; 15] = {
    use Row::*;
    [
        &[Latency, LatencyRedis, Operations, Pipeline, Multiget, PipelineRedis],
        &[Router],
        &[Waits],
        &[Page],
        &[CounterApp, Counter],
        &[Memory, Flush],
        &[Stalls],
        &[OneUser],
        &[Copies, Forwarded, DeadHolder],
        &[Bids],
        &[RedisCost],
        &[Memtier],
        &[Disk],
        &[Growth],
        &[GrowthStalls],
    ]
};

/// Measures the wanted rows. A group that fails does not stop the others.
pub async fn run(lab: &Lab, options: &Options) -> Vec<Section> {
    let mut done = Sections::new();
    for group in GROUPS {
        let wanted = group.iter().filter(|&&row| options.wants(row));
        let (rows, peerless): (Vec<Row>, Vec<Row>) =
            wanted.partition(|row| row.has_peer() || !options.peers_only);
        done.extend(peerless.into_iter().map(|row| (row, row.not_run("this row has no peer"))));
        if rows.is_empty() {
            continue;
        }
        eprintln!(
            "measuring {}",
            rows.iter().copied().map(flag_value).collect::<Vec<_>>().join(", ")
        );
        if let Err(error) = measure(lab, options, &rows, &mut done).await {
            let why = format!("failed: {error:#}");
            eprintln!("{why}");
            for row in rows {
                let failed = row.section().without_figures(Outcome::Failed, why.clone());
                done.entry(row).or_insert(failed);
            }
        }
    }
    done.into_values().collect()
}

/// Measures the wanted rows of one group, and adds their sections to `done`.
async fn measure(lab: &Lab, options: &Options, rows: &[Row], done: &mut Sections) -> Result<()> {
    use Row::*;
    let sections = match rows[0] {
        // These rows are added one by one, so that a failure keeps the earlier ones.
        Latency | LatencyRedis | Operations | Pipeline | Multiget | PipelineRedis => {
            return store::run(lab, options, rows, done).await;
        }
        Copies | Forwarded | DeadHolder => return plain::run(lab, options, rows, done).await,
        Counter | CounterApp => web::counters(lab, options, rows).await?,
        Memory | Flush => million::memory_and_flush(lab, options, rows).await?,
        Router => vec![web::router(lab, options).await?],
        row @ (Stalls | GrowthStalls) => vec![million::stalls(lab, options, row).await?],
        Waits => vec![waits::run(lab, options).await?],
        Page => vec![page::run(lab, options).await?],
        RedisCost => vec![redis_cost::run(lab, options).await?],
        OneUser => vec![million::one_user(lab, options).await?],
        Bids => vec![bids::run(lab, options).await?],
        Memtier => vec![memtier::run(lab, options).await?],
        Disk => vec![disk::run(lab, options).await?],
        Growth => vec![growth::run(lab, options).await?],
    };
    done.extend(rows.iter().copied().zip(sections));
    Ok(())
}
