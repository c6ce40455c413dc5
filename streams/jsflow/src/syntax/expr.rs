//! The grammar of expressions, from the loosest operator to the tightest.

use super::calls::{call, named_value};
use super::cursor::{Cursor, Parsed};
use super::lexer::{Kind, Token, is_keyword, unquote};
use super::object::object;
use super::precedence::{arithmetic, logic, operator_of};
use super::tree::{Constant, Expr, ExprKind, Operator, PathStep};
use crate::diagnostic::Problem;
use crate::value::Value;

const COMPARISONS: [(&str, Operator); 7] = [
    ("==", Operator::Equal),
    ("!=", Operator::NotEqual),
    ("<", Operator::Less),
    ("<=", Operator::LessOrEqual),
    (">", Operator::Greater),
    (">=", Operator::GreaterOrEqual),
    ("in", Operator::In),
];
const LIST_HINT: &str = "a list is written `[1, 2]`, and a choice `if (condition) a else b`";
const INNER_FLOW_HINT: &str = "close the `(` first, as `->` cannot stand inside a value; for an \
                               array's items, write `expand i = $.items into {$.id, i.sku}`";
const SLICE_HINT: &str = "write `slice($.tags, 0, 2)`, which stops before the item at 2";
const IF_HINT: &str = "write `if (condition) a else b`";

pub(super) fn expression(cursor: &mut Cursor) -> Parsed {
    logic(cursor, comparison)
}

fn comparison(cursor: &mut Cursor) -> Parsed {
    let left = arithmetic(cursor, prefixed)?;
    match (cursor.peek(0), cursor.peek(1)) {
        ("=", _) => return Err(Problem::new(&cursor.here(), "`=` does not compare", "write `==`")),
        ("<", ">") => {
            return Err(Problem::new(&cursor.here(), "`<>` does not compare", "write `!=`"));
        }
        ("is" | "IS", _) => return null_test(cursor, left),
        _ => {}
    }
    let negated = cursor.peek(1) == "in" && cursor.eat("not");
    let Some(operator) = operator_of(cursor, &COMPARISONS) else { return Ok(left) };
    let right = arithmetic(cursor, prefixed)?;
    let span = cursor.since(&left.span);
    if [&left, &right].iter().any(|side| side.kind == ExprKind::literal(Value::Null)) {
        let hint = "write `isnull(x)` or `not isnull(x)`";
        cursor.warnings.push(Problem::new(&span, "a comparison with null is never true", hint));
    }
    if COMPARISONS.iter().any(|(text, _)| *text == cursor.peek(0)) {
        let hint = "write `a < b and b < c`";
        return Err(Problem::new(&cursor.here(), "comparisons do not chain", hint));
    }
    let kind = ExprKind::Chain(Box::new(left), vec![(operator, right)]);
    Ok(Expr { kind, span }.negated_if(negated))
}

/// SQL's `is null` and `is not null`.
fn null_test(cursor: &mut Cursor, tested: Expr) -> Parsed {
    let hint = "write `x is null` or `x is not null`";
    cursor.require("is", hint)?;
    let is_negated = cursor.eat("not");
    cursor.require("null", hint)?;
    let span = cursor.since(&tested.span);
    Ok(Expr { kind: ExprKind::IsNull(Box::new(tested)), span }.negated_if(is_negated))
}

fn prefixed(cursor: &mut Cursor) -> Parsed {
    let start = cursor.here();
    let wrap = if cursor.eat("-") {
        ExprKind::Negate
    } else if cursor.eat("isnull") {
        ExprKind::IsNull
    } else {
        return path(cursor);
    };
    let kind = wrap(Box::new(cursor.nested(prefixed)?));
    Ok(Expr { kind, span: cursor.since(&start) })
}

fn path(cursor: &mut Cursor) -> Parsed {
    let start = cursor.here();
    let base = Expr { kind: primary(cursor)?, span: cursor.since(&start) };
    let mut steps = Vec::new();
    loop {
        if cursor.peek(1) != "*" && cursor.eat(".") {
            steps.push(PathStep::Field(field_name(cursor)?));
        } else if cursor.eat("[") {
            steps.push(subscript(cursor)?);
            let hint = "an index is written `[0]`, `[\"name\"]` or `[*]`";
            cursor.require("]", if cursor.peek(0) == ":" { SLICE_HINT } else { hint })?;
        } else {
            return Ok(base.followed_by(steps, cursor.since(&start)));
        }
    }
}

fn subscript(cursor: &mut Cursor) -> Parsed<PathStep> {
    if cursor.eat("*") {
        return Ok(PathStep::Each);
    }
    Ok(match expression(cursor)? {
        Expr { kind: ExprKind::Literal(Constant(Value::Text(name))), .. } => {
            PathStep::Field(name.into())
        }
        index => PathStep::Index(index),
    })
}

pub(super) fn field_name(cursor: &mut Cursor) -> Parsed<String> {
    if let Some(word) = cursor.take(Kind::Word) {
        return Ok(word.text.into());
    }
    let hint = "put an unusual name in quotes; an array's item is `[0]`";
    unquote(cursor.take(Kind::Text).ok_or_else(|| cursor.expected("a field's name", hint))?)
}

fn primary(cursor: &mut Cursor) -> Parsed<ExprKind> {
    if let Some(token) = cursor.take(Kind::Number) {
        return Ok(ExprKind::literal(number(token)?));
    }
    if let Some(token) = cursor.take(Kind::Text) {
        return Ok(ExprKind::literal(unquote(token)?.as_str()));
    }
    if !is_keyword(cursor.peek(0))
        && let Some(word) = cursor.take(Kind::Word)
    {
        return if cursor.eat("(") { call(cursor, word) } else { named_value(cursor, word) };
    }
    let opening = cursor.peek(0);
    let rest: fn(&mut Cursor) -> Parsed<ExprKind> = match opening {
        "$" => record,
        "null" => |_| Ok(ExprKind::literal(Value::Null)),
        "true" => |_| Ok(ExprKind::literal(true)),
        "false" => |_| Ok(ExprKind::literal(false)),
        "(" => |cursor| Ok(closed_by_parenthesis(cursor)?.kind),
        "[" => array,
        "{" => object,
        "if" => conditional,
        _ => return Err(cursor.expected("a value", "such as `$.price`, `10` or `\"text\"`")),
    };
    cursor.eat(opening);
    rest(cursor)
}

fn record(cursor: &mut Cursor) -> Parsed<ExprKind> {
    let (next, word) = (cursor.here(), cursor.peek(0));
    if cursor.is_at_word() && cursor.since(&next).end == next.start {
        let hint = format!("a field is written `$.{word}`, and a defined name has no `$`");
        let message = "a name cannot start with `$`";
        return Err(Problem::new(&(next.start - 1..next.end), message, hint));
    }
    if word == "{" {
        return Err(Problem::new(&next, "fields are not picked this way", "write `{$.id, $.n}`"));
    }
    Ok(ExprKind::Record)
}

fn closed_by_parenthesis(cursor: &mut Cursor) -> Parsed {
    let inner = expression(cursor)?;
    let hint = match cursor.peek(0) {
        "," => LIST_HINT,
        "->" => INNER_FLOW_HINT,
        _ => "each `(` needs its `)`",
    };
    cursor.require(")", hint).map(|()| inner)
}

pub(super) fn number(token: &Token) -> Parsed<Value> {
    let number = if token.text.bytes().all(|byte| byte.is_ascii_digit()) {
        token.text.parse::<u64>().ok().map(Value::from)
    } else {
        token.text.parse().ok().filter(|float: &f64| float.is_finite()).map(Value::Float)
    };
    let hint = "integers and floats have 64 bits";
    number.ok_or_else(|| Problem::new(&token.span, "this number is too large", hint))
}

fn conditional(cursor: &mut Cursor) -> Parsed<ExprKind> {
    cursor.require("(", IF_HINT)?;
    let condition = closed_by_parenthesis(cursor)?;
    if cursor.peek(0) == "then" {
        return Err(cursor.expected("a value", IF_HINT));
    }
    let then = expression(cursor)?;
    let otherwise = if cursor.eat("else") {
        expression(cursor)?
    } else {
        Expr { kind: ExprKind::literal(Value::Null), span: then.span.clone() }
    };
    Ok(ExprKind::If(Box::new([condition, then, otherwise])))
}

fn array(cursor: &mut Cursor) -> Parsed<ExprKind> {
    cursor.list("]", expression).map(list_of)
}

/// A flat list of constants is built once, so `x in [...]` allocates nothing.
pub(super) fn list_of(items: Vec<Expr>) -> ExprKind {
    let constants = items.iter().map(|item| match &item.kind {
        ExprKind::Literal(Constant(Value::Array(_))) => None,
        ExprKind::Literal(value) => Some(value.0.clone()),
        _ => None,
    });
    constants.collect::<Option<Value>>().map_or(ExprKind::Array(items), ExprKind::literal)
}
