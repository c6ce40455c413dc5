//! Keeps from the crate's decoders the damaged pages on which they panic, as that would end a node.

use bytes::Bytes;
use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescPtr;

pub(super) struct CheckedPages {
    source: Box<dyn PageReader>,
    column: ColumnDescPtr,
    /// The next page is read whole, as the crate's look at its header trusts that.
    next: Option<Page>,
}

impl CheckedPages {
    pub fn new(source: Box<dyn PageReader>, column: ColumnDescPtr) -> Self {
        Self { source, column, next: None }
    }

    fn checked(&self, mut page: Page) -> Option<Page> {
        let (most, mut plain) = (page.num_values().into(), Encoding::PLAIN);
        let (buf, start, encoding) = match &mut page {
            Page::DictionaryPage { buf, num_values, .. } => {
                (*num_values as usize <= 8 * buf.len()).then_some((buf, 0, &mut plain))?
            }
            Page::DataPage { buf, encoding, rep_level_encoding, def_level_encoding, .. } => {
                let levels = [
                    (self.column.max_rep_level(), *rep_level_encoding),
                    (self.column.max_def_level(), *def_level_encoding),
                ];
                let mut stored = levels.into_iter().filter(|(max, _)| *max > 0);
                let start = stored.try_fold(0, |start, (_, encoding)| {
                    end_of_value(buf, start).filter(|_| encoding == Encoding::RLE)
                })?;
                (buf, start, encoding)
            }
            Page::DataPageV2 {
                buf, encoding, rep_levels_byte_len, def_levels_byte_len, ..
            } => {
                let start = rep_levels_byte_len.checked_add(*def_levels_byte_len)? as usize;
                (start <= buf.len()).then_some((buf, start, encoding))?
            }
        };
        if *encoding == Encoding::DELTA_BINARY_PACKED
            && (buf.len() == start || delta_header(&mut &buf[start..])?.2 == 0)
        {
            // Only nulls need no value, and the plain decoder can refuse to give one.
            (*encoding, *buf) = (Encoding::PLAIN, buf.slice(..start));
        }
        let encoding = *encoding;
        if matches!(encoding, Encoding::DELTA_LENGTH_BYTE_ARRAY | Encoding::DELTA_BYTE_ARRAY) {
            let mut rest = &buf[start..];
            let count = skip_deltas(&mut rest).filter(|count| *count <= most)?;
            // Each prefix needs its suffix.
            if encoding == Encoding::DELTA_BYTE_ARRAY && skip_deltas(&mut rest)? != count {
                return None;
            }
        }
        if encoding == Encoding::PLAIN && self.column.physical_type() == Type::BYTE_ARRAY {
            // A decoder that looks for one value too many then finds a length that it refuses.
            let end =
                std::iter::successors(Some(start), |start| end_of_value(buf, *start)).last()?;
            *buf = Bytes::from([&buf[..end], &[0xff; 4]].concat());
        }
        Some(page)
    }
}

/// Returns the end of the bytes that follow their length at `start`, if they are all there.
fn end_of_value(buf: &[u8], start: usize) -> Option<usize> {
    let length = u32::from_le_bytes(*buf.get(start..)?.first_chunk()?);
    Some(start + 4 + length as usize).filter(|end| *end <= buf.len())
}

/// Returns the miniblocks in a block, the values in a miniblock, and the values in all.
fn delta_header(rest: &mut &[u8]) -> Option<(u64, u64, u64)> {
    let (block, miniblocks, count, _first) =
        (varint(rest)?, varint(rest)?, varint(rest)?, varint(rest)?);
    let per_miniblock = block.checked_div(miniblocks).filter(|it| (1..=1 << 20).contains(it))?;
    Some((miniblocks, per_miniblock, count))
}

/// Passes a run of delta-encoded lengths and returns their count, if they are all there.
fn skip_deltas(rest: &mut &[u8]) -> Option<u64> {
    let (miniblocks, per_miniblock, count) = delta_header(rest)?;
    let mut left = count.saturating_sub(1);
    while left > 0 {
        varint(rest)?;
        for width in rest.split_off(..miniblocks as usize)? {
            if left > 0 {
                rest.split_off(..usize::from(*width) * per_miniblock as usize / 8)?;
            }
            left = left.saturating_sub(per_miniblock);
        }
    }
    Some(count)
}

fn varint(rest: &mut &[u8]) -> Option<u64> {
    let last = rest.iter().take(10).position(|byte| *byte < 0x80)?;
    let bytes = rest.split_off(..=last)?.iter().rev();
    Some(bytes.fold(0, |high, byte| high << 7 | u64::from(byte & 0x7f)))
}

impl PageReader for CheckedPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        if self.next.is_some() {
            return Ok(self.next.take());
        }
        let damaged = || ParquetError::General("a page does not fit its header".into());
        self.source.get_next_page()?.map(|page| self.checked(page).ok_or_else(damaged)).transpose()
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.next = self.get_next_page()?;
        Ok(self.next.as_ref().map(|page| PageMetadata {
            num_rows: match page {
                Page::DataPageV2 { num_rows, .. } => Some(*num_rows as usize),
                _ => None,
            },
            num_levels: page.is_data_page().then(|| page.num_values() as usize),
            is_dict: page.is_dictionary_page(),
        }))
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.get_next_page().map(drop)
    }
}

impl Iterator for CheckedPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
