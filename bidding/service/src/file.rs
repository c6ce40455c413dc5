//! A node's own campaigns, and the file that they follow.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use roost_bidder::{CampaignError, Campaigns};

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Text(#[from] CampaignError),
}

/// Inode, length and time of change. `None` while the file is missing.
type Stamp = Option<(u64, u64, SystemTime)>;

#[derive(Clone, Default)]
pub struct CampaignFile {
    pub campaigns: Arc<Campaigns>,
    pub(crate) path: Option<PathBuf>,
    read: Stamp,
    last_seen: Stamp,
}

impl CampaignFile {
    pub fn read(path: &Path) -> Result<Self, FileError> {
        let stamp = stamp_of(path);
        let text =
            roost_text::read(path).map_err(|cause| FileError::Io { path: path.into(), cause })?;
        let campaigns = Campaigns::parse(&path.display().to_string(), &text)?.into();
        Ok(Self { campaigns, path: Some(path.into()), read: stamp, last_seen: stamp })
    }

    /// Wraps campaigns that have no file.
    pub fn fixed(campaigns: Campaigns) -> Self {
        Self { campaigns: campaigns.into(), ..Self::default() }
    }

    /// Reports each change once, when two looks in a row agree, as the file may be half written.
    pub(crate) fn has_changed(&mut self) -> bool {
        let stamp = self.path.as_deref().and_then(stamp_of);
        let is_still = std::mem::replace(&mut self.last_seen, stamp) == stamp;
        is_still && std::mem::replace(&mut self.read, stamp) != stamp
    }
}

fn stamp_of(path: &Path) -> Stamp {
    let metadata = path.metadata().ok()?;
    Some((metadata.ino(), metadata.len(), metadata.modified().ok()?))
}
