//! The grammar of `window` and `read`.

use roost_model::ledger::DAY_MS;

use super::cursor::{Cursor, Parsed};
use super::definitions::Definition;
use super::expr::expression;
use super::lexer::Kind;
use super::program::{SourceSyntax, WindowSyntax};
use super::size::Size;
use super::tree::{Constant, Expr, ExprKind};
use crate::diagnostic::Problem;

const MAX_DAYS: u64 = 3650;
const MAX_DURATION_MS: i64 = (MAX_DAYS * DAY_MS) as i64;
const MAX_COUNT: u64 = 100_000_000;
const COUNT_UNITS: [&str; 6] = ["event", "events", "row", "rows", "record", "records"];
const WINDOW_HINT: &str =
    r#"write `window("topic", range 10 minutes, 1 minute)`, or `every event` as the interval"#;
const SESSION_HINT: &str = r#"write `window("topic", session by $.user, gap 30 minutes)`"#;
const OPTION_HINT: &str = "after the range come an interval, `every event`, `delay 5 seconds`, \
                           `lateness 1 minute`, `precision 1 hour` or `last 10 by $.user`";
const READ_HINT: &str = r#"write `read("file.csv", once)` or `read("file.csv", every 1 minute)`"#;

pub(super) fn window(cursor: &mut Cursor) -> Parsed<SourceSyntax> {
    cursor.require("(", WINDOW_HINT)?;
    let topic = cursor.quoted("a topic's name in quotes", WINDOW_HINT)?;
    cursor.require(",", WINDOW_HINT)?;
    let mut window = WindowSyntax::default();
    if cursor.eat("session") {
        cursor.require("by", SESSION_HINT)?;
        let key = key(cursor)?;
        cursor.eat(",");
        cursor.require("gap", SESSION_HINT)?;
        window.session = Some((key, duration(cursor, 1)?));
    } else {
        cursor.require("range", WINDOW_HINT)?;
        window.is_forever = cursor.eat("forever");
        if !window.is_forever {
            (window.range_ms, window.range_events) = length(cursor)?;
        }
    }
    while cursor.eat(",") {
        let start = cursor.here();
        if option(cursor, &mut window)? {
            let message = "the window says this twice";
            return Err(Problem::new(&cursor.since(&start), message, "keep one"));
        }
    }
    cursor.require(")", OPTION_HINT)?;
    Ok(SourceSyntax::Window { topic, window: Box::new(window) })
}

/// Several keys are one array. No option starts as they do, with `$` or a call.
fn key(cursor: &mut Cursor) -> Parsed<Expr> {
    let start = cursor.here();
    let mut keys = vec![expression(cursor)?];
    while (cursor.peek(1) == "$" || cursor.peek(2) == "(") && cursor.eat(",") {
        keys.push(expression(cursor)?);
    }
    let key = match <[Expr; 1]>::try_from(keys) {
        Ok([only]) => only,
        Err(keys) => Expr { kind: ExprKind::Array(keys), span: cursor.since(&start) },
    };
    Size::of(&key).check_depth(&key.span).map(|()| key)
}

/// Parses one option of a window, and returns whether it had been given before.
fn option(cursor: &mut Cursor, window: &mut WindowSyntax) -> Parsed<bool> {
    if cursor.eat("delay") {
        return Ok(window.delay_ms.replace(duration(cursor, 0)?).is_some());
    }
    if cursor.eat("lateness") {
        return Ok(window.lateness_ms.replace(duration(cursor, 0)?).is_some());
    }
    if cursor.eat("precision") {
        return Ok(window.precision_ms.replace(duration(cursor, 1)?).is_some());
    }
    if cursor.eat("last") {
        let events = count(cursor, OPTION_HINT)?;
        let _unit = COUNT_UNITS.iter().any(|unit| cursor.eat(unit));
        let key = cursor.eat("by").then(|| key(cursor)).transpose()?;
        return Ok(window.last.replace((events, key)).is_some());
    }
    let had_pace =
        window.is_every_event || window.interval_ms.is_some() || window.step_events.is_some();
    if cursor.eat("every") && cursor.eat("event") {
        window.is_every_event = true;
    } else if cursor.peek(0).starts_with(|first: char| first.is_ascii_digit()) {
        (window.interval_ms, window.step_events) = length(cursor)?;
    } else {
        return Err(cursor.expected("an interval or an option", OPTION_HINT));
    }
    Ok(had_pace)
}

pub(super) fn read(cursor: &mut Cursor) -> Parsed<SourceSyntax> {
    cursor.require("(", READ_HINT)?;
    let path = cursor.quoted("a file's path in quotes", READ_HINT)?;
    let mut interval_ms = None;
    if cursor.eat(",") && !cursor.eat("once") {
        cursor.eat("every");
        interval_ms = Some(duration(cursor, 1)?);
    }
    cursor.require(")", READ_HINT)?;
    Ok(SourceSyntax::Read { path, interval_ms })
}

/// Parses a length, which is either milliseconds or events.
fn length(cursor: &mut Cursor) -> Parsed<(Option<i64>, Option<u64>)> {
    let unit = cursor.peek(1);
    if !COUNT_UNITS.contains(&unit) {
        return Ok((Some(duration(cursor, 1)?), None));
    }
    let events = count(cursor, WINDOW_HINT)?;
    cursor.eat(unit);
    Ok((None, Some(events)))
}

pub(super) fn count(cursor: &mut Cursor, hint: &str) -> Parsed<u64> {
    let span = cursor.here();
    let count = if let Some(Definition::Value(constant)) = cursor.definitions.get(cursor.peek(0)) {
        cursor.word();
        match &constant.kind {
            ExprKind::Literal(Constant(value)) => value.to_string().parse().ok(),
            _ => None,
        }
    } else {
        let token = cursor.take(Kind::Number).ok_or_else(|| cursor.expected("a count", hint))?;
        token.text.parse().ok()
    };
    count.filter(|count| (1..=MAX_COUNT).contains(count)).ok_or_else(|| {
        Problem::new(&span, format!("a count is a whole number, from 1 to {MAX_COUNT}"), hint)
    })
}

pub(super) fn duration(cursor: &mut Cursor, least_ms: i64) -> Parsed<i64> {
    let example = "for example, `90 minutes`";
    let amount = cursor.take(Kind::Number).ok_or_else(|| cursor.expected("a duration", example))?;
    let unit = cursor.peek(0);
    let spelled = if cursor.is_sql { unit.to_ascii_lowercase() } else { unit.into() };
    let unit_ms = match spelled.as_str() {
        "ms" | "millisecond" | "milliseconds" => 1,
        "s" | "sec" | "second" | "seconds" => 1000,
        "m" | "min" | "minute" | "minutes" => 60_000,
        "h" | "hour" | "hours" => 3_600_000,
        "d" | "day" | "days" => DAY_MS as i64,
        _ => {
            let hint = "the units are milliseconds, seconds, minutes, hours and days";
            return Err(cursor.expected("a unit of time", hint));
        }
    };
    cursor.eat(unit);
    let millis = amount.text.parse::<i64>().ok().and_then(|amount| amount.checked_mul(unit_ms));
    millis.filter(|millis| (least_ms..=MAX_DURATION_MS).contains(millis)).ok_or_else(|| {
        let message =
            format!("a duration is a whole number, from {least_ms} ms to {MAX_DAYS} days");
        Problem::new(&cursor.since(&amount.span), message, example)
    })
}
