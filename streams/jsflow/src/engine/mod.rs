//! One task in time, as stream or as batch. Time is an argument.
//!
//! The schedule, which decides when the task fires and over which events, is the same in both
//! modes. So is what has been sent. A switch replaces only what lies between.

mod firing;
mod ingest;
mod keyed;
mod metering;
mod output;
mod pane_index;
mod query;
mod schedule;
mod snapshot;
mod switch;

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use roost_memory::Charge;
use roost_model::TopicName;

pub(crate) use self::keyed::{Keyed, entry_of};
use self::output::Cause;
pub use self::output::{Firing, Host, Output, RowError, SetAside};
use self::schedule::Schedule;
use crate::cost::{Counts, Measures, Meter, Mode};
use crate::plan::Task;
use crate::stream::Stream;
use crate::value::Value;

/// Runs one task. After an error, replace it with one that starts with [`Self::resume_at`].
pub struct Engine {
    task: Arc<Task>,
    now: i64,
    due: Option<i64>,
    /// Nothing is sent before this time.
    replay_until: Option<i64>,
    schedule: Schedule,
    /// The times at which a query has yet to run.
    deliveries: BTreeSet<i64>,
    /// The operators' state, or `None` while the task runs as batch.
    stream: Option<Stream>,
    /// Each output's features or keys.
    keyed: Vec<Keyed>,
    /// The meters of the last firing as batch, or from before a switch.
    last_meters: Vec<Meter>,
    counts: Counts,
    charge: Option<Charge>,
    is_for_one_user: bool,
    must_prime: bool,
}

impl Engine {
    /// A task that must be stream ignores `mode`.
    pub fn new(task: Arc<Task>, mode: Mode) -> Self {
        let is_stream = mode == Mode::Stream || task.needs_stream().is_some();
        Self {
            now: i64::MIN,
            due: None,
            replay_until: None,
            schedule: Schedule::new(&task),
            deliveries: BTreeSet::new(),
            stream: is_stream.then(|| Stream::new(&task)),
            keyed: task.outputs.iter().map(|_| Keyed::default()).collect(),
            last_meters: Vec::new(),
            counts: Counts::default(),
            charge: None,
            is_for_one_user: false,
            must_prime: false,
            task,
        }
    }

    pub fn task(&self) -> &Arc<Task> {
        &self.task
    }

    pub fn mode(&self) -> Mode {
        if self.stream.is_some() { Mode::Stream } else { Mode::Batch }
    }

    pub fn now(&self) -> i64 {
        self.now
    }

    /// Starts a replay, before its first event: firings before `time` have been sent already. At that
    /// time all features, keys and files are sent as they stand, and a task without windows starts.
    pub fn resume_at(&mut self, time: i64) {
        self.replay_until = Some(time);
        self.reschedule();
    }

    /// Tells a replay that the log no longer holds this partition's events up to `offset`. Windows by
    /// count go on counting from there.
    pub fn skip_through(&mut self, topic: &TopicName, partition: u16, offset: u64) {
        for (input, panes) in self.task.inputs.iter().zip(&mut self.schedule.panes) {
            if input.topic() == Some(topic) {
                panes.move_to(partition, offset);
            }
        }
    }

    /// Counts events that the task's [`Prefilter`](crate::Prefilter) has dropped on their way here.
    pub fn count_prefiltered(&mut self, topic: &TopicName, events: u64, bytes: u64, now_ms: i64) {
        self.counts.events += events;
        for index in
            (0..self.task.inputs.len()).filter(|at| self.task.inputs[*at].topic() == Some(topic))
        {
            self.schedule.panes[index].meter.note(now_ms, events, bytes);
            if let Some((stream, filter)) =
                self.stream.as_mut().zip(self.task.flow_from(index).steps.first())
            {
                stream.done.meters[filter.site].taken += events;
            }
        }
    }

    /// Gives a `read` its records. After the first time, they count from its next interval.
    pub fn set_stored(&mut self, input: usize, records: Arc<[Value]>) {
        self.schedule.set_stored(input, records);
        self.reschedule();
    }

    /// Does all that is due by `now`. A time earlier than one already seen changes nothing.
    #[inline]
    pub fn advance(&mut self, now: i64, host: &mut Host) -> io::Result<()> {
        self.metered(host, |engine, host| engine.run_until(now, host))
    }

    #[inline]
    fn run_until(&mut self, now: i64, host: &mut Host) -> io::Result<()> {
        let end = self.now.max(now);
        if self.must_prime {
            self.prime(host)?;
        }
        // Only times at which something is due are visited, so empty windows cost nothing.
        while let Some(due) = self.due.filter(|due| *due <= end) {
            self.now = self.now.max(if self.is_for_one_user { self.next_stop(end) } else { due });
            roost_memory::check()?;
            self.step(host)?;
            self.reschedule();
        }
        self.now = end;
        Ok(())
    }

    /// Expiry sends no record, so only an event whose time comes needs a firing of its own.
    fn next_stop(&self, end: i64) -> i64 {
        let waiting = self.stream.as_ref().and_then(|stream| stream.waiting.keys().next());
        waiting.map_or(end, |(position, _)| position.time.min(end))
    }

    /// The earliest time at which [`advance`](Self::advance) has something to do.
    pub fn next_due(&self) -> Option<i64> {
        self.due
    }

    /// Fires the windows by count that hold an event and will never fill, at the end of a file.
    pub fn finish_counts(&mut self, host: &mut Host) -> io::Result<()> {
        for input in 0..self.task.inputs.len() {
            while let Some(count) = self.schedule.panes[input].skip_to_next_count() {
                self.fire(self.now, None, Cause::Count(input, count), host)?;
            }
        }
        Ok(())
    }

    /// Sends the removal of every feature and key that it has stored.
    pub fn retire(mut self, deliver: &mut dyn FnMut(Output<'_>)) {
        for (sink, keyed) in self.keyed.iter_mut().enumerate() {
            keyed.remove_all(sink, deliver);
        }
    }

    /// Returns its counts, and starts them again.
    pub fn take_counts(&mut self) -> Counts {
        std::mem::take(&mut self.counts)
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub fn measures(&self) -> Measures {
        let own = self.stream.as_ref().map(|stream| &stream.done.meters);
        let meters = (0..self.task.sites.len()).map(|site| {
            let meters = own.into_iter().chain([&self.last_meters]).filter_map(|all| all.get(site));
            meters.copied().find(Meter::has_counted).unwrap_or_default()
        });
        let traffic = self.schedule.panes.iter().map(|panes| panes.meter.traffic(self.now));
        Measures { counts: self.counts, meters: meters.collect(), traffic: traffic.collect() }
    }

    fn reschedule(&mut self) {
        let by_event = self.stream.as_ref().and_then(Stream::next_due);
        let by_clock = self.schedule.plan(&self.task, self.now);
        self.due = [self.replay_until, by_event, by_clock, self.next_delivery()]
            .into_iter()
            .flatten()
            .min();
    }

    fn step(&mut self, host: &mut Host) -> io::Result<()> {
        if self.task.is_query() {
            return self.step_query(host);
        }
        let now = self.now;
        let resumes = self.replay_until.take_if(|until| *until <= now).is_some();
        self.expire(host)?;
        self.correct(host)?;
        let starts = resumes && self.task.fires_on_resuming(now);
        if self.schedule.take_tick(&self.task, now) || starts {
            self.fire(now, None, Cause::Clock, host)?;
        } else if resumes {
            self.fire(now, None, Cause::Resumption, host)?;
        }
        while let Some((input, first)) =
            self.stream.as_mut().and_then(|it| it.show_closed_session(now))
        {
            self.fire(now, None, Cause::Session(input, first), host)?;
            self.expire(host)?;
            // The next firing by the clock has no session, so its file differs.
            self.schedule.must_tick |= self.task.writes_file();
        }
        self.admit_waiting(host)
    }
}
