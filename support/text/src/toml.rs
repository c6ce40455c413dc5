//! Reads TOML with the position of every key and value, so that errors can name their line.

pub use ::toml::Spanned;
pub use ::toml::de::{DeTable as Table, DeValue as Value};

/// A text that is not TOML. The message leaves out the line, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[error("invalid TOML: {message}")]
pub struct SyntaxError {
    pub offset: usize,
    message: String,
}

pub struct Document<'t> {
    text: &'t str,
    line_starts: Vec<usize>,
}

impl<'t> Document<'t> {
    pub fn new(text: &'t str) -> Self {
        let later_starts = text.match_indices('\n').map(|(at, _)| at + 1);
        Self { text, line_starts: [0].into_iter().chain(later_starts).collect() }
    }

    pub fn parse(&self) -> Result<Table<'t>, SyntaxError> {
        Table::parse(self.text).map(Spanned::into_inner).map_err(|error| SyntaxError {
            offset: error.span().map_or(0, |span| span.start),
            message: error.message().into(),
        })
    }

    /// Returns the line and the column of a byte offset. Both count from 1.
    pub fn position(&self, offset: usize) -> (usize, usize) {
        let offset = self.text.floor_char_boundary(offset);
        let line = self.line_starts.partition_point(|&start| start <= offset);
        (line, self.text[self.line_starts[line - 1]..offset].chars().count() + 1)
    }
}

/// Returns a string, a number or a time as text, so that quotes around a value change nothing.
pub fn text_of(value: &Value<'_>) -> Option<String> {
    match value {
        Value::String(text) => Some(text.to_string()),
        Value::Integer(number) => Some(number.to_string()),
        Value::Float(number) => Some(number.to_string()),
        Value::Datetime(time) => Some(time.to_string()),
        Value::Boolean(_) | Value::Array(_) | Value::Table(_) => None,
    }
}
