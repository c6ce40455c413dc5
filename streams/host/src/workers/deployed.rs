//! One revision of a worker, with its queries compiled.

use std::sync::Arc;

use parking_lot::Mutex;
use roost_jsflow::Task;
use roost_metrics::ProcessUsage;
use roost_model::TopicName;
use roost_streams_model::tasks::Life;
use roost_streams_model::workers::{Worker, WorkerReport};

use crate::registry::Deployed;

pub(crate) struct DeployedWorker {
    pub spec: Worker,
    pub queries: Vec<Arc<Deployed>>,
    pub status: Mutex<WorkerReport>,
    pub process_id: Mutex<Option<u32>>,
}

impl DeployedWorker {
    pub fn new(spec: Worker, queries: Vec<Arc<Task>>) -> Arc<Self> {
        let life = Life { created_ms: spec.created_ms, submitted_ms: spec.revision, cutover: None };
        let deploy = |((id, _), task): (&(String, _), _)| {
            Deployed::named(&format!("{} {id}", spec.name), task, Some(life))
        };
        let queries = spec.queries.iter().zip(queries).map(deploy).collect();
        Arc::new(Self {
            queries,
            status: spec.idle_report().into(),
            process_id: Mutex::default(),
            spec,
        })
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

    pub fn sent_topics(&self) -> impl Iterator<Item = &TopicName> {
        self.spec.outputs.iter().map(|output| &output.schema.topic)
    }
}
