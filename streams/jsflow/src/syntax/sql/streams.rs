//! `CREATE STREAM`.

use roost_streams_model::schema::{Column, ColumnType};

use crate::diagnostic::Problem;
use crate::syntax::cursor::{Cursor, Parsed};
use crate::syntax::lexer::Kind;
use crate::syntax::{StreamSyntax, suggestion};

const STREAM_HINT: &str = "write `CREATE STREAM alarm (message string NOT NULL, level integer)`";
const TYPES: [(ColumnType, &[&str]); 8] = [
    (ColumnType::String, &["string", "text", "varchar", "char"]),
    (ColumnType::Integer, &["integer", "int", "bigint", "smallint", "long"]),
    (ColumnType::Number, &["number", "double", "float", "real", "decimal", "numeric"]),
    (ColumnType::Boolean, &["boolean", "bool"]),
    (ColumnType::Timestamp, &["timestamp"]),
    (ColumnType::Array, &["array"]),
    (ColumnType::Object, &["object"]),
    (ColumnType::Json, &["json"]),
];

/// Parses a declaration after `CREATE STREAM`.
pub(super) fn stream(cursor: &mut Cursor) -> Parsed<StreamSyntax> {
    let name = cursor.stream_name()?;
    cursor.require("(", STREAM_HINT)?;
    let mut columns: Vec<Column> = Vec::new();
    cursor.several("columns", |cursor| {
        let name = cursor.any_name().ok_or_else(|| cursor.expected("a column", STREAM_HINT))?;
        if columns.iter().any(|it| it.name == name.text) {
            return Err(Problem::new(&name.span, "two columns have this name", "rename one"));
        }
        let (kind, is_required) = (column_type(cursor)?, cursor.eat_keyword("NOT"));
        if !cursor.eat_keyword("NULL") && is_required {
            return Err(cursor.expected("`NULL`", STREAM_HINT));
        }
        columns.push(Column { name: name.text, kind, is_required });
        Ok(())
    })?;
    cursor.require(")", STREAM_HINT).map(|()| StreamSyntax { name, columns })
}

pub(super) fn column_type(cursor: &mut Cursor) -> Parsed<ColumnType> {
    let known = TYPES.iter().find(|(_, names)| names.iter().any(|it| cursor.eat_keyword(it)));
    let Some((kind, _)) = known else {
        let names = TYPES.map(|(_, names)| names[0]);
        let hint = suggestion(cursor.peek(0), names.into_iter());
        let hint = hint.unwrap_or_else(|| format!("the types are {}", names.join(", ")));
        return Err(cursor.expected("a type", &hint));
    };
    cursor.eat_keyword("PRECISION");
    if cursor.peek(0) == "(" {
        let start = cursor.here();
        cursor.eat("(");
        cursor.list(")", |it| {
            it.take(Kind::Number).ok_or_else(|| it.expected("a size", "leave it out"))
        })?;
        let message = "a size is not enforced";
        cursor.warnings.push(Problem::new(&cursor.since(&start), message, "leave it out"));
    }
    Ok(*kind)
}
