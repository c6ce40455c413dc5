//! Expressions, compiled once to closures.

mod aggregate;
mod operators;
mod path;
mod sketch;
mod statistics;
mod sum;

use std::fmt;

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_128;

use self::aggregate::aggregate_items;
pub(crate) use self::aggregate::{Accumulator, ReadAt, checked_input, needs_no_check};
use self::operators::apply;
pub(crate) use self::operators::truth_of;
use self::path::path;
pub(crate) use self::sketch::{RegisterUnion, change_count};
pub(crate) use self::statistics::Decayed;
use crate::diagnostic::Problem;
use crate::fault::Fault;
use crate::functions::{CallId, Quota, Supplier};
use crate::syntax::{Expr, ExprKind, Member, Operator, PathStep, to_json};
use crate::value::{Evaluated, NULL, Text, Value};

type Closure = Box<dyn Fn(&Scope) -> Evaluated + Send + Sync>;

/// What an expression can see.
#[derive(Clone, Copy)]
pub(crate) struct Frame<'v> {
    /// The record, which is `$`.
    pub record: &'v Value,
    /// The right side of a join, or the item of an `expand`.
    pub other: &'v Value,
    /// A group's keys and aggregates. A fault in one counts only if the expression reads it.
    pub columns: &'v [Evaluated],
}

impl<'v> Frame<'v> {
    pub fn of(record: &'v Value) -> Self {
        Self::of_pair(record, &NULL)
    }

    pub fn of_pair(record: &'v Value, other: &'v Value) -> Self {
        Self { record, other, columns: &[] }
    }
}

/// The state of one evaluation.
struct Scope<'s> {
    frame: Frame<'s>,
    quota: Quota,
    supplier: Option<&'s dyn Supplier>,
}

impl Scope<'_> {
    #[inline]
    fn apply(&self, left: &Value, operator: Operator, right: &Value) -> Evaluated {
        self.quota.spend_on(left)?;
        self.quota.spend_on(right)?;
        apply(left, operator, right)
    }
}

/// A planned expression: its tree, for analysis, and its compiled form.
pub(crate) struct Formula {
    pub tree: Expr,
    closure: Closure,
}

impl Formula {
    pub fn new(tree: Expr) -> Self {
        Self { closure: compile(&tree), tree }
    }

    /// Compiles an expression in which no name is left to be given a meaning.
    pub fn checked(expr: Expr) -> Result<Self, Problem> {
        if let Some(Expr { kind: ExprKind::Name(name), span }) =
            expr.find(&|part| matches!(part.kind, ExprKind::Name(_)))
        {
            let hint = format!("a field is written `$.{name}`, and a string `\"{name}\"`");
            return Err(Problem::new(span, format!("unknown name `{name}`"), hint));
        }
        let decays = |part: &Expr| {
            matches!(part.kind, ExprKind::Aggregate(own, _) | ExprKind::OfItems(own, _)
                if own.half_life_ms().is_some())
        };
        if let Some(Expr { span, .. }) = expr.find(&decays) {
            let hint = "write `group by $.user into {$.user, value: decayed_sum($.n, 7 days)}`";
            return Err(Problem::new(span, "`decayed_sum` needs the records of a group", hint));
        }
        Ok(Self::new(expr))
    }

    #[inline]
    pub fn value(&self, frame: &Frame) -> Evaluated {
        (self.closure)(&Scope { frame: *frame, quota: Quota::full(), supplier: None })
    }

    pub fn value_with(&self, record: &Value, supplier: &dyn Supplier) -> Evaluated {
        let (frame, supplier) = (Frame::of(record), Some(supplier));
        (self.closure)(&Scope { frame, quota: Quota::full(), supplier })
    }

    /// Returns the value, and the bytes that the evaluation went through.
    #[inline]
    pub fn value_and_work(&self, frame: &Frame) -> (Evaluated, usize) {
        let scope = Scope { frame: *frame, quota: Quota::full(), supplier: None };
        ((self.closure)(&scope), scope.quota.spent())
    }

    #[inline]
    pub fn of(&self, record: &Value) -> Evaluated {
        self.value(&Frame::of(record))
    }

    /// Finds the value of `$` or `$.name` without a copy. `None` for any other formula.
    #[inline]
    pub fn part_of<'r>(&self, record: &'r Value) -> Option<&'r Value> {
        match &self.tree.kind {
            ExprKind::Record => Some(record),
            ExprKind::Path(base, steps) => match (&base.kind, steps.as_slice()) {
                (ExprKind::Record, [PathStep::Field(name)]) => Some(record.field(name)),
                _ => None,
            },
            _ => None,
        }
    }

    /// Null counts as false.
    #[inline]
    pub fn holds(&self, frame: &Frame) -> Result<bool, Fault> {
        Ok(truth_of(&self.value(frame)?)? == Some(true))
    }
}

impl fmt::Debug for Formula {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tree.fmt(formatter)
    }
}

fn compile(expr: &Expr) -> Closure {
    let then = |inner: &Expr, finish: fn(Value) -> Evaluated| -> Closure {
        let inner = compile(inner);
        Box::new(move |scope| finish(inner(scope)?))
    };
    match &expr.kind {
        ExprKind::Literal(value) => {
            let value = value.0.clone();
            Box::new(move |_| Ok(value.clone()))
        }
        ExprKind::Record => Box::new(|scope| Ok(scope.frame.record.clone())),
        ExprKind::Other => Box::new(|scope| Ok(scope.frame.other.clone())),
        &ExprKind::Column(index) => Box::new(move |scope| scope.frame.columns[index].clone()),
        ExprKind::Path(base, steps) => path(base, steps),
        ExprKind::Array(items) => {
            let items = Vec::from_iter(items.iter().map(compile));
            Box::new(move |scope| items.iter().map(|item| item(scope)).collect())
        }
        ExprKind::Object(members) => object(members),
        ExprKind::Not(inner) => then(inner, |value| Ok(truth_of(&value)?.map(|it| !it).into())),
        ExprKind::IsNull(inner) => then(inner, |value| Ok(value.is_null().into())),
        ExprKind::Negate(inner) => {
            then(inner, |value| apply(&Value::Int(0), Operator::Subtract, &value))
        }
        ExprKind::Chain(first, rest) => chain(first, rest),
        ExprKind::If(parts) => {
            let [condition, then, otherwise] = parts.each_ref().map(compile);
            Box::new(move |scope| match truth_of(&condition(scope)?)? {
                Some(true) => then(scope),
                _ => otherwise(scope),
            })
        }
        ExprKind::Call(function, arguments) if function.is_supplied() => {
            let id = CallId(xxh3_128(to_json(expr).to_string().as_bytes()));
            supplied_call(id, function.name(), arguments)
        }
        ExprKind::Call(function, arguments) => {
            let call = function.prepare(arguments.get(1).and_then(Expr::as_string_literal));
            if let [only] = arguments.as_slice() {
                let only = compile(only);
                return Box::new(move |scope| call(&[only(scope)?], &scope.quota));
            }
            let arguments = Vec::from_iter(arguments.iter().map(compile));
            Box::new(move |scope| {
                let values = arguments.iter().map(|argument| argument(scope));
                call(&values.collect::<Result<SmallVec<[Value; 3]>, _>>()?, &scope.quota)
            })
        }
        &(ExprKind::Aggregate(function, ref list) | ExprKind::OfItems(function, ref list)) => {
            let list = compile(list);
            Box::new(move |scope| {
                let list = list(scope)?;
                scope.quota.spend_on(&list)?;
                aggregate_items(function, &list)
            })
        }
        ExprKind::Name(name) => {
            let fault = Fault::new(format!("unknown name `{name}`"));
            Box::new(move |_| Err(fault.clone()))
        }
    }
}

fn supplied_call(id: CallId, function: &'static str, arguments: &[Expr]) -> Closure {
    let arguments = Vec::from_iter(arguments.iter().map(compile));
    Box::new(move |scope| {
        let supplier =
            scope.supplier.ok_or_else(|| Fault::new(format!("`{function}` has no supplier")))?;
        supplier.recall(id).unwrap_or_else(|| {
            let values = arguments.iter().map(|argument| argument(scope));
            supplier.call(id, function, &values.collect::<Result<SmallVec<[Value; 3]>, _>>()?)
        })
    })
}

fn object(members: &[Member]) -> Closure {
    let named = members.iter().map(|member| match member {
        Member::Field(name, value) => Some((Text::from(name), compile(value))),
        Member::Spread(_) => None,
    });
    if members.iter().all(|member| matches!(member, Member::Field(..))) {
        let fields = Vec::from_iter(named.flatten());
        return Box::new(move |scope| {
            Value::filled_object(fields.len(), |places| {
                for (place, (name, value)) in places.iter_mut().zip(&fields) {
                    place.0 = name.clone();
                    place.1 = value(scope)?;
                }
                Ok(())
            })
        });
    }
    let members = Vec::from_iter(members.iter().map(|member| match member {
        Member::Field(name, value) => (Some(Text::from(name)), compile(value)),
        Member::Spread(source) => (None, compile(source)),
    }));
    Box::new(move |scope| {
        let mut fields = Vec::new();
        for (name, value) in &members {
            match (name, value(scope)?) {
                (Some(name), value) => fields.push((name.clone(), value)),
                (None, Value::Object(copied)) => {
                    let names: usize = copied.iter().map(|(name, _)| name.len()).sum();
                    scope.quota.spend(size_of_val(&*copied) + names)?;
                    fields.extend_from_slice(&copied);
                }
                (None, Value::Null) => {}
                (None, other) => return Err(other.wrong_type("`.*` needs an object")),
            }
        }
        Ok(Value::object(fields))
    })
}

fn chain(first: &Expr, rest: &[(Operator, Expr)]) -> Closure {
    let first = compile(first);
    if let [(operator, Expr { kind: ExprKind::Literal(constant), .. })] = rest
        && !matches!(operator, Operator::And | Operator::Or)
    {
        let (operator, constant) = (*operator, constant.0.clone());
        return Box::new(move |scope| scope.apply(&first(scope)?, operator, &constant));
    }
    let rest = Vec::from_iter(rest.iter().map(|(operator, right)| (*operator, compile(right))));
    Box::new(move |scope| {
        rest.iter().try_fold(first(scope)?, |left, (operator, right)| match (operator, &left) {
            (Operator::And, Value::Bool(false)) | (Operator::Or, Value::Bool(true)) => Ok(left),
            _ => scope.apply(&left, *operator, &right(scope)?),
        })
    })
}
