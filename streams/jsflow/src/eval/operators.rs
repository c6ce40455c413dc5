//! What the operators of expressions do to values.

use crate::fault::Fault;
use crate::syntax::Operator;
use crate::value::number::{Num, float, integer};
use crate::value::{Evaluated, Value, bounded_text, order};

/// Reads a condition's value. `None` is null, the third truth value.
#[inline]
pub(crate) fn truth_of(value: &Value) -> Result<Option<bool>, Fault> {
    match value {
        Value::Null => Ok(None),
        Value::Bool(truth) => Ok(Some(*truth)),
        other => Err(other.wrong_type("a condition must be true, false or null")),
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
    let wrong = || index.wrong_type("an index must be an integer or a string");
    let position = position.ok_or_else(wrong)?;
    let Value::Array(items) = container else { return Ok(None) };
    let from_start = if position < 0 { position + items.len() as i128 } else { position };
    Ok(usize::try_from(from_start).ok().and_then(|at| items.get(at)))
}

fn contains(list: &Value, wanted: &Value) -> Result<Option<bool>, Fault> {
    let Value::Array(items) = list else {
        return Err(list.wrong_type("`in` needs an array"));
    };
    let found = items.contains(wanted);
    Ok((found || !items.iter().any(Value::is_null)).then_some(found))
}

fn arithmetic(left: &Value, operator: Operator, right: &Value) -> Evaluated {
    if let (Value::Text(a), Operator::Add, Value::Text(b)) = (left, operator, right) {
        return bounded_text(&[a.as_str(), b].concat());
    }
    match (Num::of(left), Num::of(right)) {
        (Some(a), Some(b)) => calculate(a, operator, b),
        (a, _) => {
            let other = if a.is_some() { right } else { left };
            Err(other.wrong_type("arithmetic needs numbers"))
        }
    }
}

pub(super) fn calculate(left: Num, operator: Operator, right: Num) -> Evaluated {
    if matches!(operator, Operator::Divide | Operator::Remainder) && right.float() == 0.0 {
        return Err(Fault::new("division by zero"));
    }
    if let (Num::Int(a), Num::Int(b)) = (left, right) {
        match operator {
            Operator::Add => return integer(a + b),
            Operator::Subtract => return integer(a - b),
            Operator::Multiply => return integer(a.saturating_mul(b)),
            Operator::Remainder => return integer(a % b),
            _ if a % b == 0 => return integer(a / b),
            _ => {}
        }
    }
    let (a, b) = (left.float(), right.float());
    float(match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Remainder => a % b,
        _ => a / b,
    })
}
