//! Text to syntax trees. Definitions are put in where they are used.

mod advice;
mod calls;
mod cursor;
mod definitions;
mod expr;
mod fingerprint;
mod flow;
mod inputs;
mod join;
mod lexer;
mod object;
mod program;
mod size;
mod sql;
mod statements;
mod tree;

use crate::diagnostic::Problem;
pub(crate) use advice::suggestion;
use cursor::Cursor;
pub(crate) use program::{
    FileSyntax, FlowSyntax, Hint, JoinSide, JoinSyntax, Key, Name, Operation, Placed, SinkSyntax,
    SortKey, SourceSyntax, StreamSyntax, TaskSyntax, WindowSyntax,
};
pub(crate) use tree::{Aggregate, Expr, ExprKind, Member, Operator, PathStep};

/// Of parameters, and of one operator's keys or aggregates.
pub(crate) const MAX_LISTED: usize = 100;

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

pub(crate) fn parse_file(name: &str, text: &str) -> Result<FileSyntax, Problem> {
    if sql::is_sql(name, text) {
        return sql::parse(name, text);
    }
    let tokens = lexer::tokens(text)?;
    let mut cursor = Cursor::new(&tokens);
    let tasks = statements::file(&mut cursor)?;
    Ok(FileSyntax { tasks, streams: Vec::new(), warnings: cursor.warnings })
}

/// What the task around the position `at` says, apart from its comments and its layout.
pub(crate) fn fingerprint<'t>(name: &str, text: &'t str, at: usize) -> Vec<&'t str> {
    if sql::is_sql(name, text) {
        sql::fingerprint(text, at)
    } else {
        fingerprint::fingerprint(text, at)
    }
}
