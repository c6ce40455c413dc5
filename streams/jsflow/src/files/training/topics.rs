//! The topics of a replay. They keep events only for a task that reads them again.

use std::collections::VecDeque;
use std::io;
use std::ops::RangeInclusive;

use roost_model::TopicName;

use crate::plan::Task;
use crate::services::{Entry, Log, MAX_AHEAD_MS};

/// This covers the wait for the second at which a correction is sent.
const SLACK_MS: i64 = 10_000;

#[derive(Default)]
pub(super) struct Topics(pub Vec<Topic>);

pub(super) struct Topic {
    pub name: TopicName,
    /// The engines that read it.
    pub readers: Vec<usize>,
    pub last_offset: u64,
    retention_ms: Option<i64>,
    /// The time, arrival and JSON of its last events.
    kept: VecDeque<(i64, i64, Box<str>)>,
}

impl Topics {
    pub fn index_of(&self, name: &TopicName) -> Option<usize> {
        self.0.iter().position(|topic| topic.name == *name)
    }

    /// `engine` is the task's, unless it has none.
    pub fn add_reader(&mut self, task: &Task, engine: Option<usize>) {
        let span_ms = task.reach_ms() + task.delay_ms() + MAX_AHEAD_MS + SLACK_MS;
        for name in task.topics() {
            let at = self.index_of(name).unwrap_or_else(|| {
                let (readers, last_offset, retention_ms, kept) = Default::default();
                self.0.push(Topic { name: name.clone(), readers, last_offset, retention_ms, kept });
                self.0.len() - 1
            });
            let topic = &mut self.0[at];
            topic.readers.extend(engine);
            topic.retention_ms = topic.retention_ms.max(task.corrects_logs().then_some(span_ms));
        }
    }
}

impl Topic {
    #[inline]
    pub fn append<'e>(&mut self, time_ms: i64, received_ms: i64, json: &'e str) -> Entry<'e> {
        self.last_offset += 1;
        if let Some(retention_ms) = self.retention_ms {
            while self.kept.pop_front_if(|it| it.1 + retention_ms < received_ms).is_some() {}
            self.kept.push_back((time_ms, received_ms, json.into()));
        }
        Entry::of_file(self.last_offset, time_ms, received_ms, json)
    }
}

impl Log for Topics {
    fn read(
        &self,
        topic: &TopicName,
        _: u16,
        offsets: RangeInclusive<u64>,
        visit: &mut dyn FnMut(Entry<'_>),
    ) -> io::Result<()> {
        let topic = &self.0[self.index_of(topic).ok_or(io::ErrorKind::NotFound)?];
        let first = topic.last_offset + 1 - topic.kept.len() as u64;
        for offset in first.max(*offsets.start())..=topic.last_offset.min(*offsets.end()) {
            let (time_ms, received_ms, json) = &topic.kept[(offset - first) as usize];
            visit(Entry::of_file(offset, *time_ms, *received_ms, json));
        }
        Ok(())
    }
}
