//! Stand-ins for a topic's log and for JavaScript.

use std::collections::HashMap;
use std::io;
use std::ops::RangeInclusive;

use roost_jsflow::{Engine, Entry, Log, ScriptFailure, Scripts};
use roost_model::TopicName;

use crate::case::{Case, Event};
use crate::program::{Name, script};

pub fn entry(event: &Event) -> Entry<'_> {
    let &Event { partition, offset, time: time_ms, received: received_ms, ref json, .. } = event;
    // Each partition has one user.
    let user = u64::from(partition) + 1;
    Entry { partition, offset, time_ms, received_ms, json, user, decoded: None }
}

/// By topic and partition.
pub struct MemoryLog<'c>(HashMap<(Name, u16), Vec<&'c Event>>);

impl<'c> MemoryLog<'c> {
    /// Without the first `trimmed` events.
    pub fn of(case: &'c Case, trimmed: usize) -> Self {
        let mut logs = HashMap::<_, Vec<_>>::new();
        for event in &case.events[trimmed..] {
            logs.entry((event.topic, event.partition)).or_default().push(event);
        }
        Self(logs)
    }
}

impl MemoryLog<'_> {
    /// Drops the events of the first `count` that `engine` does not ask the log to keep.
    pub fn trim_for(&mut self, engine: &Engine, case: &Case, count: usize) {
        for ((topic, partition), events) in &mut self.0 {
            let oldest = engine.oldest_read(&TopicName::parse(topic).unwrap(), *partition);
            let kept_after = oldest.filter(|_| engine.reads_log()).unwrap_or(u64::MAX);
            let is_later =
                |own: &Event| case.events[count..].iter().any(|it| std::ptr::eq(it, own));
            events.retain(|event| event.offset > kept_after || is_later(event));
        }
    }
}

impl Log for MemoryLog<'_> {
    fn read(
        &self,
        topic: &TopicName,
        partition: u16,
        offsets: RangeInclusive<u64>,
        visit: &mut dyn FnMut(Entry<'_>),
    ) -> io::Result<()> {
        let logs = self.0.iter().filter(|(own, _)| **own == (topic.as_str(), partition));
        let events = logs.flat_map(|(_, events)| events);
        events.filter(|it| offsets.contains(&it.offset)).for_each(|event| visit(entry(event)));
        Ok(())
    }
}

pub struct RustScript;

impl Scripts for RustScript {
    fn call(&self, _: &str, records: &[String]) -> io::Result<Vec<Result<String, ScriptFailure>>> {
        let results = records.iter().map(|json| {
            let thrown = || ScriptFailure { cause: "it threw", detail: "text".into() };
            Ok(script(&serde_json::from_str(json)?).map(|it| it.to_string()).ok_or_else(thrown))
        });
        results.collect()
    }
}
