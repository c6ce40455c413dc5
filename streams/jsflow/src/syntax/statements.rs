//! The grammar of a file: definitions and tasks.

use std::rc::Rc;

use super::cursor::{Cursor, Parsed};
use super::definitions::Definition;
use super::expr::expression;
use super::flow::{flow, script, sink, starts_flow};
use super::program::{Name, TaskSyntax};
use super::size::parts_in;
use super::tree::{Expr, ExprKind};
use crate::diagnostic::Problem;

const TASK_HINT: &str = "a task is `register task Name { window(...) -> ... -> tostream; }`";
const FUNCTION_HINT: &str = "write `fn double(x) = x * 2;`";
const BLOCK_HINT: &str = "braces make an object; a function is written `fn double(x) = x * 2;`";

pub(super) fn file(cursor: &mut Cursor) -> Parsed<Vec<TaskSyntax>> {
    let mut tasks = Vec::new();
    while !cursor.at_end() {
        if !definition(cursor)? {
            tasks.push(task(cursor)?);
        }
    }
    Ok(tasks)
}

fn task(cursor: &mut Cursor) -> Parsed<TaskSyntax> {
    if matches!((cursor.peek(0), cursor.peek(1)), ("-", "-")) {
        return Err(cursor.expected("`register`", "a comment starts with `//`"));
    }
    cursor.require("register", TASK_HINT)?;
    cursor.require("task", TASK_HINT)?;
    let name = match cursor.word() {
        Some(name) => name,
        None => cursor.quoted("the task's name", TASK_HINT)?,
    };
    cursor.require("{", TASK_HINT)?;
    let scope = cursor.definitions.open_scope();
    let mut outputs = Vec::new();
    while outputs.is_empty() || !cursor.eat("}") {
        if definition(cursor)? {
            continue;
        }
        let flow = flow(cursor)?;
        cursor.require(
            "->",
            "`->` joins the operators, and the last is an output such as `tostream`",
        )?;
        let start = cursor.here();
        outputs.push((flow, sink(cursor)?, cursor.since(&start)));
        if (!cursor.eat(";") || matches!(cursor.peek(0), "" | "register")) && cursor.peek(0) != "}"
        {
            return Err(cursor.expected("`}`", "a flow ends with its output, and a task with `}`"));
        }
    }
    cursor.definitions.close_scope(scope);
    cursor.eat(";");
    Ok(TaskSyntax { name, masters: Vec::new(), outputs })
}

/// Parses a definition if one is next, and returns whether there was one.
fn definition(cursor: &mut Cursor) -> Parsed<bool> {
    if cursor.peek(0) == "$" && cursor.peek(2) == "=" {
        let hint = format!("write `{} = ...;`", cursor.peek(1));
        return Err(Problem::new(&cursor.here(), "a name cannot start with `$`", hint));
    }
    let is_function = cursor.eat("fn");
    if !is_function && cursor.peek(1) != "=" {
        return Ok(false);
    }
    let name = cursor.new_name("a definition is `name = ...;`")?;
    let meaning = if is_function || cursor.eat("=") && cursor.eat("fn") {
        function(cursor)?
    } else if cursor.eat("js") {
        Definition::Script(script(cursor)?)
    } else if starts_flow(cursor) {
        let (start, tokens, copied) =
            (cursor.here(), cursor.tokens_left(), cursor.definitions.copied_parts());
        let flow = flow(cursor)?;
        if cursor.peek(0) == "->" {
            return Err(Problem::new(&cursor.here(), "only a task has an output", TASK_HINT));
        }
        let own = tokens - cursor.tokens_left() + parts_in(cursor.since(&start).len());
        Definition::Flow(Rc::new(flow), own + cursor.definitions.copied_parts() - copied)
    } else {
        Definition::Value(closed_expression(cursor, &[])?)
    };
    cursor.require(";", "a definition ends with `;`")?;
    cursor.definitions.define(&name, meaning).map(|()| true)
}

fn function(cursor: &mut Cursor) -> Parsed<Definition> {
    cursor.require("(", FUNCTION_HINT)?;
    let parameters = match cursor.peek(0) {
        ")" => Vec::new(),
        _ => cursor.several("parameters", |cursor| cursor.new_name(FUNCTION_HINT))?,
    };
    cursor.require(")", FUNCTION_HINT)?;
    let scope = cursor.definitions.open_scope();
    for (index, parameter) in parameters.iter().enumerate() {
        if parameters[..index].iter().any(|earlier| earlier.text == parameter.text) {
            let message = format!("two parameters are named `{}`", parameter.text);
            return Err(Problem::new(&parameter.span, message, "rename one"));
        }
        cursor.definitions.define(parameter, Definition::Parameter)?;
    }
    let is_like_block =
        !cursor.eat("=") && cursor.peek(0) == "{" && !matches!(cursor.peek(2), ":" | ",");
    let body = closed_expression(cursor, &parameters)
        .map_err(|problem| if is_like_block { problem.with_hint(BLOCK_HINT) } else { problem })?;
    cursor.definitions.close_scope(scope);
    Ok(Definition::Function { parameters: parameters.into(), body })
}

/// An expression that means the same wherever it is put in.
fn closed_expression(cursor: &mut Cursor, parameters: &[Name]) -> Parsed<Rc<Expr>> {
    let body = expression(cursor)?;
    let open = body.find(&|part| match &part.kind {
        ExprKind::Name(name) => parameters.iter().all(|parameter| parameter.text != *name),
        other => *other == ExprKind::Record,
    });
    match open {
        None => Ok(Rc::new(body)),
        Some(Expr { kind: ExprKind::Name(name), span }) => {
            let hint = "a definition can use its parameters, and what is defined above it";
            Err(Problem::new(span, format!("unknown name `{name}`"), hint))
        }
        Some(record) => {
            let hint = "take the record as a parameter: `fn price(r) = r.cents / 100;`";
            Err(Problem::new(&record.span, "a definition cannot use `$`", hint))
        }
    }
}
