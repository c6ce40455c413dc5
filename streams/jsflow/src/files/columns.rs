//! Warnings about a file that does not fit what a task reads of it.

use roost_records::{Column, Records};

use super::FileInput;
use crate::diagnostic::printable;
use crate::plan::{Input, Task, TaskSet};
use crate::shape::{file_warnings, stored_warnings};
use crate::syntax::suggestion;

pub fn input_warnings(tasks: &TaskSet, files: &[FileInput]) -> Vec<String> {
    let mut warnings = file_warnings(tasks, files);
    for FileInput { topic, name, records } in files {
        let inputs = tasks.tasks().iter().flat_map(|task| &task.inputs);
        for input in inputs.filter(|input| input.topic() == Some(topic)) {
            warnings.extend(type_warnings(input, name, records.columns()));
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
    let of_types = type_warnings(input, file, records.columns());
    [stored_warnings(task, input, file, records), of_types].concat()
}

/// As [`column_warnings`], for a table that is streamed, of which only the columns are at hand.
pub(super) fn header_warnings(
    task: &Task,
    input: &Input,
    file: &str,
    columns: &[Column],
) -> Vec<String> {
    let names = || columns.iter().map(|column| column.name.as_str());
    let is_missing = |field: &&String| !columns.is_empty() && names().all(|name| name != *field);
    let missing = input.named_fields.iter().filter(is_missing).map(|field| {
        let hint = suggestion(field, names()).map(|hint| format!("; {hint}")).unwrap_or_default();
        let task = task.name();
        printable(&format!("{file} has no column `{field}`, so task {task} reads it as null{hint}"))
    });
    missing.chain(type_warnings(input, file, columns)).collect()
}

fn type_warnings(input: &Input, file: &str, columns: &[Column]) -> Vec<String> {
    let read = columns.iter().filter(|column| input.named_fields.contains(&column.name));
    read.filter_map(|column| column.warning(file)).map(|warning| printable(&warning)).collect()
}
