//! Expressions as JSON arrays that start with their kind, for Flink plans and prefilter keys.

use serde_json::{Value, json};

use super::tree::{Expr, ExprKind, Member, Operator, PathStep};

pub(crate) fn to_json(expr: &Expr) -> Value {
    let node = |head: Vec<Value>, rest: &mut dyn Iterator<Item = Value>| {
        head.into_iter().chain(rest).collect()
    };
    match &expr.kind {
        ExprKind::Literal(constant) => json!(["literal", constant.0]),
        ExprKind::Record => json!(["record"]),
        ExprKind::Other => json!(["other"]),
        ExprKind::Column(index) => json!(["column", index]),
        ExprKind::Path(base, steps) => {
            node(vec!["path".into(), to_json(base)], &mut steps.iter().map(step))
        }
        ExprKind::Array(items) => node(vec!["array".into()], &mut items.iter().map(to_json)),
        ExprKind::Object(members) => node(vec!["object".into()], &mut members.iter().map(member)),
        ExprKind::Not(inner) => json!(["not", to_json(inner)]),
        ExprKind::Negate(inner) => json!(["negate", to_json(inner)]),
        ExprKind::IsNull(inner) => json!(["isnull", to_json(inner)]),
        ExprKind::Chain(first, rest) => {
            let mut links =
                rest.iter().map(|(operator, right)| json!([sign(*operator), to_json(right)]));
            node(vec!["chain".into(), to_json(first)], &mut links)
        }
        ExprKind::If(parts) => node(vec!["if".into()], &mut parts.iter().map(to_json)),
        ExprKind::Call(function, arguments) => {
            node(vec!["call".into(), function.name().into()], &mut arguments.iter().map(to_json))
        }
        ExprKind::Aggregate(function, list) | ExprKind::OfItems(function, list) => {
            json!(["aggregate", function.label(), to_json(list)])
        }
        // Planning has replaced them all.
        ExprKind::Name(name) => json!(["name", name]),
    }
}

fn step(step: &PathStep) -> Value {
    match step {
        PathStep::Field(name) => name.as_str().into(),
        PathStep::Index(index) => to_json(index),
        PathStep::Each => Value::Null,
    }
}

fn member(member: &Member) -> Value {
    match member {
        Member::Field(name, value) => json!([name, to_json(value)]),
        Member::Spread(source) => json!([null, to_json(source)]),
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
