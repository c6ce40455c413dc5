//! Every value of every example task, on two nodes.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

use super::features::{
    COMPACT_FEATURES, COMPACT_TASKS, RATE_TASKS, RATES, USER_FEATURES, USER_TASKS,
};
use super::history::{History, Shape, Topic};
use super::readings::{Reading, read_until_right};
use super::shop::Shop;
use crate::flow::options::Options;
use crate::lab::Lab;
use crate::report::{Samples, Section, Target};

pub async fn run(lab: &Lab, options: &Options, section: &mut Section) -> Result<()> {
    let history = History::new(Shape::of(options));
    let (backfilled, live) = history.events.split_at(history.events.len() / 3);
    section.notes.push(history.note());
    let mut shop = Shop::start(lab, options, 2).await?;
    shop.publish(backfilled).await?;
    shop.admin.submit(&[USER_TASKS, RATE_TASKS, COMPACT_TASKS].concat()).await?;
    shop.publish(live).await?;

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
