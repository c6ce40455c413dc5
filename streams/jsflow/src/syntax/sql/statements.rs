//! A file of SQL: queries, and the streams and tables that it declares.

use roost_model::limits::MAX_NAME_BYTES;

use super::lower::{Table, lower};
use super::query::{Query, query};
use super::streams::stream;
use crate::diagnostic::Problem;
use crate::syntax::cursor::{Cursor, Parsed};
use crate::syntax::inputs::duration;
use crate::syntax::{FileSyntax, Name, StreamSyntax};

const TABLE_HINT: &str = "write `CREATE TABLE rooms FROM 'rooms.csv' EVERY 1 minute`";
const CREATE_HINT: &str = "write `CREATE STREAM name (...)`, `CREATE TABLE name FROM 'file'` or \
                           `CREATE QUERY name AS ...`";
/// Leaves room for a number, and for `ROWS_SUFFIX`.
const MAX_STEM_BYTES: usize = MAX_NAME_BYTES - 16;
const ROWS_SUFFIX: &str = ".rows";

/// A query without a name takes the file's `stem`.
pub(super) fn file(cursor: &mut Cursor, stem: &str, text: &str) -> Parsed<FileSyntax> {
    let (mut queries, mut streams, mut tables) = (Vec::new(), Vec::new(), Vec::new());
    let mut unnamed = 0;
    while !cursor.at_end() {
        if cursor.eat(";") {
            continue;
        }
        if !cursor.eat_keyword("CREATE") {
            unnamed += 1;
            let name = Name { text: default_name(stem, unnamed), span: cursor.here() };
            queries.push((name, query(cursor)?));
        } else if cursor.eat_keyword("STREAM") {
            streams.push(stream(cursor)?);
        } else if cursor.eat_keyword("TABLE") {
            let table = table(cursor, &tables)?;
            tables.push(table);
        } else if cursor.eat_keyword("QUERY") {
            let name = cursor.stream_name()?;
            cursor.require_keyword("AS", CREATE_HINT)?;
            queries.push((name, query(cursor)?));
        } else {
            return Err(cursor.expected("`STREAM`, `TABLE` or `QUERY`", CREATE_HINT));
        }
        if !cursor.at_end() {
            cursor.require(";", "end each statement with `;`, and join conditions with `AND`")?;
        }
    }
    let mut warnings = std::mem::take(&mut cursor.warnings);
    let tasks = queries.into_iter().map(|(name, query)| {
        let target = target_of(&name, &query, &streams);
        let declared = streams.iter().find(|it| it.name.text == target.text);
        lower(name, query, (target, declared), &tables, text, &mut warnings)
    });
    Ok(FileSyntax { tasks: tasks.collect::<Result<_, _>>()?, streams, warnings })
}

fn default_name(stem: &str, number: usize) -> String {
    let safe = stem.chars().map(|it| match it {
        '-' | '.' => it,
        _ if it.is_ascii_alphanumeric() => it,
        _ => '_',
    });
    let stem = String::from_iter(safe.take(MAX_STEM_BYTES));
    let stem = if stem.is_empty() { "query" } else { &stem };
    if number == 1 { stem.into() } else { format!("{stem}_{number}") }
}

/// A file is often named after a stream that it reads or declares, and the rows do not go there.
fn target_of(name: &Name, query: &Query, streams: &[StreamSyntax]) -> Name {
    let read = query.sources.iter().map(|it| &it.name).chain(&query.masters);
    let is_taken = read.chain(streams.iter().map(|it| &it.name)).any(|it| it.text == name.text);
    let text = format!("{}{}", name.text, if is_taken { ROWS_SUFFIX } else { "" });
    query.target.clone().unwrap_or(Name { text, span: name.span.clone() })
}

fn table(cursor: &mut Cursor, earlier: &[Table]) -> Parsed<Table> {
    let name = cursor.name("a table's name")?;
    if earlier.iter().any(|it| it.name == name.text) {
        return Err(Problem::new(&name.span, "two tables have this name", "rename one"));
    }
    cursor.require_keyword("FROM", TABLE_HINT)?;
    let path =
        cursor.string().ok_or_else(|| cursor.expected("a path in single quotes", TABLE_HINT))?;
    let interval_ms = cursor.eat_keyword("EVERY").then(|| duration(cursor, 1)).transpose()?;
    Ok(Table { name: name.text, path, interval_ms })
}
