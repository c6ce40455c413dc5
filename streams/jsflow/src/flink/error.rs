//! Why a task cannot run on Flink, or a job's results are refused.

#[derive(Debug, thiserror::Error)]
pub enum FlinkError {
    #[error("{task} is an SQL query, and those run only on Roost's own engine")]
    Query { task: String },
    #[error("task {task} cannot run on Flink: `{what}` in the {operator} needs Roost's own engine")]
    OwnEngine { task: String, operator: String, what: String },
    #[error("task {task} cannot run live on Flink, because of the {operator}: {why}")]
    NotLive { task: String, operator: String, why: &'static str },
    #[error("a result cannot be read: {0}")]
    UnreadableResult(serde_json::Error),
    #[error("a result is not of task {task}")]
    ForeignResult { task: String },
}
