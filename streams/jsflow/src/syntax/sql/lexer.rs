//! SQL text to tokens.

use winnow::combinator::{alt, opt, repeat};
use winnow::error::EmptyError;
use winnow::prelude::*;
use winnow::token::{none_of, one_of, take_till};

use crate::diagnostic::Problem;
use crate::syntax::lexer::{Kind, Lexed, Token, blank, number, word};

pub(super) fn tokens(text: &str) -> Result<Vec<Token<'_>>, Problem> {
    let (mut rest, mut tokens) = (text, Vec::new());
    loop {
        skip_blanks(&mut rest);
        let start = text.len() - rest.len();
        let Some(first) = rest.chars().next() else { return Ok(tokens) };
        let lexed =
            (!rest.starts_with("/*")).then(|| token.with_taken().parse_next(&mut rest).ok());
        let (kind, text) = lexed.flatten().ok_or_else(|| unexpected_character(first, start))?;
        tokens.push(Token { kind, text, span: start..start + text.len() });
    }
}

pub(super) fn skip_blanks(rest: &mut &str) {
    let comment = || ("--", take_till(0.., ['\r', '\n'])).void();
    while let Ok(Some(())) = opt(alt((blank, comment()))).parse_next(rest) {}
}

fn token(input: &mut &str) -> Lexed<Kind> {
    alt((
        word.value(Kind::Word),
        number.value(Kind::Number),
        quoted('\'').value(Kind::Text),
        alt((quoted('"'), quoted('`'))).value(Kind::QuotedName),
        alt(("<>", "!=", "==", "<=", ">=", "||")).value(Kind::Symbol),
        one_of(|c| ".,;()[]<>=+-*/%".contains(c)).value(Kind::Symbol),
    ))
    .parse_next(input)
}

fn quoted<'t>(quote: char) -> impl Parser<&'t str, (), EmptyError> {
    let character = alt(((quote, quote).void(), none_of([quote, '\n']).void()));
    (quote, repeat::<_, _, (), _, _>(0.., character), quote).void()
}

/// What stands between the quotes. A quote is written twice there.
pub(super) fn unquote(token: &Token) -> String {
    let quote = &token.text[..1];
    token.text[1..token.text.len() - 1].replace(&quote.repeat(2), quote)
}

fn unexpected_character(character: char, start: usize) -> Problem {
    let span = start..start + character.len_utf8();
    let hint = match character {
        '/' => return Problem::new(&span, "this comment never ends", "close it with `*/`"),
        '\'' | '"' | '`' => {
            return Problem::new(&span, "this quote is never closed", "close it on the same line");
        }
        '&' => "write `AND`",
        '|' => "write `OR` between conditions, and `||` to join strings",
        '!' => "write `NOT`, or `<>` to compare",
        '#' => "a comment starts with `--`",
        '$' => "in SQL a field is written `price`, or `clicks.price`",
        '“' | '”' | '‘' | '’' => "use straight quotes: 'text'",
        _ => "a column with an unusual name is written \"its name\"",
    };
    Problem::new(&span, format!("unexpected character `{}`", character.escape_debug()), hint)
}
