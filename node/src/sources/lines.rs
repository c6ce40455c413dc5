//! Bytes to lines, in bounded memory.

use roost_model::limits::MAX_EVENT_BYTES;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// Enough for a line to show as too long.
const KEPT_BYTES: usize = MAX_EVENT_BYTES + 8;

#[derive(Debug, PartialEq)]
pub(super) struct Line {
    /// Of its first byte.
    pub offset: u64,
    pub bytes: Vec<u8>,
}

pub(super) struct Lines {
    unfinished: Line,
    /// The offset of the next byte.
    pub position: u64,
}

impl Lines {
    pub fn from_offset(offset: u64) -> Self {
        Self { unfinished: Line { offset, bytes: Vec::new() }, position: offset }
    }

    /// Where the first line starts that has yet to be given.
    pub fn given_through(&self) -> u64 {
        self.unfinished.offset
    }

    /// Gives the lines that end in `bytes`, without blank ones.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Line> {
        let mut lines = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let room = KEPT_BYTES - self.unfinished.bytes.len();
            self.unfinished.bytes.extend(&piece[..piece.len().min(room)]);
            self.position += piece.len() as u64;
            lines.extend(piece.ends_with(b"\n").then(|| self.finish()).flatten());
        }
        lines
    }

    /// At the end of the input, a line needs no line break.
    pub fn finish(&mut self) -> Option<Line> {
        let Line { offset, bytes } =
            std::mem::replace(self, Self::from_offset(self.position)).unfinished;
        let text = match bytes.len() {
            KEPT_BYTES => &bytes,
            _ => bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes).trim_ascii(),
        };
        (!text.is_empty()).then(|| Line { offset, bytes: text.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_do_not_depend_on_where_the_bytes_are_cut() {
        let text = format!("\u{feff}a\r\n\n  \n{}\nb\nc", "x".repeat(2 * KEPT_BYTES));
        for size in [1, 2, 7, text.len()] {
            let mut lines = Lines::from_offset(0);
            let all = Vec::from_iter(text.as_bytes().chunks(size).flat_map(|it| lines.feed(it)));
            let found = Vec::from_iter(all.iter().map(|it| (it.offset as usize, it.bytes.len())));
            assert_eq!(found, [(0, 1), (10, KEPT_BYTES), (text.len() - 3, 1)]);
            assert_eq!(lines.given_through() as usize, text.len() - 1);
            assert_eq!(lines.finish().unwrap().bytes, b"c");
        }
    }
}
