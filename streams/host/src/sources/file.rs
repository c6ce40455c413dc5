//! A file as a source: it is read from its start, and followed as it grows, is cut or is replaced.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use roost_failure::LogLimiter;
use roost_model::{Slot, UserHash};

use super::LOOK_EVERY;
use super::bookmark::Bookmark;
use super::generation::{Fingerprint, Generation, modified_ns};
use super::inlet::Inlet;
use super::lines::{Line, Lines};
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

pub(super) struct Follower {
    path: PathBuf,
    inlet: Inlet,
    bookmark_path: PathBuf,
    /// The last that was stored.
    stored: Option<Bookmark>,
    stored_at: Instant,
    rest: Rest,
}

impl Follower {
    pub fn new(path: &Path, inlet: Inlet) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        if path.metadata().is_ok_and(|it| !it.is_file()) {
            return Err(io::Error::other("it is not a plain file"));
        }
        let source = UserHash::of(
            &[inlet.topic.as_str().as_bytes(), b"=", path.as_os_str().as_encoded_bytes()].concat(),
        );
        let name = format!("{}.{:016x}.source", inlet.node.name(), source.0);
        let bookmark_path = inlet.node.settings().data_dir.join(name);
        Ok(Self {
            stored: Bookmark::load(&bookmark_path)?,
            path,
            inlet,
            bookmark_path,
            stored_at: Instant::now(),
            rest: Rest::Unknown,
        })
    }

    pub fn run(mut self) {
        let mut log = LogLimiter::new(format!("open {}", self.inlet.name));
        // Until the node has slots, its events could not originate here.
        let started = Instant::now();
        while self.inlet.node.open_slots().is_empty()
            && started.elapsed() < self.inlet.node.settings().timeouts.hold
            && !self.inlet.is_stopping()
        {
            sleep(LOOK_EVERY);
        }
        let mut has_looked = false;
        while !self.inlet.is_stopping() {
            let live = log.note(self.open());
            // While there is no file, one look for rotated ones is enough.
            let followed = (live.is_some() || !has_looked).then(|| self.take_up(live.as_ref()));
            has_looked = !matches!(followed, Some(Err(_)));
            if let Some(Err(error)) = &followed
                && !self.inlet.is_stopping()
            {
                tracing::warn!("{}: {error}", self.inlet.name);
                sleep(STORE_EVERY);
            }
            sleep(LOOK_EVERY);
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
    fn take_up(&mut self, file: Option<&File>) -> io::Result<()> {
        let live = file.map(|file| Generation::of(&self.path, file)).transpose()?;
        let rotation = Rotation::list(&self.path, live.as_ref(), self.stored.as_ref());
        let Some(mut mark) = self.stored.clone() else {
            let slot = self.inlet.own_slot(Slot::FIRST);
            let mark = Bookmark::at_start(Fingerprint::default(), slot, rotation.all_passed());
            return self.store(&mark, true);
        };
        let own = rotation.find(&mark);
        let unread = rotation.unread(&mark.passed, own);
        let is_behind = !unread.is_empty() || own.is_some() && self.rest != Rest::Read;
        if self.rest != Rest::Read {
            if let Some(own) = own {
                self.finish(own, &mut mark, &rotation)?;
            } else if let Some((file, live)) = file.zip(live.as_ref())
                && (mark.file.head_bytes > 0 || live.inode == mark.file.inode && unread.is_empty())
                && live.starts_as(&mark.file)
                && file.metadata()?.len() >= mark.offset
            {
                return self.follow(file, mark, file.metadata()?.len());
            } else if live.is_none() && unread.is_empty() {
                return Ok(());
            } else if self.rest == Rest::Unknown
                && (mark.file.head_bytes > 0 || mark.file.inode != 0 && unread.is_empty())
            {
                let detail = format!("from byte {}", mark.offset);
                self.report_gap(
                    "the file that was being read is gone from its folder",
                    &detail,
                    &mark,
                )?;
            }
        }
        if let Some(own) = own {
            rotation.pass_copies(own, &mut mark.passed);
        }
        for next in &unread {
            mark =
                Bookmark::at_start(next.fingerprint(), self.inlet.own_slot(mark.slot), mark.passed);
            self.finish(next, &mut mark, &rotation)?;
        }
        match file.zip(live) {
            Some((file, live)) if !is_behind => {
                for (path, error) in rotation.unreadable(&mark.passed) {
                    self.report_unreadable(path, error, &mark)?;
                }
                let slot = self.inlet.own_slot(mark.slot);
                self.follow(
                    file,
                    Bookmark::at_start(live.fingerprint(), slot, rotation.all_passed()),
                    0,
                )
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
        mark: &mut Bookmark,
        rotation: &Rotation,
    ) -> io::Result<()> {
        let (file, mut content) = match rotated.verify().and_then(|()| rotated.open_at(mark.offset))
        {
            // A damaged file stays so, and must not keep the source from the later ones.
            Err(error) if error.kind() != ErrorKind::NotFound => {
                self.report_unreadable(&rotated.path, &error, mark)?;
                mark.file = rotated.fingerprint();
                return self.close(Lines::from_offset(mark.offset, &rotated.head), mark);
            }
            opened => opened?,
        };
        (mark.file, self.rest) = (rotated.fingerprint(), Rest::Unknown);
        let (mut lines, mut buffer) =
            (Lines::from_offset(mark.offset, &rotated.head), vec![0; READ_BYTES]);
        loop {
            self.store(mark, false)?;
            let is_quiet = !file.metadata()?.modified()?.elapsed().is_ok_and(|it| it < LINGER);
            match content.read(&mut buffer) {
                Ok(0) if is_quiet => break,
                Ok(0) => sleep(LOOK_EVERY),
                Ok(count) => self.send(&lines.feed(&buffer[..count]), mark)?,
                Err(error) => break self.report_unreadable(&rotated.path, &error, mark)?,
            }
            mark.offset = lines.given_through();
            if self.inlet.is_stopping() {
                return self.store(mark, true).and(Err(ErrorKind::Interrupted.into()));
            }
        }
        rotation.pass_copies(rotated, &mut mark.passed);
        mark.file.modified_ns = modified_ns(&file.metadata()?);
        self.close(lines, mark)
    }

    /// Returns when the path has another file, this one starts over, or the node stops. Lines
    /// before `repeats_until` may be logged already, and only the bookmark's slot knows their ids.
    fn follow(&mut self, file: &File, mut mark: Bookmark, repeats_until: u64) -> io::Result<()> {
        let mut lines = Lines::from_offset(mark.offset, &Generation::of(&self.path, file)?.head);
        // The last time that the file grew, or was still the path's.
        let (mut buffer, mut in_use_at) = (vec![0; READ_BYTES], Instant::now());
        self.rest = Rest::Unknown;
        while !self.inlet.is_stopping() {
            let count = file.read_at(&mut buffer, lines.position)?;
            let now = Generation::of(&self.path, file)?;
            if !now.starts_as(&mark.file) || file.metadata()?.len() < lines.position + count as u64
            {
                break;
            }
            if mark.offset >= repeats_until {
                mark.slot = self.inlet.own_slot(mark.slot);
            }
            mark.file = now.fingerprint();
            self.store(&mark, false)?;
            self.rest = if count > 0 { Rest::Unknown } else { Rest::LatelyEmpty };
            if count > 0 {
                in_use_at = Instant::now();
                if self.send(&lines.feed(&buffer[..count]), &mark).is_err() {
                    break;
                }
                mark.offset = lines.given_through();
            } else if !self.is_replaced(now.inode)? {
                in_use_at = Instant::now();
                sleep(LOOK_EVERY);
            } else if in_use_at.elapsed() >= LINGER {
                if self.is_replaced_by_copy(file, &mark)? {
                    break;
                }
                return self.close(lines, &mut mark);
            } else {
                sleep(LOOK_EVERY);
            }
        }
        self.store(&mark, true)
    }

    /// Leaves a file that will not grow.
    fn close(&mut self, mut lines: Lines, mark: &mut Bookmark) -> io::Result<()> {
        self.send(&Vec::from_iter(lines.finish()), mark)?;
        mark.offset = lines.given_through();
        mark.passed.files.push(mark.file);
        self.store(mark, true).map(|()| self.rest = Rest::Read)
    }

    /// It fails only if the node stops first.
    fn send(&self, lines: &[Line], mark: &Bookmark) -> io::Result<()> {
        let sent = self.inlet.send(lines, mark.stretch, mark.slot);
        sent.map(drop).ok_or(ErrorKind::Interrupted.into())
    }

    fn report_unreadable(&self, path: &Path, error: &io::Error, mark: &Bookmark) -> io::Result<()> {
        self.report_gap(
            "a rotated file cannot be read",
            &format!("{}: {error}", path.display()),
            mark,
        )
    }

    fn report_gap(&self, cause: &str, detail: &str, mark: &Bookmark) -> io::Result<()> {
        let reported = self.inlet.report_gap(cause, detail, mark.stretch, mark.slot);
        reported.ok_or(ErrorKind::Interrupted.into())
    }

    fn is_replaced(&self, inode: u64) -> io::Result<bool> {
        match self.path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            found => Ok(found?.ino() != inode),
        }
    }

    /// As by an editor or rsync. A file that was rotated still has a name.
    fn is_replaced_by_copy(&self, old: &File, mark: &Bookmark) -> io::Result<bool> {
        if old.metadata()?.nlink() > 0 || mark.offset == 0 {
            return Ok(false);
        }
        let new = self.open()?;
        Ok(new.metadata()?.len() >= mark.offset
            && Generation::of(&self.path, &new)?.starts_as(&mark.file))
    }

    /// A new stretch or slot is stored before any line goes out under it.
    fn store(&mut self, mark: &Bookmark, is_last: bool) -> io::Result<()> {
        let is_due = is_last || self.stored_at.elapsed() >= STORE_EVERY;
        if self.stored.as_ref().is_none_or(|it| !mark.is_covered_by(it) || is_due && it != mark) {
            mark.store(&self.bookmark_path)?;
            (self.stored, self.stored_at) = (Some(mark.clone()), Instant::now());
        }
        Ok(())
    }
}
