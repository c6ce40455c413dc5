//! Splits a join's condition into keys to look up, and the rest.

use crate::diagnostic::Problem;
use crate::eval::Formula;
use crate::syntax::{Expr, ExprKind, JoinSide, JoinSyntax, MAX_LISTED, Operator};

/// A planned join. Its pairs are indexed by side: the left, `$`, and then the right.
#[derive(Debug)]
pub(crate) struct Joining {
    /// Each side's keys, over its own record as `$`.
    pub keys: [Vec<Formula>; 2],
    /// All must hold for a pair whose keys are equal.
    pub conditions: Vec<Formula>,
    pub preserves: [bool; 2],
    pub row: Formula,
    /// A join as stream gives up when it would hold more rows than this.
    pub max_rows: usize,
    /// The task keeps users apart, so a key is one user's, and may be left out if it is hot.
    pub is_per_user: bool,
}

impl Joining {
    pub(super) fn plan(syntax: &JoinSyntax, max_rows: usize) -> Result<Self, Problem> {
        let is_named =
            |side: &JoinSide, name: &str| side.name.as_ref().is_some_and(|own| own.text == name);
        if let Some(name) = syntax.right.name.as_ref().filter(|it| is_named(&syntax.left, &it.text))
        {
            let hint = format!("name one apart: `other in {}`", name.text);
            return Err(Problem::new(&name.span, "both sides of the join have this name", hint));
        }
        let bound = |expr: &Expr, right: ExprKind| {
            let mut expr = expr.clone();
            expr.bind(&|name| match is_named(&syntax.right, name) {
                true => Some(right.clone()),
                false => is_named(&syntax.left, name).then_some(ExprKind::Record),
            });
            expr
        };
        // Which sides it reads.
        let sides = |expr: &Expr| {
            let expr = bound(expr, ExprKind::Other);
            [ExprKind::Record, ExprKind::Other]
                .map(|side| expr.find(&|it| it.kind == side).is_some())
        };
        let (mut keys, mut conditions) = ([Vec::new(), Vec::new()], Vec::new());
        let parts = syntax.condition.conjuncts();
        if let Some(extra) = parts.get(MAX_LISTED) {
            let message = format!("there are over {MAX_LISTED} conditions");
            return Err(Problem::new(&extra.span, message, "move some of them to a `filter`"));
        }
        for part in parts {
            let pair = equality(part).and_then(|[a, b]| match (sides(a), sides(b)) {
                ([true, false], [false, true]) => Some([a, b]),
                ([false, true], [true, false]) => Some([b, a]),
                _ => None,
            });
            let Some(pair) = pair else {
                conditions.push(Formula::checked(bound(part, ExprKind::Other))?);
                continue;
            };
            for (keys, key) in keys.iter_mut().zip(pair) {
                keys.push(Formula::checked(bound(key, ExprKind::Record))?);
            }
        }
        let preserves = [syntax.left.is_preserved, syntax.right.is_preserved];
        let row = Formula::checked(bound(&syntax.into, ExprKind::Other))?;
        Ok(Self { keys, conditions, preserves, row, max_rows, is_per_user: false })
    }
}

fn equality(expr: &Expr) -> Option<[&Expr; 2]> {
    match &expr.kind {
        ExprKind::Chain(left, rest) => match rest.as_slice() {
            [(Operator::Equal, right)] => Some([left, right]),
            _ => None,
        },
        _ => None,
    }
}
