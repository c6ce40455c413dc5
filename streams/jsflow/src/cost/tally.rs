//! Measures a task that runs as many short-lived engines, one for each user.

use roost_model::TopicName;

use super::measures::{Counts, Measures, TrafficMeter};
use crate::plan::Task;
use crate::services::Entry;

pub struct Tally {
    measures: Measures,
    traffic: Vec<TrafficMeter>,
}

impl Tally {
    pub fn new(task: &Task) -> Self {
        let traffic = task.inputs.iter().map(|input| TrafficMeter::new(input.window())).collect();
        Self { measures: Measures::default(), traffic }
    }

    pub fn note(&mut self, task: &Task, topic: &TopicName, entry: &Entry) {
        let meters = task.inputs.iter().zip(&mut self.traffic);
        for (_, meter) in meters.filter(|(input, _)| input.topic() == Some(topic)) {
            meter.note(entry.time_ms.min(entry.received_ms), 1, entry.json.len() as u64);
        }
    }

    pub fn count(&mut self, counts: Counts) {
        self.measures.absorb(&Measures { counts, ..Measures::default() });
    }

    /// Adds what an engine has found out about the operators.
    pub fn sample(&mut self, engine: Measures) {
        self.measures.absorb(&Measures { meters: engine.meters, ..Measures::default() });
    }

    pub fn measures(&self, now_ms: i64) -> Measures {
        let traffic = self.traffic.iter().map(|meter| meter.traffic(now_ms)).collect();
        Measures { traffic, ..self.measures.clone() }
    }
}
