//! The report of a command that judges figures against targets, and its text form.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::figures::{Bound, Finding, Outcome, Samples, Section, Series};
use super::plain::{self, Verdict, grid};
use crate::stats::Latency;

/// Facts about the machine, the versions and the method, by name.
pub type Setup = Map<String, Value>;

#[derive(Debug, Serialize)]
pub struct Scorecard {
    pub(crate) setup: Setup,
    pub(crate) rows: Vec<Section>,
    pub(crate) seconds: u64,
}

impl Verdict for Scorecard {
    fn passed(&self) -> bool {
        !self.rows.iter().any(|row| matches!(row.outcome, Outcome::Missed | Outcome::Failed))
    }
}

impl Scorecard {
    pub(crate) fn print(&self, json: bool) -> Result<ExitCode> {
        if json {
            return plain::print(self, true);
        }
        writeln!(std::io::stdout(), "{}", self.render())?;
        Ok(self.exit_code())
    }

    /// Gives the setup, each row's figures, and then all the verdicts together.
    fn render(&self) -> String {
        let fact = |(name, value): (&String, &Value)| {
            format!("{name:<10} {}", value.as_str().unwrap_or_default())
        };
        let mut lines: Vec<String> = self.setup.iter().map(fact).collect();
        for section in &self.rows {
            lines.push(format!("\n{}: {}", section.row, section.measure));
            let measured = columns(section.measured.iter().map(series).collect());
            lines.extend(measured.iter().chain(&section.notes).map(|line| format!("  {line}")));
        }
        lines.push(String::new());
        lines.extend(columns(self.rows.iter().flat_map(verdicts).collect()));
        lines.push(format!("\npassed {}, in {} s", self.passed(), self.seconds));
        lines.join("\n")
    }
}

/// Lays records out as a grid, with the columns of names aligned to the left.
fn columns(mut records: Vec<Value>) -> Vec<String> {
    for name in ["row", "case", "of"] {
        let texts = records.iter().filter_map(|record| record[name].as_str());
        let width = texts.map(str::len).max().unwrap_or(0);
        let pad = |text: &str| format!("{text:<width$}");
        for fields in records.iter_mut().filter_map(Value::as_object_mut) {
            let padded = |(key, value): (String, Value)| match value.as_str() {
                Some(text) if key == name => (pad(&key), pad(text).into()),
                _ => (key, value),
            };
            *fields = std::mem::take(fields).into_iter().map(padded).collect();
        }
    }
    grid(&records).unwrap_or_default()
}

fn series(Series { name, figure, costs }: &Series) -> Value {
    let mut record = json!({"of": name, "median": rounded(figure.median), "spread": range(figure)});
    if let Some(costs) = costs {
        record["per wall second"] = rounded(costs.per_wall_second).into();
        record["server cpu us"] = rounded(costs.server_cpu_us).into();
        record["backend cpu us"] = rounded(costs.backend_cpu_us).into();
        record["client cpu us"] = rounded(costs.client_cpu_us).into();
    }
    record
}

fn verdicts(section: &Section) -> Vec<Value> {
    let record = |finding: Option<&Finding>| {
        let bound = |bound: Option<Bound>| bound.map(|bound| bound.to_string());
        let target = finding.map_or(section.target, |finding| finding.target);
        let measured = finding.filter(|finding| finding.outcome != Outcome::NotRun);
        json!({
            "row": section.row,
            "case": finding.map_or("-", |finding| &finding.case),
            "median": measured.map(|finding| rounded(finding.value.median)),
            "spread": finding.and_then(|finding| range(&finding.value)),
            "must reach": bound(target.must_reach),
            "aim": bound(target.aim),
            "verdict": word(finding.map_or(section.outcome, |finding| finding.outcome)),
        })
    };
    match section.findings.is_empty() {
        true => vec![record(None)],
        false => section.findings.iter().map(Some).map(record).collect(),
    }
}

fn word(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::NotJudged => "-",
        Outcome::AimReached => "aim reached",
        Outcome::Reached => "reached",
        Outcome::NotRun => "not run",
        Outcome::Missed => "MISSED",
        Outcome::Failed => "FAILED",
    }
}

fn range(spread: &Samples) -> Option<String> {
    (spread.rounds.len() > 1).then(|| format!("{} to {}", rounded(spread.min), rounded(spread.max)))
}

pub fn percentiles_ms(Latency { p50, p99, p999, max, .. }: &Latency) -> String {
    let [p50, p99, p999, max] = [p50, p99, p999, max].map(|micros| rounded(micros / 1e3));
    format!("p50 {p50}, p99 {p99}, p99.9 {p999}, max {max}")
}

pub fn latency_note(what: &str, latency: &Latency) -> String {
    format!("{what}, ms: {}", percentiles_ms(latency))
}

pub fn rounded(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 | 100.0.. => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::figures::Target;

    #[test]
    fn one_missed_case_or_failed_row_fails_the_run() {
        let target = Target::with_aim(Bound::AtLeast(1.2), Bound::AtLeast(1.5));
        let empty = || Section::new("operations", "a rate", target);
        let report =
            |section| Scorecard { setup: Default::default(), rows: vec![section], seconds: 0 };
        let with_second_case = |rate| {
            let mut section = empty();
            let ours = [Series::plain("a", [200.0]), Series::plain("b", [rate])];
            section.compare(&ours, &[Series::plain("peer", [100.0])], target);
            report(section)
        };
        assert!(with_second_case(120.0).passed());
        let missed = with_second_case(119.0);
        assert!(!missed.passed());
        let text = missed.render();
        let words = ["b / peer", "1.19", ">= 1.2", ">= 1.5", "MISSED"];
        assert!(text.lines().any(|line| words.iter().all(|word| line.contains(word))), "{text}");

        let ended = |outcome| report(empty().without_figures(outcome, "why".into()));
        assert!(ended(Outcome::NotRun).passed() && !ended(Outcome::Failed).passed());
    }
}
