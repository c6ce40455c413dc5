//! Expressions as JSON: arrays that start with their kind.

use serde_json::{Value, json};

use crate::eval::Formula;
use crate::syntax::{Aggregate, Expr, ExprKind, Member, Operator, PathStep};

pub fn formula(formula: &Formula) -> Value {
    tree(&formula.tree)
}

fn tree(expr: &Expr) -> Value {
    let node = |head: Vec<Value>, rest: &mut dyn Iterator<Item = Value>| {
        head.into_iter().chain(rest).collect()
    };
    match &expr.kind {
        ExprKind::Literal(constant) => json!(["literal", constant.0]),
        ExprKind::Record => json!(["record"]),
        ExprKind::Other => json!(["other"]),
        ExprKind::Column(index) => json!(["column", index]),
        ExprKind::Path(base, steps) => {
            node(vec!["path".into(), tree(base)], &mut steps.iter().map(step))
        }
        ExprKind::Array(items) => node(vec!["array".into()], &mut items.iter().map(tree)),
        ExprKind::Object(members) => node(vec!["object".into()], &mut members.iter().map(member)),
        ExprKind::Not(inner) => json!(["not", tree(inner)]),
        ExprKind::Negate(inner) => json!(["negate", tree(inner)]),
        ExprKind::IsNull(inner) => json!(["isnull", tree(inner)]),
        ExprKind::Chain(first, rest) => {
            let mut links =
                rest.iter().map(|(operator, right)| json!([sign(*operator), tree(right)]));
            node(vec!["chain".into(), tree(first)], &mut links)
        }
        ExprKind::If(parts) => node(vec!["if".into()], &mut parts.iter().map(tree)),
        ExprKind::Call(function, arguments) => {
            node(vec!["call".into(), function.name().into()], &mut arguments.iter().map(tree))
        }
        ExprKind::Aggregate(function, list) | ExprKind::OfItems(function, list) => {
            json!(["aggregate", aggregate(*function), tree(list)])
        }
        // Planning has replaced them all.
        ExprKind::Name(name) => json!(["name", name]),
    }
}

fn step(step: &PathStep) -> Value {
    match step {
        PathStep::Field(name) => name.as_str().into(),
        PathStep::Index(index) => tree(index),
        PathStep::Each => Value::Null,
    }
}

fn member(member: &Member) -> Value {
    match member {
        Member::Field(name, value) => json!([name, tree(value)]),
        Member::Spread(source) => json!([null, tree(source)]),
    }
}

fn sign(operator: Operator) -> &'static str {
    match operator {
        Operator::Or => "or",
        Operator::And => "and",
        Operator::Equal => "==",
        Operator::NotEqual => "!=",
        Operator::Less => "<",
        Operator::LessOrEqual => "<=",
        Operator::Greater => ">",
        Operator::GreaterOrEqual => ">=",
        Operator::In => "in",
        Operator::Add => "+",
        Operator::Subtract => "-",
        Operator::Multiply => "*",
        Operator::Divide => "/",
        Operator::Remainder => "%",
    }
}

pub fn aggregate(function: Aggregate) -> &'static str {
    match function {
        Aggregate::Count => "count",
        Aggregate::DistinctCount => "distinct_count",
        Aggregate::Sum => "sum",
        Aggregate::Min => "min",
        Aggregate::Max => "max",
        Aggregate::Avg => "avg",
        Aggregate::First => "first",
        Aggregate::Last => "last",
        Aggregate::Collect => "collect",
    }
}
