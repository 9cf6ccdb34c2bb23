//! The SQLite store: one writer, and readers that never wait for it.

mod copying;
mod open;
mod restore;
mod statements;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode};
use tokio::sync::Semaphore;

pub use self::copying::Folder;
pub use self::open::{DATABASE_FILE, FolderError, LOCK_FILE, MARK_FILE, lock, make_folder, was_ever_used};
pub use self::restore::{check_backup, restore};
use super::backend::{Backend, ChangeResult, Reader, Reading};
use super::statement::Statement;
use super::{CommitResult, Group, Peers, Reclaim, Result, StoreError};

const RECLAIMED_PAGES: u32 = 256;
/// Bounds the threads and connections that long reads hold.
const LONG_READS: usize = 4;

pub struct Sqlite(Arc<Connections>);

/// The fields drop in this order. The writer closes last, since only it can fold in the log.
struct Connections {
    readers: Mutex<Vec<Connection>>,
    writer: Mutex<Connection>,
    /// The data folder and its lock. A database in memory has none, and runs every call on the caller's thread with its
    /// one connection.
    folder: Option<(PathBuf, File)>,
    long_reads: Arc<Semaphore>,
    backups: Arc<Semaphore>,
    /// A check reads the whole file, so it must not take a listing's place among the long reads.
    checks: Arc<Semaphore>,
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(
                ErrorCode::DatabaseCorrupt
                | ErrorCode::NotADatabase
                | ErrorCode::ConstraintViolation
                | ErrorCode::TypeMismatch
                | ErrorCode::TooBig,
            ) => Self::Lasting(error.to_string()),
            // A statement fails with this plain code when a value that it works on is malformed.
            Some(ErrorCode::Unknown) if error.to_string().contains("malformed JSON") => {
                Self::Lasting(error.to_string())
            }
            _ => Self::Passing(error.to_string()),
        }
    }
}

impl Connections {
    fn read<T>(&self, read: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let Some((folder, _)) = &self.folder else { return read(&self.writer.lock()) };
        let idle = self.readers.lock().pop();
        let db = idle.map_or_else(|| open::reader(folder), Ok)?;
        let value = read(&db)?;
        self.readers.lock().push(db);
        Ok(value)
    }

    /// The copy is made in the data folder, since the system's folder for temporary files is often memory.
    fn backup(&self) -> Result<Option<File>> {
        let Some((folder, _)) = &self.folder else { return Ok(None) };
        let copy = open::scratch_file(folder).map_err(|error| StoreError::Passing(error.to_string()))?;
        self.read(|db| Ok(db.execute("VACUUM INTO $1", [copy.path().to_string_lossy()])?))?;
        Ok(Some(copy.into_file()))
    }
}

impl Sqlite {
    pub fn open(folder: &Path) -> std::result::Result<Self, FolderError> {
        let lock = open::lock(folder)?;
        Ok(Self::of(open::writer(folder)?, Some((folder.into(), lock))))
    }

    pub fn in_memory() -> Result<Self> {
        Ok(Self::of(open::in_memory()?, None))
    }

    fn of(writer: Connection, folder: Option<(PathBuf, File)>) -> Self {
        let [long_reads, backups, checks] = [LONG_READS, 1, 1].map(|most| Arc::new(Semaphore::new(most)));
        Self(Arc::new(Connections {
            readers: Mutex::default(),
            writer: Mutex::new(writer),
            folder,
            long_reads,
            backups,
            checks,
        }))
    }

    /// Frees the owned runs and the uploads of a database in memory, as opening a data folder does.
    pub fn reopen(&self) -> Result<()> {
        open::recover(&self.0.writer.lock())
    }

    /// Runs a job on another thread, once a permit is free. The job holds the permit, because it keeps running if its
    /// caller is dropped.
    async fn with_permit<T: Send + 'static>(
        &self,
        permits: &Arc<Semaphore>,
        job: impl FnOnce(&Connections) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let permit = permits.clone().acquire_owned().await;
        self.off_thread(move |connections| {
            let _permit = permit;
            job(connections)
        })
        .await
    }

    async fn long_read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.with_permit(&self.0.long_reads, |connections| connections.read(read)).await
    }

    async fn write<T: Send + 'static>(
        &self,
        write: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.off_thread(|connections| write(&mut connections.writer.lock())).await
    }

    async fn off_thread<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connections) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if self.0.folder.is_none() {
            return job(&self.0);
        }
        let connections = self.0.clone();
        tokio::task::spawn_blocking(move || job(&connections)).await.map_err(|error| {
            // Unwinding has rolled back any transaction, and the same job would panic again.
            let kind = if error.is_panic() { StoreError::Lasting } else { StoreError::Passing };
            kind(error.to_string())
        })?
    }
}

impl Backend for Sqlite {
    /// A short read by index runs in place: it takes less time than a hand-off to another thread.
    async fn select<T: Send + 'static>(&self, query: Statement<'_>, how: Reading, read: Reader<T>) -> Result<Vec<T>> {
        if how.is_long {
            let query = query.into_owned();
            return self.long_read(move |db| statements::select(db, &query, how, read)).await;
        }
        self.0.read(|db| statements::select(db, &query, how, read))
    }

    async fn change(&self, statements: Vec<Statement<'static>>) -> Result<ChangeResult> {
        self.write(move |db| statements::change(db, &statements)).await
    }

    async fn commit(&self, groups: Arc<Vec<Group>>) -> Result<Vec<CommitResult>> {
        self.write(move |db| statements::commit(db, &groups)).await
    }

    async fn reclaim(&self) -> Result<Reclaim> {
        self.write(|db| {
            db.pragma(None, "incremental_vacuum", RECLAIMED_PAGES, |_| Ok(()))?;
            let has_more: bool = db.pragma_query_value(None, "freelist_count", |row| row.get(0))?;
            if has_more {
                return Ok(Reclaim::More);
            }
            // The file shrinks only at a checkpoint.
            db.pragma(None, "wal_checkpoint", "PASSIVE", |_| Ok(()))?;
            Ok(Reclaim::Done)
        })
        .await
    }

    async fn faults(&self) -> Result<Vec<String>> {
        self.with_permit(&self.0.checks, |connections| connections.read(|db| Ok(restore::faults(db)))).await
    }

    async fn backup(&self) -> Result<Option<File>> {
        self.with_permit(&self.0.backups, Connections::backup).await
    }

    fn peers(&self) -> Option<Arc<dyn Peers>> {
        None
    }
}
