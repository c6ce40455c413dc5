//! Compiles one query of a worker.

use std::sync::Arc;

use roost_jsflow::{Diagnostic, Task, TaskSet};

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error(transparent)]
    Text(#[from] Diagnostic),
    #[error("query {0} has `INSERT INTO`, but its rows go to onResult; use `emit` there")]
    Inserts(String),
    #[error("query {0} must hold exactly one `SELECT`")]
    NotOneSelect(String),
    #[error("query {0} has `CREATE STREAM`, which belongs in `streams`")]
    Declares(String),
}

/// Returns the query and its warnings.
pub fn parse_query(
    worker: &str,
    id: &str,
    sql: &str,
) -> Result<(Arc<Task>, Vec<String>), QueryError> {
    let set = TaskSet::parse(&[(format!("{worker}.{id}.sql"), sql.into())])?;
    let warnings = set.warnings().iter().map(ToString::to_string).collect();
    match (set.tasks(), set.streams()) {
        ([task], []) if sends_only_to_its_own_topic(task) => Ok((task.clone(), warnings)),
        ([_], []) => Err(QueryError::Inserts(id.into())),
        (_, []) => Err(QueryError::NotOneSelect(id.into())),
        _ => Err(QueryError::Declares(id.into())),
    }
}

fn sends_only_to_its_own_topic(task: &Task) -> bool {
    task.sent_topics().all(|it| matches!(it.as_str().strip_prefix(task.name()), Some("" | ".rows")))
}
