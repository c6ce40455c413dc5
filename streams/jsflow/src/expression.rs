//! An expression on its own, such as a campaign's `when`.

use std::collections::BTreeSet;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_128;

use crate::diagnostic::Diagnostic;
use crate::eval::Formula;
use crate::fault::Fault;
use crate::functions::{Argument, SuppliedFunction, Supplier};
use crate::requirement::{Reader, Requirement};
use crate::syntax::{self, Expr, ExprKind, Member, Operator, PathStep};
use crate::value::Value;

#[derive(Clone, Debug)]
pub struct Expression {
    formula: Arc<Formula>,
    text: Arc<str>,
    supplied: &'static [SuppliedFunction],
}

/// The parts of one top-level field that an expression can touch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reads {
    Nothing,
    /// Only these fields of it; sorted, each once.
    Fields(Vec<String>),
    Everything,
}

impl Expression {
    /// `origin` stands where a file's name would in a message.
    pub fn parse(origin: &str, text: &str) -> Result<Self, Diagnostic> {
        Self::parse_with(origin, text, &[])
    }

    /// As [`parse`](Self::parse), for an expression that may also call these functions.
    pub fn parse_with(
        origin: &str,
        text: &str,
        supplied: &'static [SuppliedFunction],
    ) -> Result<Self, Diagnostic> {
        let formula = syntax::parse_expression(text, supplied).and_then(Formula::checked);
        Ok(Self {
            formula: formula.map_err(|problem| problem.in_file(origin, text))?.into(),
            text: text.into(),
            supplied,
        })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn value(&self, record: &Value) -> Result<Value, Fault> {
        self.formula.of(record)
    }

    pub fn value_with(&self, record: &Value, supplier: &dyn Supplier) -> Result<Value, Fault> {
        self.formula.value_with(record, supplier)
    }

    /// The name and the arguments of each call of a supplied function.
    pub fn supplied_calls(&self) -> Vec<(&'static str, Vec<Argument>)> {
        let calls = self.parts().filter_map(|expr| match &expr.kind {
            ExprKind::Call(function, arguments) if function.is_supplied() => {
                Some((function.name(), arguments.iter().map(argument_of).collect()))
            }
            _ => None,
        });
        calls.collect()
    }

    /// For a product such as `2 * X / 10`: its constant factor, if that is above zero, and an id of
    /// the rest, which is equal for all that spell it alike.
    pub fn as_multiple(&self) -> Option<(f64, u128)> {
        let tree = &self.formula.tree;
        let (first, others) = match &tree.kind {
            ExprKind::Chain(first, others) => (&**first, &others[..]),
            _ => (tree, &[][..]),
        };
        let (mut factor, mut rest) = (1.0, Vec::new());
        for (operator, operand) in
            [(Operator::Multiply, first)].into_iter().chain(others.iter().map(|it| (it.0, &it.1)))
        {
            let constant =
                if let ExprKind::Literal(it) = &operand.kind { it.0.as_f64() } else { None };
            match (operator, constant) {
                (Operator::Multiply, Some(constant)) => factor *= constant,
                (Operator::Divide, Some(constant)) => factor /= constant,
                (Operator::Multiply | Operator::Divide, None) => {
                    rest.push(format!("{operator:?}{}", syntax::to_json(operand)));
                }
                _ => return None,
            }
        }
        (factor.is_normal() && factor > 0.0).then(|| (factor, xxh3_128(rest.concat().as_bytes())))
    }

    /// The top-level fields that it names.
    pub fn fields(&self) -> BTreeSet<&str> {
        let firsts = self.parts().filter_map(|expr| match expr.record_path()?.first()? {
            PathStep::Field(name) => Some(name.as_str()),
            _ => None,
        });
        firsts.collect()
    }

    fn parts(&self) -> impl Iterator<Item = &Expr> {
        let mut left = vec![&self.formula.tree];
        std::iter::from_fn(move || {
            left.pop().inspect(|it| left.extend(it.children().into_iter().rev()))
        })
    }

    /// Some of what a record needs for the expression to hold. They are for an index to skip it by.
    pub fn requirements(&self) -> Vec<Requirement> {
        Reader(&self.text, self.supplied).requirements(&self.formula.tree)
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

fn argument_of(expr: &Expr) -> Argument {
    let name_of = |member: &Member| match member {
        Member::Field(name, _) => Some(name.clone()),
        Member::Spread(_) => None,
    };
    let known = match &expr.kind {
        ExprKind::Object(members) => {
            members.iter().map(name_of).collect::<Option<_>>().map(Argument::Object)
        }
        _ => expr.as_string_literal().map(|text| Argument::Text(text.into())),
    };
    known.unwrap_or(Argument::Unknown)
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
