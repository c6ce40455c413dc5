//! Bodies and files as people and their tools really send and save them.

mod bodies;
mod events;
mod text;

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

pub fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// As Windows PowerShell's `>` saves it.
pub fn utf_16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}
