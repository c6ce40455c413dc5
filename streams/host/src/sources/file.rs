//! A file as a source: it is read from its start, and followed as it grows, is cut or is replaced.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use roost_failure::LogLimiter;
use roost_model::UserHash;

use super::POLL_EVERY;
use super::bookmark::Bookmark;
use super::generation::{Fingerprint, Generation, modified_ns};
use super::lines::{Line, Lines};
use super::publisher::Publisher;
use super::rotation::Rotation;

const READ_BYTES: usize = 256 << 10;
const STORE_EVERY: Duration = Duration::from_secs(1);
/// A writer may go on with the old file for a moment after it was renamed.
const LINGER: Duration = Duration::from_secs(1);

/// What is known of the bookmark's file past the bookmark.
#[derive(Clone, Copy, PartialEq)]
enum Rest {
    Unknown,
    /// There was none a moment before the file was cut.
    LatelyEmpty,
    Read,
}

pub(super) struct FileSource {
    path: PathBuf,
    publisher: Publisher,
    bookmark_path: PathBuf,
    /// The bookmark that was last stored.
    stored: Option<Bookmark>,
    stored_at: Instant,
    rest: Rest,
}

impl FileSource {
    pub fn new(path: &Path, publisher: Publisher) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        if path.metadata().is_ok_and(|it| !it.is_file()) {
            return Err(io::Error::other("it is not a plain file"));
        }
        let topic = publisher.topic.as_str().as_bytes();
        let source = UserHash::of(&[topic, b"=", path.as_os_str().as_encoded_bytes()].concat());
        let name = format!("{}.{:016x}.source", publisher.context.node.name(), source.0);
        let bookmark_path = publisher.context.node.settings().data_dir.join(name);
        let (stored, stored_at) = (Bookmark::load(&bookmark_path)?, Instant::now());
        Ok(Self { path, publisher, bookmark_path, stored, stored_at, rest: Rest::Unknown })
    }

    pub fn run(mut self) {
        let mut log = LogLimiter::new(format!("open {}", self.publisher.name));
        // Until the node has slots, its events could not originate here.
        let started = Instant::now();
        while self.publisher.context.node.open_slots().is_empty()
            && started.elapsed() < self.publisher.context.node.settings().timeouts.hold
            && !self.publisher.is_stopping()
        {
            sleep(POLL_EVERY);
        }
        let mut has_looked = false;
        while !self.publisher.is_stopping() {
            let live = log.note(self.open());
            // While there is no file, one look for rotated ones is enough.
            let followed = (live.is_some() || !has_looked).then(|| self.resume(live.as_ref()));
            has_looked = !matches!(followed, Some(Err(_)));
            if let Some(Err(error)) = &followed
                && !self.publisher.is_stopping()
            {
                tracing::warn!("{}: {error}", self.publisher.name);
                sleep(STORE_EVERY);
            }
            sleep(POLL_EVERY);
        }
    }

    fn open(&self) -> io::Result<File> {
        // Opening a pipe would wait for its writer.
        match self.path.metadata()?.is_file() {
            true => File::open(&self.path),
            false => Err(io::Error::other("it is not a plain file")),
        }
    }

    /// Goes on from the bookmark: in the live file, or else through the rotated ones. After
    /// those it returns, as the folder may have changed meanwhile.
    fn resume(&mut self, file: Option<&File>) -> io::Result<()> {
        let live = file.map(|file| Generation::of(&self.path, file)).transpose()?;
        let rotation = Rotation::list(&self.path, live.as_ref(), self.stored.as_ref());
        let Some(mut bookmark) = self.stored.clone() else {
            let slot = self.publisher.pick_slot(None);
            let bookmark = Bookmark::at_start(Fingerprint::default(), slot, rotation.all_passed());
            return self.store(&bookmark, true);
        };
        let own = rotation.find(&bookmark);
        let unread = rotation.unread(&bookmark.passed, own);
        let is_behind = !unread.is_empty() || own.is_some() && self.rest != Rest::Read;
        if self.rest != Rest::Read {
            if let Some(own) = own {
                self.finish(own, &mut bookmark, &rotation)?;
            } else if let Some((file, live)) = file.zip(live.as_ref())
                && (bookmark.file.head_bytes > 0
                    || live.inode == bookmark.file.inode && unread.is_empty())
                && live.starts_as(&bookmark.file)
                && file.metadata()?.len() >= bookmark.offset
            {
                return self.follow(file, bookmark, file.metadata()?.len());
            } else if live.is_none() && unread.is_empty() {
                return Ok(());
            } else if self.rest == Rest::Unknown
                && (bookmark.file.head_bytes > 0 || bookmark.file.inode != 0 && unread.is_empty())
            {
                let cause = "the file that was being read is gone from its folder";
                self.publisher.report_gap(
                    cause,
                    &format!("from byte {}", bookmark.offset),
                    &bookmark,
                )?;
            }
        }
        if let Some(own) = own {
            rotation.pass_copies(own, &mut bookmark.passed);
        }
        for next in &unread {
            let slot = self.publisher.pick_slot(Some(bookmark.slot));
            bookmark = Bookmark::at_start(next.fingerprint(), slot, bookmark.passed);
            self.finish(next, &mut bookmark, &rotation)?;
        }
        match file.zip(live) {
            Some((file, live)) if !is_behind => {
                for (path, error) in rotation.unreadable(&bookmark.passed) {
                    self.report_unreadable(path, error, &bookmark)?;
                }
                let slot = self.publisher.pick_slot(Some(bookmark.slot));
                let start = Bookmark::at_start(live.fingerprint(), slot, rotation.all_passed());
                self.follow(file, start, 0)
            }
            Some(_) => Ok(()),
            None => {
                // A writer that has yet to open a new file may still add to the last.
                self.rest = Rest::Unknown;
                Ok(())
            }
        }
    }

    /// Reads a rotated file from the bookmark to its end.
    fn finish(
        &mut self,
        rotated: &Generation,
        bookmark: &mut Bookmark,
        rotation: &Rotation,
    ) -> io::Result<()> {
        let opened = rotated.verify().and_then(|()| rotated.open_at(bookmark.offset));
        let (file, mut content) = match opened {
            // A damaged file stays so, and must not keep the source from the later ones.
            Err(error) if error.kind() != ErrorKind::NotFound => {
                self.report_unreadable(&rotated.path, &error, bookmark)?;
                bookmark.file = rotated.fingerprint();
                return self.close(Lines::from_offset(bookmark.offset, &rotated.head), bookmark);
            }
            opened => opened?,
        };
        (bookmark.file, self.rest) = (rotated.fingerprint(), Rest::Unknown);
        let (mut lines, mut buffer) =
            (Lines::from_offset(bookmark.offset, &rotated.head), vec![0; READ_BYTES]);
        loop {
            self.store(bookmark, false)?;
            let is_quiet = !file.metadata()?.modified()?.elapsed().is_ok_and(|it| it < LINGER);
            match content.read(&mut buffer) {
                Ok(0) if is_quiet => break,
                Ok(0) => sleep(POLL_EVERY),
                Ok(count) => self.send(&lines.feed(&buffer[..count]), bookmark)?,
                Err(error) => break self.report_unreadable(&rotated.path, &error, bookmark)?,
            }
            bookmark.offset = lines.given_through();
            if self.publisher.is_stopping() {
                return self.store(bookmark, true).and(Err(ErrorKind::Interrupted.into()));
            }
        }
        rotation.pass_copies(rotated, &mut bookmark.passed);
        bookmark.file.modified_ns = modified_ns(&file.metadata()?);
        self.close(lines, bookmark)
    }

    /// Returns when the path has another file, this one starts over, or the node stops. Lines
    /// before `repeats_until` may be logged already, and only the bookmark's slot knows their ids.
    fn follow(
        &mut self,
        file: &File,
        mut bookmark: Bookmark,
        repeats_until: u64,
    ) -> io::Result<()> {
        let mut lines =
            Lines::from_offset(bookmark.offset, &Generation::of(&self.path, file)?.head);
        // The last time that the file grew, or was still the path's.
        let (mut buffer, mut in_use_at) = (vec![0; READ_BYTES], Instant::now());
        self.rest = Rest::Unknown;
        while !self.publisher.is_stopping() {
            let count = file.read_at(&mut buffer, lines.position)?;
            let now = Generation::of(&self.path, file)?;
            let end = lines.position + count as u64;
            if !now.starts_as(&bookmark.file) || file.metadata()?.len() < end {
                break;
            }
            if bookmark.offset >= repeats_until {
                bookmark.slot = self.publisher.pick_slot(Some(bookmark.slot));
            }
            bookmark.file = now.fingerprint();
            self.store(&bookmark, false)?;
            self.rest = if count > 0 { Rest::Unknown } else { Rest::LatelyEmpty };
            if count > 0 {
                in_use_at = Instant::now();
                if self.send(&lines.feed(&buffer[..count]), &bookmark).is_err() {
                    break;
                }
                bookmark.offset = lines.given_through();
            } else if !self.is_replaced(now.inode)? {
                in_use_at = Instant::now();
                sleep(POLL_EVERY);
            } else if in_use_at.elapsed() >= LINGER {
                if self.is_replaced_by_copy(file, &bookmark)? {
                    break;
                }
                return self.close(lines, &mut bookmark);
            } else {
                sleep(POLL_EVERY);
            }
        }
        self.store(&bookmark, true)
    }

    /// Leaves a file that will not grow.
    fn close(&mut self, mut lines: Lines, bookmark: &mut Bookmark) -> io::Result<()> {
        self.send(&Vec::from_iter(lines.finish()), bookmark)?;
        bookmark.offset = lines.given_through();
        bookmark.passed.files.push(bookmark.file);
        self.store(bookmark, true).map(|()| self.rest = Rest::Read)
    }

    /// It fails only if the node stops first.
    fn send(&self, lines: &[Line], bookmark: &Bookmark) -> io::Result<()> {
        self.publisher.send(lines, bookmark.id_prefix, bookmark.slot).map(drop)
    }

    fn report_unreadable(
        &self,
        path: &Path,
        error: &io::Error,
        bookmark: &Bookmark,
    ) -> io::Result<()> {
        let detail = format!("{}: {error}", path.display());
        self.publisher.report_gap("a rotated file cannot be read", &detail, bookmark)
    }

    fn is_replaced(&self, inode: u64) -> io::Result<bool> {
        match self.path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            found => Ok(found?.ino() != inode),
        }
    }

    /// An editor or rsync replaces a file by a copy. A file that was rotated still has a name.
    fn is_replaced_by_copy(&self, old: &File, bookmark: &Bookmark) -> io::Result<bool> {
        if old.metadata()?.nlink() > 0 || bookmark.offset == 0 {
            return Ok(false);
        }
        let new = self.open()?;
        Ok(new.metadata()?.len() >= bookmark.offset
            && Generation::of(&self.path, &new)?.starts_as(&bookmark.file))
    }

    /// A new id prefix or slot is stored before any line goes out under it.
    fn store(&mut self, bookmark: &Bookmark, is_last: bool) -> io::Result<()> {
        let is_due = is_last || self.stored_at.elapsed() >= STORE_EVERY;
        if self
            .stored
            .as_ref()
            .is_none_or(|it| !bookmark.is_covered_by(it) || is_due && it != bookmark)
        {
            bookmark.store(&self.bookmark_path)?;
            (self.stored, self.stored_at) = (Some(bookmark.clone()), Instant::now());
        }
        Ok(())
    }
}
