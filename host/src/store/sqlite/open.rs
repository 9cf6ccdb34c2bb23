//! Opens a data folder: its lock, its settings and its migrations.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use super::statements;
use crate::model::time::Timestamp;
use crate::store::StoreError;
use crate::store::backend::Reading;
use crate::store::rules::statement;
use crate::store::rules::writes::{self, holds};

/// The capacity of the statement cache. It exceeds the number of statements, so that none is prepared twice.
const STATEMENTS: usize = 512;
/// Each migration raises the schema's version by one. A released migration never changes.
pub(super) const MIGRATIONS: &[&str] = &[include_str!("schema-1.sql"), include_str!("schema-2.sql")];
/// "Stwl", in the file's header.
pub(super) const APPLICATION_ID: i32 = 0x5374_776c;
const SMALLEST_DATABASE_BYTES: u64 = 512;
pub const DATABASE_FILE: &str = "stepwell.db";
/// Marks a folder that has had a database, so that a lost database is not mistaken for a new folder.
pub const MARK_FILE: &str = "in-use";
pub const LOCK_FILE: &str = "lock";
const SCRATCH_PREFIX: &str = "copy-in-progress-";

/// Why a data folder could not be opened. Its data is as it was.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FolderError {
    #[error("another host holds the data folder {0}; stop that one, or choose another folder with --data")]
    Locked(PathBuf),
    #[error(
        "cannot write to the data folder {folder}: {cause}; make it a writable folder with room, or choose another with --data"
    )]
    #[non_exhaustive]
    Unwritable { folder: PathBuf, cause: String },
    #[error(
        "the data folder {folder} has format {found}, from a newer release; this one reads up to {known}, so upgrade stepwell"
    )]
    #[non_exhaustive]
    Newer { folder: PathBuf, found: usize, known: usize },
    #[error("the database in {folder} cannot be used: {cause}; restore a backup, or choose another folder with --data")]
    #[non_exhaustive]
    Damaged { folder: PathBuf, cause: String },
}

pub fn was_ever_used(folder: &Path) -> bool {
    [DATABASE_FILE, MARK_FILE].iter().any(|name| folder.join(name).exists())
}

pub fn make_folder(folder: &Path) -> Result<(), FolderError> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(|error| unwritable(folder, error))
}

pub(super) fn unwritable(folder: &Path, error: std::io::Error) -> FolderError {
    FolderError::Unwritable { folder: folder.into(), cause: error.to_string() }
}

/// Creates a temporary file. If a killed process leaves one behind, the next process to take the lock removes it.
pub(super) fn scratch_file(folder: &Path) -> std::io::Result<tempfile::NamedTempFile> {
    tempfile::Builder::new().prefix(SCRATCH_PREFIX).tempfile_in(folder)
}

/// The lock lasts as long as the file is open, and the system drops it with a killed process.
pub fn lock(folder: &Path) -> Result<File, FolderError> {
    let unwritable = |error| unwritable(folder, error);
    make_folder(folder)?;
    let file = File::options().append(true).create(true).open(folder.join(LOCK_FILE)).map_err(unwritable)?;
    file.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => FolderError::Locked(folder.into()),
        TryLockError::Error(error) => unwritable(error),
    })?;
    let entries = std::fs::read_dir(folder).map_err(unwritable)?.flatten();
    let mut left = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(SCRATCH_PREFIX));
    left.try_for_each(|entry| std::fs::remove_file(entry.path())).map(|()| file).map_err(unwritable)
}

pub(super) fn writer(folder: &Path) -> Result<Connection, FolderError> {
    let size = |name: &str| folder.join(name).metadata().map_or(0, |file| file.len());
    let was_in_use = folder.join(MARK_FILE).exists();
    // SQLite would take such a file for a new database, and delete its log.
    if size(DATABASE_FILE) < SMALLEST_DATABASE_BYTES && (was_in_use || size(&format!("{DATABASE_FILE}-wal")) > 0) {
        let cause = format!("{DATABASE_FILE} is missing or cut short (to start afresh, delete the whole folder)");
        return Err(FolderError::Damaged { folder: folder.into(), cause });
    }
    let db = writer_with(folder, MIGRATIONS)?;
    recover(&db).map_err(|error| match (error, folder.into()) {
        (StoreError::Passing(cause), folder) => FolderError::Unwritable { folder, cause },
        (StoreError::Lasting(cause), folder) => FolderError::Damaged { folder, cause },
    })?;
    if !was_in_use {
        // Checkpoint first. Otherwise a crash that loses the first log would leave the mark beside an empty database.
        db.execute_batch("PRAGMA wal_checkpoint").map_err(|error| explain(folder, error))?;
        File::create(folder.join(MARK_FILE)).map_err(|error| unwritable(folder, error))?;
    }
    Ok(db)
}

pub(super) fn in_memory() -> rusqlite::Result<Connection> {
    let mut db = Connection::open_in_memory()?;
    prepare(&mut db, 0, MIGRATIONS).map(|()| db)
}

pub(super) fn explain(folder: &Path, error: rusqlite::Error) -> FolderError {
    match (error.sqlite_error_code(), folder.into(), error.to_string()) {
        (
            Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::DiskFull | ErrorCode::SystemIoFailure),
            folder,
            cause,
        ) => FolderError::Unwritable { folder, cause },
        (_, folder, cause) => FolderError::Damaged { folder, cause },
    }
}

/// Returns the id of the program that made a database, its format, and how many tables and indexes it has.
pub(super) fn identify(db: &Connection) -> rusqlite::Result<(i32, usize, usize)> {
    db.query_row(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| Ok((row.get(0)?, row.get::<_, u32>(1)? as usize, row.get::<_, u32>(2)? as usize)),
    )
}

fn writer_with(folder: &Path, migrations: &[&str]) -> Result<Connection, FolderError> {
    let failed = |error| explain(folder, error);
    let had_log = folder.join(format!("{DATABASE_FILE}-wal")).exists();
    let mut db = Connection::open(folder.join(DATABASE_FILE)).map_err(failed)?;
    // Closing would fold the log into the database, and a refused folder must stay untouched.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, had_log).map_err(failed)?;
    let (application, found, tables) = identify(&db).map_err(failed)?;
    if found > migrations.len() {
        return Err(FolderError::Newer { folder: folder.into(), found, known: migrations.len() });
    }
    if application != APPLICATION_ID && tables > 0 {
        return Err(FolderError::Damaged { folder: folder.into(), cause: "another program made it".into() });
    }
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false).map_err(failed)?;
    prepare(&mut db, found, migrations).map_err(failed)?;
    Ok(db)
}

pub(super) fn prepare(db: &mut Connection, found: usize, migrations: &[&str]) -> rusqlite::Result<()> {
    if found == 0 {
        // Only an empty database can take this, and without it deleted runs never give space back.
        db.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
    }
    db.execute_batch(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         PRAGMA fullfsync = ON; -- On macOS a plain fsync stops at the drive's cache.
         PRAGMA journal_size_limit = 33554432; -- Shrinks the log after a large write.
         PRAGMA cache_size = -8192;",
    )?;
    keep_plans(db)?;
    // A reader sometimes takes the write lock for a moment. A transaction that has begun to read cannot wait for that
    // lock, so each takes it at its start.
    db.set_transaction_behavior(TransactionBehavior::Immediate);
    let transaction = db.transaction()?;
    if found < migrations.len() {
        migrations[found..].iter().try_for_each(|migration| transaction.execute_batch(migration))?;
        transaction.pragma_update(None, "user_version", migrations.len() as u32)?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    }
    transaction.commit()
}

/// Makes every owned run due, and abandons every unfinished upload. The caller holds the folder's lock, which proves
/// that every earlier host is gone.
pub(super) fn recover(db: &Connection) -> crate::store::Result<()> {
    let transaction = db.unchecked_transaction()?;
    let all = Reading::default();
    for free in statements::select(db, &statement!(FIRST_DUE), all, writes::free_level)? {
        statements::execute(db, &free)?;
    }
    let uploads = statement!(SILENT_UPLOADS, Timestamp::MAX, usize::MAX);
    for id in statements::select(db, &uploads, all, |row| row.get::<String>(0))? {
        holds::abandon_blob(&id, None).iter().try_for_each(|edit| statements::execute(db, edit).map(drop))?;
    }
    Ok(transaction.commit()?)
}

pub(super) fn reader(folder: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags(folder.join(DATABASE_FILE), flags)?;
    keep_plans(&db).map(|()| db)
}

/// Makes SQLite plan each statement once. By default it plans again whenever a parameter such as a limit is bound.
fn keep_plans(db: &Connection) -> rusqlite::Result<()> {
    db.set_prepared_statement_cache_capacity(STATEMENTS);
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn setting<T: rusqlite::types::FromSql>(db: &Connection, name: &str) -> T {
        db.pragma_query_value(None, name, |row| row.get(0)).unwrap()
    }

    #[test]
    fn a_transaction_has_the_write_lock_from_its_start() {
        let folder = tempfile::tempdir().unwrap();
        let mut db = writer(folder.path()).unwrap();
        let state = db.transaction().unwrap().transaction_state(None::<&str>).unwrap();
        assert_eq!(state, rusqlite::TransactionState::Write);
    }

    #[test]
    fn the_writer_syncs_every_commit_to_a_write_ahead_log() {
        let folder = tempfile::tempdir().unwrap();
        let db = writer(folder.path()).unwrap();
        assert_eq!((setting::<String>(&db, "journal_mode"), setting::<u8>(&db, "synchronous")), ("wal".into(), 2));
    }

    #[test]
    fn migrations_apply_once_and_a_failed_one_leaves_nothing() {
        let folder = tempfile::tempdir().unwrap();
        drop(writer(folder.path()).unwrap());
        let released = MIGRATIONS.len() as u32;
        let good = "CREATE TABLE notes (text)";
        let bad = "CREATE TABLE runs (clash)";
        assert!(writer_with(folder.path(), &[MIGRATIONS, &[good, bad]].concat()).is_err());
        assert_eq!(setting::<u32>(&writer(folder.path()).unwrap(), "user_version"), released);
        for _ in 0..2 {
            let db = writer_with(folder.path(), &[MIGRATIONS, &[good]].concat()).unwrap();
            assert_eq!(setting::<u32>(&db, "user_version"), released + 1);
        }
    }
}
