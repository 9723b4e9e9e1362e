//! The embedded store's file, on redb.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::thread::sleep;
use std::time::{Duration, Instant};

use redb::{Database, ReadableTable, TableDefinition};

use super::lock;
use crate::{Change, Entry, Result, StoreError};

/// The layout of the file's tables. What the values mean has a version of its own.
const FORMAT_VERSION: u64 = 1;
const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
const ENTRIES: TableDefinition<&str, &[u8]> = TableDefinition::new("entries");
/// Reads are served from memory, so the cache only has to help writes.
const CACHE_BYTES: usize = 1 << 20;
/// A lock outlasts a host that has stopped: until its last write ends, and in any child that has yet to `exec`.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

type Stored = Vec<(String, Vec<u8>)>;

pub(super) struct Disk {
    path: PathBuf,
    /// Empty after an I/O error, such as a full disk: redb then has to be opened again.
    database: Mutex<Option<Database>>,
    /// Keeps other processes out, even while the database is closed.
    _folder_lock: File,
}

impl Disk {
    pub fn open(data_dir: &Path) -> Result<(Self, Stored)> {
        let folder = data_dir.join("store");
        let refuse = |cause: &dyn std::fmt::Display| {
            StoreError::Refused(format!("cannot use the data directory {}: {cause}", data_dir.display()))
        };
        // Definitions may hold secrets that were typed inline.
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(|error| refuse(&error))?;
        let folder_lock = File::open(&folder).map_err(|error| refuse(&error))?;
        lock_soon(&folder_lock).map_err(|error| match error {
            TryLockError::WouldBlock => {
                refuse(&"it is in use by another slicework process; stop that, or pass another --data-dir")
            }
            TryLockError::Error(error) => refuse(&error),
        })?;
        let path = folder.join("store.redb");
        if !path.exists() {
            create(&path).and_then(|()| Ok(folder_lock.sync_all()?)).map_err(|error| refuse(&error))?;
        }
        let database = open(&path).map_err(|error| refuse(&error))?;
        let (version, stored) = read(&database).map_err(|error| refuse(&error))?;
        if version != FORMAT_VERSION {
            return Err(refuse(&format_args!(
                "its store has format {version}, and this slicework reads format {FORMAT_VERSION}; upgrade slicework"
            )));
        }
        Ok((Self { path, database: Mutex::new(Some(database)), _folder_lock: folder_lock }, stored))
    }

    pub fn write(&self, changes: &[Change]) -> Result<()> {
        let mut slot = lock(&self.database);
        let written = slot.take().map_or_else(|| open(&self.path), Ok).and_then(|database| {
            write(&database, changes)?;
            Ok(database)
        });
        *slot = Some(written.map_err(|error| StoreError::Unavailable(format!("{}: {error}", self.path.display())))?);
        Ok(())
    }
}

fn lock_soon(folder: &File) -> std::result::Result<(), TryLockError> {
    let started = Instant::now();
    loop {
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) if started.elapsed() < LOCK_PATIENCE => sleep(LOCK_PATIENCE / 200),
            outcome => return outcome,
        }
    }
}

/// Builds the file under another name, so that a crash never leaves half of one.
fn create(path: &Path) -> std::result::Result<(), redb::Error> {
    let draft = path.with_extension("new");
    File::create(&draft)?;
    let database = Database::create(&draft)?;
    let transaction = database.begin_write()?;
    transaction.open_table(META)?.insert("formatVersion", FORMAT_VERSION)?;
    transaction.open_table(ENTRIES)?;
    transaction.commit()?;
    drop(database);
    Ok(std::fs::rename(draft, path)?)
}

fn open(path: &Path) -> std::result::Result<Database, redb::Error> {
    Ok(Database::builder().set_cache_size(CACHE_BYTES).open(path)?)
}

fn read(database: &Database) -> std::result::Result<(u64, Stored), redb::Error> {
    let transaction = redb::ReadableDatabase::begin_read(database)?;
    let version = transaction.open_table(META)?.get("formatVersion")?.map_or(0, |version| version.value());
    let mut stored = Vec::new();
    if version == FORMAT_VERSION {
        for entry in transaction.open_table(ENTRIES)?.iter()? {
            let (key, value) = entry?;
            stored.push((key.value().to_owned(), value.value().to_vec()));
        }
    }
    Ok((version, stored))
}

fn write(database: &Database, changes: &[Change]) -> std::result::Result<(), redb::Error> {
    let transaction = database.begin_write()?;
    let mut table = transaction.open_table(ENTRIES)?;
    for change in changes {
        match change {
            Change::Put(Entry { key, value, lease: None, .. }) => table.insert(key.as_str(), &value[..])?,
            Change::Put(Entry { key, .. }) | Change::Deleted(key) => table.remove(key.as_str())?,
        };
    }
    drop(table);
    Ok(transaction.commit()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_that_outlasts_its_store_is_waited_for() {
        let folder = tempfile::tempdir().unwrap();
        let inherited = Disk::open(folder.path()).unwrap().0._folder_lock.try_clone().unwrap();
        std::thread::spawn(move || {
            sleep(LOCK_PATIENCE / 20);
            drop(inherited);
        });
        Disk::open(folder.path()).unwrap();
    }

    #[test]
    fn a_later_format_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let (disk, _) = Disk::open(folder.path()).unwrap();
        let transaction = lock(&disk.database).as_ref().unwrap().begin_write().unwrap();
        transaction.open_table(META).unwrap().insert("formatVersion", 2).unwrap();
        transaction.commit().unwrap();
        drop(disk);
        let error = Disk::open(folder.path()).err().unwrap().to_string();
        assert!(error.contains("format 2") && error.contains("upgrade"), "{error}");
    }
}
