//! Tasks and files: `read`, `write` and `append`, and whole runs over files of events.

mod columns;
mod header;
mod log;
mod print;
mod run;
mod sinks;
mod stored;
mod times;
mod topology;
mod training;

use std::io;

use roost_model::TopicName;
use roost_records::{Place, ReadError};

pub use self::columns::input_warnings;
pub use self::log::FileInput;
pub use self::print::print_records;
pub use self::run::{FileJob, Observer, Run, RunOptions, TaskRun};
pub use self::sinks::FileSinks;
pub use self::stored::read_stored;
pub use self::training::{TrainingOptions, TrainingOutput, TrainingSet};
use crate::cost::Refusal;

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("task {task} reads the topic {topic}, which has no input; add --input {topic}=FILE")]
    NoInput { task: String, topic: TopicName },
    #[error("no task reads the topic {topic}, given for {file}")]
    UnusedInput { topic: TopicName, file: String },
    #[error("{file}, {place}: {cause}")]
    BadLine { file: String, place: Place, cause: String },
    #[error("no task has a `tofeature`, so there is nothing to add to the rows")]
    NoFeature,
    #[error("{file} changed while it was read")]
    Changed { file: String },
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn keep_first_error(outcome: &mut io::Result<()>, work: impl FnOnce() -> io::Result<()>) {
    if outcome.is_ok() {
        *outcome = work();
    }
}

fn json_mistake(error: &serde_json::Error, json: &str) -> String {
    roost_model::EventError::invalid_json(error, json).to_string()
}
