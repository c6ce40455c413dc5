//! Functions on numbers.

use std::cmp::Ordering;

use super::{Arguments, Builtin, lenient, strict};
use crate::value::number::{Num, float, integer};
use crate::value::{Evaluated, Value, order};

const MAX_DIGITS: i128 = 15;

pub(super) const FUNCTIONS: &[Builtin] = &[
    strict("abs(number)", |given| match given.number(0)? {
        Num::Int(int) => integer(int.abs()),
        Num::Float(number) => float(number.abs()),
    }),
    strict("floor(number)", |given| to_integer(given, f64::floor)),
    strict("ceil(number)", |given| to_integer(given, f64::ceil)),
    strict("round(number, digits?)", round),
    strict("sqrt(number)", |given| real(given, given.number(0)?.float().sqrt())),
    strict("exp(number)", |given| real(given, given.number(0)?.float().exp())),
    strict("ln(number)", |given| real(given, given.number(0)?.float().ln())),
    strict("log10(number)", |given| real(given, given.number(0)?.float().log10())),
    strict("pow(base, exponent)", power),
    lenient("least(value, ...)", |given| extreme(given, Ordering::Less)),
    lenient("greatest(value, ...)", |given| extreme(given, Ordering::Greater)),
    strict("number(value)", number),
];

fn to_integer(given: Arguments, cut: fn(f64) -> f64) -> Evaluated {
    match given.number(0)? {
        Num::Int(_) => Ok(given.values[0].clone()),
        Num::Float(number) => integer(cut(number) as i128),
    }
}

fn round(given: Arguments) -> Evaluated {
    match (given.number(0)?, given.optional(1, Arguments::integer)?) {
        (_, Some(digits)) if !(0..=MAX_DIGITS).contains(&digits) => {
            Err(given.refuse(&format!("keeps 0 to {MAX_DIGITS} digits")))
        }
        (Num::Float(number), Some(digits @ 1..)) if number.fract() != 0.0 => {
            let scale = 10f64.powi(digits as i32);
            float((number * scale).round() / scale)
        }
        (_, Some(1..)) => Ok(given.values[0].clone()),
        _ => to_integer(given, f64::round),
    }
}

fn real(given: Arguments, result: f64) -> Evaluated {
    if result.is_nan() || result == f64::NEG_INFINITY {
        return Err(given.refuse("has no value for this number"));
    }
    float(result)
}

fn power(given: Arguments) -> Evaluated {
    match (given.number(0)?, given.number(1)?) {
        (Num::Int(base), Num::Int(exponent @ 0..)) => {
            // Only 0, 1 and -1 survive a larger exponent, and for them its parity decides.
            let exponent = exponent.min(128 + exponent % 2) as u32;
            integer(base.saturating_pow(exponent))
        }
        (base, exponent) => real(given, base.float().powf(exponent.float())),
    }
}

fn extreme(given: Arguments, wins: Ordering) -> Evaluated {
    let mut values = given.values.iter().filter(|value| !value.is_null());
    let Some(first) = values.next() else { return Ok(Value::Null) };
    let best = values.try_fold(first, |best, next| {
        order(next, best).map(|it| if it == wins { next } else { best })
    });
    best.cloned()
}

fn number(given: Arguments) -> Evaluated {
    match &given.values[0] {
        Value::Bool(truth) => Ok(i64::from(*truth).into()),
        Value::Text(text) => {
            let text = text.trim();
            match (text.parse::<i128>(), text.parse::<f64>()) {
                (Ok(int), _) => {
                    u64::try_from(int).map_or_else(|_| integer(int), |it| Ok(it.into()))
                }
                (_, Ok(number)) if number.is_finite() => float(number),
                _ => Err(given.refuse("cannot read this string as a number")),
            }
        }
        value => given.number(0).map(|_| value.clone()),
    }
}
