//! Every value of every example task, on two nodes.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;

use super::features::{
    COMPACT_FEATURES, COMPACT_TASKS, RATE_TASKS, RATES, USER_FEATURES, USER_TASKS,
};
use super::history::{Event, History, Shape, Topic};
use super::readings::{Reading, read_until_right};
use super::shop::Shop;
use crate::flow::options::Options;
use crate::lab::{Core, Lab};
use crate::launch::roost_command;
use crate::report::{Samples, Section, Target};

const SUBMIT_TIMEOUT: Duration = Duration::from_secs(600);

pub async fn run(lab: &Lab, options: &Options, section: &mut Section) -> Result<()> {
    let history = History::new(Shape::of(options));
    let (events, quarter) = (&history.events, history.events.len() / 4);
    section.notes.push(history.note());
    let mut shop = Shop::start(lab, options, 2).await?;
    // The second quarter is in both the files and the log, and must count once.
    shop.publish(&events[quarter..3 * quarter]).await?;
    submit_with_history(lab, &mut shop, &events[..2 * quarter]).await?;
    shop.publish(&events[3 * quarter..]).await?;

    let features = [&USER_FEATURES[..], &RATES, &COMPACT_FEATURES];
    let readings = features.into_iter().flat_map(|it| Reading::of_all(it, &history));
    let mut readings = Vec::from_iter(readings);
    let outcome = read_until_right(&shop.roost.node().socket, &history, &mut readings).await;
    if let Some(folder) = &options.keep {
        keep(folder, &history, &readings)
            .with_context(|| format!("cannot write to {}", folder.display()))?;
    }
    let present = readings.iter().filter(|reading| !reading.value.is_null()).count();
    let wrong = readings.iter().filter(|reading| reading.check(&history).is_err()).count();
    section.judge("values read", Samples::of([present as f64]), Target::at_least(1.0));
    section.judge("wrong or missing values", Samples::of([wrong as f64]), section.target);
    outcome
}

async fn submit_with_history(lab: &Lab, shop: &mut Shop<'_>, past: &[Event]) -> Result<()> {
    let tasks =
        lab.write("features", "jsflow", &[USER_TASKS, RATE_TASKS, COMPACT_TASKS].concat())?;
    let mut command =
        roost_command(None, &["flow", "submit", &tasks, "--admin", &shop.roost.admin])?;
    for topic in Topic::ALL {
        let file = lab.write(&lab.name(topic.name()), "jsonl", &topic.json_lines(past))?;
        command.args(["--history", &format!("{}={file}", topic.name())]);
    }
    lab.spawn("submit", Core::Client, &mut command)?.finish_within(SUBMIT_TIMEOUT).await?;
    shop.admin.await_tasks().await
}

fn keep(folder: &Path, history: &History, readings: &[Reading]) -> std::io::Result<()> {
    fs::create_dir_all(folder)?;
    for topic in Topic::ALL {
        let file = folder.join(format!("{}.jsonl", topic.name()));
        fs::write(file, topic.json_lines(&history.events))?;
    }
    let mut file = BufWriter::new(File::create(folder.join("served.jsonl"))?);
    for Reading { feature, number, at_ms, value } in readings {
        let entity = feature.entity.name(*number);
        let line =
            json!({"feature": feature.name, "entity": entity, "read_at": at_ms, "value": value});
        writeln!(file, "{line}")?;
    }
    file.flush()
}
