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
mod json;
mod lexer;
mod object;
mod precedence;
mod program;
mod size;
mod sql;
mod statements;
mod tree;

pub(crate) use advice::suggestion;
pub(crate) use cursor::MAX_LISTED;
pub(crate) use json::to_json;
pub(crate) use program::{
    FileSyntax, FlowSyntax, Hint, JoinSide, JoinSyntax, Key, Name, Operation, SinkSyntax, SortKey,
    SourceSyntax, Spanned, StreamSyntax, TaskSyntax, WindowSyntax,
};
pub(crate) use tree::{Aggregate, Expr, ExprKind, Member, Operator, PathStep};

use crate::diagnostic::Problem;
use crate::functions::SuppliedFunction;
use cursor::Cursor;

pub(crate) fn parse_expression(
    text: &str,
    supplied: &'static [SuppliedFunction],
) -> Result<Expr, Problem> {
    let tokens = lexer::tokens(text)?;
    let mut cursor = Cursor::new(&tokens);
    cursor.supplied = supplied;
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
