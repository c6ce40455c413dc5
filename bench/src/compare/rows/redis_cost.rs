//! What a new key costs Redis, in the queue and in the master, beside what it costs the baseline's.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::store::Store;
use crate::compare::options::{Keys, Options};
use crate::compare::row::Row;
use crate::experiment::interleave;
use crate::lab::{Core, CpuMeter, Lab, Roost, Topology};
use crate::report::{Section, Series, Target};

const KEYS: usize = 200_000;
/// A round takes seconds, in which the machine's speed may change, so one would not do.
const ROUNDS: usize = 3;

/// The costs of one key.
struct Round {
    queue_cpu_us: f64,
    flush_cpu_us: f64,
    queue_bytes: f64,
    master_bytes: f64,
}

pub async fn run(lab: &Lab, options: &Options) -> Result<Section> {
    let count = options.scaled(KEYS);
    let mut builds = vec![("roost", None)];
    builds.extend(options.baseline.clone().map(|path| ("baseline", Some(path))));
    let rounds = options.slow_rounds * ROUNDS.min(options.rounds);
    let samples = interleave(rounds, &mut builds, async |(name, binary)| {
        let round = measure(lab, options, binary.clone(), count).await;
        round.with_context(|| format!("while measuring {name}"))
    });
    let samples = samples.await?;

    let mut section = Row::RedisCost.section();
    let mut add = |what: &str, target: Option<Target>, figure: fn(&Round) -> f64| {
        let series = Vec::from_iter(builds.iter().zip(&samples).map(|((name, _), rounds)| {
            Series::plain(format!("{name}: {what}"), rounds.iter().map(figure))
        }));
        let case = format!("{what}: roost / baseline");
        match (target, &series[..]) {
            (Some(target), [ours, theirs]) => {
                section.judge(&case, ours.figure.ratio_to(&theirs.figure), target);
            }
            (Some(_), _) => section.leave_out(&case, "give --baseline"),
            (None, _) => {}
        }
        section.measured.extend(series);
    };
    let judged = Some(Row::RedisCost.target());
    add("CPU to queue", None, |round| round.queue_cpu_us);
    add("CPU to flush", None, |round| round.flush_cpu_us);
    add("CPU to queue and flush", judged, |round| round.queue_cpu_us + round.flush_cpu_us);
    add("bytes in the queue", judged, |round| round.queue_bytes);
    add("bytes in the master", judged, |round| round.master_bytes);
    section.notes.push(format!("{count} user keys of 40 B with values of 100 B"));
    Ok(section)
}

async fn measure(
    lab: &Lab,
    options: &Options,
    binary: Option<PathBuf>,
    count: usize,
) -> Result<Round> {
    let synced = Topology::synced(options.durability[0]).with_router(Core::Client);
    let mut roost = Roost::start(lab, Topology { binary, holds_flush: true, ..synced }).await?;
    let (store, mut redis) =
        (Store::roost(&roost, Keys::User, count)?, roost.redis().connect_to_redis()?);
    let meter = CpuMeter::of_server(roost.redis().server.id());
    let empty = data_bytes(&mut redis)?;
    let queueing = meter.measure(async { store.preload().await.map(|()| count as u64) }).await?;
    let queued = data_bytes(&mut redis)?;
    let flushing = meter.measure(async { roost.flush().await.map(|_| count as u64) }).await?;
    let flushed = data_bytes(&mut redis)?;
    Ok(Round {
        queue_cpu_us: queueing.micros_each(queueing.server),
        flush_cpu_us: flushing.micros_each(flushing.server),
        queue_bytes: (queued - empty) / count as f64,
        master_bytes: (flushed - empty) / count as f64,
    })
}

/// Returns what Redis has allocated, without the buffers of its clients and its log. Its resident
/// size would not do, as that stays high after the queue has emptied.
fn data_bytes(redis: &mut redis::Connection) -> Result<f64> {
    let info: redis::InfoDict = redis::cmd("INFO").arg("memory").query(redis)?;
    let field = |name| info.get::<f64>(name).with_context(|| format!("Redis reports no {name}"));
    Ok(field("used_memory")? - field("mem_clients_normal")? - field("mem_aof_buffer")?)
}
