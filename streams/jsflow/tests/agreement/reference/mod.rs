//! `docs/jsflow.md` as plain code that shares nothing with the crate. Each firing is computed
//! afresh from the events so far.

mod lineage;
mod rows;
mod values;
mod windows;

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use serde_json::Value;

use self::rows::{Row, stamp};
use self::windows::{Taken, Window, last_multiple, place};
use crate::case::{Action, Case, HOUR, MINUTE};
use crate::coverage::Coverage;
use crate::outcome::{Outcome, Sent};
use crate::program::{Input, Program, Sink};

pub struct Expected {
    /// By step.
    pub outcomes: Vec<Outcome>,
    /// By event: the last time at which a window had a use for it.
    pub needed_until: Vec<i64>,
    pub coverage: Coverage,
}

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    /// The start, or the end of a time in which windows held something: nothing goes to topics.
    Silent,
    /// Events leave `every event` windows, or a closed session leaves its own. The rest stay.
    Expiry,
    Result,
    /// Of the firing at this time.
    Correction(i64),
}

struct Reference<'c> {
    case: &'c Case,
    program: &'c Program,
    records: &'c [Rc<Value>],
    now: i64,
    windows: Vec<Window<'c>>,
    /// By input: its events and its rows at the last firing.
    held: Vec<(Vec<usize>, Vec<Row>)>,
    /// By output, at the last firing.
    results: Vec<Vec<Row>>,
    file: &'c [Value],
    /// By input: the file as it was last read.
    read: Vec<&'c [Value]>,
    /// Events from the future, with the inputs that they are for.
    waiting: Vec<(Taken<'c>, Vec<usize>)>,
    /// When each is due, and the firing that it repeats.
    corrections: BTreeSet<(i64, i64)>,
    outcome: Outcome,
    expected: Expected,
}

pub fn evaluate(case: &Case) -> Expected {
    let parsed = case.events.iter().map(|event| serde_json::from_str(&event.json).unwrap());
    let (program, records) = (&case.program, &Vec::from_iter(parsed.map(Rc::new)));
    let needed_until = case.events.iter().map(|it| it.received - program.delay()).collect();
    let mut reference = Reference {
        case,
        program,
        records,
        now: case.start,
        windows: program.inputs.iter().copied().map(Window::new).collect(),
        held: vec![Default::default(); program.inputs.len()],
        results: vec![Vec::new(); program.outputs.len()],
        file: &case.file,
        read: vec![&case.file; program.inputs.len()],
        waiting: Vec::new(),
        corrections: BTreeSet::new(),
        outcome: Outcome::default(),
        expected: Expected { outcomes: Vec::new(), needed_until, coverage: Coverage::default() },
    };
    reference.fire(if program.has_windows() { Cause::Silent } else { Cause::Result });
    for step in &case.steps {
        reference.advance(step.at);
        match &step.action {
            Action::Wait => {}
            Action::Publish(index) => {
                reference.take((*index, &case.events[*index], &records[*index]))
            }
            Action::ReplaceFile(file) => reference.file = file,
            Action::Finish => reference.finish(),
        }
        reference.advance(step.at);
        let sent = std::mem::take(&mut reference.outcome.sent);
        reference.expected.outcomes.push(Outcome { sent, ..reference.outcome.clone() });
    }
    for event in reference.held.iter().flat_map(|(events, _)| events) {
        reference.expected.needed_until[*event] = i64::MAX;
    }
    reference.expected
}

impl<'c> Reference<'c> {
    fn tick_after(&self, time: i64) -> Option<i64> {
        self.program.intervals().map(|interval| last_multiple(time, interval) + interval).min()
    }

    fn advance(&mut self, to: i64) {
        loop {
            let tick = self.tick_after(self.now);
            let ends = self.windows.iter().flat_map(|window| window.ends(self.now));
            let starts = self.waiting.iter().map(|((_, event, _), _)| event.time);
            let corrections = self.corrections.iter().map(|(at, _)| *at);
            let next = ends.chain(starts).chain(corrections).chain(tick).min();
            let Some(next) = next.filter(|next| *next <= to) else { break };
            self.now = next;
            self.do_what_is_due(tick == Some(next));
        }
        self.now = to;
    }

    fn do_what_is_due(&mut self, is_tick: bool) {
        let now = self.now;
        for window in self.windows.iter_mut().filter(|it| it.input.is_every_event()) {
            while window.close_one(now).is_some() {}
        }
        self.fire(Cause::Expiry);
        while let Some(&(at, window_end)) = self.corrections.first().filter(|(at, _)| *at == now) {
            self.corrections.remove(&(at, window_end));
            self.fire(Cause::Correction(window_end));
        }
        if is_tick {
            for (input, read) in self.program.inputs.iter().zip(&mut self.read) {
                if input.interval().is_some_and(|interval| now % interval == 0) {
                    *read = self.file;
                }
            }
            let is_busy =
                |it: &Window| matches!(it.input, Input::Time { .. }) && !it.held_at(now).is_empty();
            let sends = self.windows.iter().any(is_busy)
                || !self.program.has_windows()
                || self.program.has(Input::is_every_event);
            self.fire(if sends { Cause::Result } else { Cause::Silent });
        }
        for input in 0..self.windows.len() {
            while let Some(session) = self.windows[input].close_one(now) {
                self.windows[input].closed = session;
                self.fire(Cause::Result);
                self.windows[input].closed.clear();
                self.fire(Cause::Expiry);
            }
        }
        let first_reader =
            |topic| self.program.inputs.iter().position(|it| it.topic() == Some(topic));
        self.waiting.sort_by_key(|((_, event, _), _)| (place(event), first_reader(event.topic)));
        while self.waiting.first().is_some_and(|((_, event, _), _)| event.time <= now) {
            let (event, inputs) = self.waiting.remove(0);
            self.expected.coverage.note("an event that waits");
            inputs.iter().for_each(|input| assert!(self.windows[*input].admit(event, now)));
            if inputs.iter().any(|input| self.program.inputs[*input].is_every_event()) {
                self.fire(Cause::Result);
            }
        }
    }

    fn take(&mut self, new: Taken<'c>) {
        let (event, now) = (new.1, self.now);
        let (mut fires, mut is_late, mut waits_for) = (false, false, Vec::new());
        for (index, input) in self.program.inputs.iter().enumerate() {
            let counts_from = if input.is_every_event() { event.received + MINUTE } else { now };
            match *input {
                _ if input.topic() != Some(event.topic) => {}
                Input::Count { interval, .. } => {
                    let window = &mut self.windows[index];
                    window.taken.push(new);
                    window.count += 1;
                    fires |= window.count % interval == 0;
                }
                _ if event.time > event.received + HOUR => {
                    self.expected.coverage.note("an event that is too early");
                }
                Input::Time { range, interval, .. } => {
                    match self.is_in_time(event.time, range, interval) {
                        true => self.windows[index].taken.push(new),
                        false => is_late = true,
                    }
                }
                _ if event.time > counts_from => waits_for.push(index),
                _ => match self.windows[index].admit(new, now) {
                    true => fires |= input.is_every_event(),
                    false => is_late = true,
                },
            }
        }
        self.waiting.extend((!waits_for.is_empty()).then_some((new, waits_for)));
        if is_late {
            self.outcome.late += 1;
            self.expected.coverage.note("a late event");
        }
        if fires {
            self.fire(Cause::Result);
        }
    }

    /// Whether a firing will still count an event of this time. Asks for the corrections needed.
    fn is_in_time(&mut self, time: i64, range: i64, interval: i64) -> bool {
        let now = self.now;
        let first = last_multiple(time, interval) + interval;
        let holds = |at| at >= first && last_multiple(at, interval) - range <= time;
        if first > now || !holds(first) {
            return true;
        }
        let next_firing = self.tick_after(now).filter(|_| self.program.is_clocked());
        let (second, lateness) = (last_multiple(now, 1000), self.program.lateness());
        let ticks = std::iter::successors(Some(first), |tick| self.tick_after(*tick));
        let missed = ticks.take_while(|tick| *tick <= now && holds(*tick));
        let wrong = Vec::from_iter(missed.filter(|tick| lateness > 0 && second - tick < lateness));
        self.corrections.extend(wrong.iter().map(|tick| (second + 1000, *tick)));
        !wrong.is_empty() || holds(next_firing.unwrap_or(now))
    }

    fn finish(&mut self) {
        for index in 0..self.windows.len() {
            let Input::Count { interval, .. } = self.windows[index].input else { continue };
            loop {
                let window = &mut self.windows[index];
                let count = window.count;
                window.count = last_multiple(count, interval) + interval;
                if window.held_at(self.now).is_empty() {
                    window.count = count;
                    break;
                }
                self.fire(Cause::Result);
            }
        }
    }

    fn contents(&self, input: usize, time: i64) -> (Vec<usize>, Vec<Row>) {
        if self.program.inputs[input].topic().is_none() {
            let lines = self.read[input].iter().enumerate().map(|(index, record)| Row {
                record: record.clone().into(),
                latest: None,
                stamp: stamp((index, record)),
            });
            return (Vec::new(), lines.collect());
        }
        let events = self.windows[input].held_at(time).into_iter().map(|(index, ..)| {
            let (record, time) = (Rc::clone(&self.records[index]), self.case.events[index].time);
            (index, Row { record, latest: Some(time), stamp: index as u64 })
        });
        events.unzip()
    }

    fn fire(&mut self, cause: Cause) {
        let (program, now) = (self.program, self.now);
        let (window_end, corrected_at) = match cause {
            Cause::Correction(window_end) => (window_end, Some(now)),
            _ => (now, None),
        };
        let held = Vec::from_iter(program.inputs.iter().enumerate().map(|(index, input)| {
            let expires = input.is_every_event() || input.is_closed_session();
            match cause == Cause::Expiry && !expires {
                true => self.held[index].clone(),
                false => self.contents(index, window_end),
            }
        }));
        for event in held.iter().chain(&self.held).flat_map(|(events, _)| events) {
            self.expected.needed_until[*event] = now;
        }
        let stamps = |held: &[(_, Vec<Row>)]| {
            let of_rows = |rows: &[Row]| Vec::from_iter(rows.iter().map(|it| it.stamp));
            Vec::from_iter(held.iter().map(|(_, rows)| of_rows(rows)))
        };
        let coverage = &mut self.expected.coverage;
        let results = if stamps(&held) == stamps(&self.held) {
            self.results.clone()
        } else {
            let rows = Vec::from_iter(held.iter().map(|(_, rows)| rows.clone()));
            program.outputs.iter().map(|output| rows::result(output, &rows, coverage)).collect()
        };
        for (sink, ((flow, kind), rows)) in program.outputs.iter().zip(&results).enumerate() {
            if !rows.is_empty() {
                coverage.note_output(program, flow, *kind, corrected_at.is_some());
            }
            if *kind == Sink::Stream && !matches!(cause, Cause::Silent | Cause::Expiry) {
                let before =
                    self.results[sink].iter().filter(|_| program.has(Input::is_every_event));
                let before = HashSet::<u64>::from_iter(before.map(|row| row.stamp));
                for row in rows.iter().filter(|row| !before.contains(&row.stamp)) {
                    let record = Value::clone(&row.record);
                    self.outcome.sent.push(Sent { sink, window_end, corrected_at, record });
                }
            }
        }
        if corrected_at.is_none() || self.tick_after(window_end).is_some_and(|next| next >= now) {
            (self.held, self.results) = (held, results);
            self.replace_stored(cause);
        }
    }

    fn replace_stored(&mut self, cause: Cause) {
        self.outcome.store.clear();
        for (sink, ((_, kind), rows)) in self.program.outputs.iter().zip(&self.results).enumerate()
        {
            match kind {
                Sink::Feature | Sink::Key => {
                    rows::store(sink, *kind, rows, &mut self.outcome.store)
                }
                Sink::Write if cause != Cause::Expiry => {
                    let records = rows.iter().map(|it| Value::clone(&it.record));
                    self.outcome.files.insert(sink, records.collect());
                }
                _ => {}
            }
        }
        self.outcome.files.retain(|_, records| !records.is_empty());
    }
}
