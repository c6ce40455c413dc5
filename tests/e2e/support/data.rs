//! Reads JSON, and encodes bodies and files.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;

/// Each method fails the test if the value has another type.
pub trait Json {
    fn text(&self) -> &str;
    fn number(&self) -> u64;
    fn items(&self) -> &[Value];
}

impl Json for Value {
    #[track_caller]
    fn text(&self) -> &str {
        self.as_str().expect("a string")
    }

    #[track_caller]
    fn number(&self) -> u64 {
        self.as_u64().expect("a whole number")
    }

    #[track_caller]
    fn items(&self) -> &[Value] {
        self.as_array().expect("an array")
    }
}

/// Checks that each of `fields` has exactly that value in `object`, which may have more.
#[track_caller]
pub fn assert_has(object: &Value, fields: Value) {
    for (name, expected) in fields.as_object().unwrap() {
        assert_eq!(&object[name], expected, "{name} in {object}");
    }
}

pub fn column(rows: &[Value], name: &str) -> Vec<Value> {
    rows.iter().map(|row| row[name].clone()).collect()
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn now_ms() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

pub fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// Encodes the text as Windows PowerShell's `>` saves it.
pub fn utf_16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}
