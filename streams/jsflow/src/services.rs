//! What an engine needs from whoever runs it.

use std::io;
use std::ops::RangeInclusive;

use parking_lot::Mutex;
use rayon::prelude::*;
use roost_memory::{check, current_charge, metered, must_stop, unmetered};
use roost_model::TopicName;
pub use roost_sandbox::Failure as ScriptFailure;

use crate::row::Position;
use crate::value::Value;

/// How far ahead of its arrival an event may be dated.
pub(crate) const MAX_AHEAD_MS: i64 = 3_600_000;

/// An event in a topic's log.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'e> {
    /// Counts the partitions that the engine sees, from 0.
    pub partition: u16,
    /// Counts from 1 in its partition.
    pub offset: u64,
    pub time_ms: i64,
    pub received_ms: i64,
    pub json: &'e str,
    /// The hash of its user, or 0 if it has none or no erasure can follow.
    pub user: u64,
    /// What a [`Decoder`](crate::Decoder) has made of the JSON, for all tasks to share.
    pub decoded: Option<&'e Value>,
}

impl<'e> Entry<'e> {
    /// Stands for the JSON of a master's event that the query's filter has dropped on the way.
    pub const FILTERED_OUT: &'static str = "null";

    /// A file is one partition, and no erasure can follow.
    #[inline]
    pub(crate) fn of_file(offset: u64, time_ms: i64, received_ms: i64, json: &'e str) -> Self {
        Self { partition: 0, offset, time_ms, received_ms, json, user: 0, decoded: None }
    }

    /// Whether it is dated so far ahead that the log might not keep it until its time.
    pub(crate) fn is_early(&self) -> bool {
        self.time_ms > self.received_ms.saturating_add(MAX_AHEAD_MS)
    }

    /// Decodes the whole event, as a string if no value can hold it.
    pub(crate) fn whole(&self) -> Value {
        serde_json::from_str(self.json).unwrap_or_else(|_| self.json.into())
    }

    pub(crate) fn position(&self) -> Position {
        let place = Position::place_of(self.partition, self.offset);
        Position { time: self.time_ms, received: self.received_ms, place, user: self.user }
    }
}

/// The events that an engine has been given, for it to read again.
pub trait Log: Sync {
    /// Visits, in order, those of the offsets that are retained.
    fn read(
        &self,
        topic: &TopicName,
        partition: u16,
        offsets: RangeInclusive<u64>,
        visit: &mut dyn FnMut(Entry<'_>),
    ) -> io::Result<()>;
}

/// Only the visits count as the task's memory, as other threads allocate what the log frees.
#[inline]
pub(crate) fn read_log(
    log: &dyn Log,
    topic: &TopicName,
    partition: u16,
    offsets: RangeInclusive<u64>,
    mut visit: impl FnMut(Entry<'_>),
) -> io::Result<()> {
    check()?;
    unmetered(|pause| {
        log.read(topic, partition, offsets, &mut |entry| {
            pause.resume(|| (!must_stop()).then(|| visit(entry)));
        })
    })
}

/// The JSON of each record's result, or why the `udf` failed on it.
type Answers = Vec<Result<String, ScriptFailure>>;

pub trait Scripts: Sync {
    /// Takes records as JSON, and gives a result for each.
    fn call(&self, source: &str, records: &[String]) -> io::Result<Answers>;
}

impl Scripts for roost_sandbox::Sandbox {
    fn call(&self, source: &str, records: &[String]) -> io::Result<Answers> {
        self.call(source, records)
    }
}

/// Stands in for the log and the sandbox, where a task is stream and has no `lateness` or `udf`.
pub struct Absent;

impl Log for Absent {
    fn read(
        &self,
        _: &TopicName,
        _: u16,
        _: RangeInclusive<u64>,
        _: &mut dyn FnMut(Entry<'_>),
    ) -> io::Result<()> {
        Err(io::Error::other("the log cannot be read again here"))
    }
}

impl Scripts for Absent {
    fn call(&self, _: &str, _: &[String]) -> io::Result<Answers> {
        Err(io::Error::other("JavaScript cannot run here"))
    }
}

/// Where the large pieces of a firing run. By default, on the caller's thread.
#[derive(Default)]
pub struct Threads(Option<rayon::ThreadPool>);

static NO_POOL: Threads = Threads(None);

impl Threads {
    /// Each new thread first calls `on_start`.
    pub fn new(count: usize, on_start: fn()) -> io::Result<Self> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(count);
        let pool =
            pool.thread_name(|index| format!("batch-{index}")).start_handler(move |_| on_start());
        (count > 1).then(|| pool.build()).transpose().map(Self).map_err(io::Error::other)
    }

    pub fn count(&self) -> usize {
        self.0.as_ref().map_or(1, rayon::ThreadPool::current_num_threads)
    }

    /// Idle threads steal jobs from busy ones. `work` also gets a number below [`count`](Self::count)
    /// that no other thread has meanwhile.
    pub(crate) fn map<J: Send, R: Send>(
        &self,
        jobs: Vec<J>,
        work: impl Fn(J, usize) -> R + Sync,
    ) -> Vec<R> {
        let Some(pool) = self.0.as_ref().filter(|_| jobs.len() > 1) else {
            return jobs.into_iter().map(|job| work(job, 0)).collect();
        };
        // Both lists stay on this thread, so that the pool's own memory can be left uncounted.
        let jobs = Vec::from_iter(jobs.into_iter().map(|job| Mutex::new(Some(job))));
        let results = Vec::from_iter(jobs.iter().map(|_| Mutex::new(None)));
        run_all(pool, jobs.len(), &|index, thread| {
            *results[index].lock() = jobs[index].lock().take().map(|job| work(job, thread));
        });
        results.into_iter().filter_map(Mutex::into_inner).collect()
    }
}

/// Calls `run` with each job's index and its thread's. It is not generic, as rayon compiles slowly.
fn run_all(pool: &rayon::ThreadPool, jobs: usize, run: &(dyn Fn(usize, usize) + Sync)) {
    let charge = current_charge();
    let run = |job| metered(charge.clone(), || run(job, pool.current_thread_index().unwrap_or(0)));
    unmetered(|_| pool.install(|| (0..jobs).into_par_iter().with_max_len(1).for_each(run)));
}

#[derive(Clone, Copy)]
pub struct Services<'s> {
    pub log: &'s dyn Log,
    pub scripts: &'s dyn Scripts,
    pub threads: &'s Threads,
}

impl Services<'static> {
    pub fn none() -> Self {
        Self { log: &Absent, scripts: &Absent, threads: &NO_POOL }
    }
}
