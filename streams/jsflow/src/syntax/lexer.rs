//! Text to tokens.

use winnow::ascii::digit1;
use winnow::combinator::{alt, opt, repeat};
use winnow::error::EmptyError;
use winnow::prelude::*;
use winnow::token::{any, none_of, one_of, take_till, take_until, take_while};

use crate::diagnostic::{Problem, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    Number,
    Text,
    /// A string between triple quotes, with no escapes.
    RawText,
    /// A name in quotes, which only SQL has.
    QuotedName,
    Symbol,
}

#[derive(Clone, Debug)]
pub(super) struct Token<'t> {
    pub kind: Kind,
    /// The token as it is written, so a string has its quotes.
    pub text: &'t str,
    pub span: Span,
}

const KEYWORDS: [&str; 11] =
    ["and", "or", "not", "in", "if", "else", "into", "isnull", "true", "false", "null"];

pub(super) const TRIPLE_QUOTE: &str = "\"\"\"";

pub(super) type Lexed<T> = Result<T, EmptyError>;

pub(super) fn tokens(text: &str) -> Result<Vec<Token<'_>>, Problem> {
    let mut rest = text;
    let mut tokens = Vec::new();
    loop {
        while let Ok(Some(())) = opt(blank).parse_next(&mut rest) {}
        let start = text.len() - rest.len();
        let Some(first) = rest.chars().next() else { return Ok(tokens) };
        if rest.starts_with("/*") {
            let message = "this comment never ends";
            return Err(Problem::new(&(start..start + 2), message, "close it with `*/`"));
        }
        if rest.strip_prefix(TRIPLE_QUOTE).is_some_and(|rest| !rest.contains(TRIPLE_QUOTE)) {
            let hint = format!("close it with `{TRIPLE_QUOTE}`");
            return Err(Problem::new(&(start..start + 3), "this text never ends", hint));
        }
        let (kind, text) = token
            .with_taken()
            .parse_next(&mut rest)
            .map_err(|_| unexpected_character(first, text, start))?;
        tokens.push(Token { kind, text, span: start..start + text.len() });
    }
}

pub(super) fn blank(input: &mut &str) -> Lexed<()> {
    alt((
        // U+FEFF is a blank, as in JavaScript. Joined files and stored tasks may hold it.
        take_while(1.., |c: char| c.is_whitespace() || c == '\u{feff}').void(),
        ("//", take_till(0.., ['\r', '\n'])).void(),
        ("/*", take_until(0.., "*/"), "*/").void(),
    ))
    .parse_next(input)
}

pub(super) fn word(input: &mut &str) -> Lexed<()> {
    let rest = take_while(0.., |c: char| c.is_alphanumeric() || c == '_');
    (one_of(|c: char| c.is_alphabetic() || c == '_'), rest).void().parse_next(input)
}

pub(super) fn number(input: &mut &str) -> Lexed<()> {
    let exponent = (one_of(['e', 'E']), opt(one_of(['+', '-'])), digit1);
    (digit1, opt(('.', digit1)), opt(exponent)).void().parse_next(input)
}

fn token(input: &mut &str) -> Lexed<Kind> {
    alt((
        word.value(Kind::Word),
        number.value(Kind::Number),
        (TRIPLE_QUOTE, take_until(0.., TRIPLE_QUOTE), TRIPLE_QUOTE).value(Kind::RawText),
        alt((quoted('"'), quoted('\''))).value(Kind::Text),
        alt(("->", "==", "!=", "<=", ">=")).value(Kind::Symbol),
        one_of(|c| "$.,:;(){}[]<>=+-*/%".contains(c)).value(Kind::Symbol),
    ))
    .parse_next(input)
}

fn quoted<'t>(quote: char) -> impl Parser<&'t str, (), EmptyError> {
    let character = alt((('\\', any).void(), none_of([quote, '\\', '\n']).void()));
    (quote, repeat::<_, _, (), _, _>(0.., character), quote).void()
}

fn unexpected_character(character: char, text: &str, start: usize) -> Problem {
    let span = start..start + character.len_utf8();
    let rest = text[span.end..].trim_start();
    let hint = match character {
        '"' | '\'' => {
            return Problem::new(&span, "this string never ends", "close it on the same line");
        }
        '&' => "write `and`",
        '|' => "write `or` between conditions, and `->` between operators",
        '!' => "write `not`, or `!=` to compare",
        '?' if rest.starts_with([',', '}', ':', '.']) => "leave it out: a missing field is null",
        '?' => "write `if (condition) a else b`",
        '`' => "JavaScript goes between triple quotes",
        '#' => "a comment starts with `//`",
        '“' | '”' | '‘' | '’' => "use straight quotes: \"text\"",
        _ => "a field with an unusual name is written `$[\"its name\"]`",
    };
    Problem::new(&span, format!("unexpected character `{}`", character.escape_debug()), hint)
}

/// The value of a string token. Escapes are JSON's, and `\'`.
pub(super) fn unquote(token: &Token) -> Result<String, Problem> {
    let mut json = String::from('"');
    let mut characters = token.text[1..token.text.len() - 1].chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => match characters.next() {
                Some('\'') => json.push('\''),
                escaped => json.extend(['\\'].into_iter().chain(escaped)),
            },
            '"' => json.push_str("\\\""),
            '\t' => json.push_str("\\t"),
            other => json.push(other),
        }
    }
    json.push('"');
    serde_json::from_str(&json).map_err(|_| {
        let hint = r#"the escapes are JSON's, such as \\, \", \n and \u00e9"#;
        Problem::new(&token.span, "this string has an invalid escape or a control character", hint)
    })
}

pub(super) fn is_keyword(word: &str) -> bool {
    KEYWORDS.contains(&word)
}
