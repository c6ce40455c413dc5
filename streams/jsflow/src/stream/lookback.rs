//! A query's window. It changes only when a master delivers.

use std::collections::BTreeMap;

use super::arrivals::{Arrival, Rows};
use super::snapshot::{Erased, keeps};
use crate::codec::{Reader, Writer};
use crate::row::{Changes, Position, Row};

/// Events by the time at which each counts.
type Events = BTreeMap<(i64, Position), Rows>;

pub(super) struct Lookback {
    range_ms: i64,
    /// The events that the operators have yet to see.
    pending: Events,
    shown: Events,
}

impl Lookback {
    pub fn new(range_ms: i64) -> Self {
        Self { range_ms, pending: Events::new(), shown: Events::new() }
    }

    /// Adds an event. Returns false if no window from `now` on can hold one of this `time`.
    pub fn admit(&mut self, arrival: Arrival, time: i64, now: i64) -> bool {
        let oldest = now.saturating_sub(self.range_ms);
        // So that a silent master lets nothing pile up.
        while take_first(&mut self.pending, |own| own < oldest).is_some() {}
        if time >= oldest && !arrival.rows.is_empty() {
            self.pending.insert((time, arrival.position), arrival.rows);
            return true;
        }
        arrival.rows.is_empty()
    }

    /// Makes it hold the events back from `time`, which never goes back.
    pub fn advance_window(&mut self, time: i64, changes: &mut Changes) {
        let oldest = time.saturating_sub(self.range_ms);
        while let Some((_, rows)) = take_first(&mut self.shown, |own| own < oldest) {
            changes.removed.extend(rows);
        }
        while let Some((key, rows)) = take_first(&mut self.pending, |own| own <= time) {
            if key.0 >= oldest {
                changes.added.extend(rows.iter().cloned());
                self.shown.insert(key, rows);
            }
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.shown.values().flatten()
    }

    pub fn write(&self, out: &mut Writer) {
        for events in [&self.pending, &self.shown] {
            out.list(events, |out, ((time, position), rows)| {
                out.position(*position);
                out.int(time.wrapping_sub(position.time));
                out.rows(rows);
            });
        }
    }

    pub fn read(&mut self, from: &mut Reader, erased: Erased) -> Option<()> {
        for events in [&mut self.pending, &mut self.shown] {
            *events = from.list(|from| {
                let position = from.position()?;
                Some(((position.time.wrapping_add(from.int()?), position), from.list(Reader::row)?))
            })?;
            events.retain(|(_, position), _| keeps(erased, position.user));
        }
        Some(())
    }

    /// Drops the events that the operators have seen, for operators that start anew.
    pub fn without_shown(self) -> Self {
        Self { shown: Events::new(), ..self }
    }
}

fn take_first(
    events: &mut Events,
    is_due: impl Fn(i64) -> bool,
) -> Option<((i64, Position), Rows)> {
    Some(events.first_entry().filter(|first| is_due(first.key().0))?.remove_entry())
}
