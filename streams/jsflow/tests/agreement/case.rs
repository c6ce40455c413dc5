//! A program with a random history: events, the passing of time, and changes to a file.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::generate::{self, TOPICS};
use crate::program::{Input, Name, Program};

pub const MINUTE: i64 = 60_000;
pub const HOUR: i64 = 60 * MINUTE;
pub const PARTITIONS: u16 = 3;

#[derive(Debug)]
pub struct Event {
    pub topic: Name,
    pub partition: u16,
    pub offset: u64,
    pub time: i64,
    /// By the clock, which is ahead of the task's time by its delay.
    pub received: i64,
    pub json: String,
}

#[derive(Debug)]
pub enum Action {
    Wait,
    /// An index into the case's events.
    Publish(usize),
    ReplaceFile(Vec<Value>),
    /// No more events come, so windows by count fire without filling.
    Finish,
}

/// The task's time moves to `at`, and then the action happens.
#[derive(Debug)]
pub struct Step {
    pub at: i64,
    pub action: Action,
}

pub struct Case {
    pub program: Program,
    pub start: i64,
    /// The file at the start.
    pub file: Vec<Value>,
    pub steps: Vec<Step>,
    pub events: Vec<Event>,
    /// No event is dated before the task's time at its arrival.
    pub is_punctual: bool,
}

fn pick(random: &mut Rng, choices: Value) -> Value {
    random.choice(choices.as_array().unwrap()).unwrap().clone()
}

/// With the partition of its user.
pub fn record(random: &mut Rng, id: usize) -> (Value, u16) {
    let users = [(json!("ann"), 0), (json!("bob"), 1), (json!(42), 2), (json!("42"), 2)];
    let (user, partition) = users[*random.choice(&[0, 0, 0, 1, 1, 2, 3]).unwrap()].clone();
    let mut record = json!({"id": id, "user": user});
    let is_odd = random.u8(..5) == 0;
    let fields = match is_odd {
        true => [
            json!([null, 1.0, "1", "a b", true, 0.5]),
            json!([null, "x", 0, 1.0, 0.1, 1e17, -1e17, i64::MAX, [1]]),
            json!([null, [], "x", [null, "x", 1.0]]),
        ],
        false => [json!([1, 1, 2, 3]), json!([1, 2, 3, 7, -2, 0.7, 2.5]), json!([[1], [2, 3]])],
    };
    for (name, choices) in ["k", "n", "xs"].into_iter().zip(fields) {
        if !is_odd || random.u8(..6) > 0 {
            record[name] = pick(random, choices);
        }
    }
    if partition == 0 && random.u8(..15) == 0 {
        record.as_object_mut().unwrap().remove("user");
    }
    (record, partition)
}

fn file(random: &mut Rng, old: &[Value]) -> Vec<Value> {
    let line = |index| match old.get(index).filter(|_| random.bool()) {
        Some(kept) => Value::clone(kept),
        None => record(random, index).0,
    };
    let lines = Vec::from_iter((0..6).map(line));
    lines[..random.usize(..=6)].to_vec()
}

impl Case {
    pub fn new(program: Program, start: i64) -> Self {
        let (file, steps, events) = Default::default();
        Self { program, start, file, steps, events, is_punctual: true }
    }

    pub fn of_seed(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        // The larger units reach the limits on events from the future, and on a session's length.
        let unit = random.choice([250, 250, 250, 20_000, 20_000, 3 * HOUR]).unwrap();
        let is_dense = random.u8(..5) == 0;
        let program = generate::program(random, unit, if is_dense { 1 } else { 2 });
        let mut now = (1_700_000_000_000 / unit + random.i64(0..60)) * unit;
        let mut case = Self::new(program, now);
        case.file = file(random, &[]);
        let (mut current_file, has_disorder) = (case.file.clone(), random.u8(..4) > 0);
        let reads_file = case.program.has(|input| input.topic().is_none());
        let is_read = |topic: &Name| case.program.inputs.iter().any(|it| it.topic() == Some(topic));
        let topics = Vec::from_iter(TOPICS.into_iter().filter(is_read));
        for _ in 0..if is_dense { 50 } else { 30 } {
            if random.u8(..if is_dense { 8 } else { 2 }) == 0 {
                now += random.choice([1, 1, 1, 1, 1, 2, 2, 3, 9]).unwrap() * unit / 2;
            }
            let units = match random.u8(..12) {
                0 | 1 if has_disorder => random.i64(-12..0),
                2 | 3 if has_disorder => random.i64(-3..0),
                4 => random.i64(1..7),
                _ => 0,
            };
            let nudge = match random.u8(..40) {
                // A short history could not wait an hour for the event that is just allowed.
                0 if unit < HOUR => 2 * HOUR,
                0 => HOUR + case.program.delay() + random.i64(0..2),
                1..5 if has_disorder => -1,
                5..10 => 1,
                _ => 0,
            };
            match (random.u8(..10), random.choice(&topics)) {
                (0 | 1, _) if reads_file => {
                    current_file = file(random, &current_file);
                    let action = Action::ReplaceFile(current_file.clone());
                    case.steps.push(Step { at: now, action });
                }
                (2, _) | (_, None) => case.steps.push(Step { at: now, action: Action::Wait }),
                (_, Some(topic)) => {
                    let (record, partition) = record(random, case.events.len());
                    case.publish(now, (topic, partition), now + units * unit + nudge, record);
                }
            }
        }
        case.run_out(now, 3 * unit, 10);
        case
    }

    pub fn publish(
        &mut self,
        at: i64,
        (topic, partition): (Name, u16),
        time: i64,
        mut record: Value,
    ) {
        let last = self.events.iter().rfind(|it| (it.topic, it.partition) == (topic, partition));
        let (offset, received) = (last.map_or(1, |it| it.offset + 1), at + self.program.delay());
        record["ts"] = time.into();
        self.is_punctual &= time >= at;
        self.steps.push(Step { at, action: Action::Publish(self.events.len()) });
        let json = record.to_string();
        self.events.push(Event { topic, partition, offset, time, received, json });
    }

    /// Waits until every window of time has emptied.
    pub fn run_out(&mut self, now: i64, pause: i64, pauses: i64) {
        let end = now + pause * pauses;
        let times = (1..=pauses).map(|count| now + pause * count);
        self.steps.extend(times.map(|at| Step { at, action: Action::Wait }));
        if self.program.has(|input| matches!(input, Input::Count { .. })) {
            self.steps.push(Step { at: end, action: Action::Finish });
        }
    }
}
