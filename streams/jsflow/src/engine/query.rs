//! A query runs when a master delivers, once all events of that millisecond have had their chance.

use std::io;
use std::sync::Arc;

use roost_model::TopicName;

use super::ingest::{CLOCK_SKEW_MS, Rejection};
use super::{Cause, Engine, Firing, Host};
use crate::fault::Fault;
use crate::operators::Failure;
use crate::row::{Position, Row};
use crate::services::Entry;
use crate::stream::{Arrival, Route};
use crate::value::Value;

impl Engine {
    /// Returns the earliest time of arrival from which a resuming query needs events.
    pub fn needs_events_from(&self) -> Option<i64> {
        let until = self.replay_until.filter(|_| self.task.is_query())?;
        Some(until.saturating_sub(1 + self.task.reach_ms() + CLOCK_SKEW_MS))
    }

    pub(super) fn push_to_query(&mut self, topic: &TopicName, entry: &Entry, host: &mut Host) {
        let (task, now) = (Arc::clone(&self.task), self.now);
        let is_master = task.masters.contains(topic);
        // A delivery must run the query, so one that is late counts as it arrives.
        let time = if is_master { entry.time_ms.max(now) } else { entry.time_ms };
        let is_early = entry.time_ms > entry.received_ms.saturating_add(CLOCK_SKEW_MS);
        let is_superseded =
            self.replay_until.is_some_and(|until| time + task.reach_ms() + 1 < until);
        let mut rejection = None;
        for (index, input) in
            task.inputs.iter().enumerate().filter(|it| it.1.topic() == Some(topic))
        {
            self.schedule.panes[index].pass(entry);
            let is_needed = !is_superseded && entry.json != Entry::FILTERED_OUT;
            let Some(stream) = self.stream.as_mut().filter(|_| is_needed) else { continue };
            let arrival = Arrival::of(&Route::of(&task, index), entry, &mut stream.done);
            if is_early {
                rejection = Some((Rejection::MinuteAhead, input.site));
            } else if arrival.is_some_and(|arrival| !stream.admit_at(index, arrival, time, now)) {
                rejection = rejection.or(Some((Rejection::Late, input.site)));
            }
            self.report_event(entry, host);
        }
        if let Some((rejection, site)) = rejection {
            self.reject(entry, rejection, site, host);
        }
        if is_master && !is_early && !is_superseded && self.deliveries.insert(time) {
            self.reschedule();
        }
    }

    pub(super) fn next_delivery(&self) -> Option<i64> {
        self.deliveries.first().map(|time| time + 1)
    }

    pub(super) fn step_query(&mut self, host: &mut Host) -> io::Result<()> {
        let now = self.now;
        self.replay_until.take_if(|until| *until <= now);
        // It only swaps tables, which the next delivery then sees.
        self.schedule.take_tick(&self.task, now);
        while self.next_delivery().is_some_and(|due| due <= now)
            && let Some(time) = self.deliveries.pop_first()
        {
            self.stream.iter_mut().for_each(|stream| stream.advance_lookbacks(time));
            self.fire(time, None, Cause::Delivery, host)?;
            self.recover_from_overflow(time, host);
        }
        Ok(())
    }

    fn recover_from_overflow(&mut self, time: i64, host: &mut Host) {
        let Some(stream) = &mut self.stream else { return };
        let Some((site, most)) = stream.done.overflow else { return };
        stream.reset(&self.task);
        let fault = Fault::new(format!(
            "the windows make over {most} combinations, and were emptied; shorten them, or add conditions"
        ));
        let row =
            Row::of_event(Position { time, received: time, ..Position::default() }, Value::Null);
        self.report(vec![Failure { site, fault, row }], Some(&Firing::external(time)), host);
    }
}
