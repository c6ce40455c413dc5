//! Files of events as a log: checked, rid of repeats, and put in the order of their times.

use std::io;
use std::ops::RangeInclusive;

use foldhash::HashSet;
use roost_model::{Event, TopicName};
use roost_records::Records;

use super::RunError;
use super::header::{EventHeader, for_each_header};
use super::times::{SuspectTime, find_suspect_time, is_spelled_out};
use crate::cost::Traffic;
use crate::services::{Entry, Log, Threads};

/// The `file` of an event that a task has sent. An enum would make each [`Line`] half as large again.
const SENT: u32 = u32::MAX;

pub struct FileInput {
    pub topic: TopicName,
    /// The file's name in messages.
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
    /// The events. Once sorted, they go by time, and then as they were given.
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
        let (mut short_keys, mut file_names) = (Vec::new(), Vec::<Vec<String>>::new());
        for input in inputs {
            let topic = log.index_for(&input.topic);
            short_keys.resize_with(log.topics.len(), Vec::new);
            file_names.resize_with(log.topics.len(), Vec::new);
            file_names[topic].push(input.name.clone());
            log.topics[topic].add_file(input, &mut short_keys[topic], threads, warnings)?;
        }
        for ((topic, keys), names) in log.topics.iter_mut().zip(short_keys).zip(file_names) {
            topic.drop_repeats(keys, names, threads, warnings)?;
        }
        for name in names {
            let topic = log.index_for(name);
            log.topics[topic].sort();
        }
        Ok(log)
    }

    pub fn index_of(&self, name: &TopicName) -> Option<usize> {
        self.topics.iter().position(|topic| topic.name == *name)
    }

    fn index_for(&mut self, name: &TopicName) -> usize {
        self.index_of(name).unwrap_or_else(|| {
            let (files, lines, sent) = Default::default();
            self.topics.push(Topic { name: name.clone(), files, lines, sent });
            self.topics.len() - 1
        })
    }
}

impl Topic {
    /// `short_keys` gets half of each event's dedup key.
    fn add_file(
        &mut self,
        FileInput { name, records, .. }: FileInput,
        short_keys: &mut Vec<u64>,
        threads: &Threads,
        warnings: &mut Vec<String>,
    ) -> Result<(), RunError> {
        let bad_line = |(index, cause)| RunError::BadLine {
            file: name.clone(),
            place: records.place(index),
            cause,
        };
        let (file, first_line) = (self.files.len() as u32, self.lines.len());
        self.lines.reserve(records.len());
        for_each_header(&records, threads, |index, EventHeader { time, dedup_key }| {
            if let Some(key) = dedup_key {
                short_keys.reserve(records.len() - index);
                short_keys.push(key as u64);
            }
            self.lines.push(Line { time, file, index: index as u32 });
        })
        .map_err(bad_line)?;
        let times = self.lines[first_line..].iter().map(|line| line.time);
        match find_suspect_time(times).filter(|it| !is_spelled_out(records.json(it.index))) {
            Some(SuspectTime { index, cause, is_sure: true }) => {
                return Err(bad_line((index, cause)));
            }
            Some(SuspectTime { index, cause, .. }) => {
                warnings.push(bad_line((index, cause)).to_string())
            }
            None => {}
        }
        self.files.push(records);
        Ok(())
    }

    /// Of events with one user and `id` the first that is given counts, as when they are published.
    /// A sort finds the few that could be repeats, as a set of all keys would miss the cache each time.
    fn drop_repeats(
        &mut self,
        mut short_keys: Vec<u64>,
        names: Vec<String>,
        threads: &Threads,
        warnings: &mut Vec<String>,
    ) -> Result<(), RunError> {
        short_keys.sort_unstable();
        let twice = short_keys.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]);
        let (suspects, mut seen) = (HashSet::from_iter(twice), HashSet::default());
        if suspects.is_empty() {
            return Ok(());
        }
        let mut repeats = Vec::new();
        for (file, (records, name)) in (0..).zip(self.files.iter().zip(names)) {
            let bad_line = |(index, cause)| RunError::BadLine {
                file: name.clone(),
                place: records.place(index),
                cause,
            };
            let earlier = repeats.len();
            for_each_header(records, threads, |index, EventHeader { dedup_key, .. }| {
                if dedup_key.is_some_and(|it| suspects.contains(&(it as u64)) && !seen.insert(it)) {
                    repeats.push((file, index as u32));
                }
            })
            .map_err(bad_line)?;
            if let Some(&(_, first)) = repeats.get(earlier) {
                let warning = repeats_warning(repeats.len() - earlier);
                warnings.push(bad_line((first as usize, warning)).to_string());
            }
        }
        let mut repeats = repeats.into_iter().peekable();
        self.lines.retain(|line| repeats.next_if_eq(&(line.file, line.index)).is_none());
        Ok(())
    }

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
        Entry::of_file(offset, time, time, json)
    }

    pub fn append(&mut self, event: Event) {
        self.lines.push(Line { time: event.time_ms, file: SENT, index: self.sent.len() as u32 });
        self.sent.push(event.json);
    }

    /// Returns the traffic of the busiest stretch that is `span_ms` long.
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

pub(super) fn repeats_warning(count: usize) -> String {
    format!(
        "this event repeats an earlier one's `user` and `id`, so it is dropped, as on a cluster \
         ({count} in this file); if `id` means something else, rename it"
    )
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
