//! Messages about mistakes in a program's text.

use std::ops::Range;

use ariadne::{CharSet, Config, IndexType, Label, Report, ReportKind, Source};

pub(crate) type Span = Range<usize>;

/// Someone's text, made safe for a terminal. Quotes and backslashes stay as they are.
pub fn printable(text: &str) -> String {
    let shown = |character: char| match character {
        '\'' | '"' | '\\' => character.to_string(),
        _ => character.escape_debug().to_string(),
    };
    text.chars().map(shown).collect()
}

/// Escapes control characters, since a message may quote a name that holds anything.
fn without_controls(text: &str) -> String {
    let shown = |character: char| match character.is_control() {
        true => character.escape_debug().to_string(),
        false => character.to_string(),
    };
    text.chars().map(shown).collect()
}

/// A blank of as many bytes takes a control character's place, so that offsets stay as they are.
fn blank_if_control(character: char) -> char {
    match character {
        '\r' | '\n' | '\t' => character,
        _ if character.is_ascii_control() => ' ',
        _ if character.is_control() => '\u{a0}',
        _ => character,
    }
}

/// A mistake, before it is joined with its file.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    span: Span,
    message: String,
    hint: String,
}

impl Problem {
    pub fn new(span: &Span, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { span: span.clone(), message: message.into(), hint: hint.into() }
    }

    pub fn with_hint(self, hint: &str) -> Self {
        Self { hint: hint.into(), ..self }
    }

    /// Renders the mistake with its line. Nothing that it quotes can steer a terminal.
    pub fn in_file(mut self, origin: &str, text: &str) -> Diagnostic {
        (self.message, self.hint) = (without_controls(&self.message), without_controls(&self.hint));
        let rendered = self.render(&without_controls(origin), text);
        Diagnostic { message: self.message, span: self.span, rendered }
    }

    fn render(&self, origin: &str, text: &str) -> String {
        let mut shown = String::from_iter(text.chars().map(blank_if_control));
        shown.push(' ');
        let end = shown.ceil_char_boundary(self.span.end.max(self.span.start + 1));
        let place = (origin, self.span.start..end);
        let config = Config::default()
            .with_color(false)
            .with_char_set(CharSet::Ascii)
            .with_index_type(IndexType::Byte);
        let mut bytes = Vec::new();
        let written = Report::build(ReportKind::Error, place.clone())
            .with_config(config)
            .with_message(&self.message)
            .with_label(Label::new(place).with_message("here"))
            .with_help(&self.hint)
            .finish()
            .write((origin, Source::from(shown)), &mut bytes);
        if written.is_err() {
            return format!("{origin}: {}", self.message);
        }
        let report = String::from_utf8_lossy(&bytes);
        // The caller decides how its errors begin.
        let report = report.strip_prefix("Error: ").unwrap_or(&report);
        report.lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
    }
}

/// A mistake in a task or an expression. It displays with its file, line, a caret and a hint.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{rendered}")]
pub struct Diagnostic {
    message: String,
    span: Span,
    rendered: String,
}

impl Diagnostic {
    /// What is wrong, in one line.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The bytes of the text that are at fault.
    pub fn span(&self) -> Range<usize> {
        self.span.clone()
    }
}
