//! The latest lines that each worker has printed on this node, and what befell it. They may hold
//! users' values, so they stay in memory and out of the node's own log.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use roost_plugin::NodeHandle;
use roost_streams_model::workers::LogLine;

use crate::deployment::Deployment;

const KEPT_LINES: usize = 1000;

pub(super) struct WorkerLogs {
    node: Arc<NodeHandle>,
    lines: Mutex<BTreeMap<String, VecDeque<LogLine>>>,
}

impl WorkerLogs {
    pub fn new(node: Arc<NodeHandle>) -> Self {
        Self { node, lines: Mutex::default() }
    }

    pub fn add(&self, worker: &str, text: String) {
        let mut all = self.lines.lock();
        let own = all.entry(worker.into()).or_default();
        let (time_ms, number) = own.back().map_or((0, 0), |last| (last.time_ms, last.number + 1));
        let time_ms = time_ms.max(self.node.clock().wall_ms());
        own.push_back(LogLine { time_ms, node: self.node.name().to_owned(), number, text });
        own.drain(..own.len().saturating_sub(KEPT_LINES));
    }

    pub fn lines(&self, worker: &str) -> Vec<LogLine> {
        self.lines.lock().get(worker).into_iter().flatten().cloned().collect()
    }

    pub fn keep_only(&self, deployment: &Deployment) {
        self.lines.lock().retain(|name, _| deployment.workers.contains_key(name));
    }
}
