//! Tasks on one clock, as on a cluster where each event arrives at its own time.
//!
//! A task's time is the clock less its delay, and what it sends arrives at once.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use roost_model::{Event, TopicName};
use roost_records::Records;
use roost_streams_model::schema::Schema;

use super::TrainingOptions;
use super::timeline::Record;
use super::topics::Topics;
use crate::cost::Mode;
use crate::engine::{Engine, Host, Output, SetAside};
use crate::files::columns::column_warnings;
use crate::files::stored::decode_stored;
use crate::files::{RunError, keep_first_error};
use crate::plan::{Sink, Task, TaskSet};
use crate::pull::Pulled;
use crate::services::{Entry, Services};
use crate::value::{Projection, Text};

type Report<'r> = &'r mut dyn FnMut(&Task, &SetAside) -> io::Result<()>;

pub(super) struct Replay<'o> {
    options: TrainingOptions<'o>,
    tasks: Vec<&'o Task>,
    schemas: &'o [Schema],
    /// Each feature's name, as it stands in a row before its value, and where that is.
    columns: Vec<(String, Origin)>,
    pulled: Pulled<'o>,
    runners: Vec<Runner>,
    topics: Topics,
    /// What tasks have sent and others have yet to see, with the topic's index.
    outbox: VecDeque<(usize, Event)>,
    clock: Option<i64>,
}

#[derive(Clone, Copy)]
enum Origin {
    Pulled(usize),
    Engine { runner: usize, sink: usize },
}

struct Runner {
    engine: Engine,
    /// For each sink, the users' features.
    values: Vec<HashMap<Text, Box<str>>>,
}

impl<'o> Replay<'o> {
    /// Each of `running` comes after those that send to it.
    pub fn new(
        tasks: &'o TaskSet,
        running: &[&'o Arc<Task>],
        options: TrainingOptions<'o>,
        warnings: &mut Vec<String>,
    ) -> Result<Self, RunError> {
        let (mut pulled, mut runners, mut topics) =
            (Pulled::default(), Vec::new(), Topics::default());
        let mut origins = HashMap::default();
        let sent = Vec::from_iter(running.iter().flat_map(|task| task.sent_topics()));
        let read = Vec::from_iter(running.iter().flat_map(|task| task.topics()));
        for task in running {
            // What a task sends may be out of order, and its reader needs every firing.
            let is_chained = task.topics().iter().any(|topic| sent.contains(topic))
                || task.sent_topics().any(|topic| read.contains(&topic));
            if options.may_pull && !is_chained && Pulled::suits(task) {
                origins.extend(task.features().zip((pulled.len()..).map(Origin::Pulled)));
                pulled.add(task);
                topics.add_reader(task, None);
                continue;
            }
            for (sink, target) in task.sinks().enumerate() {
                if let Sink::Feature(name) = target {
                    origins.insert(name.as_str(), Origin::Engine { runner: runners.len(), sink });
                }
            }
            topics.add_reader(task, Some(runners.len()));
            runners.push(Runner::new(task, options.max_file_bytes, warnings)?);
        }
        let features = tasks.tasks().iter().flat_map(|task| task.features());
        // A feature's name needs no escapes.
        let columns = features.filter_map(|it| Some((format!(r#","{it}":"#), *origins.get(it)?)));
        Ok(Self {
            options,
            tasks: running.iter().map(|task| &***task).collect(),
            schemas: tasks.streams(),
            columns: columns.collect(),
            pulled,
            runners,
            topics,
            outbox: VecDeque::new(),
            clock: None,
        })
    }

    /// Returns `None` for a topic that cannot affect a feature.
    pub fn index_of(&self, topic: &TopicName) -> Option<usize> {
        self.topics.index_of(topic)
    }

    /// Returns the fields that tasks read of a topic's events.
    pub fn fields_of(&self, topic: usize) -> Projection {
        let (mut fields, name) = (Projection::NOTHING, &self.topics.0[topic].name);
        let inputs = self.tasks.iter().flat_map(|task| &task.inputs);
        inputs.filter(|it| it.topic() == Some(name)).for_each(|it| fields.add_all(&it.projection));
        fields
    }

    pub fn pulled_features(&self) -> usize {
        self.pulled.len()
    }

    pub fn publish(&mut self, topic: usize, event: &Record, report: Report) -> io::Result<()> {
        self.advance(event.time, report)?;
        let entry = self.topics.0[topic].append(event.time, event.time, event.json);
        let (entry, mut reported) = (Entry { decoded: event.decoded(), ..entry }, Ok(()));
        self.pulled.push(&self.topics.0[topic].name, &entry, event.user(), &mut |task, aside| {
            keep_first_error(&mut reported, || report(task, aside));
        });
        reported?;
        self.deliver(topic, entry, report)?;
        self.empty_outbox(event.time, report)
    }

    /// Adds the user's features at `clock` to an object, each after a comma.
    pub fn push_features(
        &mut self,
        user: Option<Text>,
        clock: i64,
        out: &mut Vec<u8>,
        report: Report,
    ) -> io::Result<()> {
        self.advance(clock, report)?;
        let (mut pulled, mut reported) = (self.pulled.of_user(user.as_ref(), clock), Ok(()));
        for (name, origin) in &self.columns {
            out.extend_from_slice(name.as_bytes());
            let start = out.len();
            match *origin {
                Origin::Pulled(feature) => pulled.write(feature, out, &mut |task, aside| {
                    keep_first_error(&mut reported, || report(task, aside));
                }),
                Origin::Engine { runner, sink } => {
                    let json =
                        user.as_ref().and_then(|it| self.runners[runner].values[sink].get(it));
                    out.extend_from_slice(json.map_or(&[], |json| json.as_bytes()));
                }
            }
            if out.len() == start {
                out.extend_from_slice(b"null");
            }
        }
        reported
    }

    /// Goes a firing at a time, so that what is sent arrives when it would.
    #[inline]
    fn advance(&mut self, clock: i64, report: Report) -> io::Result<()> {
        if self.clock.is_none() {
            for Runner { engine, .. } in &mut self.runners {
                // A task that reads only files starts with the first record.
                if engine.task().topics().is_empty() {
                    engine.resume_at(clock - engine.task().delay_ms());
                }
            }
        }
        loop {
            let dues = self.runners.iter().enumerate().filter_map(|(at, Runner { engine, .. })| {
                Some((engine.next_due()?.saturating_add(engine.task().delay_ms()), at))
            });
            let Some((due, runner)) = dues.min().filter(|(due, _)| *due <= clock) else {
                self.clock = Some(clock);
                return Ok(());
            };
            let due = self.clock.map_or(due, |before| before.max(due));
            self.drive(runner, report, |engine, _, host| {
                engine.advance(due - engine.task().delay_ms(), host)
            })?;
            self.empty_outbox(due, report)?;
        }
    }

    #[inline]
    fn empty_outbox(&mut self, clock: i64, report: Report) -> io::Result<()> {
        while let Some((topic, event)) = self.outbox.pop_front() {
            let entry = self.topics.0[topic].append(event.time_ms, clock, &event.json);
            self.deliver(topic, entry, report)?;
        }
        Ok(())
    }

    #[inline]
    fn deliver(&mut self, topic: usize, entry: Entry, report: Report) -> io::Result<()> {
        (0..self.topics.0[topic].readers.len()).try_for_each(|at| {
            self.drive(self.topics.0[topic].readers[at], report, |engine, topics, host| {
                let now = entry.received_ms - engine.task().delay_ms();
                engine.push(&topics.0[topic].name, entry, now, host)
            })
        })
    }

    fn drive(
        &mut self,
        runner: usize,
        report: Report,
        work: impl FnOnce(&mut Engine, &Topics, &mut Host) -> io::Result<()>,
    ) -> io::Result<()> {
        let Self { options, schemas, topics, outbox, .. } = self;
        let Runner { engine, values } = &mut self.runners[runner];
        let (task, mut reported) = (Arc::clone(engine.task()), Ok(()));
        let mut report = |it: &SetAside| keep_first_error(&mut reported, || report(&task, it));
        let deliver = &mut |output: Output| match output {
            Output::Keyed { sink, name, json, .. } => match (&task.outputs[sink].sink, json) {
                (Sink::Feature(_), Some(json)) => {
                    drop(values[sink].insert(name.into(), json.into()))
                }
                _ => drop(values[sink].remove(name)),
            },
            Output::Records { sink, firing, rows } => {
                let Sink::Stream(name) = &task.outputs[sink].sink else { return };
                let Some(topic) = topics.index_of(name) else { return };
                let schema = schemas.iter().find(|schema| schema.topic == *name);
                for row in rows {
                    match firing.checked_event_of(row, schema) {
                        Ok(event) => outbox.push_back((topic, event)),
                        Err(cause) => {
                            report(&task.refused(sink, firing, row, &cause.to_string(), ""))
                        }
                    }
                }
            }
            Output::SetAside(aside) => report(aside),
            Output::Written { .. } => {}
        };
        let services = Services { log: topics, scripts: options.scripts, threads: options.threads };
        work(engine, topics, &mut Host { services, deliver }).and(reported)
    }
}

impl Runner {
    fn new(
        task: &Arc<Task>,
        max_bytes: usize,
        warnings: &mut Vec<String>,
    ) -> Result<Self, RunError> {
        let mut engine = Engine::new(Arc::clone(task), Mode::Stream);
        for (input, read) in task.stored_inputs() {
            let path = Path::new(&read.path);
            let file = Records::read(path, max_bytes)?;
            warnings.extend(column_warnings(task, &task.inputs[input], &read.path, &file));
            engine.set_stored(input, decode_stored(task, input, path, &file)?);
        }
        Ok(Self { engine, values: task.sinks().map(|_| HashMap::default()).collect() })
    }
}
