//! Finds the rotated files beside a followed one, and which of them are still to be read.

use std::cmp::Reverse;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use super::bookmark::{Bookmark, Passed};
use super::generation::{Generation, modified_ns, uncompressed};

/// So many are known by their content, as compressing a file may give it a new time.
const REMEMBERED: usize = 64;
const LISTING_ATTEMPTS: usize = 5;
const DATE_DIGITS: usize = 8;

pub(super) struct Rotation {
    /// The name of the followed file.
    name: String,
    /// The oldest comes first.
    files: Vec<Generation>,
    /// Each comes with its time of change and the cause.
    unreadable: Vec<(PathBuf, i64, io::Error)>,
    live: Option<Generation>,
}

impl Rotation {
    /// A folder that cannot be listed counts as empty.
    pub fn list(path: &Path, live: Option<&Generation>, bookmark: Option<&Bookmark>) -> Self {
        let (is_link, path) = (path.is_symlink(), path.canonicalize().unwrap_or(path.into()));
        // A link to the day's file, as cronolog keeps, has the earlier days beside its target.
        let name = if is_link { undated(&name_of(&path)) } else { name_of(&path) };
        let folder = path.parent().unwrap_or(&path);
        let changed = || folder.metadata().map(|it| modified_ns(&it)).ok();
        let (files, unreadable) = Default::default();
        let mut found = Self { name, files, unreadable, live: live.cloned() };
        // A file that is renamed during a listing may be missing from it.
        for _ in 0..LISTING_ATTEMPTS {
            let before = changed();
            found.fill(folder, bookmark);
            if changed() == before {
                break;
            }
        }
        found
    }

    fn fill(&mut self, folder: &Path, bookmark: Option<&Bookmark>) {
        let is_bookmarked = |inode| bookmark.is_some_and(|bookmark| bookmark.file.inode == inode);
        let is_live = |inode| self.live.as_ref().is_some_and(|live| live.inode == inode);
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let mut entries = Vec::from_iter(entries.filter_map(|entry| {
            let (path, metadata) = (entry.path(), entry.metadata().ok()?);
            let is_near = name_of(&path).starts_with(self.stem()) || is_bookmarked(metadata.ino());
            let is_other = !is_live(metadata.ino()) && entry.file_name() != *self.name;
            // The original stays until its compression is complete.
            let is_whole = || !uncompressed(&path).is_some_and(|original| original.exists());
            (metadata.is_file() && is_near && is_other && is_whole()).then_some((path, metadata))
        }));
        entries
            .sort_by_cached_key(|(path, it)| (modified_ns(it), Reverse(age(path)), path.clone()));
        let first_recent = entries.len().saturating_sub(REMEMBERED);
        (self.files, self.unreadable) = Default::default();
        for (index, (path, metadata)) in entries.into_iter().enumerate() {
            let is_new =
                bookmark.is_some_and(|bookmark| modified_ns(&metadata) >= bookmark.passed.since_ns);
            if index >= first_recent || is_new || is_bookmarked(metadata.ino()) {
                match Generation::rotated(&path) {
                    Ok(file) => self.files.push(file),
                    Err(error) => self.unreadable.push((path, modified_ns(&metadata), error)),
                }
            }
        }
    }

    /// Where the bookmark's file has gone: by a rename, or else as a copy or compressed.
    pub fn find(&self, bookmark: &Bookmark) -> Option<&Generation> {
        let known = &bookmark.file;
        let is_backup = |file: &Generation| {
            let live = self.live.as_ref().filter(|live| live.inode == known.inode);
            self.copies_live(file) || live.is_some_and(|live| live.head.starts_with(&file.head))
        };
        let alike = self.files.iter().filter(|it| it.starts_as(known) && !is_backup(it));
        let is_whole = |file: &&Generation| {
            !file
                .open_at(bookmark.offset)
                .is_err_and(|it| it.kind() == io::ErrorKind::UnexpectedEof)
        };
        let is_renamed = |file: &&Generation| {
            let is_near = name_of(&file.path).starts_with(self.stem());
            file.inode == known.inode && (known.head_bytes > 0 || is_near)
        };
        alike.clone().filter(is_renamed).find(is_whole).or_else(|| {
            let is_copy = |file: &&Generation| {
                let is_named = name_of(&file.path).starts_with(&self.name)
                    || self.is_rotated(&file.path, None);
                known.head_bytes > 0
                    && (is_named || known.is_conclusive())
                    && !bookmark.passed.has(file)
            };
            let mut copies = alike.filter(is_copy).filter(is_whole);
            let oldest = copies.next()?;
            Some(copies.rfind(|later| oldest.is_copy_of(later)).unwrap_or(oldest))
        })
    }

    /// The files that came and went after the bookmark's, which is `own`. Oldest first.
    pub fn unread(&self, passed: &Passed, own: Option<&Generation>) -> Vec<&Generation> {
        let is_unread = |&(index, file): &(usize, &Generation)| {
            let mut others = self.files[index + 1..].iter().chain(own).chain(&self.live);
            file.modified_ns >= passed.since_ns
                && !file.head.is_empty()
                && own.is_none_or(|own| own.inode != file.inode)
                && self.is_rotated(&file.path, own)
                && !passed.has(file)
                && !others.any(|other| file.is_copy_of(other))
        };
        self.files.iter().enumerate().filter(is_unread).map(|(_, file)| file).collect()
    }

    /// A backup of a file that has been read is not to be read either.
    pub fn pass_copies(&self, read: &Generation, passed: &mut Passed) {
        let copies = self.files.iter().filter(|it| it.is_copy_of(read));
        passed.files.extend(copies.map(Generation::fingerprint));
    }

    pub fn unreadable(&self, passed: &Passed) -> impl Iterator<Item = (&Path, &io::Error)> {
        (self.unreadable.iter())
            .filter(|(path, time, _)| *time > passed.since_ns && self.is_rotated(path, None))
            .map(|(path, _, error)| (path.as_path(), error))
    }

    /// Counts all rotated files as read, for a start on the live file.
    pub fn all_passed(&self) -> Passed {
        let times = self.files.iter().map(|it| it.modified_ns);
        let newest = times.chain(self.unreadable.iter().map(|it| it.1)).max().unwrap_or(0);
        let now_ns = UNIX_EPOCH.elapsed().map_or(0, |it| it.as_nanos() as i64);
        let since_ns = newest.min(now_ns);
        let newest_first = self.files.iter().rev().filter(|it| !self.copies_live(it)).enumerate();
        let kept =
            newest_first.take_while(|(at, it)| *at < REMEMBERED || it.modified_ns >= since_ns);
        Passed { since_ns, files: kept.map(|(_, file)| file.fingerprint()).collect() }
    }

    fn copies_live(&self, file: &Generation) -> bool {
        self.live.as_ref().is_some_and(|live| file.is_copy_of(live))
    }

    /// What comes before the name's ending.
    fn stem(&self) -> &str {
        let stem = self.name.rsplit_once('.').map_or(&*self.name, |(stem, _)| stem);
        if stem.is_empty() { &self.name } else { stem }
    }

    /// `app.log.1` and `app-20260131.log` are. `app-2.log` and `app.log-2` may be another program's, so
    /// they are only if the bookmark's file has got such a name.
    fn is_rotated(&self, path: &Path, own: Option<&Generation>) -> bool {
        let (name, ending) = (name_of(path), &self.name[self.stem().len()..]);
        let stamp = |rest: &str| {
            let stamp = rest.strip_prefix(['.', '-', '_'])?;
            let digits = stamp.replace(['.', '-', '_', ':', 'T'], "");
            (!digits.is_empty() && digits.bytes().all(|it| it.is_ascii_digit())).then_some(digits)
        };
        let inner = name.strip_prefix(self.stem()).and_then(|rest| rest.strip_suffix(ending));
        let shape = |name: &str| {
            let rest = name.strip_prefix(self.stem()).unwrap_or(name).chars();
            let mut shape =
                Vec::from_iter(rest.map(|it| if it.is_ascii_digit() { '0' } else { it }));
            shape.dedup();
            (shape, undated(name) == name)
        };
        let after = name.strip_prefix(&self.name);
        after.filter(|rest| rest.starts_with('.')).and_then(stamp).is_some()
            || [after, inner].into_iter().flatten().filter_map(stamp).any(|it| is_date(&it))
            || own.is_some_and(|own| shape(&name_of(&own.path)) == shape(&name))
    }
}

fn is_date(digits: &str) -> bool {
    digits.len() >= DATE_DIGITS && digits.starts_with('2')
}

/// `app.log` for `app-2026-01-31.log` and for `app.log.20260131`.
fn undated(name: &str) -> String {
    let is_stamp = |it: char| it.is_ascii_digit() || ".-_:T".contains(it);
    let without_date = |(start, _)| {
        let rest: &str = &name[start..];
        let stamp = &rest[..rest.find(|it| !is_stamp(it)).unwrap_or(rest.len())];
        let stamp = stamp.trim_end_matches(|it: char| !it.is_ascii_digit());
        let digits = stamp.replace(|it: char| !it.is_ascii_digit(), "");
        is_date(&digits).then(|| [&name[..start], &rest[stamp.len()..]].concat())
    };
    name.match_indices(['.', '-', '_']).find_map(without_date).unwrap_or_else(|| name.into())
}

/// Returns the file's name without the ending of a compression.
fn name_of(path: &Path) -> String {
    let original = uncompressed(path);
    original.as_deref().unwrap_or(path).file_name().unwrap_or_default().to_string_lossy().into()
}

/// Orders files of one time: `app.log.2` is older than `app.log.1`.
fn age(path: &Path) -> Option<u16> {
    name_of(path).rsplit('.').find_map(|part| part.parse().ok())
}
