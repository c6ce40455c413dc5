//! Runs a measurement in a lab, and turns its outcome into a report.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::lab::{Lab, find_program, version};
use crate::report::{Outcome, Scorecard, Section, Setup, Verdict};
use crate::runtime::block_on;

/// Runs `measure` in a new lab, which pins the calling thread to the client's core.
pub fn score(
    roost: Option<PathBuf>,
    measure: impl AsyncFnOnce(&Lab) -> (Setup, Vec<Section>),
) -> Result<Scorecard> {
    score_in(temp_folder("roost-")?, roost, measure)
}

pub fn score_in(
    folder: TempDir,
    roost: Option<PathBuf>,
    measure: impl AsyncFnOnce(&Lab) -> (Setup, Vec<Section>),
) -> Result<Scorecard> {
    let started = Instant::now();
    let lab = Lab::new(roost, &folder)?;
    let (setup, rows) = block_on(async { Ok(measure(&lab).await) })?;
    drop(lab);
    if rows.iter().any(|row| row.outcome == Outcome::Failed) {
        eprintln!("The servers' logs are kept in {}", folder.keep().display());
    }
    Ok(Scorecard { setup, rows, seconds: started.elapsed().as_secs() })
}

/// Like [`score`], for a command that has one row and measures this binary.
pub fn score_row(
    mut section: Section,
    load: (&str, String),
    measure: impl AsyncFnOnce(&Lab, &mut Section) -> Result<()>,
) -> Result<Scorecard> {
    score(None, async |lab| {
        let setup = own_setup(lab, load);
        if let Err(error) = measure(lab, &mut section).await {
            section = section.without_figures(Outcome::Failed, format!("{error:#}"));
        }
        (setup, vec![section])
    })
}

/// Describes a run of this binary on Redis, with one fact about its load.
pub fn own_setup(lab: &Lab, load: (&str, String)) -> Setup {
    let redis = version(find_program("redis-server"), "--version");
    lab.describe(&[("roost", env!("CARGO_PKG_VERSION").into()), ("redis", redis), load])
}

pub fn temp_folder(prefix: &str) -> std::io::Result<TempDir> {
    tempfile::Builder::new().prefix(prefix).tempdir()
}

/// Keeps the folder of logs unless the run passed. Its path is then returned, or is in the error.
pub fn keep_logs_on_failure<R: Verdict>(
    folder: TempDir,
    outcome: Result<R>,
) -> Result<(R, Option<String>)> {
    if outcome.as_ref().is_ok_and(R::passed) {
        return Ok((outcome?, None));
    }
    let logs = folder.keep().display().to_string();
    let report = outcome.with_context(|| format!("the run broke off; the logs are in {logs}"))?;
    Ok((report, Some(logs)))
}

/// Measures each contender once a round, and returns each one's samples. The order rotates.
pub async fn interleave<C, T>(
    rounds: usize,
    contenders: &mut [C],
    mut measure: impl AsyncFnMut(&mut C) -> Result<T>,
) -> Result<Vec<Vec<T>>> {
    let count = contenders.len();
    let mut samples: Vec<Vec<T>> = (0..count).map(|_| Vec::new()).collect();
    for index in (0..rounds).flat_map(|round| (0..count).map(move |turn| (round + turn) % count)) {
        samples[index].push(measure(&mut contenders[index]).await?);
    }
    Ok(samples)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn rounds_interleave_and_each_contender_keeps_its_samples() {
        let mut order = String::new();
        let measure = async |name: &mut char| {
            order.push(*name);
            Ok(order.len())
        };
        let samples = interleave(2, &mut ['a', 'b', 'c'], measure).await.unwrap();
        assert_eq!(order, "abcbca");
        assert_eq!(samples, [[1, 6], [2, 4], [3, 5]]);
    }
}
