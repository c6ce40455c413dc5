//! From records to a file's bytes.

mod append;
#[cfg(test)]
mod crash_tests;
mod encode;
mod journal;
mod parquet;
mod replace;
mod target;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

pub use append::Appender;
#[cfg(test)]
use crash_tests::crash_point;
pub use replace::Replacer;

/// Tests stop the writer here, between two steps that must survive a crash.
#[cfg(not(test))]
fn crash_point() -> io::Result<()> {
    Ok(())
}

/// The absolute path of the regular file that `path` names or will name, past any link.
fn target_of(path: &Path) -> io::Result<PathBuf> {
    match fs::metadata(path) {
        Ok(metadata) if metadata.is_file() => path.canonicalize(),
        Ok(_) => Err(unsuitable("it is not a regular file")),
        Err(error) if error.kind() == ErrorKind::NotFound => std::path::absolute(path),
        Err(error) => Err(error),
    }
}

fn folder_of(target: &Path) -> &Path {
    target.parent().unwrap_or(target)
}

/// Makes the name of `target` durable.
pub fn sync_folder_of(target: &Path) -> io::Result<()> {
    File::open(folder_of(target))?.sync_all()
}

/// Creates the missing folders above `target`, durably.
pub fn create_folders_above(target: &Path) -> io::Result<()> {
    let missing: Vec<_> =
        folder_of(target).ancestors().take_while(|folder| !folder.exists()).collect();
    fs::create_dir_all(folder_of(target))?;
    missing.into_iter().try_for_each(sync_folder_of)
}

/// The file is at fault. `InvalidData` is kept for a record that is.
fn unsuitable(cause: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, cause.to_string())
}
