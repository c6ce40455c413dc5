//! What a condition needs of single values, so that many conditions can be indexed.

use crate::eval::Formula;
use crate::functions::SuppliedFunction;
use crate::syntax::{self, Expr, ExprKind, Operator, PathStep};
use crate::value::Value;

/// The functions that are true only if their first argument has their second in it.
const SEARCHES: [&str; 3] = ["contains", "starts_with", "ends_with"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    pub subject: Subject,
    pub need: Need,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// Field names, from `$`.
    Field(Vec<String>),
    /// The text of an expression within the condition.
    Computed(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    OneOf(Vec<Value>),
    /// An array that has this item.
    Item(Value),
    /// An array that has this item, or a text that contains it.
    Part(Value),
    NotNull,
}

/// Finds a condition's requirements. It holds what the condition was parsed from.
pub(crate) struct Reader<'t>(pub &'t str, pub &'static [SuppliedFunction]);

impl Reader<'_> {
    pub fn requirements(&self, condition: &Expr) -> Vec<Requirement> {
        let (first, rest) = match &condition.kind {
            ExprKind::Chain(first, rest) => (&**first, rest),
            ExprKind::Call(function, arguments) if SEARCHES.contains(&function.name()) => {
                let [whole, part] = arguments.as_slice() else { return Vec::new() };
                return Vec::from_iter(
                    constant(part).and_then(|it| self.of(whole, Need::Part(it))),
                );
            }
            _ => return Vec::from_iter(self.of(condition, Need::OneOf(vec![true.into()]))),
        };
        let parts = || [first].into_iter().chain(rest.iter().map(|(_, part)| part));
        let all_are = |wanted| rest.iter().all(|(operator, _)| *operator == wanted);
        match rest.as_slice() {
            _ if all_are(Operator::And) => parts().flat_map(|it| self.requirements(it)).collect(),
            _ if all_are(Operator::Or) => Vec::from_iter(self.of_alternatives(parts())),
            [(operator, right)] => Vec::from_iter(self.of_comparison(first, *operator, right)),
            _ => Vec::new(),
        }
    }

    fn of_comparison(&self, left: &Expr, operator: Operator, right: &Expr) -> Option<Requirement> {
        match (constant(left), operator, constant(right)) {
            (_, Operator::Equal, Some(value)) => self.of(left, Need::OneOf(vec![value])),
            (Some(value), Operator::Equal, _) => self.of(right, Need::OneOf(vec![value])),
            (_, Operator::In, Some(Value::Array(items))) => {
                self.of(left, Need::OneOf(items.to_vec()))
            }
            (Some(value), Operator::In, _) => self.of(right, Need::Item(value)),
            // Every operator but `and` and `or` makes null of null.
            _ => {
                let subject = field(left).or_else(|| field(right))?;
                Some(Requirement { subject, need: Need::NotNull })
            }
        }
    }

    /// Merges the sides of an `or`, if each lists values of one and the same subject.
    fn of_alternatives<'e>(&self, parts: impl Iterator<Item = &'e Expr>) -> Option<Requirement> {
        let (mut subject, mut values) = (None, Vec::new());
        for part in parts {
            let own = self.requirements(part).into_iter().next()?;
            let Need::OneOf(own_values) = own.need else { return None };
            if *subject.get_or_insert_with(|| own.subject.clone()) != own.subject {
                return None;
            }
            values.extend(own_values);
        }
        Some(Requirement { subject: subject?, need: Need::OneOf(values) })
    }

    fn of(&self, expr: &Expr, need: Need) -> Option<Requirement> {
        Some(Requirement { subject: field(expr).or_else(|| self.computed(expr))?, need })
    }

    /// A span is meant for messages, and may leave out a bracket, so its text is checked.
    fn computed(&self, expr: &Expr) -> Option<Subject> {
        let text = self.0.get(expr.span.clone())?;
        let alone = syntax::parse_expression(text, self.1).and_then(Formula::checked).ok()?;
        (alone.tree == *expr).then(|| Subject::Computed(text.into()))
    }
}

fn field(expr: &Expr) -> Option<Subject> {
    let names = expr.record_path()?.iter().map(|step| match step {
        PathStep::Field(name) => Some(name.clone()),
        _ => None,
    });
    names.collect::<Option<_>>().map(Subject::Field)
}

fn constant(expr: &Expr) -> Option<Value> {
    match &expr.kind {
        ExprKind::Literal(constant) => Some(constant.0.clone()),
        ExprKind::Array(items) => items.iter().map(constant).collect(),
        _ => None,
    }
}
