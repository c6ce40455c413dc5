//! The row that `SELECT` makes, and the names of its columns.

use super::scope::Scope;
use crate::diagnostic::Problem;
use crate::syntax::sql::query::{Query, Selected};
use crate::syntax::{Expr, ExprKind, Member, StreamSyntax, suggestion};

pub(super) fn row(
    query: &Query,
    scope: &mut Scope,
    declared: Option<&StreamSyntax>,
    text: &str,
) -> Result<Expr, Problem> {
    let short_names = Vec::from_iter(query.columns.iter().map(|column| match column {
        Selected::Value(_, Some(alias)) => Some(alias.text.as_str()),
        Selected::Value(value, None) => value.last_name(),
        Selected::All(..) => None,
    }));
    let mut members = Vec::new();
    for (column, short) in query.columns.iter().zip(&short_names) {
        match column {
            Selected::All(None, _) if query.sources.len() > 1 => {
                for alias in query.sources.iter().map(|source| &source.alias) {
                    members.push(Member::Field(alias.text.clone(), scope.record_of(alias)?));
                }
            }
            Selected::All(of, span) => {
                let record = scope.record_of(of.as_ref().unwrap_or(&query.sources[0].alias))?;
                members.push(Member::Spread(Expr { span: span.clone(), ..record }));
            }
            Selected::Value(value, alias) => {
                let is_shared = short_names.iter().filter(|other| *other == short).count() > 1;
                let name = short.filter(|_| alias.is_some() || !is_shared);
                let name = name.unwrap_or(&text[value.span.clone()]);
                if members.iter().any(|it| matches!(it, Member::Field(own, _) if own == name)) {
                    let span = alias.as_ref().map_or(&value.span, |alias| &alias.span);
                    let message = "two columns have this name";
                    return Err(Problem::new(span, message, "rename one with `AS`"));
                }
                members.push(Member::Field(name.into(), scope.resolve(value.clone())?));
            }
        }
    }
    declared.map_or(Ok(()), |stream| check_names(&members, stream, query))?;
    Ok(Expr { kind: ExprKind::Object(members), span: query.select.clone() })
}

/// What the text shows of a misfit. Types show only as rows are sent.
fn check_names(members: &[Member], stream: &StreamSyntax, query: &Query) -> Result<(), Problem> {
    let (topic, names) = (&stream.name.text, || stream.columns.iter().map(|it| it.name.as_str()));
    for member in members {
        if let Member::Field(name, value) = member
            && !roost_streams_model::schema::is_own_field(name)
            && names().all(|own| own != name)
        {
            let hint = suggestion(name, names()).unwrap_or_else(|| {
                format!("name it with `AS`; the columns are {}", Vec::from_iter(names()).join(", "))
            });
            let message = format!("the stream {topic} has no column `{name}`");
            return Err(Problem::new(&value.span, message, hint));
        }
    }
    let may_have = |name: &str| name == "ts" || members.iter().any(|it| it.may_give(name));
    let missing = stream.columns.iter().find(|it| it.is_required && !may_have(&it.name));
    missing.map_or(Ok(()), |column| {
        let message = format!("the stream {topic} needs a column `{}`", column.name);
        Err(Problem::new(&query.select, message, "select it, or declare it without `NOT NULL`"))
    })
}
