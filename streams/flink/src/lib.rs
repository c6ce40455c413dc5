//! Runs JsFlow tasks on Apache Flink: builds the Java runner in `runner/`, and starts, watches and
//! stops its jobs.

mod file_job;
mod jar;
mod job;
mod loopback;
mod rest;

pub use file_job::FileRunner;
pub use job::{JobStatus, Launch, Phase, new_job_id};
pub use loopback::LoopbackFlink;
pub use rest::Flink;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FlinkError {
    #[error("{0:?} is not the address of Flink's REST API: give one such as http://127.0.0.1:8081")]
    BadUrl(String),
    #[error("cannot reach Flink at {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("Flink at {url} refuses: {cause}")]
    Refused { url: String, cause: String },
    #[error("Flink at {url} does not know what was asked for: {cause}")]
    NotFound { url: String, cause: String },
    #[error("the Flink job {id} {cause}")]
    Job { id: String, cause: String },
    #[error("cannot build the runner for Flink: {0}")]
    Build(String),
}

pub type Result<T> = std::result::Result<T, FlinkError>;
