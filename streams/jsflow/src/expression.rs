//! An expression on its own, such as a campaign's `when`.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::diagnostic::Diagnostic;
use crate::eval::Formula;
use crate::fault::Fault;
use crate::requirement::{Reader, Requirement};
use crate::syntax::{self, Expr, PathStep};
use crate::value::Value;

#[derive(Clone, Debug)]
pub struct Expression {
    formula: Arc<Formula>,
    text: Arc<str>,
}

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
        let formula = syntax::parse_expression(text).and_then(Formula::checked);
        Ok(Self {
            formula: formula.map_err(|problem| problem.in_file(origin, text))?.into(),
            text: text.into(),
        })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn value(&self, record: &Value) -> Result<Value, Fault> {
        self.formula.of(record)
    }

    /// Some of what a record needs for the expression to hold. They are for an index to skip it by.
    pub fn requirements(&self) -> Vec<Requirement> {
        Reader(&self.text).requirements(&self.formula.tree)
    }

    /// Which parts of `$.field` the expression can touch.
    pub fn reads(&self, field: &str) -> Reads {
        let mut parts = BTreeSet::new();
        match collect_parts(&self.formula.tree, field, &mut parts) {
            None => Reads::Everything,
            Some(()) if parts.is_empty() => Reads::Nothing,
            Some(()) => Reads::Fields(parts.into_iter().collect()),
        }
    }
}

/// Adds the parts of `field` that `expr` reads. Returns `None` if they cannot be listed.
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
