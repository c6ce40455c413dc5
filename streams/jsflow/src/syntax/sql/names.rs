//! Keywords, which have no case, and names, which do.

use super::lexer::unquote;
use crate::syntax::Name;
use crate::syntax::cursor::{Cursor, Parsed};
use crate::syntax::lexer::Kind;

/// Only in double quotes, or after a dot, are these names.
const RESERVED: [&str; 37] = [
    "AND", "AS", "BETWEEN", "CASE", "CREATE", "CROSS", "DISTINCT", "ELSE", "END", "FALSE", "FROM",
    "FULL", "GROUP", "HAVING", "IN", "INNER", "INSERT", "IS", "JOIN", "LEFT", "LIKE", "LIMIT",
    "MASTER", "NATURAL", "NOT", "NULL", "ON", "OR", "ORDER", "RIGHT", "SELECT", "THEN", "TRUE",
    "UNION", "USING", "WHEN", "WHERE",
];

impl Cursor<'_> {
    pub(super) fn require_keyword(&mut self, keyword: &str, hint: &str) -> Parsed<()> {
        if self.eat_keyword(keyword) { Ok(()) } else { self.require(keyword, hint) }
    }

    pub(super) fn is_at_reserved(&self) -> bool {
        RESERVED.iter().any(|word| self.is_at(word))
    }

    /// Takes a name where no keyword can stand.
    pub(super) fn any_name(&mut self) -> Option<Name> {
        let quoted = self.take(Kind::QuotedName);
        quoted.map(|it| Name { text: unquote(it), span: it.span.clone() }).or_else(|| self.word())
    }

    pub(super) fn optional_name(&mut self) -> Option<Name> {
        if self.is_at_reserved() { None } else { self.any_name() }
    }

    pub(super) fn name(&mut self, what: &str) -> Parsed<Name> {
        let hint = "a name that is a keyword, or holds `-` or `.`, goes in double quotes";
        self.optional_name().ok_or_else(|| self.expected(what, hint))
    }

    /// A topic's name may hold `-` and `.`, which need no quotes where no space is beside them.
    pub(super) fn stream_name(&mut self) -> Parsed<Name> {
        let mut name = self.name("a stream's name")?;
        while self.here().start == name.span.end {
            let is_joint = matches!(self.peek(0), "-" | ".");
            if !is_joint && !self.peek(0).starts_with(char::is_alphanumeric) {
                break;
            }
            name.text.push_str(self.peek(0));
            name.span.end = self.here().end;
            self.eat(self.peek(0));
        }
        Ok(name)
    }

    pub(super) fn string(&mut self) -> Option<Name> {
        self.take(Kind::Text).map(|it| Name { text: unquote(it), span: it.span.clone() })
    }
}
