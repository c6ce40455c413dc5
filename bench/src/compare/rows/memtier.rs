//! memtier_benchmark with a thousand threads: Roost's socket against Redis over TCP.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::store::redis_kinds;
use crate::compare::options::Options;
use crate::compare::row::Row;
use crate::experiment::interleave;
use crate::lab::{Core, Lab, Roost, Server, Topology, command, find_program};
use crate::report::{Section, Series, Target};

const PROGRAM: &str = "memtier_benchmark";
const THREADS: usize = 1000;

pub async fn run(lab: &Lab, options: &Options) -> Result<Section> {
    let mut section = Row::Memtier.section();
    if find_program(PROGRAM).is_none() {
        return Ok(Row::Memtier.not_run("memtier_benchmark is not on the PATH"));
    }
    let over_socket = |server: &Server| {
        ["--protocol=memcache_text".into(), format!("--unix-socket={}", server.socket)]
    };
    let (mut contenders, mut servers, mut clusters) = (Vec::new(), Vec::new(), Vec::new());
    for kind in redis_kinds() {
        let redis = lab.redis(kind, Core::Server).await?;
        let (host, port) = redis.tcp.split_once(':').unwrap_or_default();
        contenders.push((kind, [format!("--server={host}"), format!("--port={port}")]));
        servers.push(redis.server);
    }
    let memcached = lab.memcached().await?;
    contenders.push(("memcached", over_socket(&memcached)));
    if let Some(&mode) = options.modes().first() {
        let roost = Roost::start(lab, Topology::new(mode)).await?;
        contenders.push(("roost shared", over_socket(roost.node())));
        clusters.push(roost);
    }
    let threads = options.scaled(THREADS);
    let samples = interleave(options.slow_rounds, &mut contenders, async |(name, flags)| {
        mean_latency(lab, threads, flags).await.with_context(|| format!("while measuring {name}"))
    });
    let samples = samples.await?;
    let series = Series::each(contenders.iter().map(|(name, _)| *name), samples);
    let (over_tcp, over_sockets) = series.split_at(servers.len());
    section.compare(over_tcp, over_sockets, Target::NONE);
    section.notes.push("its own keys, so most gets miss; its threads share one core".into());
    Ok(section)
}

async fn mean_latency(lab: &Lab, threads: usize, flags: &[String]) -> Result<f64> {
    let (name, mut command) = (lab.name("memtier"), command(PROGRAM)?);
    let file = lab.path(&name, "json");
    command.args(flags).args(["--clients=1", &format!("--threads={threads}"), "--requests=100"]);
    command.args(["--hide-histogram", "--json-out-file", &file]);
    let printed = lab.spawn(&name, Core::Client, &mut command)?.finish().await?;
    let report: Value =
        serde_json::from_slice(&std::fs::read(&file)?).context("cannot read its report")?;
    let totals = &report["ALL STATS"]["Totals"];
    ensure!(totals["Count"] == threads * 100, "it made only {} requests", totals["Count"]);
    printed_mean(&printed).context("it printed no average latency")
}

/// Reads the mean from the printed table, as the JSON report cuts it to whole milliseconds.
fn printed_mean(printed: &str) -> Option<f64> {
    let totals = printed.lines().rfind(|line| line.starts_with("Totals"))?;
    totals.split_whitespace().nth(4)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mean_is_that_of_all_requests() {
        let table = "Type Ops/sec Hits/sec Misses/sec Avg. Latency p50 Latency\n\
                     Gets 90.0 0.00 90.0 0.55 0.1\nTotals 100.0 0.00 90.0 0.57 0.2\n";
        assert_eq!((printed_mean(table), printed_mean("")), (Some(0.57), None));
    }
}
