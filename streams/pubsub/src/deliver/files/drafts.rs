//! Files before they have their names. Every call blocks.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use roost_model::directory::Files;
use roost_records::{create_folders_above, sync_folder_of};

use crate::progress::{DraftState, Writers};

/// On disk it is `.SUBSCRIPTION-WRITER-FILE-NAME.draft`, which no glob for the finished ones matches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DraftName {
    subscription: u64,
    writer: u64,
    file: u64,
    finished: String,
}

impl DraftName {
    pub fn next(subscription: u64, writers: &Writers, files: &Files) -> Self {
        let (writer, file) = (writers.current(), writers.next_file());
        let prefix = files.prefix.rsplit('/').next().unwrap_or_default();
        let time = Timestamp::now().strftime("%Y-%m-%dT%H_%M_%S%.3fZ");
        // Two subscriptions may share a folder and a prefix.
        let tag = subscription as u32;
        let finished = format!("{prefix}{time}_{tag:08x}-{writer:x}-{file:06}{}", files.suffix);
        Self { subscription, writer, file, finished }
    }

    fn parse(name: &str) -> Option<Self> {
        let mut parts = name.strip_prefix('.')?.strip_suffix(".draft")?.splitn(4, '-');
        let mut number = || u64::from_str_radix(parts.next()?, 16).ok();
        let (subscription, writer, file) = (number()?, number()?, number()?);
        Some(Self { subscription, writer, file, finished: parts.next()?.into() })
    }

    fn on_disk(&self) -> String {
        let Self { subscription, writer, file, finished } = self;
        format!(".{subscription:x}-{writer:x}-{file:x}-{finished}.draft")
    }
}

/// A file that is being written. Dropping it deletes it.
pub struct Draft(Option<Closed>);

/// A whole file that may or may not be committed.
pub struct Closed {
    path: PathBuf,
    name: DraftName,
}

impl Draft {
    pub fn create(folder: &Path, name: DraftName) -> io::Result<(Self, File)> {
        let path = folder.join(name.on_disk());
        create_folders_above(&path)?;
        let file = File::create_new(&path)?;
        Ok((Self(Some(Closed { path, name })), file))
    }

    pub fn close(mut self, file: File) -> io::Result<Closed> {
        file.sync_all()?;
        // The cursors must not move on for a file that someone has removed.
        let is_there = |it: &Closed| fs::metadata(&it.path).and_then(|_| sync_folder_of(&it.path));
        self.0.as_ref().map(is_there).transpose()?;
        self.0.take().ok_or_else(|| ErrorKind::NotFound.into())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(Closed { path, .. }) = self.0.take() {
            // What stays is found by a sweep.
            let remove = move || drop(fs::remove_file(path));
            match tokio::runtime::Handle::try_current() {
                Ok(runtime) => drop(runtime.spawn_blocking(remove)),
                Err(_) => remove(),
            }
        }
    }
}

impl Closed {
    pub fn publish(self) -> io::Result<()> {
        unless_gone(fs::rename(&self.path, self.path.with_file_name(&self.name.finished)))?;
        sync_folder_of(&self.path)
    }

    pub fn discard(self) -> io::Result<()> {
        unless_gone(fs::remove_file(self.path))
    }
}

/// Another node that shares the folder may have been first.
fn unless_gone(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

pub fn find(folder: &Path, subscription: u64) -> io::Result<Vec<Closed>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut found = Vec::new();
    for entry in entries {
        let entry = entry?;
        let name = entry.file_name().to_str().and_then(DraftName::parse);
        let own = name.filter(|name| name.subscription == subscription);
        found.extend(own.map(|name| Closed { path: entry.path(), name }));
    }
    Ok(found)
}

pub fn resolve(drafts: Vec<Closed>, writers: &Writers) -> io::Result<()> {
    drafts.into_iter().try_for_each(|it| match writers.draft_state(it.name.writer, it.name.file) {
        DraftState::Committed => it.publish(),
        DraftState::Abandoned => it.discard(),
        DraftState::Unsure => Ok(()),
    })
}

#[cfg(test)]
mod tests {
    use roost_model::directory::FileFormat;

    use super::*;

    #[test]
    fn after_a_crash_a_committed_draft_gets_its_name_and_an_abandoned_one_goes() {
        let folder = tempfile::tempdir().unwrap();
        let files = Files {
            folder: "out".into(),
            prefix: "day/a-".into(),
            suffix: ".jsonl".into(),
            format: FileFormat::Rows,
            max_duration_ms: 1000,
            max_bytes: 1000,
            max_messages: None,
        };
        let write = |subscription, writers: &Writers| {
            let name = DraftName::next(subscription, writers, &files);
            let (draft, file) = Draft::create(folder.path(), name.clone()).unwrap();
            draft.close(file).unwrap();
            name
        };
        let mut writers = Writers::default();
        writers.take_over(1);
        let committed = write(7, &writers);
        writers.commit_file();
        let (_abandoned, foreign) = (write(7, &writers), write(8, &writers));
        writers.take_over(1);
        let open = write(7, &writers);

        resolve(find(folder.path(), 7).unwrap(), &writers).unwrap();
        let left = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().file_name());
        let mut left = Vec::from_iter(left.map(|name| name.into_string().unwrap()));
        left.sort();
        assert_eq!(left, [open.on_disk(), foreign.on_disk(), committed.finished]);
    }
}
