//! The value of an expression. Results borrow from the record wherever they can.

pub(crate) mod number;

use std::borrow::Cow;
use std::cmp::Ordering;

use roost_model::limits::{MAX_JSON_DEPTH, MAX_VALUE_BYTES};
use serde_json::{Map, Value};

use crate::syntax::{Expr, ExprKind, Member, Operator, PathStep};
use number::Num;

/// Why a record is set aside. It never holds a value, because it goes to logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("{needs}, not {found}")]
    Type { needs: &'static str, found: &'static str },
    #[error("cannot order {0} and {1}")]
    Unordered(&'static str, &'static str),
    #[error("division by zero")]
    DivisionByZero,
    #[error("overflow: the result does not fit in 64 bits")]
    Overflow,
    #[error("the result is larger than {MAX_VALUE_BYTES} bytes")]
    TooLarge,
    #[error("the result nests deeper than {MAX_JSON_DEPTH} levels")]
    TooDeep,
    #[error("{0}")]
    Other(&'static str),
}

impl Fault {
    pub fn wrong_type(needs: &'static str, found: &Value) -> Self {
        Self::Type { needs, found: type_of(found) }
    }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "an array",
        Value::Object(_) => "an object",
    }
}

type Evaluated<'v> = Result<Cow<'v, Value>, Fault>;

static NULL: Value = Value::Null;

/// What an expression can see: `$`, or in a group's `into` the group's columns.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'v> {
    record: &'v Value,
    columns: &'v [Result<Value, Fault>],
}

impl<'v> Scope<'v> {
    pub fn of_record(record: &'v Value) -> Self {
        Self { record, columns: &[] }
    }

    /// A column's fault counts only if the expression reads that column.
    pub fn of_group(columns: &'v [Result<Value, Fault>]) -> Self {
        Self { record: &NULL, columns }
    }

    /// `None` is null, the third truth value.
    pub fn truth(self, condition: &'v Expr) -> Result<Option<bool>, Fault> {
        truth_of(&*self.evaluate(condition)?)
    }

    pub fn evaluate(self, expr: &'v Expr) -> Evaluated<'v> {
        let value = match &expr.kind {
            ExprKind::Literal(value) => return Ok(Cow::Borrowed(value)),
            ExprKind::Record => return Ok(Cow::Borrowed(self.record)),
            ExprKind::Column(index) => {
                return self.columns[*index].as_ref().map(Cow::Borrowed).map_err(|fault| *fault);
            }
            ExprKind::Path(base, steps) => match self.evaluate(base)? {
                Cow::Borrowed(base) => return self.follow(base, steps),
                Cow::Owned(base) => self.follow(&base, steps)?.into_owned(),
            },
            ExprKind::If(parts) => {
                let [condition, then, otherwise] = &**parts;
                let holds = self.truth(condition)? == Some(true);
                return self.evaluate(if holds { then } else { otherwise });
            }
            ExprKind::Chain(first, rest) => {
                return rest.iter().try_fold(self.evaluate(first)?, |left, (operator, right)| {
                    self.apply(&left, *operator, right).map(Cow::Owned)
                });
            }
            ExprKind::Array(items) => {
                let items = items.iter().map(|item| self.evaluate(item).map(Cow::into_owned));
                items.collect::<Result<_, _>>()?
            }
            ExprKind::Object(members) => self.object(members)?,
            ExprKind::Not(inner) => self.truth(inner)?.map(|truth| !truth).into(),
            ExprKind::IsNull(inner) => self.evaluate(inner)?.is_null().into(),
            ExprKind::Negate(inner) => {
                arithmetic(&0.into(), Operator::Subtract, &*self.evaluate(inner)?)?
            }
            ExprKind::Name(_) | ExprKind::Aggregate(..) => {
                return Err(Fault::Other("a group's key or aggregate is used outside the group"));
            }
        };
        Ok(Cow::Owned(value))
    }

    fn follow<'b>(self, mut value: &'b Value, steps: &'v [PathStep]) -> Evaluated<'b> {
        for (position, step) in steps.iter().enumerate() {
            let next = match step {
                PathStep::Field(name) => value.get(name),
                PathStep::Index(index) => item_at(value, &*self.evaluate(index)?)?,
                PathStep::Each => {
                    let Some(items) = value.as_array() else { return Ok(Cow::Borrowed(&NULL)) };
                    let rest = &steps[position + 1..];
                    let items =
                        items.iter().map(|item| self.follow(item, rest).map(Cow::into_owned));
                    return items.collect::<Result<_, _>>().map(Cow::Owned);
                }
            };
            value = next.unwrap_or(&NULL);
        }
        Ok(Cow::Borrowed(value))
    }

    fn object(self, members: &'v [Member]) -> Result<Value, Fault> {
        let mut fields = Map::with_capacity(members.len());
        for member in members {
            match member {
                Member::Field(name, value) => {
                    fields.insert(name.clone(), self.evaluate(value)?.into_owned());
                }
                Member::Spread(source) => match self.evaluate(source)?.into_owned() {
                    Value::Object(copied) => fields.extend(copied),
                    Value::Null => {}
                    other => return Err(Fault::wrong_type("`.*` needs an object", &other)),
                },
            }
        }
        Ok(fields.into())
    }

    fn apply(self, left: &Value, operator: Operator, right: &'v Expr) -> Result<Value, Fault> {
        if let Operator::And | Operator::Or = operator {
            let decisive = Some(operator == Operator::Or);
            let left = truth_of(left)?;
            let right = if left == decisive { decisive } else { self.truth(right)? };
            return Ok(if right == decisive { decisive } else { left.and(right) }.into());
        }
        let right = &*self.evaluate(right)?;
        if left.is_null() || right.is_null() {
            return Ok(Value::Null);
        }
        Ok(match operator {
            Operator::Equal => equal(left, right).into(),
            Operator::NotEqual => (!equal(left, right)).into(),
            Operator::Less => order(left, right)?.is_lt().into(),
            Operator::LessOrEqual => order(left, right)?.is_le().into(),
            Operator::Greater => order(left, right)?.is_gt().into(),
            Operator::GreaterOrEqual => order(left, right)?.is_ge().into(),
            Operator::In => contains(right, left)?.into(),
            _ => arithmetic(left, operator, right)?,
        })
    }
}

fn truth_of(value: &Value) -> Result<Option<bool>, Fault> {
    match value {
        Value::Null => Ok(None),
        Value::Bool(truth) => Ok(Some(*truth)),
        other => Err(Fault::wrong_type("a condition must be true, false or null", other)),
    }
}

fn item_at<'b>(container: &'b Value, index: &Value) -> Result<Option<&'b Value>, Fault> {
    let wrong = || Fault::wrong_type("an index must be an integer or a string", index);
    match index {
        Value::Null => Ok(None),
        Value::String(name) => Ok(container.get(name)),
        Value::Number(number) => {
            let position = Num::from(number).whole().ok_or_else(wrong)?;
            Ok(container.as_array().and_then(|items| {
                let from_start =
                    if position < 0 { position + items.len() as i128 } else { position };
                items.get(usize::try_from(from_start).ok()?)
            }))
        }
        _ => Err(wrong()),
    }
}

fn contains(list: &Value, wanted: &Value) -> Result<Option<bool>, Fault> {
    let items = list.as_array().ok_or_else(|| Fault::wrong_type("`in` needs an array", list))?;
    let found = items.iter().any(|item| equal(item, wanted));
    Ok((found || !items.iter().any(Value::is_null)).then_some(found))
}

fn equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(a), Value::Number(b)) => Num::from(a).compare(b.into()).is_eq(),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(name, a)| b.get(name).is_some_and(|b| equal(a, b)))
        }
        _ => left == right,
    }
}

fn order(left: &Value, right: &Value) -> Result<Ordering, Fault> {
    match (left, right) {
        (Value::Number(a), Value::Number(b)) => Ok(Num::from(a).compare(b.into())),
        (Value::String(a), Value::String(b)) => Ok(a.cmp(b)),
        (Value::Bool(a), Value::Bool(b)) => Ok(a.cmp(b)),
        _ => Err(Fault::Unordered(type_of(left), type_of(right))),
    }
}

fn arithmetic(left: &Value, operator: Operator, right: &Value) -> Result<Value, Fault> {
    match (left, right) {
        (Value::Null, _) | (_, Value::Null) => Ok(Value::Null),
        (Value::Number(a), Value::Number(b)) => Num::from(a).calculate(operator, b.into()),
        (Value::String(a), Value::String(b)) if operator == Operator::Add => {
            Ok([a.as_str(), b].concat().into())
        }
        (Value::Number(_), other) | (other, _) => {
            Err(Fault::wrong_type("arithmetic needs numbers", other))
        }
    }
}
