//! More keys than a node holds, on Kvrocks.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::store::Store;
use crate::compare::options::{Keys, Options};
use crate::compare::row::{MILLION, Row};
use crate::kv;
use crate::lab::{Core, CpuMeter, Lab, Persistence, Roost, Topology, proc_bytes};
use crate::report::{Samples, Section, Target};

/// A key of 40 B and a value of 100 B.
const ITEM_BYTES: usize = 140;
const LEAST_MEMORY: usize = 16 << 20;
const MIB: f64 = (1 << 20) as f64;
/// Reads go on for so many of the measurement's lengths.
const READ_LENGTHS: u32 = 100;

pub async fn run(lab: &Lab, options: &Options) -> Result<Section> {
    let (count, mut section) = (options.scaled(10 * MILLION), Row::Disk.section());
    let cap = (count * ITEM_BYTES / 10).max(LEAST_MEMORY);
    let topology = Topology {
        persistence: Persistence::OnDisk,
        holds_flush: true,
        node_flags: vec!["--memory".into(), cap.to_string()],
        ..Topology::unpinned(options.durability[0]).with_router(Core::Any)
    };
    let mut roost = Roost::start(lab, topology).await?;
    lab.pin_to(Core::Any)?;
    let (store, kvrocks) = (Store::roost(&roost, Keys::User, count)?, roost.redis().server.id());
    let meter = CpuMeter::of_server(kvrocks);
    let mut add =
        |what: &str, figure: f64| section.judge(what, Samples::of([figure]), Target::NONE);

    let started = Instant::now();
    let queueing = meter.measure(async { store.preload().await.map(|()| count as u64) }).await?;
    add("new keys written a second", count as f64 / started.elapsed().as_secs_f64());
    add("Kvrocks's CPU us to look for one and queue it", queueing.micros_each(queueing.server));
    let mut took = Duration::ZERO;
    let flushing = meter.measure(async {
        took = roost.flush().await?;
        Ok(count as u64)
    });
    let flushing = flushing.await?;
    add("keys flushed a second", count as f64 / took.as_secs_f64());
    add("its CPU us to flush one", flushing.micros_each(flushing.server));

    // The node holds few of the users, so nearly each read is of a cold one. A miss fails it.
    let duration = options.duration * READ_LENGTHS;
    let reads =
        |connections| kv::Options { ratio: (0, 1), duration, connections, ..store.load.clone() };
    let (_, latencies) = kv::run_without_errors(&reads(1))?;
    add("a cold user's read, p50 ms", latencies.micros_at(0.5) / 1e3);
    add("a cold user's read, p99 ms", latencies.micros_at(0.99) / 1e3);
    let reading = meter.measure(async { Ok(kv::run_without_errors(&reads(50))?.0) }).await?;
    add("cold reads a second, 50 connections", reading.per_second_of(duration));
    add("its CPU us for one", reading.micros_each(reading.server));

    let peak_mib =
        |process| proc_bytes(&format!("/proc/{process}/status"), "VmHWM").map(|it| it / MIB);
    add("the node's cap, MiB", cap as f64 / MIB);
    add("its peak resident MiB", peak_mib(roost.node().id())?);
    add("Kvrocks's peak resident MiB", peak_mib(kvrocks)?);
    let info: redis::InfoDict = redis::cmd("INFO").query(&mut roost.redis().connect_to_redis()?)?;
    let stored: f64 = info.get("used_db_size").context("Kvrocks reports no used_db_size")?;
    add("its bytes on disk for each key, without its logs", stored / count as f64);
    Ok(section)
}
