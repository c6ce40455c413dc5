//! The folder, and the fjall database in it.

use std::fmt::Display;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use fjall::{Database, Keyspace, KeyspaceCreateOptions, PersistMode, Readable};
use roost_backend::shared::checks::check_format;
use roost_backend::shared::range::KeyRange;
use roost_backend::{BackendError, Result};

use crate::keys::{FORMAT, REFILING};
use crate::kv::{Edits, Lookup, Pairs, View, bounds};

const FORMAT_FILE: &str = "format";
const MEMTABLE_BYTES: u64 = 16 << 20;

pub struct Files {
    keyspace: Keyspace,
    database: Database,
}

impl Files {
    pub fn open(folder: &Path) -> Result<Self> {
        let place = format!("the folder {}", folder.display());
        let refuse = |problem: String| BackendError::Misconfigured(problem);
        let unusable = |error: io::Error| refuse(format!("cannot use {place}: {error}"));
        let unopened = |error| match error {
            fjall::Error::Locked => refuse(format!("another roost uses {place}")),
            fjall::Error::Io(error) => unusable(error),
            other => refuse(format!("cannot open the database in {place}: {other}")),
        };

        // The version lies outside the database, because opening a database changes it.
        let found = match fs::read_to_string(folder.join(FORMAT_FILE)) {
            Ok(format) => Some(check_format(&place, &format, FORMAT)?),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(unusable(error)),
        };
        fs::create_dir_all(folder).map_err(unusable)?;
        fs::set_permissions(folder, Permissions::from_mode(0o700)).map_err(unusable)?;
        let database = Database::builder(folder.join("db")).open().map_err(unopened)?;
        let options = || KeyspaceCreateOptions::default().max_memtable_size(MEMTABLE_BYTES);
        let keyspace = database.keyspace("roost", options).map_err(unopened)?;
        let files = Self { keyspace, database };
        if found.is_some_and(|found| found < FORMAT) {
            files.apply(Edits::from([(REFILING.into(), Some(Vec::new()))]))?;
            files.sync()?;
        }
        // From here on an earlier release refuses the folder, so it never sees half an upgrade.
        if found != Some(FORMAT) {
            write_format(folder).map_err(unusable)?;
        }
        Ok(files)
    }

    /// All that was applied so far, synced or not.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot { moment: self.database.snapshot(), keyspace: self.keyspace.clone() }
    }

    pub fn apply(&self, edits: Edits) -> Result<()> {
        let mut batch = self.database.batch().durability(None);
        for (key, edit) in edits {
            match edit {
                Some(value) => batch.insert(&self.keyspace, key, value),
                None => batch.remove(&self.keyspace, key),
            }
        }
        batch.commit().map_err(unwritten)
    }

    pub fn sync(&self) -> Result<()> {
        self.database.persist(PersistMode::SyncData).map_err(unwritten)
    }
}

fn write_format(folder: &Path) -> io::Result<()> {
    let draft = folder.join("format.new");
    let mut file = File::create(&draft)?;
    writeln!(file, "{FORMAT}")?;
    file.sync_all()?;
    fs::rename(draft, folder.join(FORMAT_FILE))?;
    File::open(folder)?.sync_all()
}

pub fn failed(cause: impl Display) -> BackendError {
    BackendError::Unavailable(format!("the embedded database failed: {cause}"))
}

fn unwritten(error: fjall::Error) -> BackendError {
    match error {
        fjall::Error::Io(error) => failed(error),
        // A thread of its own has met the cause, and fjall does not pass that on.
        fjall::Error::Poisoned => failed("a write to the disk has failed, perhaps as it is full"),
        other => failed(other),
    }
}

pub struct Snapshot {
    moment: fjall::Snapshot,
    keyspace: Keyspace,
}

impl Lookup for Snapshot {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.moment.get(&self.keyspace, key).map_err(failed)?.map(|value| value.to_vec()))
    }
}

impl View for Snapshot {
    fn range(&self, range: KeyRange) -> Pairs<'_> {
        Box::new(self.moment.range::<Vec<u8>, _>(&self.keyspace, bounds(range)).map(|pair| {
            let (key, value) = pair.into_inner().map_err(failed)?;
            Ok((key.to_vec(), value.to_vec()))
        }))
    }
}
