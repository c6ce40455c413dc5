//! Warnings about a table that does not fit what a task reads of it.

use roost_records::Records;

use super::FileInput;
use crate::diagnostic::printable;
use crate::plan::{Input, Task, TaskSet};
use crate::syntax::suggestion;

pub(super) fn input_warnings(tasks: &TaskSet, files: &[FileInput]) -> Vec<String> {
    let mut warnings = Vec::new();
    for FileInput { topic, name, records } in files {
        for task in tasks.tasks() {
            for input in task.inputs.iter().filter(|input| input.topic() == Some(topic)) {
                warnings.extend(column_warnings(task, input, name, records));
            }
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
    let columns = records.columns();
    let warning = |field: &String| match columns.iter().find(|column| column.name == *field) {
        Some(column) => column.warning(file),
        None if columns.is_empty() => None,
        None => {
            let hint = suggestion(field, columns.iter().map(|column| column.name.as_str()));
            Some(format!(
                "{file} has no column `{field}`, so task {} reads it as null{}",
                task.name(),
                hint.map(|hint| format!("; {hint}")).unwrap_or_default()
            ))
        }
    };
    input.named_fields.iter().filter_map(warning).map(|warning| printable(&warning)).collect()
}
