//! The built-in functions.

mod collections;
mod numbers;
mod quota;
mod supplied;
mod text;
mod time;

use std::fmt;
use std::ops::RangeInclusive;

pub(crate) use self::quota::{ITEM_BYTES, Quota};
pub use self::supplied::{Argument, CallId, SuppliedFunction, Supplier};
use crate::fault::Fault;
use crate::value::number::Num;
use crate::value::{Evaluated, Value};

/// Matching takes time in proportion to this, and to the text's length.
const MAX_PATTERN_BYTES: usize = 32 << 10;
/// How many times over a text counts when it is matched.
const MATCHING_COST: usize = 32;

type Call = Box<dyn Fn(&[Value], &Quota) -> Evaluated + Send + Sync>;

pub(crate) struct Builtin {
    /// The name and its parameters: `?` follows an optional one, and `...` stands for any number.
    pub signature: &'static str,
    /// Whether the function sees null arguments. Otherwise a null argument gives null.
    takes_null: bool,
    body: Body,
}

enum Body {
    Plain(fn(Arguments) -> Evaluated),
    /// The second argument is a regular expression, compiled once.
    Pattern(fn(&regex_lite::Regex, &str) -> Value),
    Supplied,
}

const fn strict(signature: &'static str, body: fn(Arguments) -> Evaluated) -> Builtin {
    Builtin { signature, takes_null: false, body: Body::Plain(body) }
}

const fn lenient(signature: &'static str, body: fn(Arguments) -> Evaluated) -> Builtin {
    Builtin { signature, takes_null: true, body: Body::Plain(body) }
}

pub(crate) fn all() -> impl Iterator<Item = &'static Builtin> {
    [text::FUNCTIONS, numbers::FUNCTIONS, collections::FUNCTIONS, time::FUNCTIONS]
        .into_iter()
        .flatten()
}

impl Builtin {
    pub fn name(&self) -> &'static str {
        self.signature.split('(').next().unwrap_or_default()
    }

    pub fn arity(&self) -> RangeInclusive<usize> {
        let parameters = 1 + self.signature.matches(',').count();
        match self.signature.contains("...") {
            true => parameters - 1..=usize::MAX,
            false => parameters - self.signature.matches('?').count()..=parameters,
        }
    }

    pub fn is_supplied(&self) -> bool {
        matches!(self.body, Body::Supplied)
    }

    pub fn takes_pattern(&self) -> bool {
        matches!(self.body, Body::Pattern(_))
    }

    /// `pattern` is the call's second argument, if that is a string literal.
    pub fn prepare(&'static self, pattern: Option<&str>) -> Call {
        let pattern = self.takes_pattern().then(|| compile_pattern(pattern).ok()).flatten();
        Box::new(move |values, quota| {
            if !self.takes_null && values.iter().any(Value::is_null) {
                return Ok(Value::Null);
            }
            values.iter().try_for_each(|value| quota.spend_on(value))?;
            let arguments = Arguments { function: self, values };
            let result = match (&self.body, &pattern) {
                (Body::Plain(body), _) => body(arguments)?,
                (Body::Pattern(body), Some(pattern)) => {
                    let text = arguments.text(0)?;
                    quota.spend(text.len() * MATCHING_COST)?;
                    body(pattern, text)
                }
                (Body::Pattern(_), None) => return Err(Fault::new("the pattern is not valid")),
                (Body::Supplied, _) => return Err(arguments.refuse("has no supplier")),
            };
            quota.spend_on(&result).map(|()| result)
        })
    }
}

pub(crate) fn compile_pattern(pattern: Option<&str>) -> Result<regex_lite::Regex, String> {
    let pattern = pattern.ok_or("the pattern must be a string in quotes")?;
    let regex = regex_lite::RegexBuilder::new(pattern).size_limit(MAX_PATTERN_BYTES).build();
    regex.map_err(|error| format!("the pattern is not valid: {error}"))
}

impl PartialEq for Builtin {
    fn eq(&self, other: &Self) -> bool {
        self.signature == other.signature
    }
}

impl fmt::Debug for Builtin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.signature)
    }
}

/// The arguments of one call, of which there are as many as the signature allows.
#[derive(Clone, Copy)]
struct Arguments<'a> {
    function: &'static Builtin,
    values: &'a [Value],
}

impl<'a> Arguments<'a> {
    fn wrong(self, at: usize, needs: &str) -> Fault {
        self.values[at].wrong_type(&format!("`{}` needs {needs}", self.function.name()))
    }

    fn refuse(self, cause: &str) -> Fault {
        Fault::new(format!("`{}` {cause}", self.function.name()))
    }

    fn text(self, at: usize) -> Result<&'a str, Fault> {
        self.values[at].as_str().ok_or_else(|| self.wrong(at, "a string"))
    }

    fn number(self, at: usize) -> Result<Num, Fault> {
        Num::of(&self.values[at]).ok_or_else(|| self.wrong(at, "a number"))
    }

    fn integer(self, at: usize) -> Result<i128, Fault> {
        self.number(at)?.whole().ok_or_else(|| self.refuse("needs an integer, not a fraction"))
    }

    fn array(self, at: usize) -> Result<&'a [Value], Fault> {
        match &self.values[at] {
            Value::Array(items) => Ok(items),
            _ => Err(self.wrong(at, "an array")),
        }
    }

    fn optional<T>(
        self,
        at: usize,
        read: fn(Self, usize) -> Result<T, Fault>,
    ) -> Result<Option<T>, Fault> {
        (at < self.values.len()).then(|| read(self, at)).transpose()
    }

    /// The second and third arguments, as a start and an end among `length` things.
    fn range(self, length: usize) -> Result<std::ops::Range<usize>, Fault> {
        let length = length as i128;
        let place = |at: i128| (if at < 0 { at + length } else { at }).clamp(0, length) as usize;
        let start = place(self.integer(1)?);
        Ok(start..place(self.optional(2, Self::integer)?.unwrap_or(length)).max(start))
    }
}
