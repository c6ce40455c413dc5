//! Bytes to lines, in bounded memory.

use roost_model::EventError;
use roost_model::limits::MAX_EVENT_BYTES;
use roost_text::Encoding;

/// This is enough for a line to show as too long, even in UTF-16.
const KEPT_BYTES: usize = 2 * MAX_EVENT_BYTES + 8;
/// The first bytes of the input that give its encoding.
const START_BYTES: usize = 2;

#[derive(Debug, PartialEq)]
pub(super) struct Line {
    /// The offset of its first byte in the input.
    pub offset: u64,
    /// For a line with a fault, this is as much as can be shown.
    pub text: String,
    pub fault: Option<EventError>,
}

pub(super) struct Lines {
    start: Vec<u8>,
    unfinished: Vec<u8>,
    /// Where `unfinished` starts.
    offset: u64,
    last_byte: u8,
    /// The offset of the next byte.
    pub position: u64,
}

impl Lines {
    /// `head` is the input's first bytes, if `offset` is past them.
    pub fn from_offset(offset: u64, head: &[u8]) -> Self {
        let start = head.iter().copied().take(START_BYTES.min(offset as usize)).collect();
        Self { start, unfinished: Vec::new(), offset, last_byte: 0, position: offset }
    }

    /// Where the first line starts that has yet to be given.
    pub fn given_through(&self) -> u64 {
        self.offset
    }

    /// Gives the lines that end in `bytes`, without blank ones.
    pub fn feed(&mut self, mut bytes: &[u8]) -> Vec<Line> {
        self.start.extend(bytes.iter().take(START_BYTES - self.start.len()));
        let (encoding, mut lines) = (Encoding::of(&self.start), Vec::new());
        while !bytes.is_empty() {
            let half = (self.position % 2 == 1).then_some(self.last_byte);
            let end = encoding.find_line_end(half, bytes);
            let (piece, rest) = bytes.split_at(end.unwrap_or(bytes.len()));
            self.unfinished.extend(&piece[..piece.len().min(KEPT_BYTES - self.unfinished.len())]);
            self.position += piece.len() as u64;
            (self.last_byte, bytes) = (piece[piece.len() - 1], rest);
            lines.extend(end.and_then(|_| self.finish()));
        }
        lines
    }

    /// At the end of the input, a line needs no line break.
    pub fn finish(&mut self) -> Option<Line> {
        let (encoding, bytes) = (Encoding::of(&self.start), &self.unfinished);
        let is_cut = bytes.len() == KEPT_BYTES;
        let (text, fault) = match encoding.decode(bytes) {
            _ if is_cut => (encoding.decode_lossy(bytes), Some(EventError::TooLarge)),
            None => (encoding.decode_lossy(bytes), Some(EventError::NotText)),
            Some(text) => (text, None),
        };
        let line = Line { offset: self.offset, text: text.trim_ascii().into(), fault };
        self.unfinished.clear();
        self.offset = self.position;
        (!line.text.is_empty() || line.fault.is_some()).then_some(line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_do_not_depend_on_where_the_bytes_are_cut() {
        // In UTF-16, the bytes of a line break occur within and between the last line's characters.
        let text = format!("\u{feff}a\r\n\n  \n{}\nb\rĀਊĀĊ", "x".repeat(2 * KEPT_BYTES));
        let wide = |bytes: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(bytes));
        for bytes in [wide(u16::to_le_bytes), wide(u16::to_be_bytes), text.clone().into()] {
            for size in [1, 2, 7, bytes.len()] {
                let mut lines = Lines::from_offset(0, &[]);
                let all = Vec::from_iter(bytes.chunks(size).flat_map(|it| lines.feed(it)));
                let [a, long, b] = &all[..] else { panic!("{} lines", all.len()) };
                assert_eq!((&*a.text, &*b.text), ("a", "b"));
                assert_eq!(long.fault, Some(EventError::TooLarge));
                assert_eq!(lines.finish().unwrap().text, "ĀਊĀĊ");

                let mut resumed = Lines::from_offset(b.offset, &bytes);
                assert_eq!(resumed.feed(&bytes[b.offset as usize..]), all[2..]);
            }
        }
    }
}
