//! Compares what tasks read with the records of files.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use roost_records::Records;

use super::Shape;
use super::walk::{Missing, missing_in, missing_in_topics};
use crate::files::FileInput;
use crate::plan::{Input, Task, TaskSet};

const SAMPLED_RECORDS: usize = 200;
/// A missing field may be nested in one that only rare records have, and so on.
const MAX_SEARCHES: usize = 4;

/// Warns of each field that the tasks read, and that a file of events or a task never gives.
pub(crate) fn file_warnings(tasks: &TaskSet, files: &[FileInput]) -> Vec<String> {
    let unknown = BTreeMap::from_iter(files.iter().map(|it| (it.topic.clone(), Shape::default())));
    let mut missing = missing_in_topics(tasks.tasks(), &[], &unknown);
    for FileInput { topic, name, records } in files {
        missing.extend(missing_from(name, records, |shape| {
            let mut topics = unknown.clone();
            topics.insert(topic.clone(), shape);
            missing_in_topics(tasks.tasks(), &[], &topics)
        }));
    }
    let mut seen = HashSet::new();
    missing.into_iter().map(|it| it.warning).filter(|it| seen.insert(it.clone())).collect()
}

/// The same for the file of a `read`.
pub(crate) fn stored_warnings(
    task: &Task,
    input: &Input,
    file: &str,
    records: &Records,
) -> Vec<String> {
    let check = |shape: Shape| {
        let shape_of =
            |it: &Input| if std::ptr::eq(it, input) { shape.clone() } else { Shape::default() };
        missing_in(task, task.inputs.iter().map(shape_of).collect())
    };
    let whatever_the_file =
        Vec::from_iter(check(Shape::default()).into_iter().map(|it| it.warning));
    let warnings = missing_from(file, records, check).into_iter().map(|it| it.warning);
    warnings.filter(|it| !whatever_the_file.contains(it)).collect()
}

/// It parses a sample, and then only records whose text holds the name of a field that it missed.
fn missing_from(
    file: &str,
    records: &Records,
    check: impl Fn(Shape) -> Vec<Missing>,
) -> Vec<Missing> {
    let columns = || records.columns().iter().map(|column| column.name.as_str());
    let lacks = match columns().next() {
        Some(_) => format!("{file} has no column"),
        None if records.is_empty() => return Vec::new(),
        None => format!("no record in {file} has the field"),
    };
    let step = records.len().div_ceil(SAMPLED_RECORDS).max(1);
    let (mut sample, mut searched) =
        (Vec::from_iter(records.iter().step_by(step)), BTreeSet::new());
    let mut searches = 0;
    loop {
        let missing =
            check(Shape::of_sample(&lacks, sample.iter().copied()).with_fields(columns()));
        let before = sample.len();
        for Missing { field, .. } in missing.iter().filter(|_| step > 1 && searches < MAX_SEARCHES)
        {
            let quoted = serde_json::Value::from(field.as_str()).to_string();
            if searched.insert(field.clone()) {
                sample
                    .extend(records.iter().filter(|it| it.contains(&quoted)).take(SAMPLED_RECORDS));
            }
        }
        if sample.len() == before {
            return missing;
        }
        searches += 1;
    }
}
