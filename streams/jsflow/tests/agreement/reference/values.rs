//! What operators and aggregates make of values. `None` is a failure.

use std::cmp::Ordering;

use serde_json::{Number, Value, json};

fn integer(value: &Value) -> Option<i128> {
    value.as_number().and_then(Number::as_i128)
}

fn from_integer(integer: i128) -> Option<Value> {
    i64::try_from(integer).ok().map(Value::from)
}

fn from_float(float: f64) -> Option<Value> {
    Number::from_f64(float).map(Value::Number)
}

/// The integer that a number equals, if one does.
fn whole(value: &Value) -> Option<i128> {
    let float = || value.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < 1e30);
    integer(value).or_else(|| float().map(|it| it as i128))
}

/// The order of a sort, but with null first.
pub fn compare(a: &Value, b: &Value) -> Ordering {
    let rank = |value: &Value| match value {
        Value::Null => 0,
        Value::Bool(_) => 1,
        Value::Number(_) => 2,
        Value::String(_) => 3,
        Value::Array(_) => 4,
        Value::Object(_) => unreachable!("programs compare no objects"),
    };
    match (a, b) {
        (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
        (Value::String(a), Value::String(b)) => a.cmp(b),
        (Value::Number(_), Value::Number(_)) => match (whole(a), whole(b)) {
            (Some(a), Some(b)) => a.cmp(&b),
            _ => a.as_f64().partial_cmp(&b.as_f64()).unwrap(),
        },
        (Value::Array(a), Value::Array(b)) => {
            let difference = a.iter().zip(b).map(|(a, b)| compare(a, b)).find(|it| it.is_ne());
            difference.unwrap_or(a.len().cmp(&b.len()))
        }
        _ => rank(a).cmp(&rank(b)),
    }
}

pub fn equal(a: &Value, b: &Value) -> bool {
    compare(a, b).is_eq()
}

/// A group's key as it is shown.
pub fn shown(key: &Value) -> Value {
    match key {
        Value::Array(items) => items.iter().map(shown).collect(),
        _ => whole(key).and_then(Number::from_i128).map_or(key.clone(), Value::Number),
    }
}

pub fn user_name(value: &Value) -> Option<String> {
    value.as_str().map(String::from).or(whole(value).map(|it| it.to_string()))
}

pub fn entry_name(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(shown(value).to_string()),
        _ => None,
    }
}

pub fn binary(a: &Value, operator: &str, b: &Value) -> Option<Value> {
    if let "and" | "or" = operator {
        let decisive = json!(operator == "or");
        let is_unknown = a.is_null() || b.is_null();
        let otherwise = if is_unknown { Value::Null } else { a.clone() };
        return Some(if *a == decisive || *b == decisive { decisive } else { otherwise });
    }
    let is_ordered = std::mem::discriminant(a) == std::mem::discriminant(b) && !a.is_array();
    match (operator, a, b) {
        (_, Value::Null, _) | (_, _, Value::Null) => Some(Value::Null),
        ("==", ..) => Some(equal(a, b).into()),
        ("!=", ..) => Some((!equal(a, b)).into()),
        ("<=", ..) => is_ordered.then(|| compare(a, b).is_le().into()),
        (">", ..) => is_ordered.then(|| compare(a, b).is_gt().into()),
        ("+", Value::String(a), Value::String(b)) => Some(format!("{a}{b}").into()),
        _ => arithmetic(a, operator, b),
    }
}

fn arithmetic(a: &Value, operator: &str, b: &Value) -> Option<Value> {
    let (x, y) = (a.as_f64()?, b.as_f64()?);
    match (operator, integer(a).zip(integer(b))) {
        ("/" | "%", _) if y == 0.0 => None,
        ("+", Some((a, b))) => from_integer(a + b),
        ("-", Some((a, b))) => from_integer(a - b),
        ("*", Some((a, b))) => from_integer(a * b),
        ("%", Some((a, b))) => from_integer(a % b),
        ("/", Some((a, b))) if a % b == 0 => from_integer(a / b),
        ("+", _) => from_float(x + y),
        ("-", _) => from_float(x - y),
        ("*", _) => from_float(x * y),
        ("/", _) => from_float(x / y),
        _ => unreachable!("programs have no `{operator}` on floats"),
    }
}

pub fn accepts(function: &str, value: &Value) -> bool {
    match function {
        "sum" | "avg" => value.is_null() || value.is_number(),
        "min" | "max" => !value.is_array(),
        _ => true,
    }
}

pub fn aggregate(function: &str, mut values: Vec<Value>) -> Option<Value> {
    values.retain(|value| !value.is_null());
    let by_value = |a: &Value, b: &Value| compare(a, b).then(a.is_f64().cmp(&b.is_f64()));
    let count = values.len();
    let integers: Option<i128> = values.iter().map(integer).sum();
    match (function, integers) {
        ("count", _) => Some(count.into()),
        ("collect", _) => Some(values.into()),
        ("distinct_count", _) => {
            values.sort_by(compare);
            values.dedup_by(|a, b| equal(a, b));
            Some(values.len().into())
        }
        _ if count == 0 => Some(Value::Null),
        ("first", _) => values.into_iter().next(),
        ("last", _) => values.pop(),
        ("min", _) => values.into_iter().min_by(by_value),
        ("max", _) => values.into_iter().max_by(by_value),
        ("sum", Some(total)) => from_integer(total),
        ("sum", None) => from_float(exact_sum(&values)),
        (_, Some(total)) if total % count as i128 == 0 => from_integer(total / count as i128),
        _ => from_float(exact_sum(&values) / count as f64),
    }
}

/// Adds in decimal, with room for every digit, and lets the parser of floats round the total.
fn exact_sum(numbers: &[Value]) -> f64 {
    const WHOLE_DIGITS: usize = 40;
    const DECIMALS: usize = 130;
    const WIDTH: usize = WHOLE_DIGITS + 1 + DECIMALS;
    let mut columns = [0; WIDTH - 1];
    for number in numbers {
        let float = number.as_f64().unwrap();
        let text = match integer(number) {
            Some(integer) => format!("{:0WHOLE_DIGITS$}", integer.abs()),
            None => format!("{:0WIDTH$.DECIMALS$}", float.abs()).replace('.', ""),
        };
        for (column, digit) in columns.iter_mut().zip(text.bytes()) {
            *column += i32::from(digit - b'0') * if float < 0.0 { -1 } else { 1 };
        }
    }
    let total = [1, -1].into_iter().find_map(|sign| {
        let (mut digits, mut carry) = ([0; WIDTH - 1], 0);
        for (digit, column) in digits.iter_mut().zip(columns).rev() {
            let sum: i32 = carry + column * sign;
            (*digit, carry) = (b'0' + sum.rem_euclid(10) as u8, sum.div_euclid(10));
        }
        let text = format!("{}e-{DECIMALS}", str::from_utf8(&digits).unwrap());
        (carry == 0).then(|| f64::from(sign) * text.parse::<f64>().unwrap())
    });
    total.unwrap()
}
