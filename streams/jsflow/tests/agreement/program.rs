//! A task as a small tree, which prints as JsFlow text.

use std::fmt::{self, Display, Formatter};

use serde_json::Value;

/// What [`script`] does, for targets that run JavaScript.
const SCRIPT: &str = "records => records.map(r => { if (typeof r.n == 'string') throw 'text'; \
                      return r.n == null ? null : {...r, k: r.n, n: r.k ?? null} })";

/// The one `udf` that programs use. `None` is a throw.
pub fn script(record: &Value) -> Option<Value> {
    let mut result = record.clone();
    match &record["n"] {
        Value::String(_) => return None,
        Value::Null => return Some(Value::Null),
        _ => (result["k"], result["n"]) = (record["n"].clone(), record["k"].clone()),
    }
    Some(result)
}

pub type Name = &'static str;

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Literal(Value),
    Record,
    Field(Name),
    /// A field of a join's right side.
    Right(Name),
    /// The item of an `expand`.
    Item,
    /// A group's key, by its name.
    Key(usize),
    Aggregate(Name, Box<Expr>),
    Binary(Box<Expr>, Name, Box<Expr>),
    IsNull(Box<Expr>),
    Array(Vec<Expr>),
    Object(Vec<(Name, Expr)>),
}

#[derive(Clone, Copy, Debug)]
pub enum Input {
    Time {
        topic: Name,
        range: i64,
        interval: i64,
        lateness: i64,
    },
    Count {
        topic: Name,
        range: i64,
        interval: i64,
    },
    /// `every event`, by time or by count or, with `last`, both.
    Rolling {
        topic: Name,
        range: Option<i64>,
        last: Option<(usize, Option<Name>)>,
    },
    Session {
        topic: Name,
        key: Name,
        gap: i64,
        is_every_event: bool,
    },
    Read {
        interval: Option<i64>,
    },
}

/// Each key, and whether it descends.
pub type SortKeys = Vec<(Expr, bool)>;

#[derive(Clone, Debug)]
pub struct Join {
    pub right: Flow,
    /// Fields that must be equal: the left's, and the right's.
    pub keys: Vec<(Expr, Name)>,
    pub condition: Option<Expr>,
    pub preserves: [bool; 2],
    pub into: Expr,
}

#[derive(Clone, Debug)]
pub enum Operator {
    Filter(Expr),
    Transform(Expr),
    Expand(Expr, Option<Expr>),
    Group(Vec<Expr>, Expr),
    Join(Join),
    Sort(SortKeys),
    Top(usize, SortKeys),
    Udf,
}

#[derive(Clone, Debug)]
pub struct Flow {
    /// An index into the program's inputs, which are in the order of the text.
    pub input: usize,
    pub operators: Vec<Operator>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sink {
    Stream,
    Write,
    Feature,
    Key,
}

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub inputs: Vec<Input>,
    pub outputs: Vec<(Flow, Sink)>,
}

impl Input {
    pub fn topic(self) -> Option<Name> {
        match self {
            Self::Time { topic, .. }
            | Self::Count { topic, .. }
            | Self::Rolling { topic, .. }
            | Self::Session { topic, .. } => Some(topic),
            Self::Read { .. } => None,
        }
    }

    /// The time between its firings by the clock.
    pub fn interval(self) -> Option<i64> {
        match self {
            Self::Time { interval, .. } => Some(interval),
            Self::Read { interval } => interval,
            _ => None,
        }
    }

    pub fn is_every_event(self) -> bool {
        matches!(self, Self::Rolling { .. } | Self::Session { is_every_event: true, .. })
    }

    pub fn is_closed_session(self) -> bool {
        matches!(self, Self::Session { is_every_event: false, .. })
    }
}

impl Program {
    pub fn has(&self, is_it: fn(Input) -> bool) -> bool {
        self.inputs.iter().copied().any(is_it)
    }

    pub fn has_windows(&self) -> bool {
        self.has(|input| input.topic().is_some())
    }

    /// Whether all its windows have intervals of time.
    pub fn is_clocked(&self) -> bool {
        !self.has(|input| !matches!(input, Input::Time { .. } | Input::Read { .. }))
    }

    pub fn delay(&self) -> i64 {
        let waits = |input: Input| matches!(input, Input::Time { .. }) || input.is_closed_session();
        if self.has(waits) { 2000 } else { 0 }
    }

    pub fn lateness(&self) -> i64 {
        let own =
            |input: &Input| if let Input::Time { lateness, .. } = input { *lateness } else { 0 };
        self.inputs.iter().map(own).max().unwrap_or(0)
    }

    pub fn intervals(&self) -> impl Iterator<Item = i64> {
        self.inputs.iter().filter_map(|input| input.interval())
    }

    fn flow_text(&self, flow: &Flow) -> String {
        let operators =
            flow.operators.iter().map(|it| format!("\n  -> {}", self.operator_text(it)));
        self.inputs[flow.input].to_string() + &String::from_iter(operators)
    }

    fn operator_text(&self, operator: &Operator) -> String {
        let by = |keys: Vec<String>| match keys.is_empty() {
            true => String::new(),
            false => format!(" by {}", keys.join(", ")),
        };
        let sorted_by = |keys: &SortKeys, default: bool| {
            let word = |descends| {
                [[" asc", " desc"][usize::from(descends)], ""][usize::from(descends == default)]
            };
            by(keys.iter().map(|(key, descends)| format!("{key}{}", word(*descends))).collect())
        };
        match operator {
            Operator::Filter(condition) => format!("filter {condition}"),
            Operator::Transform(value) => format!("transform {value}"),
            Operator::Expand(list, None) => format!("expand {list}"),
            Operator::Expand(list, Some(into)) => format!("expand item = {list} into {into}"),
            Operator::Group(keys, into) => {
                let keys = keys.iter().enumerate().map(|(index, key)| format!("g{index} = {key}"));
                format!("group{} into {into}", by(keys.collect()))
            }
            Operator::Join(Join { right, keys, condition, preserves, into }) => {
                let keys = keys.iter().map(|(left, right)| format!("{left} == t.{right}"));
                let parts = Vec::from_iter(keys.chain(condition.iter().map(Expr::to_string)));
                format!(
                    "join {}{}t in ({}) where {} into {into}",
                    if preserves[0] { "preserve $, " } else { "" },
                    if preserves[1] { "preserve " } else { "" },
                    self.flow_text(right).replace('\n', "\n    "),
                    if parts.is_empty() { "true".into() } else { parts.join(" and ") },
                )
            }
            Operator::Sort(keys) => format!("sort{}", sorted_by(keys, false)),
            Operator::Top(count, keys) => format!("top {count}{}", sorted_by(keys, true)),
            Operator::Udf => format!("udf(\"{SCRIPT}\")"),
        }
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "register task T {{")?;
        for (index, (flow, sink)) in self.outputs.iter().enumerate() {
            let (keyword, extension) = match sink {
                Sink::Stream => ("tostream", ""),
                Sink::Write => ("write", ".jsonl"),
                Sink::Feature => ("tofeature", ""),
                Sink::Key => ("tokey", ""),
            };
            writeln!(f, "  {}\n  -> {keyword}(\"out{index}{extension}\");", self.flow_text(flow))?;
        }
        write!(f, "}}")
    }
}

impl Display for Input {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let options = match *self {
            Self::Read { interval: None } => return write!(f, "read(\"in.jsonl\", once)"),
            Self::Read { interval: Some(ms) } => {
                return write!(f, "read(\"in.jsonl\", every {ms} ms)");
            }
            Self::Time { range, interval, lateness, .. } => {
                let pace =
                    if interval == range { String::new() } else { format!(", {interval} ms") };
                let late =
                    if lateness == 0 { String::new() } else { format!(", lateness {lateness} ms") };
                format!("range {range} ms{pace}{late}")
            }
            Self::Count { range, interval, .. } => {
                format!("range {range} events, {interval} events")
            }
            Self::Rolling { range: None, last, .. } => {
                format!("range {} events, every event", last.map_or(1, |(count, _)| count))
            }
            Self::Rolling { range: Some(range), last, .. } => {
                let last = match last {
                    None => String::new(),
                    Some((count, None)) => format!(", last {count}"),
                    Some((count, Some(key))) => format!(", last {count} by $.{key}"),
                };
                format!("range {range} ms, every event{last}")
            }
            Self::Session { key, gap, is_every_event, .. } => {
                let pace = if is_every_event { ", every event" } else { "" };
                format!("session by $.{key}, gap {gap} ms{pace}")
            }
        };
        write!(f, "window(\"{}\", {options})", self.topic().unwrap())
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Literal(value) => write!(f, "{value}"),
            Self::Record => write!(f, "$"),
            Self::Field(name) => write!(f, "$.{name}"),
            Self::Right(name) => write!(f, "t.{name}"),
            Self::Item => write!(f, "item"),
            Self::Key(index) => write!(f, "g{index}"),
            Self::Aggregate(function, input) => write!(f, "{function}({input})"),
            Self::Binary(left, operator, right) => write!(f, "({left} {operator} {right})"),
            Self::IsNull(inner) => write!(f, "isnull({inner})"),
            Self::Array(items) => {
                write!(f, "[{}]", Vec::from_iter(items.iter().map(Self::to_string)).join(", "))
            }
            Self::Object(fields) => {
                let fields = fields.iter().map(|(name, value)| format!("{name}: {value}"));
                write!(f, "{{{}}}", Vec::from_iter(fields).join(", "))
            }
        }
    }
}
