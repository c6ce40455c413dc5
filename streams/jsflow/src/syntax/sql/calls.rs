//! SQL's functions are JsFlow's. `LIKE` and `CAST` become calls of them.

use roost_streams_model::schema::ColumnType;

use super::expr::expression;
use super::streams::column_type;
use crate::diagnostic::Problem;
use crate::functions;
use crate::syntax::calls::{checked_call, is_aggregate};
use crate::syntax::cursor::{Cursor, Parsed};
use crate::syntax::{Expr, ExprKind, Name, suggestion};

pub(super) const NO_GROUPS_HINT: &str =
    "a query returns combinations of records; to count or sum, use a JsFlow `group`, or a worker";

/// Parses a call after its `(`.
pub(super) fn call(cursor: &mut Cursor, name: &Name) -> Parsed<ExprKind> {
    let lower = name.text.to_lowercase();
    if lower == "cast" {
        return cast(cursor);
    }
    if is_aggregate(&lower) {
        return Err(Problem::new(&name.span, "a query has no aggregates", NO_GROUPS_HINT));
    }
    let Some(function) = functions::all().find(|it| it.name() == lower) else {
        let hint = suggestion(&lower, functions::all().map(|it| -> &str { it.name() }));
        let hint = hint.unwrap_or_else(|| "the functions are those of JsFlow".into());
        return Err(Problem::new(&name.span, format!("unknown function `{}`", name.text), hint));
    };
    let arguments = cursor.list(")", expression)?;
    checked_call(cursor, function, &name.span, arguments)
}

/// Parses the pattern after `LIKE`.
pub(super) fn like(cursor: &mut Cursor, text: Expr) -> Parsed<ExprKind> {
    let missing = cursor.expected("a pattern in single quotes", "write `url LIKE '/shop/%'`");
    let Name { text: pattern, span } = cursor.string().ok_or(missing)?;
    let (mut regex, mut characters) = (String::from("(?s)^"), pattern.chars());
    while let Some(character) = characters.next() {
        regex += &match character {
            '%' => ".*".into(),
            '_' => ".".into(),
            '\\' => regex_lite::escape(&characters.next().unwrap_or('\\').to_string()),
            other => regex_lite::escape(&other.to_string()),
        };
    }
    let regex = Expr { kind: ExprKind::literal((regex + "$").as_str()), span: span.clone() };
    checked_call(cursor, named("matches"), &span, vec![text, regex])
}

fn cast(cursor: &mut Cursor) -> Parsed<ExprKind> {
    let hint = "write `CAST(x AS string)`, `integer`, `number` or `timestamp`";
    let value = expression(cursor)?;
    cursor.require_keyword("AS", hint)?;
    let span = cursor.here();
    let kind = match column_type(cursor)? {
        ColumnType::String => builtin("string", vec![value]),
        ColumnType::Number => builtin("number", vec![value]),
        ColumnType::Timestamp => builtin("time", vec![value]),
        ColumnType::Integer => {
            builtin("round", vec![Expr { kind: builtin("number", vec![value]), span }])
        }
        other => return Err(Problem::new(&span, format!("nothing is cast to {other}"), hint)),
    };
    cursor.require(")", hint).map(|()| kind)
}

pub(super) fn builtin(name: &str, arguments: Vec<Expr>) -> ExprKind {
    ExprKind::Call(named(name), arguments)
}

fn named(name: &str) -> &'static functions::Builtin {
    functions::all().find(|it| it.name() == name).expect("it is a built-in function")
}
