//! How an event enters a task's windows, or is found too late or too early for them.

use std::io;

use roost_model::TopicName;

use super::schedule::CORRECT_EVERY_MS;
use super::{Cause, Engine, Host, Output, SetAside};
use crate::operators::Work;
use crate::plan::{Hopping, Task, Window};
use crate::row::Row;
use crate::services::Entry;
use crate::stream::{Arrival, Route};

/// How far ahead of the clock an event may be dated and still count at once in `every event`, or at all
/// in a query.
pub(super) const CLOCK_SKEW_MS: i64 = 60_000;

enum Admission {
    /// The event waits for a firing, or no window holds it.
    Taken,
    /// The event is taken, and may have changed what is due.
    Scheduled,
    Fires(Cause),
    Late,
    Early,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rejection {
    Late,
    MinuteAhead,
    HourAhead,
}

impl Engine {
    /// Advances to `now`, then takes the event.
    pub fn push(
        &mut self,
        topic: &TopicName,
        entry: Entry,
        now: i64,
        host: &mut Host,
    ) -> io::Result<()> {
        self.metered(host, |engine, host| engine.take(topic, entry, now, host))
    }

    #[inline]
    fn take(
        &mut self,
        topic: &TopicName,
        entry: Entry,
        now: i64,
        host: &mut Host,
    ) -> io::Result<()> {
        self.run_until(now, host)?;
        self.counts.events += 1;
        if self.task.is_query() {
            self.push_to_query(topic, &entry, host);
            return Ok(());
        }
        let task = std::sync::Arc::clone(&self.task);
        let (mut cause, mut rejection, mut must_reschedule) = (None, None, false);
        for (index, input) in task.inputs.iter().enumerate() {
            let Some(window) = input.window().filter(|_| input.topic() == Some(topic)) else {
                continue;
            };
            let route = Route::of(&task, index);
            let admission = match *window {
                Window::Counting(hopping) => self.take_counted(&route, hopping, &entry, host),
                _ if entry.is_early() => Admission::Early,
                _ if self.is_superseded(window, entry.time_ms) => Admission::Taken,
                Window::Hopping(hopping) => self.take_timed(&task, &route, hopping, &entry, host),
                _ => self.take_unpaned(&route, window, &entry, host),
            };
            self.schedule.panes[index].pass(&entry);
            match admission {
                Admission::Taken => {}
                Admission::Scheduled => must_reschedule = true,
                Admission::Fires(own) => cause = cause.or(Some(own)),
                Admission::Late => rejection = rejection.or(Some((Rejection::Late, input.site))),
                Admission::Early => {
                    rejection = rejection.or(Some((Rejection::HourAhead, input.site)))
                }
            }
        }
        if let Some((rejection, site)) = rejection {
            self.reject(&entry, rejection, site, host);
        }
        if let Some(cause) = cause {
            self.fire(self.now, None, cause, host)?;
        }
        if must_reschedule || cause.is_some() {
            self.reschedule();
        }
        Ok(())
    }

    /// A replay need not decode events that leave their window before it sends anything.
    #[inline]
    fn is_superseded(&self, window: &Window, time: i64) -> bool {
        let Some(until) = self.replay_until else { return false };
        let slack = self.task.lateness_ms + CORRECT_EVERY_MS;
        // Its firing may be the one that shows a late event of another window.
        let fires_others = window.is_every_event() && !self.task.is_immediate();
        !matches!(window, Window::Session { .. })
            && !fires_others
            && window.superseded_at(time).is_some_and(|at| at + slack < until)
    }

    #[inline]
    fn take_timed(
        &mut self,
        task: &Task,
        route: &Route,
        hopping: Hopping,
        entry: &Entry,
        host: &mut Host,
    ) -> Admission {
        let firings = hopping.enters(entry.time_ms)..hopping.leaves(entry.time_ms);
        if firings.is_empty() {
            return Admission::Taken;
        }
        let (is_on_time, is_past) = (firings.start > self.now, firings.end <= self.now);
        if !is_on_time && !self.schedule.take_late(task, firings, self.now) {
            return Admission::Late;
        }
        let pane = hopping.pane(entry.time_ms);
        let is_new = self.add_to_pane(route, pane, (is_on_time, is_past), entry, host);
        if is_new || !is_on_time { Admission::Scheduled } else { Admission::Taken }
    }

    fn take_counted(
        &mut self,
        route: &Route,
        hopping: Hopping,
        entry: &Entry,
        host: &mut Host,
    ) -> Admission {
        let panes = &mut self.schedule.panes[route.index];
        panes.move_to(entry.partition, entry.offset.saturating_sub(1));
        let number = panes.count;
        if hopping.enters(number) < hopping.leaves(number) {
            self.add_to_pane(route, hopping.pane(number), (true, false), entry, host);
        }
        match hopping.enters(number) {
            count if count == number + 1 => Admission::Fires(Cause::Count(route.index, count)),
            _ => Admission::Taken,
        }
    }

    /// Returns whether the pane is new. An event that `is_past` is only for corrections.
    #[inline]
    fn add_to_pane(
        &mut self,
        route: &Route,
        pane: std::ops::Range<i64>,
        (is_on_time, is_past): (bool, bool),
        entry: &Entry,
        host: &mut Host,
    ) -> bool {
        let (start, reports_now) = (pane.start, self.stream.is_some() || !is_on_time);
        let (is_new, is_reported) = self.schedule.panes[route.index].add(pane, entry, reports_now);
        match &mut self.stream {
            Some(stream) if !is_past => {
                stream.add_to_pane(route, start, entry);
                self.report_event(entry, host);
            }
            _ if is_reported => {
                let mut work = Work::new(&self.task);
                route.try_event(entry, &mut work);
                if !work.failures.is_empty() {
                    work.blame_event(0, entry);
                    self.report(work.failures, None, host);
                }
            }
            _ => {}
        }
        is_new
    }

    fn take_unpaned(
        &mut self,
        route: &Route,
        window: &Window,
        entry: &Entry,
        host: &mut Host,
    ) -> Admission {
        let Some(stream) = &mut self.stream else { return Admission::Taken };
        let arrival = Arrival::of(route, entry, &mut stream.done);
        let ahead = if window.is_every_event() { CLOCK_SKEW_MS + self.task.delay_ms() } else { 0 };
        let admission = match arrival {
            None => Admission::Taken,
            Some(arrival) if entry.time_ms > self.now.saturating_add(ahead) => {
                stream.hold_until_its_time(&self.task, route.index, arrival);
                Admission::Scheduled
            }
            Some(arrival) => {
                match (stream.admit(route, arrival, self.now), window.is_every_event()) {
                    (false, _) => Admission::Late,
                    (true, true) => Admission::Fires(Cause::Event(route.index, entry.position())),
                    (true, false) => Admission::Scheduled,
                }
            }
        };
        self.report_event(entry, host);
        admission
    }

    /// Lets in the events whose own time has come.
    pub(super) fn admit_waiting(&mut self, host: &mut Host) -> io::Result<()> {
        let now = self.now;
        while let Some(stream) = &mut self.stream
            && let Some(next) = stream.waiting.first_entry().filter(|next| next.key().0.time <= now)
        {
            let (((position, first), arrivals), mut fires) = (next.remove_entry(), false);
            for (input, arrival) in arrivals {
                fires |= stream.admit(&Route::of(&self.task, input), arrival, now)
                    && self.task.inputs[input].window().is_some_and(Window::is_every_event);
            }
            if fires {
                self.fire(now, None, Cause::Event(first, position), host)?;
            }
        }
        Ok(())
    }

    /// Reports how the event just given to the stream has failed, if it has.
    #[inline]
    pub(super) fn report_event(&mut self, entry: &Entry, host: &mut Host) {
        if let Some(stream) = self.stream.as_mut().filter(|it| !it.done.failures.is_empty()) {
            stream.done.blame_event(0, entry);
            let failures = std::mem::take(&mut stream.done.failures);
            self.report(failures, None, host);
        }
    }

    pub(super) fn reject(
        &mut self,
        entry: &Entry,
        rejection: Rejection,
        site: usize,
        host: &mut Host,
    ) {
        // A replay skips some windows, so it cannot tell which of them an event was late for.
        if self.replay_until.is_some() && rejection == Rejection::Late {
            return;
        }
        let cause = match rejection {
            Rejection::Late => "the event came after its windows had closed",
            Rejection::MinuteAhead => "the event is dated more than a minute ahead",
            Rejection::HourAhead => "the event is dated more than an hour ahead",
        };
        let is_late = rejection == Rejection::Late;
        *(if is_late { &mut self.counts.late } else { &mut self.counts.failed }) += 1;
        let reason = format!("{}: {cause}", self.task.sites[site].label);
        let row = &Row::of_event(entry.position(), entry.whole());
        let aside = SetAside { is_late, reason, detail: "", row, site, firing: None };
        (host.deliver)(Output::SetAside(&aside));
    }
}
