//! `roost flow run`: tasks over files of events, by event time.
//!
//! A task runs after those that send to it, so their records are never late for it.

mod job;
mod modes;
mod on_flink;
mod outputs;

use std::io;
use std::path::Path;
use std::sync::Arc;

use roost_model::{Event, TopicName};
use roost_records::{Folder, Records};
use roost_streams_model::schema::Schema;

pub use self::job::FileJob;
use super::columns::{column_warnings, input_warnings};
use super::log::{FileInput, FileLog};
use super::stored::decode_stored;
use super::topology::{check_inputs, stages};
use super::{FileSinks, RunError};
use crate::cost::{Choice, Estimate, Measures, Mode, Traffic, explain};
use crate::engine::{Engine, Output};
use crate::plan::{Task, TaskSet};
use crate::services::{Scripts, Threads};
use crate::value::Value;

/// Modes are chosen again after a firing, unless fewer events than this have come meanwhile.
const EVENTS_BETWEEN_CHOICES: u64 = 4096;

/// Sees all that the tasks give.
pub type Observer<'w> = &'w mut dyn FnMut(&Task, Output<'_>) -> io::Result<()>;

#[derive(Clone, Copy)]
pub struct RunOptions<'o> {
    /// The mode of all tasks. `None` chooses by cost, within `memory_bytes`.
    pub mode: Option<Mode>,
    pub memory_bytes: usize,
    /// The size limit for the file of a `read`.
    pub max_file_bytes: usize,
    pub threads: &'o Threads,
    pub scripts: &'o dyn Scripts,
}

/// How one task has run so far.
pub struct TaskRun {
    pub task: Arc<Task>,
    pub measures: Measures,
    pub estimate: Estimate,
    pub choice: Choice,
}

impl TaskRun {
    pub fn explain(&self) -> String {
        explain(&self.task, &self.estimate, &self.choice, &self.measures)
    }
}

struct Runner {
    engine: Engine,
    /// The records of each `read`, by its index among the inputs.
    stored: Vec<(usize, Arc<[Value]>)>,
    files: Option<FileSinks>,
    stage: usize,
    /// Whether the task reads each topic of the log.
    reads: Vec<bool>,
    /// The log's own rates.
    traffic: Vec<(TopicName, Traffic)>,
    reason: String,
}

pub struct Run<'o> {
    options: RunOptions<'o>,
    log: FileLog,
    schemas: Vec<Schema>,
    runners: Vec<Runner>,
    /// The runners of the stage that is under way.
    active: Vec<usize>,
    /// Each topic that they read, and how many of its events they have had.
    fed: Vec<(usize, u64)>,
    /// What they have sent to topics that others read, with the topic's index.
    outbox: Vec<(usize, Event)>,
    /// How many events have come since the modes were last chosen.
    new_events: u64,
    warnings: Vec<String>,
}

impl<'o> Run<'o> {
    /// Events may come in any order, so all are read and checked before any task runs.
    pub fn new(
        tasks: &TaskSet,
        inputs: Vec<FileInput>,
        options: RunOptions<'o>,
    ) -> Result<Self, RunError> {
        let names = Vec::from_iter(inputs.iter().map(|input| (&input.topic, input.name.as_str())));
        check_inputs(tasks, &Vec::from_iter(tasks.tasks()), &names)?;
        let read = Vec::from_iter(tasks.tasks().iter().flat_map(|task| task.topics()));
        let mut warnings = input_warnings(tasks, &inputs);
        let log = FileLog::new(inputs, &read, options.threads, &mut warnings)?;
        let (mut runners, mut expected) = (Vec::new(), Vec::new());
        for (task, stage) in tasks.tasks().iter().zip(stages(tasks)) {
            let mut engine = Engine::new(Arc::clone(task), options.mode.unwrap_or(Mode::Batch));
            let (mut measures, mut stored) = (Measures::default(), Vec::new());
            for (input, read) in task.stored_inputs() {
                let path = Path::new(&read.path);
                let file = Records::read(path, options.max_file_bytes).map_err(io::Error::other)?;
                warnings.extend(column_warnings(task, &task.inputs[input], &read.path, &file));
                let records = decode_stored(task, input, path, &file)?;
                measures.expect_stored(task, input, &records);
                engine.set_stored(input, records.clone());
                stored.push((input, records));
            }
            let reads =
                Vec::from_iter(log.topics.iter().map(|it| task.topics().contains(&&it.name)));
            let traffic = traffic_of(task, &log);
            traffic.iter().for_each(|(topic, traffic)| measures.expect(task, topic, *traffic));
            expected.push(Estimate::of(task, &measures, options.threads.count()));
            let files = Some(FileSinks::new(Arc::clone(task), Folder::Anywhere, None));
            let reason = task.needs_stream().unwrap_or("`--mode` says so").into();
            runners.push(Runner { engine, stored, files, stage, reads, traffic, reason });
        }
        let (active, fed, outbox, new_events) = Default::default();
        let schemas = tasks.streams().to_vec();
        let mut run =
            Self { options, log, schemas, runners, active, fed, outbox, new_events, warnings };
        run.activate(0);
        if options.mode.is_none() {
            let choices = run.choose(&expected, false)?;
            run.switch(choices, &mut |_, _| Ok(()))?;
        }
        Ok(run)
    }

    /// What in the files may not mean what it is read as.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Sends nothing before `time`. Call it first, if at all.
    pub fn start_at(&mut self, time: i64) {
        self.runners.iter_mut().for_each(|runner| runner.engine.resume_at(time));
    }

    /// Makes `write` and `append` do nothing. Call it first, if at all.
    pub fn leave_files_alone(&mut self) {
        self.runners.iter_mut().for_each(|runner| runner.files = None);
    }

    /// Feeds the events dated before `end`, and does all that is due by then. Tasks that read
    /// what others send wait for [`finish`](Self::finish).
    pub fn advance_to(&mut self, end: i64, observer: Observer) -> io::Result<()> {
        self.feed_before(end, observer)?;
        self.fire_through(end, observer)
    }

    /// Goes on to the last window that holds an event, and completes the files.
    pub fn finish(&mut self, observer: Observer) -> io::Result<()> {
        self.finish_with(observer, Self::finish_stage)
    }

    fn finish_with(
        &mut self,
        observer: Observer,
        mut finish_stage: impl FnMut(&mut Self, Observer) -> io::Result<()>,
    ) -> io::Result<()> {
        finish_stage(self, observer)?;
        for stage in 1..=self.runners.iter().map(|runner| runner.stage).max().unwrap_or(0) {
            for (topic, event) in std::mem::take(&mut self.outbox) {
                self.log.topics[topic].append(event);
            }
            self.activate(stage);
            for &(topic, _) in &self.fed {
                self.log.topics[topic].sort();
            }
            for runner in self.runners.iter_mut().filter(|runner| runner.stage == stage) {
                runner.traffic = traffic_of(runner.engine.task(), &self.log);
            }
            self.choose_again(observer)?;
            finish_stage(self, observer)?;
        }
        self.runners.iter_mut().filter_map(|runner| runner.files.as_mut()).try_for_each(|files| {
            files.empty_unwritten()?;
            files.commit()
        })
    }

    pub fn report(&self) -> Vec<TaskRun> {
        Vec::from_iter(self.runners.iter().map(|Runner { engine, traffic, reason, .. }| {
            let (task, mut measures) = (Arc::clone(engine.task()), engine.measures());
            traffic.iter().for_each(|(topic, traffic)| measures.expect(&task, topic, *traffic));
            let estimate = Estimate::of(&task, &measures, self.options.threads.count());
            let choice = Choice { mode: engine.mode(), reason: reason.clone() };
            TaskRun { task, measures, estimate, choice }
        }))
    }

    fn activate(&mut self, stage: usize) {
        self.active =
            (0..self.runners.len()).filter(|at| self.runners[*at].stage == stage).collect();
        let is_read = |topic: &usize| self.active.iter().any(|at| self.runners[*at].reads[*topic]);
        self.fed = (0..self.log.topics.len()).filter(is_read).map(|topic| (topic, 0)).collect();
    }

    fn finish_stage(&mut self, observer: Observer) -> io::Result<()> {
        self.feed_before(i64::MAX, observer)?;
        for index in self.active.clone() {
            self.drive(index, observer, |engine, _, host| {
                if !engine.task().topics().is_empty() {
                    return engine.finish_counts(host);
                }
                engine.resume_at(0);
                engine.advance(0, host)
            })?;
        }
        self.fire_through(i64::MAX, observer)
    }

    fn feed_before(&mut self, end: i64, observer: Observer) -> io::Result<()> {
        loop {
            let next = self.fed.iter().enumerate().filter_map(|(place, &(topic, fed))| {
                Some((self.log.topics[topic].time_after(fed)?, place))
            });
            let Some((time, place)) = next.min().filter(|(time, _)| *time < end) else {
                return Ok(());
            };
            self.fire_through(time, observer)?;
            self.fed[place].1 += 1;
            self.new_events += 1;
            let (topic, offset) = self.fed[place];
            for at in 0..self.active.len() {
                if self.runners[self.active[at]].reads[topic] {
                    self.drive(self.active[at], observer, |engine, log, host| {
                        let topic = &log.topics[topic];
                        engine.push(&topic.name, topic.entry(offset), time, host)
                    })?;
                }
            }
            if end == i64::MAX && self.log.topics[topic].time_after(offset).is_none() {
                self.finish_exhausted_counts(observer)?;
            }
        }
    }

    /// A task's input ends with its own last event, whatever other tasks still read.
    fn finish_exhausted_counts(&mut self, observer: Observer) -> io::Result<()> {
        for index in self.active.clone() {
            let has_more = |&(topic, fed): &(usize, u64)| {
                self.runners[index].reads[topic] && self.log.topics[topic].time_after(fed).is_some()
            };
            if !self.fed.iter().any(has_more) {
                self.drive(index, observer, |engine, _, host| engine.finish_counts(host))?;
            }
        }
        Ok(())
    }

    /// Goes a firing at a time, so that the tasks' records come in the order of their windows.
    fn fire_through(&mut self, end: i64, observer: Observer) -> io::Result<()> {
        loop {
            let next =
                self.active.iter().filter_map(|at| Some((self.runners[*at].next_due()?, *at)));
            let Some((due, index)) = next.min().filter(|(due, _)| *due <= end) else {
                return Ok(());
            };
            self.drive(index, observer, |engine, _, host| engine.advance(due, host))?;
            if self.new_events >= EVENTS_BETWEEN_CHOICES {
                self.choose_again(observer)?;
            }
        }
    }
}

impl Runner {
    /// A task without windows has no time of its own here, and runs once.
    #[inline]
    fn next_due(&self) -> Option<i64> {
        self.engine.next_due().filter(|_| self.reads.contains(&true))
    }
}

fn traffic_of(task: &Task, log: &FileLog) -> Vec<(TopicName, Traffic)> {
    let span_ms = task.reach_ms().max(1000);
    let own = log.topics.iter().filter(|topic| task.topics().contains(&&topic.name));
    own.filter_map(|topic| Some((topic.name.clone(), topic.peak_traffic(span_ms)?))).collect()
}
