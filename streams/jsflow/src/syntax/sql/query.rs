//! The grammar of one query.

use super::calls::NO_GROUPS_HINT;
use super::expr::expression;
use crate::diagnostic::{Problem, Span};
use crate::syntax::cursor::{Cursor, Parsed};
use crate::syntax::inputs::duration;
use crate::syntax::{Expr, Name};

const MAX_SOURCES: usize = 16;
const QUERY_HINT: &str = "write `MASTER a SELECT a.x, b.y FROM a[1s], b[1s] WHERE a.x > 1;`";
const WINDOW_HINT: &str = "a window is written `[1s]`, `[5 minutes]` or `[now]`";
const UNSUPPORTED: [(&str, &str); 6] = [
    ("GROUP", NO_GROUPS_HINT),
    ("HAVING", NO_GROUPS_HINT),
    ("ORDER", "rows come in the order of their events; JsFlow has `sort`"),
    ("LIMIT", "JsFlow has `top`"),
    ("UNION", "let two queries `INSERT INTO` one stream"),
    ("DISTINCT", "each combination of records is returned once; JsFlow has `group`"),
];

pub(super) struct Query {
    /// The span of the query's first word.
    pub start: Span,
    pub target: Option<Name>,
    pub masters: Vec<Name>,
    pub select: Span,
    pub columns: Vec<Selected>,
    pub sources: Vec<Source>,
    pub condition: Option<Expr>,
    pub delay_ms: Option<i64>,
}

pub(super) enum Selected {
    /// `*`, or `alias.*`
    All(Option<Name>, Span),
    Value(Expr, Option<Name>),
}

pub(super) struct Source {
    pub name: Name,
    /// Whether the name is a path in single quotes.
    pub is_file: bool,
    pub range_ms: Option<i64>,
    pub alias: Name,
    pub is_left_join: bool,
    pub on: Option<Expr>,
}

pub(super) fn query(cursor: &mut Cursor) -> Parsed<Query> {
    let start = cursor.here();
    let (mut target, mut masters) = (None, Vec::new());
    loop {
        if target.is_none() && cursor.eat_keyword("INSERT") {
            cursor.require_keyword("INTO", "write `INSERT INTO stream SELECT ...`")?;
            target = Some(cursor.stream_name()?);
        } else if masters.is_empty() && cursor.eat_keyword("MASTER") {
            masters = cursor.several("masters", Cursor::stream_name)?;
        } else {
            break;
        }
    }
    let select = cursor.here();
    let hint = if cursor.peek(0) == "(" { "name each column with `AS`" } else { QUERY_HINT };
    cursor.require_keyword("SELECT", hint)?;
    refuse_unsupported(cursor)?;
    let columns = cursor.several("columns", selected)?;
    cursor.require_keyword("FROM", "put a comma between columns, and `FROM` after the last")?;
    let sources = sources(cursor)?;
    let condition = cursor.eat_keyword("WHERE").then(|| expression(cursor)).transpose()?;
    let delay_ms = cursor.eat_keyword("DELAY").then(|| duration(cursor, 0)).transpose()?;
    refuse_unsupported(cursor)?;
    Ok(Query { start, target, masters, select, columns, sources, condition, delay_ms })
}

fn refuse_unsupported(cursor: &Cursor) -> Parsed<()> {
    UNSUPPORTED.iter().find(|(word, _)| cursor.is_at(word)).map_or(Ok(()), |(word, hint)| {
        Err(Problem::new(&cursor.here(), format!("a query has no `{word}`"), *hint))
    })
}

fn selected(cursor: &mut Cursor) -> Parsed<Selected> {
    let start = cursor.here();
    let of = ((cursor.peek(1), cursor.peek(2)) == (".", "*")).then(|| cursor.any_name()).flatten();
    if (of.is_none() || cursor.eat(".")) && cursor.eat("*") {
        return Ok(Selected::All(of, cursor.since(&start)));
    }
    Ok(Selected::Value(expression(cursor)?, alias(cursor)?))
}

fn alias(cursor: &mut Cursor) -> Parsed<Option<Name>> {
    let starts_delay = cursor.is_at("DELAY") && cursor.peek(1).starts_with(char::is_numeric);
    match cursor.eat_keyword("AS") {
        true => cursor.name("a name").map(Some),
        false => Ok(if starts_delay { None } else { cursor.optional_name() }),
    }
}

fn sources(cursor: &mut Cursor) -> Parsed<Vec<Source>> {
    let mut sources = vec![source(cursor)?];
    loop {
        let start = cursor.here();
        if ["RIGHT", "FULL", "NATURAL"].iter().any(|word| cursor.is_at(word)) {
            let hint = "a query has `JOIN`, `CROSS JOIN`, and `LEFT JOIN` with a table";
            return Err(Problem::new(&start, "this kind of join is not supported", hint));
        }
        let kind = ["CROSS", "INNER", "LEFT"].into_iter().find(|word| cursor.eat_keyword(word));
        let is_left_join = kind == Some("LEFT");
        let _ = is_left_join && cursor.eat_keyword("OUTER");
        let is_join = kind.is_some() || cursor.is_at("JOIN");
        if is_join {
            cursor.require_keyword("JOIN", "write `JOIN rooms ON rooms.id = a.room`")?;
        } else if !cursor.eat(",") {
            return Ok(sources);
        }
        if sources.len() == MAX_SOURCES {
            let message = format!("a query has at most {MAX_SOURCES} streams and tables");
            return Err(Problem::new(&start, message, "split it, with a stream between"));
        }
        let mut joined = Source { is_left_join, ..source(cursor)? };
        if is_join && kind != Some("CROSS") {
            cursor
                .require_keyword("ON", "write `ON a.id = b.id`, or `CROSS JOIN` for all pairs")?;
            joined.on = Some(expression(cursor)?);
        }
        sources.push(joined);
    }
}

fn source(cursor: &mut Cursor) -> Parsed<Source> {
    let file = cursor.string();
    let is_file = file.is_some();
    let name = file.map_or_else(|| cursor.stream_name(), Ok)?;
    let (early, alias) = (window(cursor)?, alias(cursor)?);
    let range_ms = if early.is_some() { early } else { window(cursor)? };
    if is_file && alias.is_none() {
        return Err(cursor.expected("a name for this file", "write `'rooms.csv' AS rooms`"));
    }
    let alias = alias.unwrap_or_else(|| name.clone());
    Ok(Source { name, is_file, range_ms, alias, is_left_join: false, on: None })
}

fn window(cursor: &mut Cursor) -> Parsed<Option<i64>> {
    if !cursor.eat("[") {
        return Ok(None);
    }
    cursor.eat_keyword("RANGE");
    let range_ms = match cursor.eat_keyword("NOW") {
        true => 0,
        false if cursor.is_at_word() => return Err(cursor.expected("a duration", WINDOW_HINT)),
        false => duration(cursor, 0)?,
    };
    cursor.require("]", WINDOW_HINT).map(|()| Some(range_ms))
}
