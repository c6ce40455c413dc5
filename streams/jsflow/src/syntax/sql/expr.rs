//! The grammar of SQL's expressions, from the loosest operator to the tightest.
//!
//! A column is left as a name with a path, as only `FROM` says whose it is.

use super::calls::{builtin, call, like};
use crate::diagnostic::Problem;
use crate::syntax::cursor::{Cursor, Parsed};
use crate::syntax::expr::{list_of, number};
use crate::syntax::lexer::Kind;
use crate::syntax::precedence::{arithmetic, logic, operator_of};
use crate::syntax::size::Size;
use crate::syntax::{Expr, ExprKind, MAX_LISTED, Operator, PathStep};
use crate::value::Value;

const COMPARISONS: [(&str, Operator); 8] = [
    ("=", Operator::Equal),
    ("==", Operator::Equal),
    ("<>", Operator::NotEqual),
    ("!=", Operator::NotEqual),
    ("<", Operator::Less),
    ("<=", Operator::LessOrEqual),
    (">", Operator::Greater),
    (">=", Operator::GreaterOrEqual),
];
/// The largest value that may be written out more than once, so that nesting cannot blow up.
const MAX_COPIED_PARTS: usize = 100;
const CASE_HINT: &str = "write `CASE WHEN condition THEN a ELSE b END`";

pub(super) fn expression(cursor: &mut Cursor) -> Parsed {
    logic(cursor, predicate)
}

fn predicate(cursor: &mut Cursor) -> Parsed {
    let left = joined_text(cursor)?;
    let start = left.span.clone();
    let is_null_test = cursor.eat_keyword("IS");
    let is_negated = cursor.eat_keyword("NOT");
    let kind = if is_null_test {
        cursor.require_keyword("NULL", "write `x IS NULL` or `x IS NOT NULL`")?;
        ExprKind::IsNull(left.into())
    } else if cursor.eat_keyword("IN") {
        cursor.require("(", "write `x IN (1, 2)`")?;
        let kind = list_of(cursor.list(")", expression)?);
        binary(left, Operator::In, Expr { kind, span: cursor.since(&start) }).kind
    } else if cursor.eat_keyword("BETWEEN") {
        let low = binary(copy_of(&left)?, Operator::GreaterOrEqual, joined_text(cursor)?);
        cursor.require_keyword("AND", "write `x BETWEEN 1 AND 9`")?;
        binary(low, Operator::And, binary(left, Operator::LessOrEqual, joined_text(cursor)?)).kind
    } else if cursor.eat_keyword("LIKE") {
        like(cursor, left)?
    } else if is_negated {
        return Err(cursor.expected("`IN`, `BETWEEN` or `LIKE`", "to compare, write `<>`"));
    } else {
        return comparison(cursor, left);
    };
    Ok(Expr { kind, span: cursor.since(&start) }.negated_if(is_negated))
}

fn comparison(cursor: &mut Cursor, left: Expr) -> Parsed {
    let Some(operator) = operator_of(cursor, &COMPARISONS) else { return Ok(left) };
    if cursor.peek(0).starts_with('"') && cursor.peek(1) != "." {
        let hint = "a string goes in single quotes: 'text'";
        cursor.warnings.push(Problem::new(&cursor.here(), "this is the name of a column", hint));
    }
    let compared = binary(left, operator, joined_text(cursor)?);
    if compared.children().iter().any(|side| side.kind == ExprKind::literal(Value::Null)) {
        let (message, hint) = ("a comparison with NULL is never true", "write `x IS NULL`");
        cursor.warnings.push(Problem::new(&compared.span, message, hint));
    }
    if COMPARISONS.iter().any(|(text, _)| cursor.is_at(text)) {
        let hint = "write `a < b AND b < c`";
        return Err(Problem::new(&cursor.here(), "comparisons do not chain", hint));
    }
    Ok(compared)
}

/// `||` takes any value as its text.
fn joined_text(cursor: &mut Cursor) -> Parsed {
    let first = arithmetic(cursor, signed)?;
    let as_text = |it: Expr| Expr { span: it.span.clone(), kind: builtin("string", vec![it]) };
    let mut rest = Vec::new();
    while cursor.eat("||") {
        rest.push((Operator::Add, as_text(arithmetic(cursor, signed)?)));
    }
    Ok(if rest.is_empty() { first } else { Expr::chain(as_text(first), rest) })
}

fn signed(cursor: &mut Cursor) -> Parsed {
    let start = cursor.here();
    let kind = match cursor.eat("-") {
        true => ExprKind::Negate(cursor.nested(signed)?.into()),
        false => return path(cursor),
    };
    Ok(Expr { kind, span: cursor.since(&start) })
}

fn path(cursor: &mut Cursor) -> Parsed {
    let start = cursor.here();
    let base = Expr { kind: primary(cursor)?, span: cursor.since(&start) };
    let mut steps = Vec::new();
    loop {
        if cursor.peek(1) != "*" && cursor.eat(".") {
            let missing = cursor.expected("a column's name", "write `clicks.price`");
            steps.push(PathStep::Field(cursor.any_name().ok_or(missing)?.text));
        } else if cursor.eat("[") {
            steps.push(PathStep::Index(expression(cursor)?));
            cursor.require("]", "an array's first item is `tags[0]`")?;
        } else {
            return Ok(base.followed_by(steps, cursor.since(&start)));
        }
    }
}

fn primary(cursor: &mut Cursor) -> Parsed<ExprKind> {
    if let Some(token) = cursor.take(Kind::Number) {
        return Ok(ExprKind::literal(number(token)?));
    }
    if let Some(string) = cursor.string() {
        return Ok(ExprKind::literal(string.text.as_str()));
    }
    let constants = [("NULL", Value::Null), ("TRUE", true.into()), ("FALSE", false.into())];
    if let Some((_, value)) = constants.into_iter().find(|(word, _)| cursor.eat_keyword(word)) {
        return Ok(ExprKind::literal(value));
    }
    if cursor.eat_keyword("CASE") {
        return case(cursor);
    }
    if cursor.eat("(") {
        if cursor.is_at("SELECT") {
            let hint = "give it a stream of its own with `INSERT INTO`, and read that";
            return Err(Problem::new(&cursor.here(), "a query cannot hold another", hint));
        }
        let inner = expression(cursor)?;
        return cursor.require(")", "each `(` needs its `)`").map(|()| inner.kind);
    }
    let hint = "such as `clicks.price`, `10` or `'text'`; a column named like a keyword goes in \
                double quotes";
    let name = cursor.optional_name().ok_or_else(|| cursor.expected("a value", hint))?;
    if cursor.eat("(") { call(cursor, &name) } else { Ok(ExprKind::Name(name.text)) }
}

fn case(cursor: &mut Cursor) -> Parsed<ExprKind> {
    let subject = (!cursor.is_at("WHEN")).then(|| expression(cursor)).transpose()?;
    cursor.require_keyword("WHEN", CASE_HINT)?;
    let mut branches = Vec::new();
    loop {
        let mut condition = expression(cursor)?;
        if let Some(subject) = &subject {
            condition = binary(copy_of(subject)?, Operator::Equal, condition);
        }
        cursor.require_keyword("THEN", CASE_HINT)?;
        branches.push((condition, expression(cursor)?));
        if !cursor.eat_keyword("WHEN") {
            break;
        }
        if branches.len() == MAX_LISTED {
            let message = format!("there are over {MAX_LISTED} cases");
            return Err(Problem::new(&cursor.here(), message, "join a table instead"));
        }
    }
    let otherwise = match cursor.eat_keyword("ELSE") {
        true => expression(cursor)?,
        false => Expr { kind: ExprKind::literal(Value::Null), span: cursor.here() },
    };
    cursor.require_keyword("END", CASE_HINT)?;
    let chosen = branches.into_iter().rfold(otherwise, |otherwise, (condition, then)| Expr {
        span: condition.span.clone(),
        kind: ExprKind::If([condition, then, otherwise].into()),
    });
    Size::of(&chosen).check_depth(&chosen.span).map(|()| chosen.kind)
}

fn copy_of(expr: &Expr) -> Parsed {
    if Size::of(expr).parts > MAX_COPIED_PARTS {
        let message = "this value is too large to be compared several times";
        return Err(Problem::new(&expr.span, message, "write the comparisons out"));
    }
    Ok(expr.clone())
}

fn binary(left: Expr, operator: Operator, right: Expr) -> Expr {
    Expr::chain(left, vec![(operator, right)])
}
