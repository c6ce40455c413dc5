//! Random windows and histories: the engine must agree with the reference at every step.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::Arc;

use fastrand::Rng;
use roost_jsflow::{Engine, Output, TaskSet};
use roost_model::Event;
use serde_json::{Value, json};

use crate::reference::{self, Logged, PROGRAMS, Program, Row, Window};
use crate::{tasks, topic};

type Checked = Result<(), String>;

const START: i64 = 1_700_000_000_000;
const SEEDS: u64 = 200;

fn same<T: PartialEq + Debug>(what: &str, engine: T, expected: T) -> Checked {
    if engine == expected {
        Ok(())
    } else {
        Err(format!("{what}: {engine:?}, expected {expected:?}"))
    }
}

struct Trial {
    program: &'static Program,
    window: Window,
    tasks: Arc<TaskSet>,
    engine: Engine,
    now: i64,
    log: Vec<Logged>,
    /// What a node would hold: each user's value and expiry.
    store: BTreeMap<String, (Value, u64)>,
    records: Vec<Output>,
}

impl Trial {
    fn result(&self, now: i64) -> Vec<Row> {
        (self.program.meaning)(self.window.contents(&self.log, now))
    }

    fn push(&self, engine: &mut Engine, offset: usize, out: &mut Vec<Output>) {
        let Logged { received, record, .. } = &self.log[offset];
        let event = Event::from_json(&record.to_string(), None, *received as u64).unwrap();
        engine.push(&topic("in"), offset as u64, &event, *received, out);
    }

    /// Applies the features to the store, and returns the stream's records.
    fn apply(&mut self, outputs: Vec<Output>) -> Result<Vec<(i64, Value)>, String> {
        let mut sent = Vec::new();
        for output in outputs {
            match &output {
                Output::Feature { user, value, expires_at, .. } => {
                    let new = value
                        .as_ref()
                        .map(|json| (serde_json::from_str(json).unwrap(), *expires_at));
                    same("a feature repeats", self.store.remove(user.as_str()) == new, false)?;
                    self.store.extend(new.map(|new| (user.to_string(), new)));
                }
                Output::Record { window_end, record, .. } => {
                    sent.push((*window_end, record.clone()));
                    self.records.push(output);
                }
                Output::Failed { reason, .. } => return Err(reason.clone()),
            }
        }
        let values = self.store.iter().map(|(user, (value, _))| (user.clone(), value.clone()));
        same("features", values.collect(), reference::features(self.result(self.now)))?;
        for (_, expires_at) in self.store.values() {
            let due = self.engine.next_due().ok_or("a feature is never due")?;
            same("a feature lapses before the engine is due", (*expires_at as i64) < due, false)?;
        }
        Ok(sent)
    }

    /// What `every event` sends when the log's event `index` begins to count at `now`.
    fn rows_changed_by(&self, index: usize, now: i64) -> Vec<(i64, Value)> {
        let time = self.log[index].time;
        let enters_later = |other: usize| {
            let event = &self.log[other];
            other > index && event.time == time && event.time > event.received + 60_000
        };
        let mut contents = self.window.contents(&self.log, now);
        contents.retain(|row| !enters_later(row.events[0].1));
        let after = (self.program.meaning)(contents.clone());
        contents.retain(|row| row.events[0].1 != index);
        let before = (self.program.meaning)(contents);
        let changed =
            after.into_iter().filter(|row| before.iter().all(|old| old.events != row.events));
        changed.map(|row| (now, row.record)).collect()
    }

    fn advance(&mut self, to: i64) -> Checked {
        let mut expected = Vec::new();
        if let Some(interval) = self.window.interval {
            for end in (self.now / interval + 1..=to / interval).map(|n| n * interval) {
                expected.extend(self.result(end).into_iter().map(|row| (end, row.record)));
            }
        } else {
            for (index, event) in self.log.iter().enumerate() {
                if event.time > event.received + 60_000 && (self.now + 1..=to).contains(&event.time)
                {
                    expected.extend(self.rows_changed_by(index, event.time));
                }
            }
            expected.sort_by_key(|(time, _)| *time);
        }
        let mut outputs = Vec::new();
        self.engine.advance(to, &mut outputs);
        self.now = to;
        same("firings", self.apply(outputs)?, expected)
    }

    fn publish(&mut self, random: &mut Rng) -> Checked {
        let seconds = match random.u8(..10) {
            0 => random.i64(-50..0),
            1 => random.i64(55..70),
            _ => random.i64(-3..3),
        };
        let time = self.now + seconds * 1000 + random.choice([-1, 0, 0, 0, 1]).unwrap();
        let numbers = json!([null, -2, 0, 3, 7, 0.1, 0.7, -2.5, 1e17, -1e17]);
        let (index, user) = (self.log.len(), random.choice(["ann", "bob"]));
        let record = json!({"id": index, "ts": time, "user": user, "k": random.u8(..3), "n": numbers[random.usize(..10)]});
        self.log.push(Logged { received: self.now, time, record });

        let mut outputs = Vec::new();
        let mut engine = std::mem::replace(&mut self.engine, Engine::new(Arc::default()));
        self.push(&mut engine, index, &mut outputs);
        self.engine = engine;
        let expected = if self.window.interval.is_some() {
            Vec::new()
        } else {
            self.rows_changed_by(index, self.now)
        };
        same("records of an event", self.apply(outputs)?, expected)
    }

    fn replay(&self, keep: impl Fn(&Logged) -> bool) -> (Engine, Vec<Output>) {
        let (mut engine, mut outputs) = (Engine::new(Arc::clone(&self.tasks)), Vec::new());
        for offset in (0..self.log.len()).filter(|offset| keep(&self.log[*offset])) {
            self.push(&mut engine, offset, &mut outputs);
        }
        engine.advance(self.now, &mut outputs);
        outputs.retain(|output| matches!(output, Output::Record { .. }));
        (engine, outputs)
    }

    /// Carries on with an engine that never saw the events that have expired.
    fn restart(&mut self) -> Checked {
        same("replayed records", &self.replay(|_| true).1, &self.records)?;
        let horizon = self.now - self.window.range - self.window.interval.unwrap_or(0);
        let (rebuilt, _) = self.replay(|event| event.time >= horizon);
        same("rebuilt features", rebuilt.features(), self.engine.features())?;
        self.engine = rebuilt;
        Ok(())
    }
}

/// `plant` may alter the program that the engine gets.
fn check(seed: u64, plant: fn(String) -> String) -> Checked {
    let mut random = Rng::with_seed(seed);
    let program = &PROGRAMS[seed as usize % PROGRAMS.len()];
    let interval = random.bool().then(|| random.i64(1..15) * 1000);
    let window = Window { range: random.i64(1..40) * 1000, interval };
    let pace = interval.map_or("every event".into(), |interval| format!("{interval} ms"));
    let flow = format!("window('in', range {} ms, {pace}) -> {}", window.range, program.operators);
    let tasks = tasks(&plant(format!(
        "register task F {{ {flow} -> tofeature('f') }} register task S {{ {flow} -> tostream }}"
    )));
    let engine = Engine::new(Arc::clone(&tasks));
    let (log, store, records) = Default::default();
    let mut trial = Trial { program, window, tasks, engine, now: START, log, store, records };
    for _ in 0..100 {
        match random.u8(..40) {
            0 => trial.restart()?,
            1 => trial.advance(trial.now + random.i64(0..80) * 1000)?,
            2..6 => trial.advance(trial.engine.next_due().unwrap_or(trial.now))?,
            6..16 => trial.advance(trial.now + random.i64(0..4) * 1000)?,
            _ => trial.publish(&mut random)?,
        }
    }
    trial.advance(trial.now + 200_000)?;
    same("work left at the end", trial.engine.next_due(), None)?;
    let ids = BTreeSet::from_iter(trial.records.iter().filter_map(|record| match record {
        Output::Record { id, .. } if id.len() < 200 => Some(id),
        _ => None,
    }));
    same("distinct ids", ids.len(), trial.records.len())
}

#[test]
fn the_engine_agrees_with_the_reference_across_rebuilds() {
    for seed in 0..SEEDS {
        assert_eq!(check(seed, |program| program), Ok(()), "seed {seed}");
    }
}

#[test]
fn the_comparison_catches_planted_faults() {
    let faults: [fn(String) -> String; 4] = [
        |program| program.replace("000 ms, ", "001 ms, "),
        |program| program.replace("min($.n)", "max($.n)"),
        |program| program.replace("count($.n)", "count($)"),
        |program| program.replace("-> tostream", "-> filter $.user != 'bob' -> tostream"),
    ];
    for (index, fault) in faults.into_iter().enumerate() {
        assert!((0..SEEDS).any(|seed| check(seed, fault).is_err()), "fault {index} went unseen");
    }
}
