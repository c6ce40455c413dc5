//! When a task fires by the clock, and which firings late events have made wrong.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::pane_index::PaneIndex;
use crate::codec::{Reader, Writer};
use crate::plan::{Sink, Task, Window, multiple_after};
use crate::value::Value;

/// Late events are gathered, and their windows fire again at each multiple of this.
pub(super) const CORRECT_EVERY_MS: i64 = 1000;

#[derive(Default)]
pub(super) struct Stored {
    pub records: Option<Arc<[Value]>>,
    next: Option<Arc<[Value]>>,
}

pub(super) struct Schedule {
    /// Each input's panes. `stored` is indexed in the same way.
    pub panes: Vec<PaneIndex>,
    pub stored: Vec<Stored>,
    /// Each firing sends the whole result, so it matters even when nothing has changed.
    repeats: bool,
    next_tick: Option<i64>,
    /// The next firing by the clock matters though no pane enters or leaves, as after a late event.
    pub must_tick: bool,
    corrections: BTreeSet<i64>,
    correct_at: Option<i64>,
}

impl Schedule {
    pub fn new(task: &Task) -> Self {
        Self {
            panes: task.inputs.iter().map(PaneIndex::new).collect(),
            stored: task.inputs.iter().map(|_| Stored::default()).collect(),
            repeats: task.sinks().any(Sink::is_log) && !task.is_every_event(),
            next_tick: None,
            must_tick: false,
            corrections: BTreeSet::new(),
            correct_at: None,
        }
    }

    pub fn set_stored(&mut self, input: usize, records: Arc<[Value]>) {
        let stored = &mut self.stored[input];
        *(if stored.records.is_none() { &mut stored.records } else { &mut stored.next }) =
            Some(records);
    }

    /// Leaves out the panes.
    pub fn write(&self, out: &mut Writer) {
        out.byte(self.must_tick.into());
        out.list(&self.corrections, |out, time| out.int(*time));
        out.list(self.correct_at, Writer::int);
    }

    pub fn read(&mut self, from: &mut Reader) -> Option<()> {
        (self.must_tick, self.corrections) = (from.byte()? != 0, from.list(Reader::int)?);
        self.correct_at = from.list::<_, Vec<_>>(Reader::int)?.pop();
        Some(())
    }

    fn timed(&self) -> impl Iterator<Item = &PaneIndex> {
        self.panes.iter().filter(|panes| !panes.is_by_count)
    }

    /// Whether a firing by the clock has anything to say.
    pub fn is_busy(&self, task: &Task, now: i64) -> bool {
        self.timed().any(|panes| panes.holds_events(now)) || task.windows().next().is_none()
    }

    /// Works out the next time after `now` at which it has something to do.
    pub fn plan(&mut self, task: &Task, now: i64) -> Option<i64> {
        // A task without windows starts when it is resumed.
        let has_started = now > i64::MIN;
        self.next_tick = if self.must_tick || self.repeats && has_started && self.is_busy(task, now)
        {
            task.tick_after(now)
        } else {
            let read_again =
                task.inputs.iter().zip(&self.stored).filter(|(_, it)| it.next.is_some());
            let reads =
                read_again.filter_map(|(input, _)| Some(multiple_after(now, input.interval_ms()?)));
            self.timed().filter_map(|panes| panes.next_change(now)).chain(reads).min()
        };
        self.next_tick.into_iter().chain(self.correct_at).min()
    }

    /// Whether the task fires by the clock at `now`. If so, its `read`s take their new records.
    pub fn take_tick(&mut self, task: &Task, now: i64) -> bool {
        if self.next_tick.take_if(|tick| *tick <= now).is_none() {
            return false;
        }
        for (input, stored) in task.inputs.iter().zip(&mut self.stored) {
            if input.interval_ms().is_some_and(|interval| now.rem_euclid(interval) == 0) {
                stored.records = stored.next.take().or(stored.records.take());
            }
        }
        self.must_tick = false;
        true
    }

    /// Schedules corrections for an event that missed the first of its `firings`. Returns false if it
    /// is too late for all of them.
    pub fn take_late(&mut self, task: &Task, firings: Range<i64>, now: i64) -> bool {
        let is_clocked = task.windows().all(|window| matches!(window, Window::Hopping(_)));
        let next_chance = task.tick_after(now).filter(|_| is_clocked).unwrap_or(now);
        let counts_later = firings.end > next_chance;
        self.must_tick |= counts_later;
        if task.lateness_ms == 0 {
            return counts_later;
        }
        let correct_at = multiple_after(now, CORRECT_EVERY_MS);
        let too_old = (correct_at - CORRECT_EVERY_MS - task.lateness_ms).max(firings.start - 1);
        let ticks = std::iter::successors(task.tick_after(too_old), |tick| task.tick_after(*tick));
        let mut wrong = ticks.take_while(|tick| *tick <= now && *tick < firings.end).peekable();
        if wrong.peek().is_none() {
            return counts_later;
        }
        self.corrections.extend(wrong);
        self.correct_at = Some(correct_at);
        true
    }

    /// The firings to send again now, oldest first.
    pub fn take_corrections(&mut self, now: i64) -> BTreeSet<i64> {
        match self.correct_at.take_if(|at| *at <= now) {
            Some(_) => std::mem::take(&mut self.corrections),
            None => BTreeSet::new(),
        }
    }
}
