//! The grammar of a flow: a source, operators, and an output.

use std::rc::Rc;

use super::advice::{suggestion, upper_case};
use super::calls::is_aggregate;
use super::cursor::{Cursor, Parsed};
use super::definitions::Definition;
use super::expr::expression;
use super::inputs::{count, read, window};
use super::join::{JOIN_HINT, join};
use super::lexer::{Kind, TRIPLE_QUOTE};
use super::program::{
    FlowSyntax, Hint, Key, Name, Operation, SinkSyntax, SortKey, SourceSyntax, Spanned,
};
use super::size::{Size, parts_in};
use super::tree::{Expr, ExprKind, Member, PathStep};
use crate::diagnostic::{Problem, Span};

const OPERATORS: [&str; 8] =
    ["filter", "transform", "expand", "group", "join", "sort", "top", "udf"];
const SINKS: [&str; 5] = ["tostream", "tofeature", "tokey", "write", "append"];
const GROUP_HINT: &str = "write `group by u = $.user into {user: u, value: count($)}`";
const EXPAND_HINT: &str = "write `expand $.items`, or `expand i = $.items into {$.user, i.sku}`";
const SORT_HINT: &str = "write `sort by $.price desc, $.name`, or `top 10 by $.price`";
const UDF_HINT: &str = r#"write `udf("""records => records.map(...)""")`, or `udf(name)` after `name = js """...""";`"#;
const HINT_HINT: &str = "write `hint(rate: 1000, size: 80)` or `hint(selectivity: 0.1)`";

pub(super) fn starts_flow(cursor: &Cursor) -> bool {
    let first = (0..).take_while(|ahead| cursor.peek(*ahead) == "(").count();
    match (cursor.peek(first), cursor.peek(first + 1)) {
        ("window" | "read", "(") | (_, "->") => true,
        ("join", next) if next != "(" => true,
        (name, _) => matches!(cursor.definitions.get(name), Some(Definition::Flow(..))),
    }
}

/// Parses a flow, and stops before an output's arrow.
pub(super) fn flow(cursor: &mut Cursor) -> Parsed<FlowSyntax> {
    let mut operations = Vec::new();
    let source = if cursor.peek(0) == "join" {
        let span = cursor.here();
        cursor.eat("join");
        let (left, join) = join(cursor, true)?;
        let left = left.ok_or_else(|| Problem::new(&span, "this join has no `$`", JOIN_HINT))?;
        operations.push(spanned(cursor, join, span.clone())?);
        Spanned { what: SourceSyntax::Flow(left), span, hints: Vec::new() }
    } else {
        source(cursor)?
    };
    while !SINKS.contains(&cursor.peek(1)) && cursor.eat("->") {
        let (span, scope) = (cursor.here(), cursor.definitions.open_scope());
        let operation = operation(cursor)?;
        cursor.definitions.close_scope(scope);
        operations.push(spanned(cursor, operation, span)?);
    }
    Ok(FlowSyntax { source, operations })
}

pub(super) fn source(cursor: &mut Cursor) -> Parsed<Spanned<SourceSyntax>> {
    let start = cursor.here();
    let source = if cursor.eat("window") {
        window(cursor)?
    } else if cursor.eat("read") {
        read(cursor)?
    } else if cursor.eat("(") {
        let inner = cursor.nested(flow)?;
        cursor.require(")", "each `(` needs its `)`")?;
        SourceSyntax::Flow(Rc::new(inner))
    } else {
        let hint = "a flow starts with `window(...)`, `read(...)` or the name of another";
        let name = cursor.word().ok_or_else(|| cursor.expected("a flow", hint))?;
        SourceSyntax::Flow(named_flow(cursor, &name)?)
    };
    spanned(cursor, source, cursor.since(&start))
}

pub(super) fn named_flow(cursor: &mut Cursor, name: &Name) -> Parsed<Rc<FlowSyntax>> {
    match cursor.definitions.get(&name.text) {
        Some(Definition::Flow(flow, parts)) => {
            return cursor.definitions.copy(parts, &name.span).map(|()| flow);
        }
        Some(_) => {
            let hint = "a flow starts with `window(...)` or `read(...)`; for the items of an \
                        array, write `expand i = ARRAY into ...`";
            return Err(Problem::new(&name.span, format!("`{}` is not a flow", name.text), hint));
        }
        None => {}
    }
    let hint = suggestion(&name.text, cursor.definitions.names().chain(["window", "read"]))
        .unwrap_or_else(|| format!("define it above: `{} = window(...);`", name.text));
    Err(Problem::new(&name.span, format!("unknown flow `{}`", name.text), hint))
}

fn spanned<T>(cursor: &mut Cursor, what: T, span: Span) -> Parsed<Spanned<T>> {
    let mut hints = Vec::new();
    if cursor.eat("hint") {
        cursor.require("(", HINT_HINT)?;
        hints = cursor.list(")", |cursor| {
            let name = cursor.new_name(HINT_HINT)?;
            cursor.require(":", HINT_HINT)?;
            let value = cursor.take(Kind::Number).and_then(|token| token.text.parse().ok());
            Ok(Hint { name, value: value.ok_or_else(|| cursor.expected("a number", HINT_HINT))? })
        })?;
    }
    Ok(Spanned { what, span, hints })
}

fn operation(cursor: &mut Cursor) -> Parsed<Operation> {
    let keyword = cursor.peek(0);
    let rest: fn(&mut Cursor) -> Parsed<Operation> = match keyword {
        "filter" => |cursor| expression(cursor).map(Operation::Filter),
        "transform" => |cursor| expression(cursor).map(Operation::Transform),
        "expand" => expand,
        "group" => group,
        "join" => |cursor| Ok(join(cursor, false)?.1),
        "sort" => |cursor| sort_keys(cursor, false).map(Operation::Sort),
        "top" => top,
        "udf" => udf,
        _ if is_aggregate(keyword) => {
            let hint = format!("an aggregate goes in a group: `-> group into {keyword}($)`");
            return Err(cursor.expected("an operator", &hint));
        }
        _ => {
            let hint =
                suggestion(keyword, OPERATORS.into_iter().chain(SINKS)).unwrap_or_else(|| {
                    format!(
                        "they are {}, and the outputs {}",
                        OPERATORS.join(", "),
                        SINKS.join(", ")
                    )
                });
            return Err(cursor.expected("an operator", &hint));
        }
    };
    cursor.eat(keyword);
    rest(cursor)
}

/// `name = ` in front of an expression.
fn given_name(cursor: &mut Cursor, hint: &str) -> Parsed<Option<Name>> {
    let name = (cursor.peek(1) == "=").then(|| cursor.new_name(hint)).transpose()?;
    Ok(name.filter(|_| cursor.eat("=")))
}

fn expand(cursor: &mut Cursor) -> Parsed<Operation> {
    if cursor.peek(1) == "$" && cursor.eat("unroll") {
        return unroll(cursor);
    }
    let name = given_name(cursor, EXPAND_HINT)?;
    let list = match cursor.peek(0) {
        "->" | ";" | ")" | "hint" => Expr { kind: ExprKind::Record, span: cursor.here() },
        _ => expression(cursor)?,
    };
    let Some(name) = name else {
        if cursor.peek(0) == "into" {
            return Err(Problem::new(&list.span, "the item needs a name", EXPAND_HINT));
        }
        return Ok(Operation::Expand { list, into: None });
    };
    cursor.require("into", EXPAND_HINT)?;
    cursor.definitions.define(&name, Definition::Local)?;
    Ok(Operation::Expand { list, into: Some((name, expression(cursor)?)) })
}

/// `expand unroll $.tags` is `expand i = $.tags into {$.*, tags: i}`.
fn unroll(cursor: &mut Cursor) -> Parsed<Operation> {
    let list = expression(cursor)?;
    let Some([PathStep::Field(field)]) = list.record_path() else {
        return Err(Problem::new(&list.span, "`unroll` takes a top-level field", EXPAND_HINT));
    };
    let part = |kind| Expr { kind, span: list.span.clone() };
    let item = Name { text: "item".into(), span: list.span.clone() };
    let into = part(ExprKind::Object(vec![
        Member::Spread(part(ExprKind::Record)),
        Member::Field(field.clone(), part(ExprKind::Name(item.text.clone()))),
    ]));
    Ok(Operation::Expand { list, into: Some((item, into)) })
}

fn group(cursor: &mut Cursor) -> Parsed<Operation> {
    let mut keys = Vec::new();
    if cursor.peek(0) != "into" {
        cursor.require("by", GROUP_HINT)?;
        keys = cursor.several("keys", |cursor| {
            Ok(Key { name: given_name(cursor, GROUP_HINT)?, expr: expression(cursor)? })
        })?;
    }
    cursor.require("into", GROUP_HINT)?;
    for name in keys.iter().filter_map(|key| key.name.as_ref()) {
        cursor.definitions.define(name, Definition::Local)?;
    }
    let into = expression(cursor)?;
    // Inside an aggregate, a key's name becomes a copy of the key.
    let named = keys.iter().filter_map(|key| Some((key.name.as_ref()?, Size::of(&key.expr))));
    let named = Vec::from_iter(named);
    let size = Size::with(&into, &|name| Some(named.iter().find(|it| it.0.text == name)?.1));
    cursor.definitions.copy(size.parts.saturating_sub(Size::of(&into).parts), &into.span)?;
    size.check_depth(&into.span).map(|()| Operation::Group { keys, into })
}

fn top(cursor: &mut Cursor) -> Parsed<Operation> {
    let count = count(cursor, SORT_HINT)?;
    let keys = (cursor.peek(0) == "by").then(|| sort_keys(cursor, true)).transpose()?;
    Ok(Operation::Top { count, keys: keys.unwrap_or_default() })
}

fn sort_keys(cursor: &mut Cursor, descends_by_default: bool) -> Parsed<Vec<SortKey>> {
    cursor.require("by", SORT_HINT)?;
    let has_brackets = cursor.eat("[");
    let keys = cursor.several("keys", |cursor| {
        let expr = expression(cursor)?;
        let is_descending = cursor.eat("desc") || !cursor.eat("asc") && descends_by_default;
        Ok(SortKey { expr, is_descending })
    })?;
    if matches!(cursor.peek(0), "ASC" | "DESC") {
        return Err(upper_case(cursor.peek(0), &cursor.here()));
    }
    if has_brackets {
        cursor.require("]", SORT_HINT)?;
    }
    Ok(keys)
}

fn udf(cursor: &mut Cursor) -> Parsed<Operation> {
    let has_parentheses = cursor.eat("(");
    let source = match cursor.definitions.get(cursor.peek(0)) {
        Some(Definition::Script(source)) => {
            cursor.definitions.copy(parts_in(source.text.len()), &cursor.here())?;
            cursor.word();
            source
        }
        _ => script(cursor)?,
    };
    if has_parentheses {
        cursor.require(")", UDF_HINT)?;
    }
    Ok(Operation::Udf(source))
}

pub(super) fn script(cursor: &mut Cursor) -> Parsed<Name> {
    let Some(token) = cursor.take(Kind::RawText) else {
        return cursor.quoted("JavaScript in quotes", UDF_HINT);
    };
    let text = &token.text[TRIPLE_QUOTE.len()..token.text.len() - TRIPLE_QUOTE.len()];
    Ok(Name { text: text.into(), span: token.span.clone() })
}

/// Parses the output at which [`flow`] has stopped.
pub(super) fn sink(cursor: &mut Cursor) -> Parsed<SinkSyntax> {
    let keyword = cursor.peek(0);
    cursor.eat(keyword);
    if keyword == "tostream" && cursor.peek(0) != "(" {
        return Ok(SinkSyntax::Stream(None));
    }
    let (make, example): (fn(Name) -> SinkSyntax, _) = match keyword {
        "tofeature" => (SinkSyntax::Feature, "name"),
        "tokey" => (SinkSyntax::Key, "name"),
        "write" => (SinkSyntax::Write, "file.jsonl"),
        "append" => (SinkSyntax::Append, "file.jsonl"),
        _ => (|topic| SinkSyntax::Stream(Some(topic)), "topic"),
    };
    let hint = format!("write `{keyword}(\"{example}\")`");
    cursor.require("(", &hint)?;
    if keyword == "tostream" && cursor.eat(")") {
        return Ok(SinkSyntax::Stream(None));
    }
    let name = cursor.quoted("a name in quotes", &hint)?;
    cursor.require(")", &hint).map(|()| make(name))
}
