//! Which group keys end up as a record's `user` or `key`.

use crate::program::{Expr, Flow, Name, Operator};

/// The place at which a value arises. Its copies have the same one.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Input(usize, Name),
    Operator(*const Operator, Name),
    Expr(*const Expr),
}

/// Finds the origin of a field of the records that leave the first `count` operators.
pub fn of_field(flow: &Flow, count: usize, name: Name) -> Origin {
    let Some(before) = count.checked_sub(1) else { return Origin::Input(flow.input, name) };
    let operator = &flow.operators[before];
    let fields = match operator {
        Operator::Filter(_) | Operator::Sort(_) | Operator::Top(..) => {
            return of_field(flow, before, name);
        }
        Operator::Transform(Expr::Object(fields))
        | Operator::Expand(_, Some(Expr::Object(fields)))
        | Operator::Group(_, Expr::Object(fields)) => fields.as_slice(),
        Operator::Join(join) if let Expr::Object(fields) = &join.into => fields,
        _ => &[],
    };
    match (fields.iter().find(|(own, _)| *own == name), operator) {
        (Some((_, Expr::Key(index))), Operator::Group(keys, _)) => of(flow, before, &keys[*index]),
        (Some((_, Expr::Right(name))), Operator::Join(join)) => {
            of_field(&join.right, join.right.operators.len(), name)
        }
        (Some((_, value)), _) => of(flow, before, value),
        (None, _) => Origin::Operator(operator, name),
    }
}

/// Finds the origin of an expression over those records.
pub fn of(flow: &Flow, count: usize, expr: &Expr) -> Origin {
    if let Expr::Field(name) = expr { of_field(flow, count, name) } else { Origin::Expr(expr) }
}
