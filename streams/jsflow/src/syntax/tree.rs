//! The tree of an expression.

use std::convert::Infallible;

use crate::diagnostic::Span;
use crate::functions::Builtin;
use crate::value::Value;

#[derive(Clone, Debug)]
pub(crate) struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

/// Equal expressions say the same thing, wherever they stand.
impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind
    }
}

/// Paths and runs of operators are flat, so the parser's nesting limit bounds every recursion.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ExprKind {
    Literal(Constant),
    /// `$`
    Record,
    Path(Box<Expr>, Vec<PathStep>),
    Array(Vec<Expr>),
    Object(Vec<Member>),
    Not(Box<Expr>),
    Negate(Box<Expr>),
    IsNull(Box<Expr>),
    /// Operators of one precedence, applied from the left.
    Chain(Box<Expr>, Vec<(Operator, Expr)>),
    /// Condition, then, else.
    If(Box<[Expr; 3]>),
    Call(&'static Builtin, Vec<Expr>),
    /// An aggregate over an array's items. In a group's `into`, planning makes it a column.
    Aggregate(Aggregate, Box<Expr>),
    /// An aggregate from a definition: over an array's items, wherever it is put in.
    OfItems(Aggregate, Box<Expr>),
    /// A name that an operator gives. Planning replaces it.
    Name(String),
    /// Made by planning: the right side of a join, or the item of an `expand`.
    Other,
    /// Made by planning: one of a group's keys or aggregates.
    Column(usize),
}

/// A literal. Two are equal only if spelled alike, as `1` and `1.0` give different results.
#[derive(Clone, Debug)]
pub(crate) struct Constant(pub Value);

impl PartialEq for Constant {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 && self.0.to_string() == other.0.to_string()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum PathStep {
    Field(String),
    Index(Expr),
    /// `[*]`
    Each,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Member {
    Field(String, Expr),
    /// `x.*`
    Spread(Expr),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Aggregate {
    Count,
    DistinctCount,
    Sum,
    Min,
    Max,
    Avg,
    First,
    Last,
    Collect,
    Stddev,
    ApproxDistinct,
    ApproxQuantile { millionths: u32 },
    DecayedSum { half_life_ms: i64 },
}

pub(super) const AGGREGATES: [(&str, Aggregate); 13] = [
    ("count", Aggregate::Count),
    ("distinct_count", Aggregate::DistinctCount),
    ("sum", Aggregate::Sum),
    ("min", Aggregate::Min),
    ("max", Aggregate::Max),
    ("avg", Aggregate::Avg),
    ("first", Aggregate::First),
    ("last", Aggregate::Last),
    ("collect", Aggregate::Collect),
    ("stddev", Aggregate::Stddev),
    ("approx_distinct", Aggregate::ApproxDistinct),
    ("approx_quantile", Aggregate::ApproxQuantile { millionths: 0 }),
    ("decayed_sum", Aggregate::DecayedSum { half_life_ms: 0 }),
];

impl Aggregate {
    pub fn name(self) -> &'static str {
        let is_own = |function| std::mem::discriminant(function) == std::mem::discriminant(&self);
        AGGREGATES.iter().find(|(_, function)| is_own(function)).map_or("", |(name, _)| name)
    }

    /// Its name, and its second argument if it has one.
    pub fn label(self) -> String {
        match self {
            Self::ApproxQuantile { millionths } => format!("{} {millionths}", self.name()),
            Self::DecayedSum { half_life_ms } => format!("{} {half_life_ms}", self.name()),
            _ => self.name().into(),
        }
    }

    pub fn half_life_ms(self) -> Option<i64> {
        if let Self::DecayedSum { half_life_ms } = self { Some(half_life_ms) } else { None }
    }

    /// Whether a value can be taken out of its state again.
    pub fn is_invertible(self) -> bool {
        use Aggregate::{ApproxQuantile, Avg, Count, DecayedSum, Stddev, Sum};
        matches!(self, Count | Sum | Avg | Stddev | ApproxQuantile { .. } | DecayedSum { .. })
    }

    pub fn is_on_flink(self) -> bool {
        use Aggregate::{ApproxDistinct, ApproxQuantile, DecayedSum, Stddev};
        !matches!(self, Stddev | ApproxDistinct | ApproxQuantile { .. } | DecayedSum { .. })
    }
}

impl Member {
    /// A spread may give any field.
    pub fn may_give(&self, field: &str) -> bool {
        !matches!(self, Self::Field(name, _) if name != field)
    }
}

impl ExprKind {
    pub fn literal(value: impl Into<Value>) -> Self {
        Self::Literal(Constant(value.into()))
    }
}

impl Expr {
    pub fn children(&self) -> Vec<&Expr> {
        use ExprKind::*;
        match &self.kind {
            Literal(_) | Record | Other | Name(_) | Column(_) => Vec::new(),
            Not(inner)
            | Negate(inner)
            | IsNull(inner)
            | Aggregate(_, inner)
            | OfItems(_, inner) => vec![inner],
            Path(base, steps) => {
                let indexes = steps.iter().filter_map(|step| match step {
                    PathStep::Index(index) => Some(index),
                    _ => None,
                });
                [&**base].into_iter().chain(indexes).collect()
            }
            Array(items) | Call(_, items) => items.iter().collect(),
            Object(members) => {
                members.iter().map(|(Member::Field(_, expr) | Member::Spread(expr))| expr).collect()
            }
            Chain(first, rest) => [&**first].into_iter().chain(rest.iter().map(|r| &r.1)).collect(),
            If(parts) => parts.iter().collect(),
        }
    }

    /// Stops at the first child for which `visit` fails.
    pub fn change_children<E>(
        &mut self,
        mut visit: impl FnMut(&mut Expr) -> Result<(), E>,
    ) -> Result<(), E> {
        use ExprKind::*;
        match &mut self.kind {
            Literal(_) | Record | Other | Name(_) | Column(_) => Ok(()),
            Not(inner)
            | Negate(inner)
            | IsNull(inner)
            | Aggregate(_, inner)
            | OfItems(_, inner) => visit(inner),
            Path(base, steps) => {
                visit(base)?;
                steps.iter_mut().try_for_each(|step| match step {
                    PathStep::Index(index) => visit(index),
                    _ => Ok(()),
                })
            }
            Array(items) | Call(_, items) => items.iter_mut().try_for_each(visit),
            Object(members) => members
                .iter_mut()
                .try_for_each(|(Member::Field(_, expr) | Member::Spread(expr))| visit(expr)),
            Chain(first, rest) => {
                visit(first)?;
                rest.iter_mut().try_for_each(|(_, operand)| visit(operand))
            }
            If(parts) => parts.iter_mut().try_for_each(visit),
        }
    }

    pub fn for_each_child(&mut self, mut visit: impl FnMut(&mut Expr)) {
        let Ok(()) = self.change_children(|child| {
            visit(child);
            Ok::<_, Infallible>(())
        });
    }

    /// This expression or one inside it for which `is_wanted` holds.
    pub fn find(&self, is_wanted: &dyn Fn(&Expr) -> bool) -> Option<&Expr> {
        match is_wanted(self) {
            true => Some(self),
            false => self.children().into_iter().find_map(|child| child.find(is_wanted)),
        }
    }

    /// Replaces each name to which `meaning` gives one.
    pub fn bind(&mut self, meaning: &dyn Fn(&str) -> Option<ExprKind>) {
        match &self.kind {
            ExprKind::Name(name) => self.kind = meaning(name).unwrap_or_else(|| self.kind.clone()),
            _ => self.for_each_child(|child| child.bind(meaning)),
        }
    }

    pub fn chain(first: Expr, rest: Vec<(Operator, Expr)>) -> Expr {
        let Some((_, last)) = rest.last() else { return first };
        let span = first.span.start.min(last.span.start)..first.span.end.max(last.span.end);
        Expr { kind: ExprKind::Chain(first.into(), rest), span }
    }

    pub fn negated_if(self, is_negated: bool) -> Expr {
        let span = self.span.clone();
        if is_negated { Expr { kind: ExprKind::Not(self.into()), span } } else { self }
    }

    /// The conditions that `and` joins.
    pub fn conjuncts(&self) -> Vec<&Expr> {
        match &self.kind {
            ExprKind::Chain(_, rest) if matches!(rest.first(), Some((Operator::And, _))) => {
                self.children().into_iter().flat_map(Self::conjuncts).collect()
            }
            _ => vec![self],
        }
    }

    /// The steps of a path that starts at `$`.
    pub fn record_path(&self) -> Option<&[PathStep]> {
        match &self.kind {
            ExprKind::Record => Some(&[]),
            ExprKind::Path(base, steps) if base.kind == ExprKind::Record => Some(steps),
            _ => None,
        }
    }

    pub fn as_string_literal(&self) -> Option<&str> {
        if let ExprKind::Literal(constant) = &self.kind { constant.0.as_str() } else { None }
    }

    /// What it is called as a field that is given no name.
    pub fn last_name(&self) -> Option<&str> {
        match &self.kind {
            ExprKind::Name(name) => Some(name),
            ExprKind::Path(_, steps) => match steps.last()? {
                PathStep::Field(name) => Some(name),
                _ => None,
            },
            _ => None,
        }
    }

    /// This expression followed by `steps`, standing at `span`.
    pub fn followed_by(self, steps: Vec<PathStep>, span: Span) -> Expr {
        let kind = if steps.is_empty() { self.kind } else { ExprKind::Path(Box::new(self), steps) };
        Expr { kind, span }
    }
}
