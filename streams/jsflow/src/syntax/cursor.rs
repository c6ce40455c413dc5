//! A position in the tokens. The grammar never backtracks, so a mistake is reported where it is.

use winnow::stream::{Stream, TokenSlice};

use super::advice::{for_foreign_word, upper_case};
use super::definitions::Definitions;
use super::lexer::{Kind, Token, is_keyword, unquote};
use super::program::Name;
use super::tree::Expr;
use crate::diagnostic::{Problem, Span};
use crate::functions::SuppliedFunction;

/// The most parameters of a function, and the most keys or aggregates of an operator.
pub(crate) const MAX_LISTED: usize = 100;

const MAX_NESTING: usize = 64;

pub(super) type Parsed<T = Expr> = Result<T, Problem>;

pub(super) struct Cursor<'t> {
    tokens: TokenSlice<'t, Token<'t>>,
    depth: usize,
    pub is_sql: bool,
    pub supplied: &'static [SuppliedFunction],
    /// What the text so far has defined.
    pub definitions: Definitions,
    /// What is valid, but hardly meant.
    pub warnings: Vec<Problem>,
}

impl<'t> Cursor<'t> {
    pub fn new(tokens: &'t [Token<'t>]) -> Self {
        let (definitions, warnings) = Default::default();
        Self {
            tokens: TokenSlice::new(tokens),
            depth: 0,
            is_sql: false,
            supplied: &[],
            definitions,
            warnings,
        }
    }

    pub fn of_sql(tokens: &'t [Token<'t>]) -> Self {
        Self { is_sql: true, ..Self::new(tokens) }
    }

    pub fn at_end(&self) -> bool {
        self.tokens.is_empty()
    }

    pub fn tokens_left(&self) -> usize {
        self.tokens.len()
    }

    pub fn is_at_word(&self) -> bool {
        self.tokens.peek_token().is_some_and(|token| token.kind == Kind::Word)
    }

    /// The text of the token `ahead` places on; empty past the end.
    pub fn peek(&self, ahead: usize) -> &'t str {
        self.tokens.get(ahead).map_or("", |token| token.text)
    }

    pub fn take(&mut self, kind: Kind) -> Option<&'t Token<'t>> {
        self.tokens.peek_token().filter(|token| token.kind == kind)?;
        self.tokens.next_token()
    }

    pub fn eat(&mut self, text: &str) -> bool {
        self.peek(0) == text && self.tokens.next_token().is_some()
    }

    /// Whether `keyword` is next. SQL's keywords have no case.
    pub fn is_at(&self, keyword: &str) -> bool {
        self.peek(0) == keyword || self.is_sql && self.peek(0).eq_ignore_ascii_case(keyword)
    }

    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.is_at(keyword) && self.tokens.next_token().is_some()
    }

    pub fn require(&mut self, text: &str, hint: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"), hint)) }
    }

    pub fn word(&mut self) -> Option<Name> {
        let token = self.take(Kind::Word)?;
        Some(Name { text: token.text.into(), span: token.span.clone() })
    }

    /// A name for something new.
    pub fn new_name(&mut self, hint: &str) -> Parsed<Name> {
        let word = (!is_keyword(self.peek(0))).then(|| self.word()).flatten();
        word.ok_or_else(|| self.expected("a name", hint))
    }

    pub fn quoted(&mut self, what: &str, hint: &str) -> Parsed<Name> {
        let token = self.take(Kind::Text).ok_or_else(|| self.expected(what, hint))?;
        Ok(Name { text: unquote(token)?, span: token.span.clone() })
    }

    /// The next token's span, or the last one's at the end.
    pub fn here(&self) -> Span {
        let token = self.tokens.peek_token().or_else(|| self.tokens.previous_tokens().next());
        token.map_or(0..0, |token| token.span.clone())
    }

    /// Returns the span from `start` to the end of the last token taken.
    pub fn since(&self, start: &Span) -> Span {
        start.start..self.tokens.previous_tokens().next().map_or(start.end, |token| token.span.end)
    }

    pub fn expected(&self, what: &str, hint: &str) -> Problem {
        let next = self.peek(0);
        let lower = next.to_ascii_lowercase();
        if !self.is_sql && lower != next && (is_keyword(&lower) || what == format!("`{lower}`")) {
            return upper_case(next, &self.here());
        }
        // A hint that uses the word already says where it belongs.
        let hint =
            for_foreign_word(next).filter(|_| !self.is_sql && !hint.contains(next)).unwrap_or(hint);
        let found = match self.tokens.peek_token() {
            None => "the end of the text".into(),
            Some(token) if matches!(token.kind, Kind::Text | Kind::RawText) => "a string".into(),
            Some(token) => format!("`{}`", token.text),
        };
        Problem::new(&self.here(), format!("expected {what}, found {found}"), hint)
    }

    /// Every recursion of the grammar goes through here.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_NESTING {
            let message = format!("this nests deeper than {MAX_NESTING} levels");
            return Err(Problem::new(&self.here(), message, "split it into simpler parts"));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Parses one or more of `what`, between commas.
    pub fn several<T>(
        &mut self,
        what: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            if items.len() == MAX_LISTED {
                let message = format!("there are over {MAX_LISTED} {what}");
                return Err(Problem::new(&self.here(), message, "put some of them in one array"));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Items between commas, up to and including `close`. A last comma is allowed.
    pub fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") && self.peek(0) != close {
                return Err(
                    self.expected(&format!("`,` or `{close}`"), "put a comma between items")
                );
            }
        }
        Ok(items)
    }
}
