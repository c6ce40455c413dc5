//! An expression on its own, such as a campaign's `when`.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::diagnostic::{Diagnostic, Problem};
use crate::eval::Scope;
use crate::syntax::{self, Expr, ExprKind, PathStep};

#[derive(Clone, Debug)]
pub struct Expression(Expr);

/// The parts of one top-level field that an expression can touch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reads {
    Nothing,
    /// Only these fields of it; sorted, each once.
    Fields(Vec<String>),
    Everything,
}

impl Expression {
    /// `origin` stands where a file's name would in a message.
    pub fn parse(origin: &str, text: &str) -> Result<Self, Diagnostic> {
        syntax::parse_expression(text)
            .and_then(|expr| check_record_wise(&expr).map(|()| Self(expr)))
            .map_err(|problem| problem.in_file(origin, text))
    }

    /// True only if the value is `true`: null and errors are false.
    pub fn holds(&self, record: &Value) -> bool {
        Scope::of_record(record).truth(&self.0) == Ok(Some(true))
    }

    /// Which parts of `$.field` the expression can touch.
    pub fn reads(&self, field: &str) -> Reads {
        let mut parts = BTreeSet::new();
        match collect_parts(&self.0, field, &mut parts) {
            None => Reads::Everything,
            Some(()) if parts.is_empty() => Reads::Nothing,
            Some(()) => Reads::Fields(parts.into_iter().collect()),
        }
    }
}

/// `None` if the parts cannot be listed.
fn collect_parts(expr: &Expr, field: &str, parts: &mut BTreeSet<String>) -> Option<()> {
    let path = expr.record_path();
    match path {
        None => {}
        Some([PathStep::Field(top), ..]) if top != field => {}
        Some([PathStep::Field(_), PathStep::Field(part), ..]) => drop(parts.insert(part.clone())),
        Some(_) => return None,
    }
    // A path's first child is the `$` that was just accounted for.
    let mut children = expr.children().into_iter().skip(usize::from(path.is_some()));
    children.try_for_each(|child| collect_parts(child, field, parts))
}

/// Refuses what has a meaning only in a group's `into`.
pub(crate) fn check_record_wise(expr: &Expr) -> Result<(), Problem> {
    match &expr.kind {
        ExprKind::Name(name) => Err(Problem::new(
            &expr.span,
            format!("unknown name `{name}`"),
            format!("a field is written `$.{name}`, and a string `\"{name}\"`"),
        )),
        ExprKind::Aggregate(..) => Err(Problem::new(
            &expr.span,
            "an aggregate is not allowed here",
            "aggregates go after `group by ... into`, and not inside one another",
        )),
        _ => expr.children().into_iter().try_for_each(check_record_wise),
    }
}
