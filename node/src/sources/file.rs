//! A file as a source: it is read from its start, and followed as it grows, is cut or is replaced.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use roost_backend::Trouble;
use roost_model::{Slot, UserHash};

use super::LOOK_EVERY;
use super::bookmark::Bookmark;
use super::inlet::Inlet;
use super::lines::{Line, Lines};

const READ_BYTES: usize = 256 << 10;
const STORE_EVERY: Duration = Duration::from_secs(1);
/// A writer may go on with the old file for a moment after it was renamed.
const LINGER: Duration = Duration::from_secs(1);

pub(super) struct Follower {
    path: PathBuf,
    inlet: Inlet,
    bookmark_path: PathBuf,
    /// The last that was stored.
    stored: Option<Bookmark>,
    stored_at: Instant,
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
        let name = format!("{}.{:016x}.source", inlet.core.options.name, source.0);
        let bookmark_path = inlet.core.settings.data_dir.join(name);
        Ok(Self {
            stored: Bookmark::load(&bookmark_path)?,
            path,
            inlet,
            bookmark_path,
            stored_at: Instant::now(),
        })
    }

    pub fn run(mut self) {
        let mut trouble = Trouble::new(format!("open {}", self.inlet.name));
        // Until the node has slots, its events could not originate here.
        let started = Instant::now();
        while self.inlet.core.slots.census().serving == 0
            && started.elapsed() < self.inlet.core.settings.timeouts.hold
            && !self.inlet.is_stopping()
        {
            sleep(LOOK_EVERY);
        }
        while !self.inlet.is_stopping() {
            let followed = trouble.note(self.open()).map(|file| self.follow(&file));
            if let Some(Err(error)) = &followed {
                tracing::warn!("{}: {error}", self.inlet.name);
            }
            sleep(if matches!(followed, Some(Err(_))) { STORE_EVERY } else { LOOK_EVERY });
        }
    }

    fn open(&self) -> io::Result<File> {
        // Opening a pipe would wait for its writer.
        match self.path.metadata()?.is_file() {
            true => File::open(&self.path),
            false => Err(io::Error::other("it is not a plain file")),
        }
    }

    /// Returns when the path has another file, this one starts over, or the node stops.
    fn follow(&mut self, file: &File) -> io::Result<()> {
        let inode = file.metadata()?.ino();
        let mut mark = match self.stored {
            Some(stored) if stored.fits(file)? && (stored.offset > 0 || stored.inode == inode) => {
                stored
            }
            _ => Bookmark::at_start(file, self.inlet.own_slot(Slot(0)))?,
        };
        mark.inode = inode;
        // Lines past a stored bookmark may be logged already, and only its slot knows their ids.
        let repeats_until = if self.stored.is_some_and(|it| it.stretch == mark.stretch) {
            file.metadata()?.len()
        } else {
            0
        };
        let (mut lines, mut buffer, mut grown_at) =
            (Lines::from_offset(mark.offset), vec![0; READ_BYTES], Instant::now());
        while !self.inlet.is_stopping() {
            if mark.offset >= repeats_until {
                mark.slot = self.inlet.own_slot(mark.slot);
            }
            self.store(mark, false)?;
            let count = file.read_at(&mut buffer, lines.position)?;
            if !mark.fits(file)? || file.metadata()?.len() < lines.position {
                return self.start_over();
            }
            if count > 0 {
                grown_at = Instant::now();
                let some = lines.feed(&buffer[..count]);
                if !self.send(&some, &mark) {
                    break;
                }
                mark.move_to(lines.given_through(), file)?;
            } else if grown_at.elapsed() >= LINGER && self.is_replaced(inode)? {
                if self.is_replaced_by_copy(file, &mark)? {
                    break;
                }
                let is_sent = self.send(&Vec::from_iter(lines.finish()), &mark);
                return if is_sent { self.start_over() } else { Ok(()) };
            } else {
                sleep(LOOK_EVERY);
            }
        }
        self.store(mark, true)
    }

    fn send(&self, lines: &[Line], mark: &Bookmark) -> bool {
        self.inlet.send(lines, mark.stretch, mark.slot).is_some()
    }

    fn is_replaced(&self, inode: u64) -> io::Result<bool> {
        match self.path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            found => Ok(found?.ino() != inode),
        }
    }

    /// As by an editor or rsync. A file that was rotated still has a name.
    fn is_replaced_by_copy(&self, old: &File, mark: &Bookmark) -> io::Result<bool> {
        Ok(old.metadata()?.nlink() == 0 && mark.offset > 0 && mark.fits(&self.open()?)?)
    }

    fn start_over(&mut self) -> io::Result<()> {
        self.stored = None;
        Ok(())
    }

    /// A new stretch or slot is stored before any line goes out under it.
    fn store(&mut self, mark: Bookmark, is_last: bool) -> io::Result<()> {
        let is_new =
            self.stored.is_none_or(|it| (it.stretch, it.slot) != (mark.stretch, mark.slot));
        if is_new
            || self.stored != Some(mark) && (is_last || self.stored_at.elapsed() >= STORE_EVERY)
        {
            mark.store(&self.bookmark_path)?;
            (self.stored, self.stored_at) = (Some(mark), Instant::now());
        }
        Ok(())
    }
}
