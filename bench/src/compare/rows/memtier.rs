//! What a newcomer measures first: memtier_benchmark by the wall clock, on `roost up` and memcached
//! as they come, with no process pinned.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::compare::options::Options;
use crate::compare::row::{Row, ratio};
use crate::experiment::interleave;
use crate::lab::{Core, Lab, Server, await_shipped, command, find_program};
use crate::report::{Section, Series, Target};

const PROGRAM: &str = "memtier_benchmark";
const KEYS: usize = 100_000;
const PIPELINED_TARGET: Target = ratio(1.5, 2.5);

struct Contender {
    name: &'static str,
    server: Server,
    ships: bool,
}

pub async fn run(lab: &Lab, options: &Options) -> Result<Section> {
    if find_program(PROGRAM).is_none() {
        return Ok(Row::Memtier.not_run("memtier_benchmark is not on the PATH"));
    }
    let server = lab.memcached_with(Core::Any, &[]).await?;
    let mut contenders = vec![Contender { name: "memcached", server, ships: false }];
    if !options.peers_only {
        let server = lab.default_roost().await?;
        contenders.push(Contender { name: "roost up", server, ships: true });
    }
    let keys = options.scaled(KEYS);
    for contender in &contenders {
        let fill = "--ratio=1:0 --key-pattern=S:S --requests=allkeys --threads=1 --clients=1";
        contender.run(lab, keys, &format!("{fill} --pipeline=100")).await?;
    }
    let mut section = Row::Memtier.section();
    // It takes only whole seconds.
    let seconds = options.duration.max(Duration::from_secs(1)).as_secs();
    for (pipeline, target) in [(1, Row::Memtier.target()), (16, PIPELINED_TARGET)] {
        let flags = format!("--test-time={seconds} --pipeline={pipeline}");
        // Its own rate will not do: it averages its threads' clocks, and can lose a second in that.
        let measure = async |contender: &mut Contender| {
            Ok(contender.run(lab, keys, &flags).await? / seconds as f64)
        };
        let samples = interleave(options.fewer_rounds(), &mut contenders, measure).await?;
        let series = Vec::from_iter(contenders.iter().zip(samples).map(|(contender, rounds)| {
            Series::plain(format!("{}, pipeline {pipeline}", contender.name), rounds)
        }));
        section.compare(&series[1..], &series[..1], target);
    }
    section.notes.push(format!("{keys} keys, all stored first; a Unix socket; nothing is pinned"));
    Ok(section)
}

impl Contender {
    /// Runs memtier_benchmark, and returns how many operations it made.
    async fn run(&self, lab: &Lab, keys: usize, flags: &str) -> Result<f64> {
        let (name, mut command) = (lab.name("memtier"), command(PROGRAM)?);
        let file = lab.path(&name, "json");
        command
            .args(["--protocol=memcache_text", "--unix-socket", &self.server.socket])
            .args(["--key-minimum=1", &format!("--key-maximum={keys}")])
            .args(["--hide-histogram", "--json-out-file", &file])
            .args(flags.split(' '));
        lab.spawn(&name, Core::Any, &mut command)?.finish().await?;
        if self.ships {
            // Otherwise its shipping would take the next contender's time.
            await_shipped(&self.server.socket).await?;
        }
        let report = serde_json::from_slice(&std::fs::read(&file)?);
        let count = operations_in(&report.context("cannot read memtier_benchmark's report")?);
        count.with_context(|| format!("while measuring {}", self.name))
    }
}

fn operations_in(report: &Value) -> Result<f64> {
    let totals = &report["ALL STATS"]["Totals"];
    let figure = |name| totals[name].as_f64().with_context(|| format!("the report has no {name}"));
    ensure!(figure("Misses/sec")? == 0.0, "some gets missed");
    ensure!(totals["Connection Errors"].as_u64().unwrap_or(0) == 0, "some connections failed");
    figure("Count")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn operations_count_only_without_misses_and_errors() {
        let count = |misses: f64, errors: u64| {
            let totals = json!({"Count": 95, "Misses/sec": misses, "Connection Errors": errors});
            operations_in(&json!({"ALL STATS": {"Totals": totals}})).ok()
        };
        assert_eq!([count(0.0, 0), count(0.1, 0), count(0.0, 1)], [Some(95.0), None, None]);
    }
}
