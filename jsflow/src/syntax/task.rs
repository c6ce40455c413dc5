//! The grammar of tasks.

use super::cursor::Cursor;
use super::expr::{expression, is_keyword};
use super::lexer::{Kind, unquote};
use super::tree::Expr;
use crate::diagnostic::{Problem, Span};

pub(crate) struct TaskSyntax {
    pub name: Name,
    pub window: WindowSyntax,
    /// Each with the span of its keyword.
    pub operations: Vec<(Operation, Span)>,
    pub sink: SinkSyntax,
    pub sink_span: Span,
}

#[derive(Clone)]
pub(crate) struct Name {
    pub text: String,
    pub span: Span,
}

pub(crate) struct WindowSyntax {
    pub topic: Name,
    pub range_ms: i64,
    /// `None` is `every event`.
    pub interval_ms: Option<i64>,
    pub span: Span,
}

pub(crate) enum Operation {
    Filter(Expr),
    Transform(Expr),
    Group { keys: Vec<Key>, into: Expr },
}

pub(crate) struct Key {
    pub name: Option<Name>,
    pub expr: Expr,
}

pub(crate) enum SinkSyntax {
    Feature(Name),
    Stream(Option<Name>),
}

const DAY_MS: i64 = 86_400_000;
const MAX_DAYS: i64 = 3650;
const TASK_HINT: &str = "a task is `register task Name { window(...) -> ... -> tostream; }`";
const WINDOW_HINT: &str =
    r#"write `window("topic", range 10 minutes, 1 minute)`, or `every event` as the interval"#;
const GROUP_HINT: &str = "write `group by u = $.user into {user: u, value: count($)}`";
const OPERATOR_HINT: &str =
    "the operators are `filter`, `transform`, `group by`, `tofeature` and `tostream`";
const OTHER_JAQL_OPERATORS: [&str; 8] =
    ["expand", "join", "sort", "top", "udf", "write", "append", "tokey"];

fn unsupported(cursor: &Cursor, what: &str, hint: &str) -> Problem {
    Problem::new(&cursor.here(), format!("{what} is not supported"), hint)
}

/// Gives a clear message for the parts of the wider language that can start a statement.
fn refuse_definitions(cursor: &Cursor) -> Result<(), Problem> {
    match (cursor.peek(0), cursor.peek(1), cursor.peek(2)) {
        ("fn", ..) | (_, "=", "fn") => {
            Err(unsupported(cursor, "`fn`", "write the expression where it is used"))
        }
        (_, "=", _) => Err(unsupported(cursor, "a named flow", TASK_HINT)),
        ("read", ..) => Err(unsupported(cursor, "`read`", WINDOW_HINT)),
        _ => Ok(()),
    }
}

pub(super) fn task(cursor: &mut Cursor) -> Result<TaskSyntax, Problem> {
    refuse_definitions(cursor)?;
    cursor.require("register", TASK_HINT)?;
    cursor.require("task", TASK_HINT)?;
    let name = match word(cursor) {
        Some(name) => name,
        None => quoted_name(cursor, "the task's name", TASK_HINT)?,
    };
    cursor.require("{", TASK_HINT)?;
    refuse_definitions(cursor)?;
    let window = window(cursor)?;
    let mut operations = Vec::new();
    let (sink, sink_span) = loop {
        cursor
            .require("->", "`->` joins the operators, and the last is `tostream` or `tofeature`")?;
        let start = cursor.here();
        match sink(cursor)? {
            Some(sink) => break (sink, cursor.since(&start)),
            None => operations.push((operation(cursor)?, start)),
        }
    };
    cursor.eat(";");
    cursor.require("}", "a task ends after its `tostream` or `tofeature`")?;
    cursor.eat(";");
    Ok(TaskSyntax { name, window, operations, sink, sink_span })
}

fn word(cursor: &mut Cursor) -> Option<Name> {
    cursor.take(Kind::Word).map(|token| Name { text: token.text.into(), span: token.span.clone() })
}

fn quoted_name(cursor: &mut Cursor, what: &str, hint: &str) -> Result<Name, Problem> {
    let token = cursor.take(Kind::Text).ok_or_else(|| cursor.expected(what, hint))?;
    Ok(Name { text: unquote(token)?, span: token.span.clone() })
}

fn window(cursor: &mut Cursor) -> Result<WindowSyntax, Problem> {
    let start = cursor.here();
    cursor.require("window", WINDOW_HINT)?;
    cursor.require("(", WINDOW_HINT)?;
    let topic = quoted_name(cursor, "a topic's name in quotes", WINDOW_HINT)?;
    cursor.require(",", WINDOW_HINT)?;
    match cursor.peek(0) {
        "session" | "gap" => return Err(unsupported(cursor, "a session window", WINDOW_HINT)),
        "rows" | "count" => return Err(unsupported(cursor, "a window by count", WINDOW_HINT)),
        _ => cursor.require("range", WINDOW_HINT)?,
    }
    let range_ms = duration(cursor)?;
    let interval_ms = if !cursor.eat(",") {
        Some(range_ms)
    } else if cursor.eat("every") && cursor.eat("event") {
        None
    } else {
        Some(duration(cursor)?)
    };
    cursor.require(")", WINDOW_HINT)?;
    Ok(WindowSyntax { topic, range_ms, interval_ms, span: cursor.since(&start) })
}

fn duration(cursor: &mut Cursor) -> Result<i64, Problem> {
    let amount =
        cursor.take(Kind::Number).ok_or_else(|| cursor.expected("a duration", WINDOW_HINT))?;
    let unit = cursor.peek(0);
    let unit_ms = match unit {
        "ms" | "millisecond" | "milliseconds" => 1,
        "s" | "second" | "seconds" => 1000,
        "m" | "minute" | "minutes" => 60_000,
        "h" | "hour" | "hours" => 3_600_000,
        "d" | "day" | "days" => DAY_MS,
        "event" | "events" | "row" | "rows" | "record" | "records" => {
            return Err(unsupported(cursor, "a window by count", WINDOW_HINT));
        }
        _ => {
            let hint = "the units are milliseconds, seconds, minutes, hours and days";
            return Err(cursor.expected("a unit of time", hint));
        }
    };
    cursor.eat(unit);
    let millis = amount.text.parse::<i64>().ok().and_then(|amount| amount.checked_mul(unit_ms));
    millis.filter(|millis| (1..=MAX_DAYS * DAY_MS).contains(millis)).ok_or_else(|| {
        let message =
            format!("a duration is a whole number, from 1 millisecond to {MAX_DAYS} days");
        Problem::new(&cursor.since(&amount.span), message, "for example, `90 minutes`")
    })
}

fn sink(cursor: &mut Cursor) -> Result<Option<SinkSyntax>, Problem> {
    let argument = |cursor: &mut Cursor, hint| {
        cursor.require("(", hint)?;
        let name = quoted_name(cursor, "a name in quotes", hint)?;
        cursor.require(")", hint).map(|()| name)
    };
    Ok(if cursor.eat("tofeature") {
        Some(SinkSyntax::Feature(argument(cursor, r#"write `tofeature("name")`"#)?))
    } else if cursor.eat("tostream") {
        let hint = r#"write `tostream` or `tostream("topic")`"#;
        Some(SinkSyntax::Stream(
            (cursor.peek(0) == "(").then(|| argument(cursor, hint)).transpose()?,
        ))
    } else {
        None
    })
}

fn operation(cursor: &mut Cursor) -> Result<Operation, Problem> {
    if cursor.eat("filter") {
        expression(cursor).map(Operation::Filter)
    } else if cursor.eat("transform") {
        expression(cursor).map(Operation::Transform)
    } else if cursor.eat("group") {
        group(cursor)
    } else if OTHER_JAQL_OPERATORS.contains(&cursor.peek(0)) {
        Err(unsupported(cursor, &format!("`{}`", cursor.peek(0)), OPERATOR_HINT))
    } else {
        Err(cursor.expected("an operator", OPERATOR_HINT))
    }
}

fn group(cursor: &mut Cursor) -> Result<Operation, Problem> {
    let mut keys = Vec::new();
    if cursor.peek(0) != "into" {
        cursor.require("by", GROUP_HINT)?;
        while keys.is_empty() || cursor.eat(",") {
            let named = cursor.peek(1) == "=" && !is_keyword(cursor.peek(0));
            let name = named.then(|| word(cursor)).flatten().filter(|_| cursor.eat("="));
            keys.push(Key { name, expr: expression(cursor)? });
        }
    }
    cursor.require("into", GROUP_HINT)?;
    Ok(Operation::Group { keys, into: expression(cursor)? })
}
