//! Text that may be too long to hold. encoding_rs_io would replace malformed UTF-16 unnoticed.

use std::io::{self, BufRead, ErrorKind};

use encoding_rs::{Decoder, DecoderResult, UTF_8};

use crate::MALFORMED;

const PIECE_BYTES: usize = 8 << 10;

pub struct Reader<R> {
    source: R,
    /// The decoder is dropped once the text has ended.
    decoder: Option<Decoder>,
}

impl<R: BufRead> Reader<R> {
    pub fn new(source: R) -> Self {
        Self { source, decoder: Some(UTF_8.new_decoder()) }
    }

    pub fn has_ended(&self) -> bool {
        self.decoder.is_none()
    }

    /// Adds to `text` until that has `length` bytes, or the source ends. After an error it holds
    /// all that came before the fault.
    pub fn read_into(&mut self, text: &mut String, length: usize) -> io::Result<()> {
        while text.len() < length
            && let Some(decoder) = &mut self.decoder
        {
            let bytes = self.source.fill_buf()?;
            let (bytes, is_last) = (&bytes[..bytes.len().min(PIECE_BYTES)], bytes.is_empty());
            // A piece of its own, as the decoder touches all of its output's spare capacity.
            let mut piece = String::with_capacity(2 * PIECE_BYTES);
            let (result, taken) =
                decoder.decode_to_string_without_replacement(bytes, &mut piece, is_last);
            self.source.consume(taken);
            text.push_str(&piece);
            if is_last {
                self.decoder = None;
            }
            if let DecoderResult::Malformed(..) = result {
                return Err(io::Error::new(ErrorKind::InvalidData, MALFORMED));
            }
        }
        Ok(())
    }
}
