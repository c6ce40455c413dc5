//! The levels of operators that JsFlow and SQL have in common.

use super::cursor::{Cursor, Parsed};
use super::size::Size;
use super::tree::{Expr, ExprKind, Operator};

type Rule = fn(&mut Cursor) -> Parsed;

/// Parses a whole expression: `predicate`s that are joined by `or`, `and` and `not`.
pub(super) fn logic(cursor: &mut Cursor, predicate: Rule) -> Parsed {
    let negated = |cursor: &mut Cursor| negation(cursor, predicate);
    let conjunction = |cursor: &mut Cursor| chain(cursor, &[("and", Operator::And)], &negated);
    let expr = cursor.nested(|cursor| chain(cursor, &[("or", Operator::Or)], &conjunction))?;
    Size::of(&expr).check_depth(&expr.span).map(|()| expr)
}

fn negation(cursor: &mut Cursor, predicate: Rule) -> Parsed {
    let start = cursor.here();
    if !cursor.eat_keyword("not") {
        return predicate(cursor);
    }
    let kind = ExprKind::Not(cursor.nested(|cursor| negation(cursor, predicate))?.into());
    Ok(Expr { kind, span: cursor.since(&start) })
}

/// Parses a sum of products of `operand`s.
pub(super) fn arithmetic(cursor: &mut Cursor, operand: Rule) -> Parsed {
    let factors = [("*", Operator::Multiply), ("/", Operator::Divide), ("%", Operator::Remainder)];
    let product = |cursor: &mut Cursor| chain(cursor, &factors, &operand);
    chain(cursor, &[("+", Operator::Add), ("-", Operator::Subtract)], &product)
}

pub(super) fn operator_of(cursor: &mut Cursor, operators: &[(&str, Operator)]) -> Option<Operator> {
    operators.iter().find(|(text, _)| cursor.eat_keyword(text)).map(|(_, operator)| *operator)
}

fn chain(
    cursor: &mut Cursor,
    operators: &[(&str, Operator)],
    operand: &dyn Fn(&mut Cursor) -> Parsed,
) -> Parsed {
    let first = operand(cursor)?;
    let mut rest = Vec::new();
    while let Some(operator) = operator_of(cursor, operators) {
        rest.push((operator, operand(cursor)?));
    }
    if rest.is_empty() {
        return Ok(first);
    }
    Ok(Expr { span: cursor.since(&first.span), kind: ExprKind::Chain(Box::new(first), rest) })
}
