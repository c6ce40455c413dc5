//! Text to syntax trees.

mod cursor;
mod expr;
mod lexer;
mod task;
mod tree;

pub(crate) use task::{Key, Name, Operation, SinkSyntax, TaskSyntax};
pub(crate) use tree::{Expr, ExprKind, Function, Member, Operator, PathStep};

use crate::diagnostic::Problem;
use cursor::Cursor;

pub(crate) fn parse_expression(text: &str) -> Result<Expr, Problem> {
    let tokens = lexer::tokens(text)?;
    let mut cursor = Cursor::new(&tokens);
    let expr = expr::expression(&mut cursor)?;
    if !cursor.at_end() {
        return Err(
            cursor.expected("the end of the expression", "join conditions with `and` or `or`")
        );
    }
    Ok(expr)
}

pub(crate) fn parse_tasks(text: &str) -> Result<Vec<TaskSyntax>, Problem> {
    let tokens = lexer::tokens(text)?;
    let mut cursor = Cursor::new(&tokens);
    let mut tasks = Vec::new();
    while !cursor.at_end() {
        tasks.push(task::task(&mut cursor)?);
    }
    Ok(tasks)
}
