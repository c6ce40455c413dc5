//! Operators, with the nodes that run them.

use roost_jsflow::TaskSet;
use roost_model::Table;
use roost_streams_model::placement::Placed;
use roost_streams_model::tasks::Operator;
use roost_streams_model::workers::Worker;
use serde::{Deserialize, Serialize};

use crate::Console;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vertex {
    pub label: String,
    pub target: Option<String>,
    /// Indexes of earlier vertices.
    pub inputs: Vec<usize>,
    pub nodes: Vec<String>,
}

/// Adds a task's operators to `graph`. Events arrive on the nodes `sources`.
pub fn extend(graph: &mut Vec<Vertex>, task: &[Operator], nodes: &[String], sources: &[String]) {
    let first = graph.len();
    graph.extend(task.iter().map(|it| Vertex {
        label: it.label.clone(),
        target: it.target.clone(),
        inputs: it.inputs.iter().map(|input| first + input).collect(),
        nodes: if it.is_at_source { sources } else { nodes }.to_vec(),
    }));
}

/// A topic has a partition in each slot, so its events may arrive on any node that has one.
pub fn slot_owners(table: &Table) -> Vec<String> {
    let mut names = Vec::from_iter(table.owners().map(|it| it.name.clone()));
    names.sort();
    names
}

impl Console {
    pub(crate) fn graph_of_worker(&self, worker: &Worker, placed: Option<&Placed>) -> Vec<Vertex> {
        let table = self.cluster.table();
        let named = |session: Option<_>| {
            Vec::from_iter(session.and_then(|it| table.member(it)).map(|it| it.name.clone()))
        };
        let (mut graph, mut ends, sources) = (Vec::new(), Vec::new(), slot_owners(&table));
        for (index, (id, sql)) in worker.queries.iter().enumerate() {
            let Ok(set) = TaskSet::parse(&[("query.sql".into(), sql.clone())]) else { continue };
            let Some(mut operators) = set.tasks().first().map(|it| it.outline()) else { continue };
            if let Some(last) = operators.last_mut() {
                (last.label, last.target) = ("rows of query".into(), Some(id.clone()));
            }
            let stage = named(placed.and_then(|it| it.stages.get(index).copied()));
            extend(&mut graph, &operators, &stage, &sources);
            ends.extend(graph.len().checked_sub(1));
        }
        let (nodes, script) = (named(placed.map(|it| it.home)), graph.len());
        let on_result = Vertex { label: "onResult".into(), target: None, inputs: ends, nodes };
        graph.push(on_result.clone());
        graph.extend(worker.outputs.iter().map(|output| {
            let target = Some(output.schema.topic.to_string());
            Vertex { label: "emit".into(), target, inputs: vec![script], ..on_result.clone() }
        }));
        graph
    }
}
