//! Which events an input has taken, and which of them it holds.

use serde_json::Value;

use super::values::equal;
use crate::case::{Event, HOUR};
use crate::program::Input;

/// An event's index in its case, the event, and its record.
pub type Taken<'c> = (usize, &'c Event, &'c Value);

/// The order of a window's rows.
pub fn place(event: &Event) -> (i64, i64, u64, u16) {
    (event.time, event.received, event.offset, event.partition)
}

pub fn last_multiple(time: i64, of: i64) -> i64 {
    time.div_euclid(of) * of
}

pub struct Window<'c> {
    pub input: Input,
    /// In the order of arrival. Not for sessions.
    pub taken: Vec<Taken<'c>>,
    /// The open ones, each in order.
    sessions: Vec<Vec<Taken<'c>>>,
    /// The session that is firing.
    pub closed: Vec<Taken<'c>>,
    /// How many events a window by count has had, or pretends to have had.
    pub count: i64,
}

impl<'c> Window<'c> {
    pub fn new(input: Input) -> Self {
        let (taken, sessions, closed) = Default::default();
        Self { input, taken, sessions, closed, count: 0 }
    }

    pub fn held_at(&self, now: i64) -> Vec<Taken<'c>> {
        let within = |at, range, interval, now| {
            let end = last_multiple(now, interval);
            (end - range..end).contains(&at)
        };
        let is_held = |number, time| match self.input {
            Input::Time { range, interval, .. } => within(time, range, interval, now),
            Input::Count { range, interval, .. } => within(number, range, interval, self.count),
            Input::Rolling { range: Some(range), .. } => now < time + range,
            _ => true,
        };
        let taken = (0..).zip(&self.taken).filter(|(number, it)| is_held(*number, it.1.time));
        let mut held = Vec::from_iter(taken.map(|(_, it)| *it));
        held.extend(&self.closed);
        if self.input.is_every_event() {
            held.extend(self.sessions.iter().flatten());
        }
        held.sort_by_key(|(_, event, _)| place(event));
        let Input::Rolling { last: Some((most, key)), .. } = self.input else { return held };
        let is_rival = |a: &Taken, b: &Taken| key.is_none_or(|key| equal(&a.2[key], &b.2[key]));
        let rivals_after =
            |at: usize| held[at + 1..].iter().filter(|it| is_rival(it, &held[at])).count();
        (0..held.len()).filter(|at| rivals_after(*at) < most).map(|at| held[at]).collect()
    }

    /// For `every event` and sessions. False if the event is too late.
    pub fn admit(&mut self, new: Taken<'c>, now: i64) -> bool {
        let Input::Session { key, gap, .. } = self.input else {
            self.taken.push(new);
            return !matches!(self.input, Input::Rolling { range: Some(it), .. } if new.1.time + it <= now);
        };
        let open = self.sessions.iter_mut().find(|it| equal(&it[0].2[key], &new.2[key]));
        let would_be_open = new.1.time + gap > now;
        match open {
            Some(session) if would_be_open || new.1.time + gap > session[0].1.time => {
                session.push(new);
                session.sort_by_key(|(_, event, _)| place(event));
            }
            None if would_be_open => self.sessions.push(vec![new]),
            _ => return false,
        }
        true
    }

    fn end_of(&self, session: &[Taken]) -> i64 {
        let Input::Session { gap, .. } = self.input else { unreachable!() };
        (session[session.len() - 1].1.time + gap).min(session[0].1.time + 24 * HOUR)
    }

    /// The times at which something of its own ends.
    pub fn ends(&self, now: i64) -> Vec<i64> {
        match self.input {
            Input::Rolling { range: Some(range), .. } => {
                self.taken.iter().map(|it| it.1.time + range).filter(|end| *end > now).collect()
            }
            _ => self.sessions.iter().map(|session| self.end_of(session).max(now)).collect(),
        }
    }

    /// Takes out the first session that has ended by `now`.
    pub fn close_one(&mut self, now: i64) -> Option<Vec<Taken<'c>>> {
        let ends = self.sessions.iter().map(|it| (self.end_of(it), place(it[0].1))).zip(0..);
        let (_, first) = ends.min().filter(|((end, _), _)| *end <= now)?;
        Some(self.sessions.remove(first))
    }
}
