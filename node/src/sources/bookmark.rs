//! How far a followed file has been logged. It is a small JSON file in the data folder.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use roost_model::{Slot, UserHash, random_u64};
use roost_records::sync_folder_of;
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;
const HEAD_BYTES: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Bookmark {
    format: u32,
    /// Drawn anew when the file starts over. With a line's offset, it is its event's id.
    pub stretch: u64,
    pub inode: u64,
    /// Of the file's first bytes, which tell it from one that has taken its place.
    head_hash: u64,
    pub offset: u64,
    /// Where events without a user have gone since `offset`.
    pub slot: Slot,
}

impl Bookmark {
    pub fn at_start(file: &File, slot: Slot) -> io::Result<Self> {
        let (inode, head_hash) = (file.metadata()?.ino(), hash_of_head(file, 0)?);
        Ok(Self { format: FORMAT, stretch: random_u64(), inode, head_hash, offset: 0, slot })
    }

    /// Whether the file still starts as it did, and is as long. The inode may differ, as after a copy.
    pub fn fits(&self, file: &File) -> io::Result<bool> {
        Ok(file.metadata()?.len() >= self.offset
            && hash_of_head(file, self.offset)? == self.head_hash)
    }

    pub fn move_to(&mut self, offset: u64, file: &File) -> io::Result<()> {
        if self.offset < HEAD_BYTES {
            self.head_hash = hash_of_head(file, offset)?;
        }
        self.offset = offset;
        Ok(())
    }

    pub fn load(path: &Path) -> io::Result<Option<Self>> {
        let text = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read?,
        };
        let refuse = |cause| Err(io::Error::other(format!("{} {cause}", path.display())));
        let fields: serde_json::Value = serde_json::from_slice(&text).unwrap_or_default();
        if fields["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
            return refuse("has a newer format: upgrade Roost");
        }
        serde_json::from_value::<Self>(fields)
            .map(Some)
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

fn hash_of_head(file: &File, offset: u64) -> io::Result<u64> {
    let mut head = vec![0; offset.min(HEAD_BYTES) as usize];
    file.read_exact_at(&mut head, 0).map(|()| UserHash::of(&head).0)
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
        let expected =
            Bookmark { format: 1, stretch: 2, inode: 3, head_hash: 4, offset: 5, slot: Slot(6) };
        assert_eq!(load(stored), Ok(Some(expected)));
        assert!(load(r#"{"format":2}"#).unwrap_err().ends_with("upgrade Roost"));
        assert!(load("").unwrap_err().contains("is damaged"));
    }
}
