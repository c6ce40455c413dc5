//! The grammar of `join`.

use std::rc::Rc;

use super::cursor::{Cursor, Parsed};
use super::definitions::Definition;
use super::expr::expression;
use super::flow::{named_flow, source};
use super::program::{FlowSyntax, JoinSide, JoinSyntax, Operation};
use crate::diagnostic::Problem;

pub(super) const JOIN_HINT: &str = "write `-> join t where t.key == $.key into {$.id, t.sum}`; \
                         `join preserve $, t` keeps the records that have no match";

/// A join that starts a flow names both sides, and the left one's flow is returned.
pub(super) fn join(
    cursor: &mut Cursor,
    starts_flow: bool,
) -> Parsed<(Option<Rc<FlowSyntax>>, Operation)> {
    let (start, scope) = (cursor.here(), cursor.definitions.open_scope());
    let first = cursor.nested(join_side)?;
    let second = cursor.eat(",").then(|| cursor.nested(join_side)).transpose()?;
    if cursor.peek(0) == "," {
        let hint =
            "join two, and then the next: `join a, b where ... into {a, b} -> join c where ...`";
        return Err(Problem::new(&cursor.here(), "a join has two sides", hint));
    }
    let (left, left_flow, right, right_flow) =
        match (first, second.unwrap_or_default(), starts_flow) {
            ((left, Some(left_flow)), (right, Some(flow)), true) => {
                (left, Some(left_flow), right, flow)
            }
            ((left, None), (right, Some(flow)), false)
            | ((right, Some(flow)), (left, None), false) => (left, None, right, flow),
            _ => {
                return Err(Problem::new(&cursor.since(&start), "a join has two sides", JOIN_HINT));
            }
        };
    for name in left.name.iter().chain(&right.name) {
        cursor.definitions.define(name, Definition::Local)?;
    }
    cursor.require("where", JOIN_HINT)?;
    let condition = expression(cursor)?;
    cursor.require("into", JOIN_HINT)?;
    let join = JoinSyntax { left, right, right_flow, condition, into: expression(cursor)? };
    cursor.definitions.close_scope(scope);
    Ok((left_flow, Operation::Join(Box::new(join))))
}

fn join_side(cursor: &mut Cursor) -> Parsed<(JoinSide, Option<Rc<FlowSyntax>>)> {
    let is_preserved = cursor.eat("preserve");
    if cursor.eat("$") {
        return Ok((JoinSide { name: None, is_preserved }, None));
    }
    if cursor.peek(1) == "(" {
        return Err(cursor.expected("a name", r#"write `join t in read("file.csv") where ...`"#));
    }
    let name = cursor.new_name(JOIN_HINT)?;
    let flow = match cursor.eat("in") {
        true => Rc::new(FlowSyntax { source: source(cursor)?, operations: Vec::new() }),
        false => named_flow(cursor, &name)?,
    };
    Ok((JoinSide { name: Some(name), is_preserved }, Some(flow)))
}
