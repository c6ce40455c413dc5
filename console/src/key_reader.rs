//! The keys of an import, one at a time: JSON objects in any layout, or arrays of them.

use std::io::BufRead;

use roost_model::wire::KeyValue;
use roost_text::{Reader, line_ends, strip_bom};
use serde_json::value::RawValue;

use crate::key_line::{self, MAX_LINE_BYTES};

const READ_BYTES: usize = 64 << 10;

#[derive(Debug, PartialEq)]
pub struct Fault {
    pub line: u64,
    pub cause: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Outside,
    ArrayStart,
    AfterElement,
    AfterComma,
}

/// It holds one key's text at a time, so an import may be larger than the memory.
pub struct KeyReader<R> {
    source: Reader<R>,
    text: String,
    /// Where the unread part of `text` starts.
    at: usize,
    /// The length of the key that ends at `at`.
    last_length: usize,
    /// The number of the line on which `text` starts.
    first_line: u64,
    place: Place,
}

impl<R: BufRead> KeyReader<R> {
    pub fn new(source: R) -> Self {
        let (source, text) = (Reader::new(source), String::new());
        Self { source, text, at: 0, last_length: 0, first_line: 1, place: Place::Outside }
    }

    /// The next key, and its JSON.
    pub fn next(&mut self) -> Result<Option<(KeyValue, &str)>, Fault> {
        use Place::*;
        loop {
            self.place = match (self.place, self.peek()?) {
                (Outside, None) => return Ok(None),
                (Outside, Some(b'[')) => ArrayStart,
                (ArrayStart | AfterElement, Some(b']')) => Outside,
                (AfterElement, Some(b',')) => AfterComma,
                (_, None) => return Err(self.fault("the array has no `]`: it may be cut short")),
                (AfterElement, _) => return Err(self.fault("a `,` or `]` must follow a key")),
                (AfterComma, Some(b']')) => return Err(self.fault("remove the `,` before `]`")),
                (_, Some(b'{')) => break,
                _ => return Err(self.fault("a key must be a JSON object, with `key` and `value`")),
            };
            self.at += 1;
        }
        let length = self.object_length()?;
        let json = &self.text[self.at..self.at + length];
        let pair = key_line::parse(json).map_err(|cause| self.fault(&cause))?;
        (self.at, self.last_length) = (self.at + length, length);
        self.place = if self.place == Outside { Outside } else { AfterElement };
        Ok(Some((pair, json)))
    }

    /// Blames the key that [`next`](Self::next) has just given.
    pub fn fault_in_last(&self, cause: String) -> Fault {
        let before = &self.text.as_bytes()[..self.at - self.last_length];
        Fault { line: self.first_line + line_ends(before), cause }
    }

    /// Passes over blanks.
    fn peek(&mut self) -> Result<Option<u8>, Fault> {
        loop {
            let rest = strip_bom(self.text[self.at..].trim_start());
            let is_past_blanks = self.at + rest.len() == self.text.len();
            self.at = self.text.len() - rest.len();
            match rest.bytes().next() {
                None if !self.source.has_ended() => self.read_more()?,
                next if is_past_blanks => return Ok(next),
                _ => {}
            }
        }
    }

    fn object_length(&mut self) -> Result<usize, Fault> {
        loop {
            let rest = &self.text[self.at..];
            let object = serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>().next();
            match object {
                Some(Ok(object)) if object.get().len() < MAX_LINE_BYTES => {
                    return Ok(object.get().len());
                }
                // A number that is cut after its point is a syntax error, at the text's end.
                Some(Err(error)) if self.source.has_ended() || !is_at_end(&error, rest) => {
                    return Err(self.fault(&key_line::mistake(&error, rest)));
                }
                _ if rest.len() >= MAX_LINE_BYTES => return Err(self.fault("the line is too long")),
                _ => self.read_more()?,
            }
        }
    }

    /// It doubles what is unread, so that a long key is parsed only a few times.
    fn read_more(&mut self) -> Result<(), Fault> {
        // The LF that belongs to a CR may be yet to come.
        let done = self.at - usize::from(self.text[..self.at].ends_with('\r'));
        self.first_line += line_ends(self.text.drain(..done).as_str().as_bytes());
        self.at -= done;
        let length = 2 * self.text.len() + READ_BYTES;
        self.source.read_into(&mut self.text, length).map_err(|error| Fault {
            line: self.first_line + line_ends(self.text.as_bytes()),
            cause: error.to_string(),
        })
    }

    fn fault(&self, cause: &str) -> Fault {
        let line = self.first_line + line_ends(&self.text.as_bytes()[..self.at]);
        Fault { line, cause: cause.into() }
    }
}

fn is_at_end(error: &serde_json::Error, text: &str) -> bool {
    let last_line = text.rsplit('\n').next().unwrap_or_default();
    error.is_eof() || (error.line(), error.column()) == (text.split('\n').count(), last_line.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(text: impl AsRef<[u8]>) -> Result<Vec<String>, Fault> {
        let (mut keys, mut values) = (KeyReader::new(text.as_ref()), Vec::new());
        while let Some((pair, _)) = keys.next()? {
            values.push(String::from_utf8(pair.value).unwrap());
        }
        Ok(values)
    }

    #[test]
    fn every_layout_gives_the_same_keys_wherever_a_read_ends() {
        let (a, b) = (r#"{"key":"a","value":-1.5e+3}"#, r#"{"key":"b","value":["é \"]",true]}"#);
        let pretty = "{\n \"key\": \"b\",\n \"value\": [\n  \"é \\\"]\",\n  true\n ]\n}";
        for text in [
            format!("{a}\r\n\r\n\u{feff}{b}"),
            format!("{a}\r{pretty}\r"),
            format!("[{a},{b}]"),
            format!("[\n{a}\n]\n[ ]\n[{pretty}]\n"),
        ] {
            for shift in 0..text.len() {
                let padded = " ".repeat(READ_BYTES - shift) + &text;
                assert_eq!(values(padded).unwrap(), ["-1.5e+3", r#"["é \"]",true]"#], "{text}");
            }
        }
    }

    #[test]
    fn a_fault_has_its_line() {
        let long = format!("{{\"key\":\"{}", "x".repeat(3 * MAX_LINE_BYTES));
        let cases: [(&[u8], &str); 7] = [
            (br#"[{"key":"k","value":1}"#, "cut short"),
            (br#"[{"key":"k","value":1},]"#, "remove the `,`"),
            (br#"[{"key":"k","value":1}{}]"#, "must follow"),
            (br#"["k","v"]"#, "must be a JSON object"),
            (b"{\"key\":\"k\"\n{}\n", "expected `,` or `}`"),
            (b"{\"key\":\"\xe9\"}", "not UTF-8"),
            (long.as_bytes(), "too long"),
        ];
        for (text, cause) in cases {
            let fault = values([b" ", "\r\n".repeat(READ_BYTES).as_bytes(), text].concat());
            let Fault { line, cause: found } = fault.unwrap_err();
            assert!(line == READ_BYTES as u64 + 1 && found.contains(cause), "{line}: {found}");
        }
    }
}
