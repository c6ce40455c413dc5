//! Files of events as a log: checked, and put in the order of their times.

use std::io;
use std::ops::RangeInclusive;

use roost_model::limits::{MAX_EVENT_BYTES, json_is_too_deep};
use roost_model::{Event, EventError, TopicName};
use roost_records::Records;
use serde::Deserialize;

use super::times::{Misreading, is_spelled_out, misreading, missing_time};
use super::{RunError, json_mistake};
use crate::cost::Traffic;
use crate::host::{Entry, Log, Threads};
use crate::value::Value;

const EVENTS_PER_JOB: usize = 1 << 14;
/// In place of a file's index.
const SENT: u32 = u32::MAX;

pub struct FileInput {
    pub topic: TopicName,
    /// For messages.
    pub name: String,
    pub records: Records,
}

#[derive(Clone, Copy)]
struct Line {
    time: i64,
    file: u32,
    index: u32,
}

pub(super) struct Topic {
    pub name: TopicName,
    files: Vec<Records>,
    /// Once sorted, by time, and then as they were given.
    lines: Vec<Line>,
    /// What tasks of this run have sent.
    sent: Vec<String>,
}

pub(super) struct FileLog {
    pub topics: Vec<Topic>,
}

impl FileLog {
    /// It has a topic for each of `names`, first those of the inputs.
    pub fn new(
        inputs: Vec<FileInput>,
        names: &[&TopicName],
        threads: &Threads,
        warnings: &mut Vec<String>,
    ) -> Result<Self, RunError> {
        let mut log = Self { topics: Vec::new() };
        for FileInput { topic, name, records } in inputs {
            let topic = log.topic_mut(&topic);
            let file = topic.files.len() as u32;
            let starts = (0..records.len()).step_by(EVENTS_PER_JOB).collect();
            let parts = threads.map(starts, |start, _| {
                let line = |index| match time_of(records.json(index)) {
                    Ok(time) => Ok(Line { time, file, index: index as u32 }),
                    Err(cause) => Err((index, cause)),
                };
                (start..records.len().min(start + EVENTS_PER_JOB))
                    .map(line)
                    .collect::<Result<Vec<_>, _>>()
            });
            let bad_line = |(index, cause)| RunError::BadLine {
                file: name.clone(),
                line: records.line(index),
                cause,
            };
            let before = topic.lines.len();
            topic.lines.reserve_exact(records.len());
            for part in parts {
                topic.lines.extend(part.map_err(bad_line)?);
            }
            let doubt = misreading(topic.lines[before..].iter().map(|line| line.time));
            match doubt.filter(|doubt| !is_spelled_out(records.json(doubt.index))) {
                Some(Misreading { index, cause, is_sure: true }) => {
                    return Err(bad_line((index, cause)));
                }
                Some(Misreading { index, cause, .. }) => {
                    warnings.push(bad_line((index, cause)).to_string())
                }
                None => {}
            }
            topic.files.push(records);
        }
        for name in names {
            log.topic_mut(name).sort();
        }
        Ok(log)
    }

    pub fn index_of(&self, name: &TopicName) -> Option<usize> {
        self.topics.iter().position(|topic| topic.name == *name)
    }

    fn topic_mut(&mut self, name: &TopicName) -> &mut Topic {
        match self.index_of(name) {
            Some(index) => &mut self.topics[index],
            None => self.topics.push_mut(Topic {
                name: name.clone(),
                files: Vec::new(),
                lines: Vec::new(),
                sent: Vec::new(),
            }),
        }
    }
}

impl Topic {
    /// This renumbers the events, so no task may be reading them.
    pub fn sort(&mut self) {
        self.lines.sort_by_key(|line| line.time);
    }

    pub fn events(&self) -> u64 {
        self.lines.len() as u64
    }

    /// The time of the event that follows `count` others.
    #[inline]
    pub fn time_after(&self, count: u64) -> Option<i64> {
        self.lines.get(count as usize).map(|line| line.time)
    }

    #[inline]
    pub fn entry(&self, offset: u64) -> Entry<'_> {
        let Line { time, file, index } = self.lines[offset as usize - 1];
        let json = match file {
            SENT => &self.sent[index as usize],
            _ => self.files[file as usize].json(index as usize),
        };
        Entry { partition: 0, offset, time_ms: time, received_ms: time, json }
    }

    pub fn append(&mut self, event: Event) {
        self.lines.push(Line { time: event.time_ms, file: SENT, index: self.sent.len() as u32 });
        self.sent.push(event.json);
    }

    /// In the busiest stretch that is `span_ms` long.
    pub fn peak_traffic(&self, span_ms: i64) -> Option<Traffic> {
        let (mut start, mut most) = (0, 0);
        for (end, line) in self.lines.iter().enumerate() {
            while self.lines[start].time <= line.time - span_ms {
                start += 1;
            }
            most = most.max(end + 1 - start);
        }
        let sent = self.sent.iter().map(String::len);
        let bytes: usize = self.files.iter().map(Records::text_bytes).chain(sent).sum();
        (most > 0).then(|| Traffic {
            events_per_second: most as f64 * 1000.0 / span_ms as f64,
            event_bytes: bytes as f64 / self.lines.len() as f64,
        })
    }
}

impl Log for FileLog {
    fn read(
        &self,
        topic: &TopicName,
        _: u16,
        offsets: RangeInclusive<u64>,
        visit: &mut dyn FnMut(Entry<'_>),
    ) -> io::Result<()> {
        let topic = &self.topics[self.index_of(topic).ok_or(io::ErrorKind::NotFound)?];
        offsets.for_each(|offset| visit(topic.entry(offset)));
        Ok(())
    }
}

fn time_of(json: &str) -> Result<i64, String> {
    #[derive(Deserialize)]
    struct Dated {
        #[serde(default)]
        ts: Value,
    }
    if json.len() > MAX_EVENT_BYTES {
        return Err(EventError::TooLarge.to_string());
    }
    if json_is_too_deep(json.as_bytes()) {
        return Err(EventError::TooDeep.to_string());
    }
    if !json.starts_with('{') {
        return Err(EventError::NotAnObject.to_string());
    }
    match serde_json::from_str(json).map_err(|error| json_mistake(&error))? {
        Dated { ts: Value::Null } => Err(missing_time(json)),
        Dated { ts } => ts.as_time().ok_or_else(|| EventError::BadTime.to_string()),
    }
}
