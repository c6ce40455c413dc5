//! One of the files that a followed path has named, and how it is known again under another name.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use roost_model::UserHash;
use roost_records::inflating;
use serde::{Deserialize, Serialize};

const HEAD_BYTES: u64 = 4096;
/// Two files may well start with the same short line. With this much in common, one is a copy.
const CONCLUSIVE_BYTES: usize = 256;
/// These endings mean a compressed file. Roost reads only gzip.
const COMPRESSED: [&str; 7] = ["gz", "xz", "zst", "bz2", "lz4", "zip", "Z"];

#[derive(Clone, Debug)]
pub(super) struct Generation {
    pub path: PathBuf,
    pub inode: u64,
    pub modified_ns: i64,
    /// Its first bytes, once inflated.
    pub head: Vec<u8>,
}

/// An inode alone proves nothing: it is used again, and a copy has another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    pub inode: u64,
    pub modified_ns: i64,
    pub head_bytes: usize,
    pub head_hash: u64,
}

impl Generation {
    /// Describes the file that is being followed.
    pub fn of(path: &Path, mut file: &File) -> io::Result<Self> {
        file.rewind()?;
        Self::with_head(path, &file.metadata()?, file)
    }

    pub fn rotated(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        Self::with_head(path, &metadata, content(path, file, 0)?)
    }

    fn with_head(path: &Path, metadata: &Metadata, content: impl Read) -> io::Result<Self> {
        let mut head = Vec::with_capacity(HEAD_BYTES as usize);
        content.take(HEAD_BYTES).read_to_end(&mut head)?;
        let (inode, modified_ns) = (metadata.ino(), modified_ns(metadata));
        Ok(Self { path: path.into(), inode, modified_ns, head })
    }

    /// A rotated file, and its content from `offset`. `NotFound` if it has moved on meanwhile.
    pub fn open_at(&self, offset: u64) -> io::Result<(File, Box<dyn Read>)> {
        let file = File::open(&self.path)?;
        if file.metadata()?.ino() != self.inode {
            return Err(io::Error::new(io::ErrorKind::NotFound, "a rotation is under way"));
        }
        Ok((file.try_clone()?, content(&self.path, file, offset)?))
    }

    /// A damaged gzip inflates to wrong lines, and only the checksum at its end tells.
    pub fn verify(&self) -> io::Result<()> {
        if uncompressed(&self.path).is_some() {
            io::copy(&mut self.open_at(0)?.1, &mut io::sink())?;
        }
        Ok(())
    }

    pub fn fingerprint(&self) -> Fingerprint {
        let Self { inode, modified_ns, ref head, .. } = *self;
        Fingerprint { inode, modified_ns, head_bytes: head.len(), head_hash: UserHash::of(head).0 }
    }

    pub fn starts_as(&self, known: &Fingerprint) -> bool {
        let start = self.head.get(..known.head_bytes);
        start.is_some_and(|start| UserHash::of(start).0 == known.head_hash)
    }

    /// Whether this is the `known` file. In doubt it is not, as a few lines twice are better than none.
    pub fn is(&self, known: &Fingerprint) -> bool {
        let is_alike = self.head.len() == known.head_bytes || self.inode == known.inode;
        known.head_bytes > 0
            && self.starts_as(known)
            && (self.modified_ns == known.modified_ns || known.is_conclusive() && is_alike)
    }

    pub fn is_copy_of(&self, other: &Self) -> bool {
        self.head.len() >= CONCLUSIVE_BYTES && other.head.starts_with(&self.head)
    }
}

impl Fingerprint {
    pub fn is_conclusive(&self) -> bool {
        self.head_bytes >= CONCLUSIVE_BYTES
    }
}

pub(super) fn modified_ns(metadata: &Metadata) -> i64 {
    metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec())
}

/// The path that a compressed file had before.
pub(super) fn uncompressed(path: &Path) -> Option<PathBuf> {
    let ending = path.extension()?;
    COMPRESSED.iter().any(|known| ending == *known).then(|| path.with_extension(""))
}

/// `UnexpectedEof` if it ends before `offset`.
fn content(path: &Path, mut file: File, offset: u64) -> io::Result<Box<dyn Read>> {
    let (length, content): (_, Box<dyn Read>) = if uncompressed(path).is_none() {
        file.seek(SeekFrom::Start(offset))?;
        (file.metadata()?.len(), Box::new(file))
    } else if path.extension().is_some_and(|ending| ending == "gz") {
        let mut inflated = inflating(file)?;
        (io::copy(&mut inflated.by_ref().take(offset), &mut io::sink())?, inflated)
    } else {
        return Err(io::Error::other("the only compression that Roost reads is gzip"));
    };
    if length >= offset { Ok(content) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
