//! The file that is appended to. Others may rotate it or add to it, so it is opened afresh for
//! each commit, and cut only where its bytes are known to be ours.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use flate2::read::MultiGzDecoder;
use roost_text::{Encoding, strip_bom};

use super::{crash_point, create_folders_above, sync_folder_of, unsuitable};
use crate::format::GZIP_MAGIC;

/// How much of a table is searched for its header.
const HEAD_BYTES: u64 = 256 << 10;
const NOT_UTF8: &str = "it is not UTF-8 text: save it as UTF-8";

/// The bytes of one append, and the file's length before it.
pub(super) struct Chunk {
    pub start: u64,
    pub bytes: Vec<u8>,
}

impl Chunk {
    pub fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

pub(super) struct TargetFile {
    file: File,
    gzip: bool,
    pub len: u64,
}

impl TargetFile {
    pub fn open(target: &Path, gzip: bool) -> io::Result<Self> {
        create_folders_above(target)?;
        let file = File::options().read(true).append(true).create(true).open(target)?;
        let len = file.metadata()?.len();
        if len == 0 {
            sync_folder_of(target)?;
        }
        Ok(Self { file, gzip, len })
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        crash_point()?;
        self.sync()
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    pub fn holds(&self, chunk: &Chunk) -> io::Result<bool> {
        Ok(chunk.end() <= self.len && self.bytes(chunk.start, chunk.end())? == chunk.bytes)
    }

    /// Cuts the file back to the chunk's start, and says so, if nothing but the chunk or a part
    /// of it follows. After a power cut, bytes that never reached the disk read as zeros.
    pub fn cut_off(&mut self, chunk: &Chunk) -> io::Result<bool> {
        if !(chunk.start..=chunk.end()).contains(&self.len) {
            return Ok(false);
        }
        let found = self.bytes(chunk.start, self.len)?;
        let is_ours =
            found.iter().zip(&chunk.bytes).all(|(&found, &ours)| found == ours || found == 0);
        if is_ours && !found.is_empty() {
            self.file.set_len(chunk.start)?;
            self.len = chunk.start;
            self.sync()?;
        }
        Ok(is_ours)
    }

    /// Refuses a file that would end up partly compressed.
    pub fn check_compression(&self) -> io::Result<()> {
        match (self.bytes(0, self.len.min(2))? == GZIP_MAGIC, self.gzip) {
            (true, false) => {
                Err(unsuitable("it holds gzip data, but its name does not end in .gz"))
            }
            (false, true) if self.len > 0 => {
                Err(unsuitable("it is named .gz, but holds no gzip data"))
            }
            _ => Ok(()),
        }
    }

    /// Records are added in UTF-8, which would spoil a file in UTF-16.
    pub fn check_encoding(&mut self) -> io::Result<()> {
        let mut start = Vec::new();
        // Damaged gzip is reported when the file is added to.
        let _ = self.text()?.take(2).read_to_end(&mut start);
        if Encoding::of(&start) == Encoding::default() { Ok(()) } else { Err(unsuitable(NOT_UTF8)) }
    }

    /// The first lines of the text.
    pub fn head(&mut self) -> io::Result<String> {
        let mut head = Vec::new();
        self.text()?.take(HEAD_BYTES).read_to_end(&mut head).map_err(damaged)?;
        if head.len() as u64 == HEAD_BYTES {
            let end = memchr::memrchr2(b'\n', b'\r', &head);
            head.truncate(
                end.ok_or_else(|| unsuitable("its first line is too long for a header"))?,
            );
        }
        let text = str::from_utf8(&head).map(strip_bom).map(String::from);
        text.map_err(|_| unsuitable(NOT_UTF8))
    }

    /// Whether the last line lacks its end. To learn that of gzip, all of it is read.
    pub fn ends_mid_line(&mut self) -> io::Result<bool> {
        let mut last = self.bytes(self.len.saturating_sub(1), self.len)?.pop();
        if self.gzip {
            last = None;
            let mut text = BufReader::new(self.text()?);
            while let part @ [.., byte] = text.fill_buf().map_err(damaged)? {
                let len = part.len();
                last = Some(*byte);
                text.consume(len);
            }
        }
        Ok(last.is_some_and(|byte| byte != b'\n'))
    }

    fn text(&mut self) -> io::Result<Box<dyn Read + '_>> {
        self.file.rewind()?;
        Ok(match self.gzip && self.len > 0 {
            true => Box::new(MultiGzDecoder::new(&self.file)),
            false => Box::new(&self.file),
        })
    }

    fn bytes(&self, start: u64, end: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (end - start) as usize];
        self.file.read_exact_at(&mut bytes, start)?;
        Ok(bytes)
    }
}

fn damaged(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::InvalidInput | ErrorKind::InvalidData | ErrorKind::UnexpectedEof => {
            unsuitable(format!("its gzip data is damaged or cut short: {error}"))
        }
        _ => error,
    }
}
