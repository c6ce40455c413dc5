//! How far a followed file has been logged. It is a small JSON file in the data folder.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use roost_model::{Slot, random_u64};
use roost_records::sync_folder_of;
use serde::{Deserialize, Serialize};

use super::generation::{Fingerprint, Generation, modified_ns};

const FORMAT: u32 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Bookmark {
    format: u32,
    /// It is drawn anew when the file starts over. With a line's offset, it is its event's id.
    #[serde(rename = "stretch")]
    pub id_prefix: u64,
    /// It covers some of the file before any line goes out.
    pub file: Fingerprint,
    pub offset: u64,
    /// Where events without a user have gone since `offset`.
    pub slot: Slot,
    pub passed: Passed,
}

/// The rotated files that need no reading: these, and all that were last changed before `since_ns`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Passed {
    pub since_ns: i64,
    pub files: Vec<Fingerprint>,
}

#[derive(Deserialize)]
struct Format1 {
    #[serde(rename = "stretch")]
    id_prefix: u64,
    inode: u64,
    head_hash: u64,
    offset: u64,
    slot: Slot,
}

impl Passed {
    pub fn has(&self, file: &Generation) -> bool {
        self.files.iter().any(|known| file.is(known))
    }
}

impl Format1 {
    const HEAD_BYTES: u64 = 1024;

    /// It knows no rotated files, so those count as read that are older than it is.
    fn upgraded(self, stored_ns: i64) -> Bookmark {
        let Self { id_prefix, inode, head_hash, offset, slot } = self;
        let head_bytes = offset.min(Self::HEAD_BYTES) as usize;
        let file = Fingerprint { inode, modified_ns: 0, head_bytes, head_hash };
        let passed = Passed { since_ns: stored_ns, files: Vec::new() };
        Bookmark { format: FORMAT, id_prefix, file, offset, slot, passed }
    }
}

impl Bookmark {
    pub fn at_start(file: Fingerprint, slot: Slot, passed: Passed) -> Self {
        Self { format: FORMAT, id_prefix: random_u64(), file, offset: 0, slot, passed }
    }

    /// Whether a restart from `stored` would find the same file, and give its lines the same ids.
    pub fn is_covered_by(&self, stored: &Self) -> bool {
        let identity = |it: &Self| (it.id_prefix, it.slot, it.file.head_bytes > 0);
        identity(self) == identity(stored)
    }

    pub fn load(path: &Path) -> io::Result<Option<Self>> {
        let text = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read?,
        };
        let refuse = |cause| Err(io::Error::other(format!("{} {cause}", path.display())));
        let fields: serde_json::Value = serde_json::from_slice(&text).unwrap_or_default();
        let stored_ns = modified_ns(&path.metadata()?);
        let bookmark = match fields["format"].as_u64() {
            Some(1) => serde_json::from_value::<Format1>(fields).map(|it| it.upgraded(stored_ns)),
            Some(format) if format > FORMAT.into() => {
                return refuse("has a newer format: upgrade Roost");
            }
            _ => serde_json::from_value(fields),
        };
        (bookmark.map(Some))
            .or_else(|_| refuse("is damaged; without it, the file is read from its start"))
    }

    pub fn store(&self, path: &Path) -> io::Result<()> {
        let draft = path.with_added_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(self)?)?;
        file.sync_data()?;
        fs::rename(draft, path)?;
        sync_folder_of(&std::path::absolute(path)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_and_a_newer_one_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let load = |text: &str| {
            fs::write(folder.path().join("b"), text).unwrap();
            Bookmark::load(&folder.path().join("b")).map_err(|it| it.to_string())
        };
        let stored = r#"{"format":1,"stretch":2,"inode":3,"head_hash":4,"offset":5,"slot":6}"#;
        let Bookmark { id_prefix, file, offset, slot, .. } = load(stored).unwrap().unwrap();
        assert_eq!((id_prefix, offset, slot), (2, 5, Slot(6)));
        assert_eq!((file.inode, file.head_hash, file.head_bytes), (3, 4, 5));
        assert!(load(r#"{"format":3}"#).unwrap_err().ends_with("upgrade Roost"));
        assert!(load("").unwrap_err().contains("is damaged"));
    }
}
