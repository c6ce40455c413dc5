//! What a name means in an expression: an aggregate, a built-in function, or a definition.

use super::advice::{for_foreign_function, for_foreign_word, suggestion, upper_case};
use super::cursor::{Cursor, Parsed};
use super::definitions::Definition;
use super::expr::expression;
use super::inputs::duration;
use super::lexer::{Token, is_keyword};
use super::program::Name;
use super::size::{PATTERN_PARTS, Size};
use super::tree::{AGGREGATES, Aggregate, Constant, Expr, ExprKind, PathStep};
use crate::diagnostic::{Problem, Span};
use crate::functions::{self, Builtin};

const INNER_FLOW_HINT: &str = "`->` cannot stand inside a value; to leave records out of an \
                               aggregate, write `count(if ($.n > 1) 1)`";

pub(super) fn is_aggregate(name: &str) -> bool {
    AGGREGATES.iter().any(|(own, _)| *own == name)
}

pub(super) fn named_value(cursor: &mut Cursor, name: &Token) -> Parsed<ExprKind> {
    match cursor.definitions.get(name.text) {
        Some(Definition::Value(value)) => inline(cursor, name, &value, &[], &[]),
        None if (name.text, cursor.peek(0), cursor.peek(1)) == ("distinct", "count", "(") => {
            cursor.eat("count");
            cursor.eat("(");
            aggregate(cursor, Aggregate::DistinctCount)
        }
        None if is_keyword(&name.text.to_ascii_lowercase()) => {
            Err(upper_case(name.text, &name.span))
        }
        None if matches!(name.text, "each" | "case" | "CASE") && cursor.is_at_word() => {
            let hint = for_foreign_word(name.text).unwrap_or_default();
            Err(Problem::new(&name.span, format!("JsFlow has no `{}`", name.text), hint))
        }
        _ => Ok(ExprKind::Name(name.text.into())),
    }
}

/// Parses a call after its `(`. A text's own function hides a built-in one, so that new built-in ones
/// break no text.
pub(super) fn call(cursor: &mut Cursor, name: &Token) -> Parsed<ExprKind> {
    if let Some(Definition::Function { parameters, body }) = cursor.definitions.get(name.text) {
        let arguments = cursor.list(")", expression)?;
        if arguments.len() != parameters.len() {
            let names = Vec::from_iter(parameters.iter().map(|name| name.text.as_str()));
            let signature = format!("{}({})", name.text, names.join(", "));
            return Err(wrong_count(name.text, &name.span, &signature));
        }
        return inline(cursor, name, &body, &parameters, &arguments);
    }
    if let Some((_, function)) = AGGREGATES.iter().find(|(own, _)| *own == name.text) {
        return aggregate(cursor, *function);
    }
    let all = || functions::all().chain(cursor.supplied.iter().map(|it| &it.0));
    let Some(builtin) = all().find(|builtin| builtin.name() == name.text) else {
        let known = all().map(|builtin| -> &str { builtin.name() });
        let known = known.chain(AGGREGATES.map(|(own, _)| own)).chain(cursor.definitions.names());
        let hint = for_foreign_function(name.text)
            .or_else(|| suggestion(name.text, known.chain(["if", "not", "isnull"])))
            .unwrap_or_else(|| format!("define it above: `fn {}(x) = ...;`", name.text));
        return Err(Problem::new(&name.span, format!("unknown function `{}`", name.text), hint));
    };
    let arguments = cursor.list(")", expression)?;
    checked_call(cursor, builtin, &name.span, arguments)
}

pub(super) fn checked_call(
    cursor: &mut Cursor,
    builtin: &'static Builtin,
    span: &Span,
    arguments: Vec<Expr>,
) -> Parsed<ExprKind> {
    if !builtin.arity().contains(&arguments.len()) {
        return Err(wrong_count(builtin.name(), span, builtin.signature));
    }
    if builtin.takes_pattern() {
        cursor.definitions.copy(PATTERN_PARTS, span)?;
        let hint = match cursor.is_sql {
            true => r"a pattern is a regular expression, such as '^/shop/(\d+)'",
            false => r#"a pattern is a regular expression, such as "^/shop/(\\d+)""#,
        };
        functions::compile_pattern(arguments.get(1).and_then(Expr::as_string_literal))
            .map_err(|message| Problem::new(&cursor.since(span), message, hint))?;
    }
    Ok(ExprKind::Call(builtin, arguments))
}

fn wrong_count(name: &str, span: &Span, signature: &str) -> Problem {
    let message = format!("`{name}` is given the wrong number of arguments");
    Problem::new(span, message, format!("write `{signature}`"))
}

fn aggregate(cursor: &mut Cursor, mut function: Aggregate) -> Parsed<ExprKind> {
    let hint = "an aggregate takes one argument, as in `count($)` or `sum($.price)`";
    if function == Aggregate::Count && (cursor.eat("*") || cursor.peek(0) == ")") {
        let record = Expr { kind: ExprKind::Record, span: cursor.here() };
        return cursor.require(")", hint).map(|()| ExprKind::Aggregate(function, record.into()));
    }
    if function == Aggregate::Count && cursor.eat("distinct") {
        function = Aggregate::DistinctCount;
    }
    if matches!(cursor.peek(0), ")" | "*") {
        return Err(cursor.expected("a value", hint));
    }
    let argument = expression(cursor)?;
    if matches!(function, Aggregate::Min | Aggregate::Max) && cursor.peek(0) == "," {
        return Err(cursor.expected("`)`", "to compare values, write `least` or `greatest`"));
    }
    match &mut function {
        Aggregate::ApproxQuantile { millionths } => *millionths = share(cursor)?,
        Aggregate::DecayedSum { half_life_ms } => {
            cursor.require(",", "give the half-life, as in `decayed_sum($.price, 7 days)`")?;
            *half_life_ms = duration(cursor, 1000)?;
        }
        _ => {}
    }
    cursor.require(")", if cursor.peek(0) == "->" { INNER_FLOW_HINT } else { hint })?;
    Ok(ExprKind::Aggregate(function, Box::new(argument)))
}

/// Parses which quantile is wanted, and returns that in millionths.
fn share(cursor: &mut Cursor) -> Parsed<u32> {
    let hint = "the 90th percentile is `approx_quantile($.price, 0.9)`";
    cursor.require(",", hint)?;
    let Expr { kind, span } = expression(cursor)?;
    let share = if let ExprKind::Literal(Constant(value)) = kind { value.as_f64() } else { None };
    let share = share.filter(|share| (0.0..=1.0).contains(share));
    let wrong = || Problem::new(&span, "a quantile is a constant from 0 to 1", hint);
    share.map(|share| (share * 1e6).round() as u32).ok_or_else(wrong)
}

/// The body, with each argument in place of its parameter.
fn inline(
    cursor: &mut Cursor,
    name: &Token,
    body: &Expr,
    parameters: &[Name],
    arguments: &[Expr],
) -> Parsed<ExprKind> {
    let place_of = |name: &str| parameters.iter().position(|own| own.text == name);
    let sizes = Vec::from_iter(arguments.iter().map(Size::of));
    let size = Size::with(body, &|name| place_of(name).map(|place| sizes[place]));
    cursor.definitions.copy(size.parts, &name.span)?;
    size.check_depth(&name.span)?;
    let mut body = body.clone();
    let are_records = Vec::from_iter(arguments.iter().map(|it| may_be_records(cursor, it)));
    keep_to_items(&mut body, &|name| place_of(name).is_some_and(|place| are_records[place]));
    body.bind(&|name| place_of(name).map(|place| arguments[place].kind.clone()));
    Ok(body.kind)
}

/// Whether an argument is `$`, or goes through `$[*]`. A parameter may yet be given either.
fn may_be_records(cursor: &Cursor, argument: &Expr) -> bool {
    let is_record = |expr: &Expr| match &expr.kind {
        ExprKind::Name(name) => matches!(cursor.definitions.get(name), Some(Definition::Parameter)),
        other => *other == ExprKind::Record,
    };
    is_record(argument) || takes_each_of(argument, &is_record)
}

fn takes_each_of(expr: &Expr, is_record: &dyn Fn(&Expr) -> bool) -> bool {
    match &expr.kind {
        ExprKind::Aggregate(..) | ExprKind::OfItems(..) => false,
        ExprKind::Path(base, steps) if is_record(base) => steps.first() == Some(&PathStep::Each),
        _ => expr.children().into_iter().any(|child| takes_each_of(child, is_record)),
    }
}

/// Keeps a group from taking a definition's aggregates, but for those that are handed its records.
fn keep_to_items(expr: &mut Expr, holds_records: &dyn Fn(&str) -> bool) {
    let is_records = |it: &Expr| matches!(&it.kind, ExprKind::Name(name) if holds_records(name));
    if let ExprKind::Aggregate(function, list) = &expr.kind
        && list.find(&is_records).is_none()
    {
        expr.kind = ExprKind::OfItems(*function, list.clone());
    }
    expr.for_each_child(|child| keep_to_items(child, holds_records));
}
