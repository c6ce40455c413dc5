//! `roost flow features` from start to exit, on one core, with a row for each view.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::features::{USER_FEATURES, USER_TASKS};
use super::history::{Entity, Event, History, Shape, Topic};
use super::readings::Reading;
use crate::flow::options::Options;
use crate::lab::{Core, Lab};
use crate::launch::roost_command;
use crate::report::{Samples, Section};

const ROUNDS: usize = 3;
const MAX_RUN_TIME: Duration = Duration::from_secs(600);
/// About this many rows have their features checked, as each check goes over all its user's events.
const CHECKED_ROWS: usize = 10_000;

pub async fn run(lab: &Lab, options: &Options, section: &mut Section) -> Result<()> {
    let history = History::new(Shape::of(options));
    let rows = Vec::from_iter(history.events.iter().filter(|it| it.topic == Topic::Views));
    let (tasks, out) = (lab.write("users", "jsflow", USER_TASKS)?, lab.path("training", "jsonl"));
    let at = lab.write("rows", "jsonl", &String::from_iter(rows.iter().copied().map(labelled)))?;
    let mut command =
        roost_command(None, &["flow", "features", &tasks, "--at", &at, "--out", &out])?;
    for topic in Topic::ALL {
        let file = lab.write(topic.name(), "jsonl", &topic.json_lines(&history.events))?;
        command.args(["--input", &format!("{}={file}", topic.name())]);
    }
    let mut rates = Vec::new();
    for _ in 0..options.rounds.unwrap_or(ROUNDS) {
        let started = Instant::now();
        lab.spawn("features", Core::Server, &mut command)?.finish_within(MAX_RUN_TIME).await?;
        rates.push(rows.len() as f64 / started.elapsed().as_secs_f64());
        check(BufReader::new(File::open(&out)?), &rows, &history)?;
        std::fs::remove_file(&out)?;
    }
    section.judge("rows a second", Samples::of(rates), section.target);
    let (count, features) = (rows.len(), USER_FEATURES.len());
    section.notes.extend([history.note(), format!("{count} rows of {features} features each")]);
    Ok(())
}

fn labelled(view: &Event) -> String {
    let user = Entity::User.name(view.user);
    format!("{{\"user\":\"{user}\",\"ts\":{},\"label\":{}}}\n", view.ts, view.clicked)
}

fn check(output: impl BufRead, rows: &[&Event], history: &History) -> Result<()> {
    let (mut lines, every) = (output.lines(), rows.len().div_ceil(CHECKED_ROWS));
    for (index, view) in rows.iter().enumerate() {
        let line =
            lines.next().with_context(|| format!("the output ends after {index} rows"))??;
        let mut row: Value = serde_json::from_str(&line).with_context(|| line.clone())?;
        let is_in_place = row["user"] == Entity::User.name(view.user)
            && (row["ts"] == view.ts && row["label"] == view.clicked);
        ensure!(is_in_place, "{line} stands in the place of {}", labelled(view).trim());
        if index.is_multiple_of(every) {
            for unread in Reading::of(&USER_FEATURES, [view.user].into_iter()) {
                let name = unread.feature.name;
                let value = row.get_mut(name).with_context(|| format!("{line} lacks {name}"))?;
                Reading { at_ms: view.ts - 1, value: value.take(), ..unread }.check(history)?;
            }
        }
    }
    ensure!(lines.next().is_none(), "the output has over {} rows", rows.len());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_that_sees_its_own_event_or_is_out_of_place_is_caught() {
        let history =
            History::new(Shape { users: 1, events: 1, orders_percent: 0, ..Shape::SMALL });
        let view = &history.events[0];
        let mut row: Value = serde_json::from_str(&labelled(view)).unwrap();
        USER_FEATURES.iter().for_each(|feature| row[feature.name] = Value::Null);
        let right = format!("{row}\n");
        check(right.as_bytes(), &[view], &history).unwrap();
        let cases = [
            (right.replace("\"views_1h\":null", "\"views_1h\":1"), "views_1h is 1"),
            (right.replace("interest", "other"), "lacks interest"),
            (right.replace("u0", "u1"), "in the place of"),
            (right.repeat(2), "over 1 rows"),
            (String::new(), "ends after 0"),
        ];
        for (output, cause) in cases {
            let error = check(output.as_bytes(), &[view], &history).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
