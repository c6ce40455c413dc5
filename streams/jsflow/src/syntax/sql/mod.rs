//! Continuous SQL. A query becomes the same tree as a JsFlow task.

mod calls;
mod expr;
mod lexer;
mod lower;
mod names;
mod query;
mod statements;
mod streams;

use std::path::Path;

use super::FileSyntax;
use super::cursor::Cursor;
use super::lexer::Token;
use crate::diagnostic::Problem;

const FIRST_WORDS: [&str; 4] = ["MASTER", "SELECT", "CREATE", "INSERT"];

/// Detects SQL by the file's name or the first word, as a text that is sent has no name.
pub(super) fn is_sql(file: &str, text: &str) -> bool {
    let mut rest = text;
    lexer::skip_blanks(&mut rest);
    let (word, rest) =
        rest.split_at(rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len()));
    // In JsFlow, `select = ...` defines a name.
    let starts = FIRST_WORDS.iter().any(|it| it.eq_ignore_ascii_case(word))
        && !rest.trim_start().starts_with(['=', '/']);
    starts || Path::new(file).extension().is_some_and(|it| it.eq_ignore_ascii_case("sql"))
}

pub(super) fn parse(file: &str, text: &str) -> Result<FileSyntax, Problem> {
    let tokens = lexer::tokens(text)?;
    let stem = Path::new(file).file_stem().unwrap_or_default().to_string_lossy();
    statements::file(&mut Cursor::of_sql(&tokens), &stem, text)
}

/// The tokens of the query around the position `at` in a valid `text`, and of each `CREATE TABLE`.
pub(super) fn fingerprint(text: &str, at: usize) -> Vec<&str> {
    let tokens = lexer::tokens(text).unwrap_or_default();
    let is_wanted = |statement: &&[Token]| match statement {
        [_, second, ..] if second.text.eq_ignore_ascii_case("TABLE") => true,
        [first, .., last] => (first.span.start..last.span.end).contains(&at),
        _ => false,
    };
    let statements = tokens.split(|token| token.text == ";").filter(is_wanted);
    statements.flatten().map(|token| token.text).collect()
}
