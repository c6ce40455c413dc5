//! The records of a `read`.

use std::io;
use std::path::Path;
use std::sync::Arc;

use roost_model::limits::{MAX_JSON_DEPTH, json_is_too_deep};
use roost_records::Records;

use super::json_mistake;
use crate::plan::Task;
use crate::value::Value;

/// Keeps only the fields that the task reads. A message may quote the file.
pub fn read_stored(
    task: &Task,
    input: usize,
    path: &Path,
    max_bytes: usize,
) -> io::Result<Arc<[Value]>> {
    decode_stored(task, input, path, &Records::read(path, max_bytes).map_err(io::Error::other)?)
}

pub(super) fn decode_stored(
    task: &Task,
    input: usize,
    path: &Path,
    records: &Records,
) -> io::Result<Arc<[Value]>> {
    let decode = |(index, json): (usize, &str)| {
        let record = match json_is_too_deep(json.as_bytes()) {
            true => Err(format!("the record nests deeper than {MAX_JSON_DEPTH} levels")),
            false => {
                task.inputs[input].projection.decode(json).map_err(|it| json_mistake(&it, json))
            }
        };
        let at = || format!("{}, {}", path.display(), records.place(index));
        record.map_err(|cause| io::Error::other(format!("{}: {cause}", at())))
    };
    records.iter().enumerate().map(decode).collect()
}
