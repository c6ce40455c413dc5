//! Paths into values, such as `$.items[*].sku`.

use super::operators::item_at;
use super::{Closure, Scope, compile};
use crate::fault::Fault;
use crate::functions::ITEM_BYTES;
use crate::syntax::{Expr, ExprKind, PathStep};
use crate::value::{Evaluated, NULL, Text, Value};

enum Hop {
    Field(Text),
    Index(Closure),
    /// An index that has been worked out.
    Known(Value),
    Each,
}

pub(super) fn path(base: &Expr, steps: &[PathStep]) -> Closure {
    let hops = Vec::from_iter(steps.iter().map(|step| match step {
        PathStep::Field(name) => Hop::Field(name.into()),
        PathStep::Index(index) => Hop::Index(compile(index)),
        PathStep::Each => Hop::Each,
    }));
    match (&base.kind, hops.as_slice()) {
        (ExprKind::Record, [Hop::Field(name)]) => {
            let name = name.clone();
            Box::new(move |scope| Ok(scope.frame.record.field(&name).clone()))
        }
        (ExprKind::Record, [Hop::Field(outer), Hop::Field(inner)]) => {
            let (outer, inner) = (outer.clone(), inner.clone());
            Box::new(move |scope| Ok(scope.frame.record.field(&outer).field(&inner).clone()))
        }
        (ExprKind::Other, [Hop::Field(name)]) => {
            let name = name.clone();
            Box::new(move |scope| Ok(scope.frame.other.field(&name).clone()))
        }
        (ExprKind::Record, _) => Box::new(move |scope| follow(scope.frame.record, &hops, scope)),
        (ExprKind::Other, _) => Box::new(move |scope| follow(scope.frame.other, &hops, scope)),
        _ => {
            let base = compile(base);
            Box::new(move |scope| follow(&base(scope)?, &hops, scope))
        }
    }
}

fn follow(mut value: &Value, hops: &[Hop], scope: &Scope) -> Evaluated {
    for (position, hop) in hops.iter().enumerate() {
        value = match (hop, value) {
            (Hop::Field(name), _) => value.field(name),
            (Hop::Index(index), _) => item_at(value, &index(scope)?)?.unwrap_or(&NULL),
            (Hop::Known(index), _) => item_at(value, index)?.unwrap_or(&NULL),
            (Hop::Each, Value::Array(items)) => {
                scope.quota.spend(items.len() * (hops.len() - position) * ITEM_BYTES)?;
                return follow_each(items, &hops[position + 1..], scope);
            }
            (Hop::Each, _) => return Ok(Value::Null),
        };
    }
    Ok(value.clone())
}

/// No index depends on the item, so each is worked out once.
fn follow_each(items: &[Value], hops: &[Hop], scope: &Scope) -> Evaluated {
    let known = |hop: &Hop| {
        Ok(match hop {
            Hop::Field(name) => Hop::Field(name.clone()),
            Hop::Index(index) => Hop::Known(index(scope)?),
            Hop::Known(index) => Hop::Known(index.clone()),
            Hop::Each => Hop::Each,
        })
    };
    if hops.iter().any(|hop| matches!(hop, Hop::Index(_))) {
        let hops = hops.iter().map(known).collect::<Result<Vec<_>, Fault>>()?;
        return follow_each(items, &hops, scope);
    }
    items.iter().map(|item| follow(item, hops, scope)).collect()
}
