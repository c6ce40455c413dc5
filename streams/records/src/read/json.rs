//! Finds the records in JSON Lines, a JSON array, or a run of pretty-printed values.

use std::borrow::Cow;
use std::ops::Range;

use roost_text::{json_advice, replace_lone_surrogates, strip_bom};
use serde_json::value::RawValue;

use super::{Fault, line_at};
use crate::format::ARRAY_LINE_INDENT;

pub(super) fn spans(text: &str) -> Result<Vec<Range<usize>>, Fault> {
    let mut head = lines(text);
    let Some(first) = head.next() else { return Ok(Vec::new()) };
    let second = head.next();
    let value_spans =
        |values: Vec<&RawValue>| values.iter().map(|it| span_in(text, it.get())).collect();
    let line_spans = || line_spans(text);
    let is_json = |line| serde_json::from_str::<&RawValue>(line).is_ok();
    let syntax = |error| syntax(&error, text);

    if first.starts_with('[') {
        let is_record = (second.is_some() || text.starts_with(ARRAY_LINE_INDENT)) && is_json(first);
        return match is_record {
            true => Ok(line_spans()),
            false => serde_json::from_str(text).map(value_spans).map_err(syntax),
        };
    }
    if is_json(first) {
        return Ok(line_spans());
    }
    if first.starts_with('{') {
        let values = serde_json::Deserializer::from_str(text).into_iter();
        return match values.collect::<Result<_, _>>() {
            Ok(values) => Ok(value_spans(values)),
            Err(error) if first == "{" => Err(syntax(error)),
            // One bad record does not condemn the others.
            Err(_) => Ok(line_spans()),
        };
    }
    let cause = if lines(text).take(20).any(|line| line.starts_with(['{', '['])) {
        "this line is not JSON: remove any title, comment or code fence above the records"
    } else if first.contains([',', ';', '\t'])
        || second.is_some_and(|line| line.contains([',', ';', '\t']))
    {
        "this looks like CSV, which is read only from a file named .csv or .tsv"
    } else {
        "this is not JSON: expected JSON Lines, a JSON array, or a file named .csv or .tsv"
    };
    Err(Fault::at(line_at(text.as_bytes(), span_in(text, first).start), cause))
}

pub(super) fn line_spans(text: &str) -> Vec<Range<usize>> {
    lines(text).map(|line| span_in(text, line)).collect()
}

/// Replaces each half of a surrogate pair that stands alone.
pub(super) fn mended(text: String) -> String {
    if let Cow::Owned(mended) = replace_lone_surrogates(&text) { mended } else { text }
}

fn span_in(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

/// The lines that are not blank, trimmed.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    let ends = memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()).chain([text.len()]);
    ends.filter_map(move |end| {
        let line = &text[start..end];
        start = end + 1;
        Some(strip_bom(line).trim_ascii()).filter(|line| !line.is_empty())
    })
}

fn syntax(error: &serde_json::Error, text: &str) -> Fault {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let (line, column) = (error.line(), error.column());
    let advice = json_advice(text, line, column);
    Fault::at(line as u64, format!("invalid JSON at column {column}: {cause}{advice}"))
}
