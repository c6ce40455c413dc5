//! Reads the files of past events that a task starts from, less the events that the log has too.
//!
//! The log gives all that it retains, so the two join with no gap or repeat wherever they overlap.

use std::collections::HashMap;

use roost_backend::{Backend, Result};
use roost_model::{Event, Slot, TopicName};
use roost_streams_model::tasks::History;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::merge::Merge;

pub(crate) struct Past {
    files: Vec<History>,
    /// It first goes through the log, for the events that a file may hold.
    log: Merge,
    overlap: Overlap,
    /// Its readers are those of the files' own topics.
    pub merge: Merge,
}

/// An event of a file.
pub(crate) struct PastEvent<'p> {
    pub file: &'p History,
    pub partition: u16,
    pub offset: u64,
    /// `None` if the log has it.
    pub event: Option<Event>,
}

impl Past {
    pub fn new(files: &[History], slots: &[Slot]) -> Self {
        let over = |topic: fn(&History) -> &TopicName| {
            let mut merge = Merge::new(&Vec::from_iter(files.iter().map(topic)), slots);
            merge.extend_to(|_, _| u64::MAX);
            merge
        };
        let (log, merge) = (over(|it| &it.topic), over(|it| &it.source));
        Self { files: files.to_vec(), log, overlap: Overlap::default(), merge }
    }

    pub fn needs_fill(&self) -> bool {
        self.merge.needs_fill()
    }

    /// Takes one bounded step, and says how many events it has read.
    pub async fn fill(&mut self, backend: &dyn Backend) -> Result<usize> {
        if !self.log.needs_fill() {
            return self.merge.fill(backend).await;
        }
        let read = self.log.fill(backend).await?;
        while let Some((reader, _, event)) = self.log.pop(u64::MAX) {
            let file = self.files.iter().position(|file| file.topic == reader.topic);
            // A file may give an event with an id an earlier time than the log did.
            let may_hold =
                |it: &usize| event.id.is_some() || event.time_ms <= self.files[*it].last_ms;
            if let Some(file) = file.filter(may_hold) {
                self.overlap.add(file, &event);
            }
        }
        Ok(read)
    }

    /// Gives the events in the order of their times.
    pub fn pop(&mut self) -> Option<PastEvent<'_>> {
        let (reader, offset, event) = self.merge.pop(u64::MAX)?;
        let file = self.files.iter().position(|file| file.source == reader.topic)?;
        let event = (!self.overlap.take(file, &event)).then_some(event);
        Some(PastEvent { file: &self.files[file], partition: reader.partition, offset, event })
    }
}

/// Two events are the same if they have one user and one id or, where either has no id, one time.
#[derive(Default)]
struct Overlap {
    /// Gives the key in `times` of each event that has an id.
    ids: HashMap<u64, u64>,
    /// Counts the events of each user and time that have no id, and those that have one.
    times: HashMap<u64, [u32; 2]>,
}

impl Overlap {
    fn keys_of(file: usize, event: &Event) -> (Option<u64>, u64) {
        let seed = event.user.as_ref().map_or(0, |user| user.hash().0).wrapping_add(file as u64);
        let id = event.id.as_ref().map(|id| xxh3_64_with_seed(id.as_bytes(), seed));
        (id, xxh3_64_with_seed(&event.time_ms.to_be_bytes(), seed))
    }

    fn add(&mut self, file: usize, event: &Event) {
        let (id, time) = Self::keys_of(file, event);
        self.ids.extend(id.map(|id| (id, time)));
        self.times.entry(time).or_default()[usize::from(id.is_some())] += 1;
    }

    /// Says whether the log has the event. Each of the log's stands for one of the file's.
    fn take(&mut self, file: usize, event: &Event) -> bool {
        let (id, time) = Self::keys_of(file, event);
        let logged_at = id.and_then(|id| self.ids.get(&id)).copied();
        let mut take_one = |kind: usize| {
            let counts = self.times.get_mut(&logged_at.unwrap_or(time));
            let count = counts.map(|counts| &mut counts[kind]);
            count.filter(|count| **count > 0).map(|count| *count -= 1).is_some()
        };
        match (id, logged_at) {
            (_, Some(_)) => {
                take_one(1);
                true
            }
            (Some(_), None) => take_one(0),
            (None, None) => take_one(0) || take_one(1),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_event_of_the_log_stands_for_one_of_the_file() {
        let event = |json: &&str| Event::from_json(json, None, 0).unwrap();
        let (mut overlap, plain) = (Overlap::default(), r#"{"user":"ann","ts":5}"#);
        let logged =
            [plain, r#"{"user":"ann","ts":6,"id":"a"}"#, r#"{"user":"bob","ts":7,"id":1}"#];
        logged.iter().map(event).for_each(|event| overlap.add(0, &event));
        let file = [
            (plain, true),
            (plain, false),
            (r#"{"user":"ann","ts":6,"id":"b"}"#, false),
            (r#"{"user":"ann","ts":9,"id":"a"}"#, true),
            (r#"{"user":"ann","ts":6}"#, false),
            (r#"{"user":"eve","ts":7}"#, false),
            (r#"{"user":"bob","ts":7}"#, true),
        ];
        for (json, is_logged) in file {
            assert_eq!(overlap.take(0, &event(&json)), is_logged, "{json}");
        }
    }
}
