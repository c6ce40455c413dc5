//! Warnings about a file that does not fit what a task reads of it.

use roost_records::Records;

use super::FileInput;
use crate::diagnostic::printable;
use crate::plan::{Input, Task, TaskSet};
use crate::shape::{file_warnings, stored_warnings};

pub fn input_warnings(tasks: &TaskSet, files: &[FileInput]) -> Vec<String> {
    let mut warnings = file_warnings(tasks, files);
    for FileInput { topic, name, records } in files {
        let inputs = tasks.tasks().iter().flat_map(|task| &task.inputs);
        for input in inputs.filter(|input| input.topic() == Some(topic)) {
            warnings.extend(type_warnings(input, name, records));
        }
    }
    warnings
}

pub(super) fn column_warnings(
    task: &Task,
    input: &Input,
    file: &str,
    records: &Records,
) -> Vec<String> {
    [stored_warnings(task, input, file, records), type_warnings(input, file, records)].concat()
}

fn type_warnings(input: &Input, file: &str, records: &Records) -> Vec<String> {
    let read = records.columns().iter().filter(|column| input.named_fields.contains(&column.name));
    read.filter_map(|column| column.warning(file)).map(|warning| printable(&warning)).collect()
}
