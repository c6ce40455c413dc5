//! What the operators of expressions do to values.

use std::cmp::Ordering;

use roost_model::limits::MAX_VALUE_BYTES;

use super::Evaluated;
use crate::fault::Fault;
use crate::syntax::Operator;
use crate::value::Value;
use crate::value::number::Num;

/// `None` is null, the third truth value.
#[inline]
pub(crate) fn truth_of(value: &Value) -> Result<Option<bool>, Fault> {
    match value {
        Value::Null => Ok(None),
        Value::Bool(truth) => Ok(Some(*truth)),
        other => Err(Fault::wrong_type("a condition must be true, false or null", other)),
    }
}

#[inline]
pub(super) fn apply(left: &Value, operator: Operator, right: &Value) -> Evaluated {
    Ok(match operator {
        Operator::And | Operator::Or => {
            let decisive = Some(operator == Operator::Or);
            let (left, right) = (truth_of(left)?, truth_of(right)?);
            if left == decisive || right == decisive { decisive } else { left.and(right) }.into()
        }
        _ if left.is_null() || right.is_null() => Value::Null,
        Operator::Equal => (left == right).into(),
        Operator::NotEqual => (left != right).into(),
        Operator::Less => order(left, right)?.is_lt().into(),
        Operator::LessOrEqual => order(left, right)?.is_le().into(),
        Operator::Greater => order(left, right)?.is_gt().into(),
        Operator::GreaterOrEqual => order(left, right)?.is_ge().into(),
        Operator::In => contains(right, left)?.into(),
        _ => return arithmetic(left, operator, right),
    })
}

pub(super) fn item_at<'v>(container: &'v Value, index: &Value) -> Result<Option<&'v Value>, Fault> {
    let position = match index {
        Value::Null => return Ok(None),
        Value::Text(name) => return Ok(container.get(name)),
        _ => Num::of(index).and_then(Num::whole),
    };
    let wrong = || Fault::wrong_type("an index must be an integer or a string", index);
    let position = position.ok_or_else(wrong)?;
    let Value::Array(items) = container else { return Ok(None) };
    let from_start = if position < 0 { position + items.len() as i128 } else { position };
    Ok(usize::try_from(from_start).ok().and_then(|at| items.get(at)))
}

fn contains(list: &Value, wanted: &Value) -> Result<Option<bool>, Fault> {
    let Value::Array(items) = list else {
        return Err(Fault::wrong_type("`in` needs an array", list));
    };
    let found = items.contains(wanted);
    Ok((found || !items.iter().any(Value::is_null)).then_some(found))
}

#[inline]
pub(super) fn order(left: &Value, right: &Value) -> Result<Ordering, Fault> {
    match (left, right) {
        (Value::Int(a), Value::Int(b)) => Ok(a.cmp(b)),
        (Value::Text(_), Value::Text(_)) | (Value::Bool(_), Value::Bool(_)) => Ok(left.cmp(right)),
        _ => Num::of(left).zip(Num::of(right)).map(|(a, b)| a.compare(b)).ok_or_else(|| {
            Fault::new(format!("cannot order {} and {}", left.type_name(), right.type_name()))
        }),
    }
}

fn arithmetic(left: &Value, operator: Operator, right: &Value) -> Evaluated {
    if let (Value::Text(a), Operator::Add, Value::Text(b)) = (left, operator, right) {
        return bounded_text(&[a.as_str(), b].concat());
    }
    match (Num::of(left), Num::of(right)) {
        (Some(a), Some(b)) => a.calculate(operator, b),
        (a, _) => {
            let other = if a.is_some() { right } else { left };
            Err(Fault::wrong_type("arithmetic needs numbers", other))
        }
    }
}

pub(super) fn bounded_text(text: &str) -> Evaluated {
    if text.len() > MAX_VALUE_BYTES { Err(Fault::too_large()) } else { Ok(text.into()) }
}
