//! Drives an engine as a node does: with a clock of its own, in both modes at once.

use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;

use roost_jsflow::{Engine, Entry, Host, Log, Mode, Output, Services, Task};
use roost_model::{Event, TopicName};
use serde_json::Value;

use crate::{first_task, task, topic};

/// Every topic has all of the events.
#[derive(Default)]
pub struct Events(Vec<Event>);

impl Events {
    fn entry(&self, offset: u64) -> Entry<'_> {
        let Event { time_ms, received_ms, ref json, .. } = self.0[offset as usize - 1];
        Entry {
            partition: 0,
            offset,
            time_ms,
            received_ms: received_ms as i64,
            json,
            user: 0,
            decoded: None,
        }
    }
}

impl Log for Events {
    fn read(
        &self,
        _: &TopicName,
        _: u16,
        offsets: RangeInclusive<u64>,
        visit: &mut dyn FnMut(Entry<'_>),
    ) -> io::Result<()> {
        offsets.for_each(|offset| visit(self.entry(offset)));
        Ok(())
    }
}

type Show = fn(Output) -> String;

pub struct Live {
    pub engines: [Engine; 2],
    log: Events,
}

impl Live {
    pub fn new(window: &str, operators: &str) -> Self {
        Self::of(&first_task(&task(window, operators)))
    }

    pub fn of(task: &Arc<Task>) -> Self {
        let engines = [Mode::Stream, Mode::Batch].map(|mode| Engine::new(Arc::clone(task), mode));
        Self { engines, log: Events::default() }
    }

    #[track_caller]
    pub fn push(&mut self, now: i64, record: Value) -> String {
        agreed(self.push_showing(now, &record.to_string(), show))
    }

    #[track_caller]
    pub fn advance(&mut self, now: i64) -> String {
        agreed(self.drive(show, |engine, _, host| engine.advance(now, host)))
    }

    pub fn push_showing(&mut self, now: i64, json: &str, show: Show) -> [String; 2] {
        self.log.0.push(Event::from_json(json, None, now as u64).unwrap());
        self.drive(show, |engine, log, host| {
            engine.push(&topic("in"), log.entry(log.0.len() as u64), now, host)
        })
    }

    pub fn drive(
        &mut self,
        show: Show,
        work: impl Fn(&mut Engine, &Events, &mut Host) -> io::Result<()>,
    ) -> [String; 2] {
        self.engines.each_mut().map(|engine| {
            let mut shown = Vec::new();
            let services = Services { log: &self.log, ..Services::none() };
            let deliver = &mut |output: Output| shown.push(show(output));
            work(engine, &self.log, &mut Host { services, deliver }).unwrap();
            shown.retain(|it| !it.is_empty());
            shown.join("; ")
        })
    }
}

#[track_caller]
fn agreed([stream, batch]: [String; 2]) -> String {
    assert_eq!(stream, batch, "stream against batch");
    stream
}

pub fn show(output: Output) -> String {
    match output {
        Output::Keyed { name, json: None, .. } => format!("{name} removed"),
        Output::Keyed { name, json: Some(json), expires_at, .. } => {
            format!("{name}={json} until {}", expires_at.map_or("ever".into(), |at| at.to_string()))
        }
        Output::Records { firing, rows, .. } => {
            let again =
                firing.corrected_at.map(|at| format!(" corrected at {at}")).unwrap_or_default();
            let rows =
                rows.iter().map(|row| format!("{} at {}{again}", row.record(), firing.window_end));
            Vec::from_iter(rows).join("; ")
        }
        Output::SetAside(aside) => aside.reason.clone(),
        Output::Written { .. } => String::new(),
    }
}
