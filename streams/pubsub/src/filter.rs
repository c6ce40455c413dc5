//! Pub/Sub's language for choosing messages by their attributes.

use roost_model::Attributes;
use winnow::ascii::multispace0;
use winnow::combinator::{alt, cut_err, delimited, eof, not, opt, preceded, repeat, terminated};
use winnow::error::{ContextError, ErrMode, StrContext, StrContextValue};
use winnow::token::{none_of, one_of, take, take_while};
use winnow::{ModalResult, Parser};

/// It also bounds how deep the parser recurses.
const MAX_FILTER_BYTES: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Filter {
    Has(String),
    Equals(String, String),
    HasPrefix(String, String),
    Not(Box<Filter>),
    All(Vec<Filter>),
    Any(Vec<Filter>),
}

impl Filter {
    /// A blank text lets everything pass.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_FILTER_BYTES {
            return Err(format!("a filter is at most {MAX_FILTER_BYTES} bytes"));
        }
        if text.trim().is_empty() {
            return Ok(Self::All(Vec::new()));
        }
        let end = token(eof).context(expected("the end, or parentheses between AND and OR"));
        delimited(multispace0, condition, end).parse(text).map_err(|error| {
            let wanted = error.inner().context().next().map(ToString::to_string);
            let column = 1 + text[..error.offset()].chars().count();
            format!("the filter is wrong at character {column}: {}", wanted.unwrap_or_default())
        })
    }

    pub fn passes(&self, attributes: &Attributes) -> bool {
        match self {
            Self::Has(key) => attributes.contains_key(key),
            Self::Equals(key, value) => attributes.get(key) == Some(value),
            Self::HasPrefix(key, start) => {
                attributes.get(key).is_some_and(|v| v.starts_with(start))
            }
            Self::Not(inner) => !inner.passes(attributes),
            Self::All(parts) => parts.iter().all(|part| part.passes(attributes)),
            Self::Any(parts) => parts.iter().any(|part| part.passes(attributes)),
        }
    }

    fn negated(self) -> Self {
        Self::Not(Box::new(self))
    }
}

fn expected(what: &'static str) -> StrContext {
    StrContext::Expected(StrContextValue::Description(what))
}

fn token<'t, O>(
    parser: impl Parser<&'t str, O, ErrMode<ContextError>>,
) -> impl Parser<&'t str, O, ErrMode<ContextError>> {
    terminated(parser, multispace0)
}

fn must<'t, O>(
    what: &'static str,
    parser: impl Parser<&'t str, O, ErrMode<ContextError>>,
) -> impl Parser<&'t str, O, ErrMode<ContextError>> {
    cut_err(token(parser)).context(expected(what))
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

fn word<'t>(word: &'static str) -> impl Parser<&'t str, &'t str, ErrMode<ContextError>> {
    token(terminated(word, not(one_of(is_in_name))))
}

fn condition(input: &mut &str) -> ModalResult<Filter> {
    let first = term(input)?;
    for (joint, join) in [("AND", Filter::All as fn(_) -> _), ("OR", Filter::Any)] {
        let mut parts: Vec<Filter> = repeat(0.., preceded(word(joint), term)).parse_next(input)?;
        if !parts.is_empty() {
            parts.insert(0, first);
            return Ok(join(parts));
        }
    }
    Ok(first)
}

fn term(input: &mut &str) -> ModalResult<Filter> {
    let terms = alt((
        preceded(alt((word("NOT"), token("-"))), term).map(Filter::negated),
        delimited(token('('), condition, must("`)`, or parentheses between AND and OR", ')')),
        preceded(word("hasPrefix"), prefix_test),
        preceded(word("attributes"), attribute_test),
    ));
    must("`attributes`, `hasPrefix`, `NOT` or `(`", terms).parse_next(input)
}

fn prefix_test(input: &mut &str) -> ModalResult<Filter> {
    (must("`(`", '('), must("`attributes.`", "attributes.")).parse_next(input)?;
    let (key, _, start, _) = (key, must("`,`", ','), value, must("`)`", ')')).parse_next(input)?;
    Ok(Filter::HasPrefix(key, start))
}

fn attribute_test(input: &mut &str) -> ModalResult<Filter> {
    if opt(token(':')).parse_next(input)?.is_some() {
        return key.map(Filter::Has).parse_next(input);
    }
    let operator = must("`=` or `!=`", alt(("=", "!=")));
    let (_, key, operator, value) =
        (must("`.` or `:`", '.'), key, operator, value).parse_next(input)?;
    let equals = Filter::Equals(key, value);
    Ok(if operator == "=" { equals } else { equals.negated() })
}

fn key(input: &mut &str) -> ModalResult<String> {
    let bare = take_while(1.., is_in_name).map(String::from);
    must("an attribute's key", alt((quoted, bare))).parse_next(input)
}

fn value(input: &mut &str) -> ModalResult<String> {
    must("a string in quotes", quoted).parse_next(input)
}

fn quoted(input: &mut &str) -> ModalResult<String> {
    let quote = one_of(['"', '\'']).parse_next(input)?;
    let escaped = preceded('\\', cut_err(escape).context(expected("an escape such as \\u00e9")));
    let characters = repeat(0.., alt((escaped, none_of(quote))));
    terminated(characters, must("the closing quote", quote)).parse_next(input)
}

fn escape(input: &mut &str) -> ModalResult<char> {
    let code = |digits: usize| {
        take(digits).verify_map(|hex| char::from_u32(u32::from_str_radix(hex, 16).ok()?))
    };
    alt((
        preceded('u', code(4)),
        preceded('U', code(8)),
        'n'.value('\n'),
        'r'.value('\r'),
        't'.value('\t'),
        one_of(['\\', '"', '\'']),
    ))
    .parse_next(input)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_chooses_by_attributes() {
        let attributes = [("kind", "sale"), ("a.b/c", "é\"\n"), ("empty", "")];
        let attributes = attributes.map(|(key, value)| (key.into(), value.into())).into();
        let filters = [
            (" ", true),
            ("attributes:kind", true),
            ("attributes : empty", true),
            ("NOT attributes:kind", false),
            ("-attributes:other", true),
            (r#"attributes.kind = "sale""#, true),
            (r#"attributes.kind="Sale""#, false),
            (r#"attributes.kind != "sale""#, false),
            (r#"attributes.other != "sale""#, true),
            (r#"attributes."a.b/c" = "\u00e9\"\n""#, true),
            (r#"hasPrefix(attributes.kind, "sa")"#, true),
            (r#"hasPrefix(attributes.other, "")"#, false),
            ("attributes:kind AND attributes:empty AND attributes:other", false),
            ("attributes:other OR attributes:kind", true),
            ("NOT attributes:other AND (attributes:x OR attributes.kind = 'sale')", true),
        ];
        for (text, passes) in filters {
            assert_eq!(Filter::parse(text).unwrap().passes(&attributes), passes, "{text}");
        }
    }

    #[test]
    fn a_fault_is_named_with_its_place() {
        let filters = [
            ("kind = \"a\"", "character 1: expected `attributes`"),
            ("attributes.kind = sale", "character 19: expected a string in quotes"),
            ("attributes.kind > \"a\"", "character 17: expected `=` or `!=`"),
            ("attributes.kind = \"é", "character 21: expected the closing quote"),
            ("attributes:a AND attributes:b OR attributes:c", "parentheses between AND and OR"),
            ("attributes:a and attributes:b", "character 14"),
            ("attributes:a AND", "character 17: expected `attributes`"),
            (&"(".repeat(256), "character 257"),
            (&"(".repeat(257), "at most 256 bytes"),
        ];
        for (text, fault) in filters {
            let message = Filter::parse(text).unwrap_err();
            assert!(message.contains(fault), "{text}: {message}");
        }
    }
}
