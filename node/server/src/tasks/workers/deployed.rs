//! One revision of a worker, with its queries compiled.

use std::sync::Arc;

use parking_lot::Mutex;
use roost_jsflow::{Task, TaskSet};
use roost_metrics::ProcessUsage;
use roost_model::TopicName;
use roost_model::tasks::Life;
use roost_model::workers::{Worker, WorkerReport};

use crate::tasks::board::Deployed;

pub(in crate::tasks) struct DeployedWorker {
    pub spec: Worker,
    pub queries: Vec<Arc<Deployed>>,
    pub status: Mutex<WorkerReport>,
    pub process_id: Mutex<Option<u32>>,
}

impl DeployedWorker {
    pub fn new(spec: Worker) -> Result<Arc<Self>, String> {
        let life = Life { created_ms: spec.created_ms, submitted_ms: spec.revision, cutover: None };
        let queries = spec.queries.iter().map(|(id, sql)| {
            let (task, _) = parse_query(&spec.name, id, sql)?;
            Ok(Deployed::named(&format!("{} {id}", spec.name), task, Some(life)))
        });
        let queries = queries.collect::<Result<_, String>>()?;
        Ok(Arc::new(Self {
            queries,
            status: spec.idle_report().into(),
            process_id: Mutex::default(),
            spec,
        }))
    }

    /// It no longer runs here.
    pub fn clear_status(&self) {
        *self.status.lock() = self.spec.idle_report();
        *self.process_id.lock() = None;
    }

    pub fn report(&self) -> WorkerReport {
        let usage = self.process_id.lock().and_then(|id| ProcessUsage::of(id).ok());
        let memory_bytes = usage.map_or(0, |usage| usage.resident_bytes);
        WorkerReport { memory_bytes, ..self.status.lock().clone() }
    }

    pub fn topics(&self) -> impl Iterator<Item = &TopicName> {
        self.queries.iter().flat_map(|query| query.sieves.keys())
    }

    pub fn sent_topics(&self) -> impl Iterator<Item = &TopicName> {
        self.spec.outputs.iter().map(|output| &output.schema.topic)
    }
}

/// With its warnings.
pub(in crate::tasks) fn parse_query(
    worker: &str,
    id: &str,
    sql: &str,
) -> Result<(Arc<Task>, Vec<String>), String> {
    let set = TaskSet::parse(&[(format!("{worker}.{id}.sql"), sql.into())])
        .map_err(|it| it.to_string())?;
    let warnings = set.warnings().iter().map(ToString::to_string).collect();
    match (set.tasks(), set.streams()) {
        ([task], []) if sends_only_to_its_own_topic(task) => Ok((task.clone(), warnings)),
        ([_], []) => Err(format!(
            "query {id} has `INSERT INTO`, but its rows go to onResult; use `emit` there"
        )),
        (_, []) => Err(format!("query {id} must hold exactly one `SELECT`")),
        _ => Err(format!("query {id} has `CREATE STREAM`, which belongs in `streams`")),
    }
}

fn sends_only_to_its_own_topic(task: &Task) -> bool {
    task.sent_topics().all(|it| matches!(it.as_str().strip_prefix(task.name()), Some("" | ".rows")))
}
