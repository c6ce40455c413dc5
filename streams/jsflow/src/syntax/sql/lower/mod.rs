//! A query as a task: each source with its own filter, then joins from the left, then the columns.

mod columns;
mod scope;

use std::rc::Rc;

use self::scope::Scope;
use super::query::{Query, Source};
use crate::diagnostic::{Problem, Span};
use crate::syntax::{
    Expr, ExprKind, FlowSyntax, JoinSide, JoinSyntax, Name, Operation, Operator, SinkSyntax,
    SourceSyntax, Spanned, StreamSyntax, TaskSyntax, WindowSyntax, suggestion,
};

/// A `CREATE TABLE`.
pub(super) struct Table {
    pub name: String,
    pub path: Name,
    pub interval_ms: Option<i64>,
}

/// The conditions that are tested as one source comes in.
#[derive(Default)]
struct Predicates {
    /// These test the source's own records, before its window holds them.
    own: Vec<Expr>,
    join: Vec<Expr>,
    /// These test the rows after a left join, also those that had no match.
    after: Vec<Expr>,
}

pub(super) fn lower(
    name: Name,
    query: Query,
    (target, declared): (Name, Option<&StreamSyntax>),
    tables: &[Table],
    text: &str,
    warnings: &mut Vec<Problem>,
) -> Result<TaskSyntax, Problem> {
    let masters = masters_of(&query, tables, warnings)?;
    let mut scope = Scope::new(&query.sources, warnings)?;
    let row = columns::row(&query, &mut scope, declared, text)?;
    let predicates = sort_conditions(&query, &mut scope)?;
    let mut flow: Option<FlowSyntax> = None;
    for (index, (source, predicates)) in query.sources.iter().zip(predicates).enumerate() {
        let span = &source.name.span;
        let what = input(source, &masters, tables, query.delay_ms)?;
        let filter = all_of(predicates.own).map(|it| filter(scope.over_source(it)));
        let own = FlowSyntax { source: spanned(what, span), operations: Vec::from_iter(filter) };
        let Some(flow) = &mut flow else {
            flow = Some(own);
            continue;
        };
        let always = Expr { kind: ExprKind::literal(true), span: span.clone() };
        let join = JoinSyntax {
            left: JoinSide { name: None, is_preserved: source.is_left_join },
            right: JoinSide { name: Some(source.alias.clone()), is_preserved: false },
            right_flow: Rc::new(own),
            condition: scope.in_join(all_of(predicates.join).unwrap_or(always), index),
            into: scope.joined_row(index),
        };
        flow.operations.push(spanned(Operation::Join(join.into()), span));
        flow.operations.extend(all_of(predicates.after).map(|it| self::filter(scope.over_row(it))));
    }
    let mut flow = flow.expect("a query has a source");
    flow.operations.push(spanned(Operation::Transform(scope.over_row(row)), &query.select));
    let span = target.span.clone();
    Ok(TaskSyntax { name, masters, outputs: vec![(flow, SinkSyntax::Stream(Some(target)), span)] })
}

fn is_table(source: &Source, tables: &[Table]) -> bool {
    source.is_file || tables.iter().any(|table| table.name == source.name.text)
}

/// Without `MASTER`, every stream is one.
fn masters_of(
    query: &Query,
    tables: &[Table],
    warnings: &mut Vec<Problem>,
) -> Result<Vec<Name>, Problem> {
    let streams = Vec::from_iter(query.sources.iter().filter(|it| !is_table(it, tables)));
    if streams.is_empty() {
        let message = "this query reads no stream";
        return Err(Problem::new(&query.start, message, "add one to `FROM`, such as `clicks[1s]`"));
    }
    if query.masters.is_empty() {
        return Ok(streams.iter().map(|it| it.name.clone()).collect());
    }
    let topic_of = |master: &Name| {
        let by_name = streams.iter().find(|it| it.name.text == master.text);
        if let Some(stream) = by_name.or(streams.iter().find(|it| it.alias.text == master.text)) {
            return Ok(Name { text: stream.name.text.clone(), span: master.span.clone() });
        }
        if query.sources.iter().any(|it| [&it.name.text, &it.alias.text].contains(&&master.text)) {
            return Err(Problem::new(&master.span, "a table delivers nothing", "name a stream"));
        }
        let hint = suggestion(&master.text, streams.iter().map(|it| it.name.text.as_str()));
        warnings
            .extend(hint.map(|it| Problem::new(&master.span, "this stream is not in `FROM`", it)));
        Ok(master.clone())
    };
    query.masters.iter().map(topic_of).collect()
}

fn input(
    source: &Source,
    masters: &[Name],
    tables: &[Table],
    delay_ms: Option<i64>,
) -> Result<SourceSyntax, Problem> {
    let Source { name, range_ms, .. } = source;
    let refuse = |message: &str, hint: &str| Err(Problem::new(&name.span, message, hint));
    if is_table(source, tables) {
        let table = tables.iter().find(|table| table.name == name.text && !source.is_file);
        let (path, interval_ms) = table.map_or((name, None), |it| (&it.path, it.interval_ms));
        return match range_ms {
            Some(_) => refuse("a table has no window", "all of its records take part"),
            None => Ok(SourceSyntax::Read { path: path.clone(), interval_ms }),
        };
    }
    if range_ms.is_none() && masters.iter().all(|master| master.text != name.text) {
        let hint = format!(
            "write `{0}[1s]` for a stream; for a table, add `CREATE TABLE {0} FROM '{0}.csv';`",
            name.text
        );
        return refuse("this has no window, and is no declared table", &hint);
    }
    if source.is_left_join {
        let hint = "a match could still come after its row was returned; use `JOIN`";
        return refuse("only a table can follow `LEFT JOIN`", hint);
    }
    let window = WindowSyntax { lookback_ms: range_ms.or(Some(0)), delay_ms, ..Default::default() };
    Ok(SourceSyntax::Window { topic: name.clone(), window: window.into() })
}

/// Each part of a condition is tested as early as its columns allow.
fn sort_conditions(query: &Query, scope: &mut Scope) -> Result<Vec<Predicates>, Problem> {
    let mut predicates = Vec::from_iter(query.sources.iter().map(|_| Predicates::default()));
    let ons =
        query.sources.iter().enumerate().filter_map(|(at, it)| Some((Some(at), it.on.as_ref()?)));
    for (joined, condition) in ons.chain(query.condition.iter().map(|it| (None, it))) {
        let outer = joined.filter(|at| query.sources[*at].is_left_join);
        for part in condition.conjuncts() {
            let part = scope.resolve(part.clone())?;
            let read = scope.sources_in(&part);
            let last = read.last().copied().unwrap_or(0);
            if joined.is_some_and(|at| last > at) {
                let message = "this names a source that is joined later";
                return Err(Problem::new(&part.span, message, "move it to `WHERE`"));
            }
            match outer {
                Some(at) if read == [at] => &mut predicates[at].own,
                Some(at) => &mut predicates[at].join,
                None if query.sources[last].is_left_join => &mut predicates[last].after,
                None if read.len() <= 1 => &mut predicates[last].own,
                None => &mut predicates[last].join,
            }
            .push(part);
        }
    }
    Ok(predicates)
}

fn all_of(conditions: Vec<Expr>) -> Option<Expr> {
    let mut conditions = conditions.into_iter();
    let first = conditions.next()?;
    Some(Expr::chain(first, conditions.map(|it| (Operator::And, it)).collect()))
}

fn filter(condition: Expr) -> Spanned<Operation> {
    let span = condition.span.clone();
    spanned(Operation::Filter(condition), &span)
}

fn spanned<T>(what: T, span: &Span) -> Spanned<T> {
    Spanned { what, span: span.clone(), hints: Vec::new() }
}
