//! `roost flow run` from start to exit, on one core.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::events::{RECORDS_PER_SECOND, Source};
use super::options::{Options, RunMode};
use crate::args::flag_value;
use crate::experiment::interleave;
use crate::lab::{Core, Lab};
use crate::launch::roost_command;
use crate::report::{Samples, Section, Target, rounded};

const SECONDS: usize = 300;
const KEYS: usize = 1000;
const MAX_RUN_TIME: Duration = Duration::from_secs(600);
const RUNS: usize = 5;
const RANGE_MS: i64 = 60_000;
const INTERVAL_MS: i64 = 10_000;
const TASK: &str = r#"register task Totals {
  window("T", range 60 seconds, 10 seconds)
  -> group by $.key into {$.key, count: count($), sum: sum($.num)}
  -> tostream;
}"#;

/// The count and the sum, by the window's end and the key.
type Totals = BTreeMap<(i64, usize), (u64, u64)>;

/// One task over one file, and the totals that it must give.
pub struct Workload {
    pub records: usize,
    task: String,
    file: String,
    totals: Totals,
}

impl Workload {
    pub fn write(lab: &Lab, options: &Options) -> Result<Self> {
        let per_second = options.scaled(RECORDS_PER_SECOND);
        let source = Source { seed: 0, per_second, seconds: SECONDS, keys: KEYS, key_life: None };
        let (task, file) = (lab.write("totals", "jsflow", TASK)?, lab.path("events", "jsonl"));
        std::fs::write(&file, source.json_lines()?)?;
        // Otherwise the kernel would write the file out during the runs.
        std::fs::File::open(&file)?.sync_all()?;
        Ok(Self { records: source.count(), task, file, totals: totals_of(source) })
    }

    /// Checks the output, and returns the time from start to exit.
    pub async fn time(&self, lab: &Lab, core: Core, flags: &[&str]) -> Result<Duration> {
        self.time_with(None, lab, core, flags).await
    }

    /// Like [`Self::time`], with `binary` in place of this one.
    pub async fn time_with(
        &self,
        binary: Option<&Path>,
        lab: &Lab,
        core: Core,
        flags: &[&str],
    ) -> Result<Duration> {
        let input = format!("T={}", self.file);
        let arguments = [&["flow", "run", &self.task, "--input", &input], flags].concat();
        let (mut command, started) = (roost_command(binary, &arguments)?, Instant::now());
        let output = lab.spawn("run", core, &mut command)?.finish_within(MAX_RUN_TIME).await?;
        let took = started.elapsed();
        check(&output, &self.totals)
            .with_context(|| format!("the output of {}", flags.join(" ")))?;
        Ok(took)
    }

    /// Removes the input file, and returns a note for the report.
    pub fn into_note(self) -> Result<String> {
        std::fs::remove_file(&self.file)?;
        let (records, rows) = (self.records, self.totals.len());
        Ok(format!(
            "{records} records in, {rows} rows out, each equal to the generator's own total"
        ))
    }
}

pub async fn run(lab: &Lab, options: &Options, section: &mut Section) -> Result<()> {
    let workload = Workload::write(lab, options)?;
    let rounds = options.rounds.unwrap_or(RUNS);
    let rates = interleave(rounds, &mut { RunMode::ALL }, async |&mut mode| {
        let mode = flag_value(mode);
        let took = workload.time(lab, Core::Server, &["--threads", "1", "--mode", &mode]).await?;
        let rate = workload.records as f64 / took.as_secs_f64();
        eprintln!("  {mode}: {} records a second", rounded(rate));
        Ok(rate)
    })
    .await;
    section.notes.push(workload.into_note()?);
    judge(section, rates?);
    Ok(())
}

fn judge(section: &mut Section, rates: Vec<Vec<f64>>) {
    for (mode, rates) in RunMode::ALL.into_iter().zip(rates) {
        let target = if mode == RunMode::Auto { section.target } else { Target::NONE };
        section.judge(
            &format!("{}, records a second", flag_value(mode)),
            Samples::of(rates),
            target,
        );
    }
}

fn totals_of(source: Source) -> Totals {
    let mut totals = Totals::new();
    for record in source.records() {
        let pane_start = record.time_ms - record.time_ms % INTERVAL_MS;
        for later in 1..=RANGE_MS / INTERVAL_MS {
            let (count, sum) =
                totals.entry((pane_start + later * INTERVAL_MS, record.key)).or_default();
            *count += 1;
            *sum += record.num;
        }
    }
    totals
}

fn check(output: &str, totals: &Totals) -> Result<()> {
    #[derive(Deserialize)]
    struct Line {
        window_end: i64,
        record: Group,
    }
    #[derive(Deserialize)]
    struct Group {
        key: usize,
        count: u64,
        sum: u64,
    }
    let mut unseen = totals.clone();
    for line in output.lines() {
        let Line { window_end, record } =
            serde_json::from_str(line).with_context(|| format!("cannot read {line}"))?;
        let total = unseen.remove(&(window_end, record.key));
        let (count, sum) = total.with_context(|| format!("{line} is one row too many"))?;
        ensure!(
            (record.count, record.sum) == (count, sum),
            "{line} should have the count {count} and the sum {sum}"
        );
    }
    ensure!(unseen.is_empty(), "{} rows are missing", unseen.len());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::row::Row;

    #[test]
    fn a_wrong_repeated_or_missing_row_is_caught() {
        let totals = Totals::from([((10, 7), (2, 30))]);
        let right = "{\"window_end\":10,\"record\":{\"key\":7,\"count\":2,\"sum\":30}}\n";
        check(right, &totals).unwrap();
        let cases = [
            (right.replace("30", "31"), "the sum 30"),
            (right.replace('2', "3"), "the count 2"),
            (right.repeat(2), "too many"),
            (String::new(), "missing"),
        ];
        for (output, cause) in cases {
            let error = check(&output, &totals).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn only_auto_must_reach_a_million() {
        for (auto, expected) in [(1e6, &[][..]), (0.99e6, &["auto, records a second"])] {
            let mut section = Row::Throughput.section();
            judge(&mut section, vec![vec![2e6], vec![1.0], vec![auto]]);
            assert_eq!(section.missed(), expected);
        }
    }
}
