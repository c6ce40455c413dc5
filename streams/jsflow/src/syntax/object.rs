//! The grammar of `{...}`.

use std::collections::BTreeSet;

use super::cursor::{Cursor, Parsed};
use super::expr::{expression, field_name};
use super::tree::{ExprKind, Member};
use crate::diagnostic::Problem;

pub(super) fn object(cursor: &mut Cursor) -> Parsed<ExprKind> {
    let mut names = BTreeSet::new();
    let members = cursor.list("}", |cursor| {
        let start = cursor.here();
        let member = member(cursor)?;
        if let Member::Field(name, _) = &member
            && !names.insert(name.clone())
        {
            let message = format!("the field `{}` appears twice", name.escape_debug());
            return Err(Problem::new(&cursor.since(&start), message, "rename one: `other: value`"));
        }
        Ok(member)
    })?;
    Ok(ExprKind::Object(members))
}

fn member(cursor: &mut Cursor) -> Parsed<Member> {
    if cursor.peek(1) == ":" {
        let name = field_name(cursor)?;
        cursor.eat(":");
        return Ok(Member::Field(name, expression(cursor)?));
    }
    if matches!(cursor.peek(1), "," | "}") && cursor.definitions.get(cursor.peek(0)).is_some() {
        return Ok(Member::Field(cursor.peek(0).into(), expression(cursor)?));
    }
    let value = expression(cursor)?;
    if cursor.eat(".") && cursor.eat("*") {
        if cursor.peek(0) == "-" {
            let hint = "list the fields to keep, or blank one: `{$.*, n: null}`";
            return Err(Problem::new(&cursor.here(), "`.*` cannot leave a field out", hint));
        }
        return Ok(Member::Spread(value));
    }
    if matches!(cursor.peek(0), "as" | "AS") {
        return Err(cursor.expected("`,` or `}`", ""));
    }
    let hint = "write `name: value`, or `$.*` to copy every field";
    let name = value
        .last_name()
        .ok_or_else(|| Problem::new(&value.span, "this field needs a name", hint))?;
    Ok(Member::Field(name.into(), value))
}
