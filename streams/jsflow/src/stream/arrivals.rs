//! Windows that take events one by one: `every event`, and sessions.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use smallvec::SmallVec;

use super::Route;
use super::snapshot::{Erased, keeps};
use crate::codec::{Reader, Writer};
use crate::operators::{Work, take_event, through_steps};
use crate::plan::MAX_SESSION_MS;
use crate::row::{Changes, Position, Row};
use crate::services::Entry;
use crate::value::Value;

pub(super) type Rows = SmallVec<[Row; 1]>;

/// An event, and the rows that the steps after its window make of it.
pub(crate) struct Arrival {
    pub(super) position: Position,
    /// The key of the event's session, or of `last`.
    key: Value,
    pub(super) rows: Rows,
}

impl Arrival {
    /// Runs an event through the steps. Returns `None` if it fails before it reaches the window.
    pub fn of(route: &Route, entry: &Entry, work: &mut Work) -> Option<Self> {
        let row = take_event(route.input, entry, work)?;
        let key = route.input.window()?.key().map_or(Ok(Value::Null), |key| key.of(&row.record));
        let key = work.unless_failed(route.input.site, &row, key.and_then(Value::within_limits))?;
        let mut rows = Rows::new();
        through_steps(route.steps, row, work, &mut |row, _| rows.push(row));
        Some(Self { position: entry.position(), key, rows })
    }

    pub(super) fn write(&self, out: &mut Writer) {
        out.position(self.position);
        out.value(&self.key);
        out.rows(&self.rows);
    }

    pub(super) fn read(from: &mut Reader) -> Option<Self> {
        Some(Self { position: from.position()?, key: from.value()?, rows: from.list(Reader::row)? })
    }
}

pub(super) struct Rolling {
    range_ms: Option<i64>,
    last: Option<usize>,
    /// Its rows are sent as they come, so nothing is left to take back.
    sends_at_once: bool,
    events: BTreeMap<Position, (Value, Rows)>,
    /// Each key's events in order, for a window with `last`.
    by_key: HashMap<Value, VecDeque<Position>>,
}

impl Rolling {
    pub fn new(range_ms: Option<i64>, last: Option<usize>, sends_at_once: bool) -> Self {
        Self { range_ms, last, sends_at_once, events: BTreeMap::new(), by_key: HashMap::default() }
    }

    pub fn admit(&mut self, arrival: Arrival, now: i64, changes: &mut Changes) -> bool {
        let Arrival { position, key, rows } = arrival;
        if self.range_ms.is_some_and(|range| position.time + range <= now) {
            return false;
        }
        if let Some(most) = self.last {
            let positions = self.by_key.entry(key.clone()).or_default();
            positions.insert(positions.partition_point(|own| *own < position), position);
            match (positions.len() > most).then(|| positions.pop_front()).flatten() {
                Some(oldest) if oldest == position => return true,
                Some(oldest) => changes
                    .removed
                    .extend(self.events.remove(&oldest).into_iter().flat_map(|it| it.1)),
                None => {}
            }
        }
        changes.added.extend(rows.iter().cloned());
        if self.last.is_some() || !self.sends_at_once && !rows.is_empty() {
            self.events.insert(position, (key, rows));
        }
        true
    }

    pub fn next_due(&self) -> Option<i64> {
        Some(self.events.keys().next()?.time + self.range_ms?)
    }

    pub fn expire(&mut self, now: i64, changes: &mut Changes) -> bool {
        let before = self.events.len();
        while self.next_due().is_some_and(|due| due <= now)
            && let Some((_, (key, rows))) = self.events.pop_first()
        {
            changes.removed.extend(rows);
            if self
                .by_key
                .get_mut(&key)
                .is_some_and(|own| own.pop_front().is_some() && own.is_empty())
            {
                self.by_key.remove(&key);
            }
        }
        self.events.len() < before
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.events.values().flat_map(|(_, rows)| rows)
    }

    pub fn write(&self, out: &mut Writer) {
        let mut last_key = &Value::Null;
        out.list(&self.events, |out, (position, (key, rows))| {
            // The usual event has the key of the one before, and one row that gives its position.
            let is_usual = std::mem::replace(&mut last_key, key) == key && rows.len() == 1;
            out.byte(is_usual.into());
            if is_usual {
                return out.row(&rows[0]);
            }
            out.position(*position);
            out.value(key);
            out.rows(rows);
        });
    }

    pub fn read(&mut self, from: &mut Reader, erased: Erased) -> Option<()> {
        let mut last_key = Value::Null;
        for _ in 0..from.count()? {
            let Arrival { position, key, rows } = match from.byte()? {
                0 => Arrival::read(from)?,
                _ => {
                    let row = from.row()?;
                    Arrival { position: row.order.event(), key: last_key, rows: [row].into() }
                }
            };
            last_key = key.clone();
            if keeps(erased, position.user) {
                if self.last.is_some() {
                    self.by_key.entry(key.clone()).or_default().push_back(position);
                }
                self.events.insert(position, (key, rows));
            }
        }
        Some(())
    }
}

struct Session {
    first: Position,
    last_time: i64,
    rows: Vec<Row>,
}

impl Session {
    /// When it closes, and what orders those that close together.
    fn end(&self, gap_ms: i64) -> (i64, Position) {
        ((self.last_time + gap_ms).min(self.first.time + MAX_SESSION_MS), self.first)
    }
}

#[derive(Default)]
pub(super) struct Sessions {
    gap_ms: i64,
    is_every_event: bool,
    open: HashMap<Value, Session>,
    ends: BTreeMap<(i64, Position), Value>,
    /// The rows of the closed session that is the window's content.
    shown: Vec<Row>,
}

impl Sessions {
    pub fn new(gap_ms: i64, is_every_event: bool) -> Self {
        Self { gap_ms, is_every_event, ..Self::default() }
    }

    pub fn admit(&mut self, arrival: Arrival, now: i64, changes: &mut Changes) -> bool {
        let Arrival { position, key, rows } = arrival;
        let joins_from = self.open.get(&key).map_or(now, |session| session.first.time.min(now));
        if position.time + self.gap_ms <= joins_from {
            return false;
        }
        let fresh = || Session { first: position, last_time: position.time, rows: Vec::new() };
        let session = self.open.entry(key.clone()).or_insert_with(fresh);
        self.ends.remove(&session.end(self.gap_ms));
        session.first = session.first.min(position);
        session.last_time = session.last_time.max(position.time);
        self.ends.insert(session.end(self.gap_ms), key);
        if self.is_every_event {
            changes.added.extend(rows.iter().cloned());
        }
        session.rows.extend(rows);
        true
    }

    pub fn next_due(&self) -> Option<i64> {
        self.ends.keys().next().map(|(end, _)| *end)
    }

    fn close_one(&mut self, now: i64) -> Option<Session> {
        let next = self.ends.first_entry().filter(|next| next.key().0 <= now)?;
        self.open.remove(&next.remove())
    }

    pub fn expire(&mut self, now: i64, changes: &mut Changes) -> bool {
        let before = changes.removed.len();
        changes.removed.append(&mut self.shown);
        while self.is_every_event
            && let Some(session) = self.close_one(now)
        {
            changes.removed.extend(session.rows);
        }
        changes.removed.len() > before
    }

    pub fn show_closed(&mut self, now: i64, changes: &mut Changes) -> Option<Position> {
        let session = (!self.is_every_event).then(|| self.close_one(now))??;
        changes.added.extend_from_slice(&session.rows);
        self.shown = session.rows;
        Some(session.first)
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        let open = self.open.values().filter(|_| self.is_every_event);
        open.flat_map(|session| &session.rows).chain(&self.shown)
    }

    pub fn write(&self, out: &mut Writer) {
        out.list(&self.open, |out, (key, Session { first, last_time, rows })| {
            out.value(key);
            out.position(*first);
            out.int(last_time - first.time);
            out.rows(rows);
        });
    }

    pub fn read(&mut self, from: &mut Reader, erased: Erased) -> Option<()> {
        for _ in 0..from.count()? {
            let (key, first) = (from.value()?, from.position()?);
            let last_time = first.time.checked_add(from.int()?)?;
            let mut rows: Vec<_> = from.list(Reader::row)?;
            rows.retain(|row| keeps(erased, row.order.event().user));
            if keeps(erased, first.user) || !rows.is_empty() {
                let session = Session { first, last_time, rows };
                self.ends.insert(session.end(self.gap_ms), key.clone());
                self.open.insert(key, session);
            }
        }
        Some(())
    }
}
