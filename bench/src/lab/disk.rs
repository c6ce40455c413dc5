//! The disk that a Redis which persists syncs to.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::machine::Lab;
use crate::stats::{Histogram, Latency};

/// What `statfs` calls tmpfs and ramfs, on which a sync costs nothing.
const IN_MEMORY: [u32; 2] = [0x0102_1994, 0x8584_58f6];
const SYNCS: usize = 100;

fn is_on_disk(folder: &Path) -> bool {
    rustix::fs::statfs(folder).is_ok_and(|found| !IN_MEMORY.contains(&(found.f_type as u32)))
}

/// Makes a temporary folder on a disk. Many systems keep /tmp in memory, but not /var/tmp.
pub fn folder_on_disk() -> Result<TempDir> {
    let places = [std::env::temp_dir(), PathBuf::from("/var/tmp")];
    let place = places.iter().find(|place| is_on_disk(place));
    let place = place.context("Redis must sync to a disk: set TMPDIR to a folder on one")?;
    Ok(tempfile::Builder::new().prefix("roost-").tempdir_in(place)?)
}

impl Lab {
    /// Times small appends to a file in the lab's folder, each with its sync.
    pub fn time_syncs(&self) -> Result<Latency> {
        let (mut file, mut times) =
            (File::create(self.path("disk", "test"))?, Histogram::default());
        for _ in 0..SYNCS {
            let started = Instant::now();
            file.write_all(&[0; 200])?;
            file.sync_data()?;
            times.record(started.elapsed(), 1);
        }
        Ok(times.summary())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shared_memory_is_no_disk() {
        assert!(!is_on_disk(Path::new("/dev/shm")));
        assert!(is_on_disk(folder_on_disk().unwrap().path()));
    }
}
