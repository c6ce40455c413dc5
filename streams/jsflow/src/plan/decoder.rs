//! Decodes an event once for all the tasks that read its topic.

use roost_model::TopicName;

use super::Task;
use crate::value::{Projection, Value};

/// A larger event is left to each task, as what tasks share counts in no task's memory.
const MAX_SHARED_BYTES: usize = 2048;

pub struct Decoder(Projection);

impl Decoder {
    pub fn new<'t>(topic: &TopicName, tasks: impl Iterator<Item = &'t Task>) -> Self {
        let mut all = Projection::NOTHING;
        let inputs = tasks.flat_map(|task| &task.inputs).filter(|it| it.topic() == Some(topic));
        inputs.for_each(|input| all.add_all(&input.projection));
        Self(all)
    }

    /// `None` leaves the event to each task, which may not read the field that is at fault.
    pub fn decode(&self, json: &str) -> Option<Value> {
        (json.len() <= MAX_SHARED_BYTES).then(|| self.0.decode(json).ok())?
    }
}
