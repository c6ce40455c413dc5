//! Random programs. Each operator takes and gives records with the fields `id`, `user`, `k`, `n`
//! and `xs`, so any may follow any other.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::program::Expr::{self, Field, Right};
use crate::program::{Flow, Input, Join, Name, Operator, Program, Sink, SortKeys};

pub const TOPICS: [Name; 2] = ["a", "b"];
pub const AGGREGATES: [Name; 9] =
    ["count", "distinct_count", "sum", "avg", "min", "max", "first", "last", "collect"];

#[derive(Clone, Copy, PartialEq)]
enum Windows {
    Clocked,
    /// Those that can run as batch.
    Paned,
    EveryEvent,
    Any,
}

struct Generator<'r> {
    random: &'r mut Rng,
    unit: i64,
    windows: Windows,
    /// It leans towards tasks that can be spread over nodes.
    is_by_user: bool,
    joins_left: usize,
    inputs: Vec<Input>,
}

/// Durations are small multiples of `unit` milliseconds.
pub fn program(random: &mut Rng, unit: i64, most_joins: usize) -> Program {
    use Windows::{Any, Clocked, EveryEvent, Paned};
    let windows = random.choice([Clocked, Clocked, Clocked, Paned, EveryEvent, Any, Any]).unwrap();
    let is_by_user = random.u8(..4) == 0;
    let mut generator =
        Generator { random, unit, windows, is_by_user, joins_left: most_joins, inputs: Vec::new() };
    let count = generator.pick([1, 1, 1, 2, 2, 3]);
    let flows = Vec::from_iter((0..count).map(|_| generator.flow(4)));
    let outputs = flows.into_iter().map(|flow| generator.output(flow)).collect();
    Program { inputs: generator.inputs, outputs }
}

/// The text of a task of `every event` windows that end in features, most often for each user apart.
pub fn per_user_program(random: &mut Rng, unit: i64) -> String {
    let outputs = |generator: &mut Generator| loop {
        (generator.joins_left, generator.inputs) = (1, Vec::new());
        let output = match generator.random.bool() {
            true => generator.one_aggregate(),
            false => {
                let flow = generator.flow(4);
                generator.output(flow)
            }
        };
        let is_by_user =
            |input: &Input| matches!(input, Input::Rolling { last: None | Some((_, Some(_))), .. });
        if output.1 == Sink::Feature && generator.inputs.iter().all(is_by_user) {
            return vec![output];
        }
    };
    let windows = Windows::EveryEvent;
    let mut generator =
        Generator { random, unit, windows, is_by_user: true, joins_left: 0, inputs: Vec::new() };
    let outputs = outputs(&mut generator);
    let mut text = Program { inputs: std::mem::take(&mut generator.inputs), outputs }.to_string();
    let changes = [
        ("every event)".into(), format!("every event, precision {} ms)", unit * 2)),
        (format!("range {} ms", unit * generator.random.i64(1..=10)), "range forever".into()),
        (format!("range {} ms", unit * generator.random.i64(1..=10)), "range forever".into()),
        ("avg($.n)".into(), format!("decayed_sum($.n, {} ms)", unit * 3)),
        ("count($)".into(), format!("decayed_sum(1, {} ms)", unit)),
        ("max($.n)".into(), format!("decayed_sum($.n, {} ms)", unit * 2)),
        ("avg(".into(), "stddev(".into()),
        ("sum($.n)".into(), "approx_quantile($.n, 0.5)".into()),
        ("distinct_count(".into(), "approx_distinct(".into()),
    ];
    for (old, new) in changes {
        if generator.random.bool() {
            text = text.replace::<&String>(&old, &new);
        }
    }
    text
}

fn literal(value: impl Into<Value>) -> Expr {
    Expr::Literal(value.into())
}

fn binary(left: Expr, operator: Name, right: Expr) -> Expr {
    Expr::Binary(left.into(), operator, right.into())
}

fn record(values: [Expr; 5]) -> Expr {
    Expr::Object(["id", "user", "k", "n", "xs"].into_iter().zip(values).collect())
}

impl Generator<'_> {
    fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.random.choice(choices).unwrap()
    }

    fn one_in(&mut self, times: u8) -> bool {
        self.random.u8(..times) == 0
    }

    fn duration(&mut self, most_units: i64) -> i64 {
        self.random.i64(1..=most_units) * self.unit
    }

    fn key_field(&mut self) -> Name {
        if self.is_by_user { "user" } else { self.pick(["user", "k", "k", "n"]) }
    }

    fn input(&mut self) -> Input {
        let topic = self.pick([TOPICS[0], TOPICS[0], TOPICS[1]]);
        if !self.is_by_user && self.one_in(if self.inputs.is_empty() { 20 } else { 6 }) {
            return Input::Read { interval: (!self.one_in(4)).then(|| self.duration(5)) };
        }
        let kind = self.random.u8(match self.windows {
            Windows::Clocked => 0..1,
            Windows::Paned => 0..4,
            Windows::EveryEvent => 4..9,
            Windows::Any => 0..12,
        });
        let (range, count) = (self.duration(10), self.random.usize(1..6));
        match kind {
            0 | 1 => {
                let interval = if self.one_in(4) { range } else { self.duration(5) };
                let is_lenient = self.windows == Windows::Clocked && self.one_in(4);
                let lateness = if is_lenient { self.duration(8) } else { 0 };
                Input::Time { topic, range, interval, lateness }
            }
            2 | 3 => Input::Count { topic, range: range / self.unit, interval: count as i64 },
            4 | 5 => Input::Rolling { topic, range: Some(range), last: None },
            6 => {
                let key = (!self.one_in(4)).then(|| self.key_field());
                Input::Rolling { topic, range: Some(range), last: Some((count, key)) }
            }
            7 => Input::Rolling { topic, range: None, last: Some((count, None)) },
            _ => {
                let (key, gap) = (self.key_field(), self.duration(6));
                Input::Session { topic, key, gap, is_every_event: kind == 8 }
            }
        }
    }

    fn flow(&mut self, most_operators: usize) -> Flow {
        let (input, own) = (self.inputs.len(), self.input());
        self.inputs.push(own);
        let count = self.random.usize(..=most_operators);
        Flow { input, operators: (0..count).map(|_| self.operator()).collect() }
    }

    fn output(&mut self, mut flow: Flow) -> (Flow, Sink) {
        let has = |is_it: fn(Input) -> bool| self.inputs.iter().copied().any(is_it);
        let (may_write, may_key) = (!has(Input::is_every_event), !has(Input::is_closed_session));
        let sink = match self.random.u8(..if self.is_by_user { 5 } else { 7 }) {
            0 | 1 if may_key => Sink::Feature,
            5 if may_key => Sink::Key,
            6 if may_write => Sink::Write,
            _ => return (flow, Sink::Stream),
        };
        if sink != Sink::Write {
            let value = Expr::Array(vec![Field("id"), Field("n"), Field("xs")]);
            let mut fields = vec![("user", Field("user")), ("value", value)];
            fields.extend(self.random.bool().then_some(("key", Field("k"))));
            flow.operators.push(Operator::Transform(Expr::Object(fields)));
        }
        (flow, sink)
    }

    /// The usual feature: one aggregate of each user's records.
    fn one_aggregate(&mut self) -> (Flow, Sink) {
        let (mut flow, aggregate) = (self.flow(1), self.aggregate(&AGGREGATES));
        let value = if self.one_in(4) { binary(aggregate, "+", literal(1)) } else { aggregate };
        let into = Expr::Object(vec![("user", Field("user")), ("value", value)]);
        flow.operators.push(Operator::Group(vec![Field("user")], into));
        (flow, Sink::Feature)
    }

    fn operator(&mut self) -> Operator {
        match self.random.u8(..if self.is_by_user { 13 } else { 16 }) {
            0 | 1 => Operator::Filter(self.condition()),
            2 => Operator::Transform(self.changed_record()),
            3 if self.one_in(3) => {
                Operator::Expand(Expr::Array(vec![Expr::Record, self.changed_record()]), None)
            }
            3 => {
                let into =
                    record([Field("id"), Field("user"), Field("k"), Expr::Item, Field("xs")]);
                Operator::Expand(Field("xs"), Some(into))
            }
            4..8 if self.joins_left > 0 => self.join(),
            4..12 => self.group(),
            12 => Operator::Sort(self.sort_keys(1)),
            13 | 14 => Operator::Top(self.random.usize(1..5), self.sort_keys(0)),
            _ => Operator::Udf,
        }
    }

    fn number(&mut self) -> Expr {
        let (operator, by) = self.pick([("+", json!(1)), ("*", json!(2)), ("-", json!(0.5))]);
        match self.random.u8(..8) {
            0 => binary(Field("n"), operator, literal(by)),
            1 => binary(literal(6), "/", Field("n")),
            2 => binary(Field("id"), "%", literal(3)),
            3 => Field("k"),
            _ => Field("n"),
        }
    }

    fn condition(&mut self) -> Expr {
        match self.random.u8(..7) {
            0 => binary(self.condition(), self.pick(["and", "or"]), self.condition()),
            1 => binary(Expr::IsNull(Field("k").into()), "or", self.condition()),
            2 | 3 => binary(Field("k"), self.pick(["==", "!=", "!="]), literal(1)),
            _ => binary(self.number(), self.pick(["<=", ">", ">"]), literal(self.random.u8(..3))),
        }
    }

    fn changed_record(&mut self) -> Expr {
        let key = self.pick([Field("k"), Field("k"), Field("n"), Field("user")]);
        record([Field("id"), Field("user"), key, self.number(), Field("xs")])
    }

    fn sort_keys(&mut self, least: usize) -> SortKeys {
        let key = |own: &mut Self| {
            let number = own.number();
            (own.pick([number, Field("n"), Field("k"), Field("xs")]), own.random.bool())
        };
        (0..self.random.usize(least..3)).map(|_| key(self)).collect()
    }

    fn aggregate(&mut self, functions: &[Name]) -> Expr {
        let function = *self.random.choice(functions).unwrap();
        let counts_records = function == "count" && self.random.bool();
        let input = if counts_records { Expr::Record } else { self.number() };
        Expr::Aggregate(function, input.into())
    }

    fn group(&mut self) -> Operator {
        let count = self.random.usize(usize::from(self.is_by_user)..3);
        let second = self.number();
        let keys = [Field(self.key_field()), self.pick([Field("k"), Field("xs"), second])];
        let keys = Vec::from_iter(keys.into_iter().take(count));
        let key = if count > 0 && self.random.bool() { Expr::Key(count - 1) } else { Field("k") };
        let number = self.aggregate(&AGGREGATES[..8]);
        let list = match self.one_in(3) {
            true => self.aggregate(&AGGREGATES[8..]),
            false => Expr::Array((0..3).map(|_| self.aggregate(&AGGREGATES[..8])).collect()),
        };
        Operator::Group(keys, record([Field("id"), Field("user"), key, number, list]))
    }

    fn join(&mut self) -> Operator {
        self.joins_left -= 1;
        let right = self.flow(2);
        let (first, number) = (self.key_field(), self.number());
        let keys = [(Field(first), first), self.pick([(Field("k"), "k"), (number, "k")])];
        let count = self.pick([usize::from(self.is_by_user), 1, 1, 1, 2]);
        let mut keys = Vec::from_iter(keys.into_iter().take(count));
        if !self.is_by_user && self.random.bool() {
            keys.reverse();
        }
        let (field, operator) = (self.pick(["id", "n"]), self.pick(["<=", ">", "!="]));
        let condition = self.one_in(3).then(|| binary(Field(field), operator, Right(field)));
        let preserves = [self.one_in(3), self.one_in(3)];
        let into = record([
            self.pick([Field("id"), Right("id")]),
            self.pick([Field("user"), Field("user"), Right("user")]),
            self.pick([Field("k"), Right("k")]),
            self.pick([Field("n"), Right("n"), binary(Field("n"), "+", Right("n"))]),
            Expr::Array(vec![Field("id"), Right("id")]),
        ]);
        Operator::Join(Join { right, keys, condition, preserves, into })
    }
}
