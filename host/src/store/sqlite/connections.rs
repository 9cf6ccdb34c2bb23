//! Which connection and thread a statement gets.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, Row};
use tokio::sync::Semaphore;

use super::{FolderError, Sqlite, open};
use crate::store::{Result, StoreError};

/// Bounds the threads and connections that long reads hold.
const LONG_READS: usize = 4;

/// The fields drop in this order. The writer closes last, since only it can fold in the log.
pub struct Connections {
    readers: Mutex<Vec<Connection>>,
    writer: Mutex<Connection>,
    /// With its lock. A database in memory has none, and does everything in place, on its one connection.
    folder: Option<(PathBuf, File)>,
    long_reads: Semaphore,
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                Self(format!("{error}, so run `stepwell verify`, and restore a backup"))
            }
            _ => Self(error.to_string()),
        }
    }
}

impl Connections {
    pub(super) fn read<T>(&self, read: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let Some((folder, _)) = &self.folder else { return Ok(read(&self.writer.lock())?) };
        let idle = self.readers.lock().pop();
        let db = idle.map_or_else(|| open::reader(folder), Ok)?;
        let value = read(&db)?;
        self.readers.lock().push(db);
        Ok(value)
    }

    /// The copy is made in the data folder, since the system's folder for temporary files is often memory.
    pub(super) fn backup(&self) -> Result<Option<File>> {
        let Some((folder, _)) = &self.folder else { return Ok(None) };
        let copy = open::scratch_file(folder).map_err(|error| StoreError(error.to_string()))?;
        self.read(|db| db.execute("VACUUM INTO ?", [copy.path().to_string_lossy()]))?;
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
        let (readers, long_reads) = (Mutex::default(), Semaphore::new(LONG_READS));
        Self(Arc::new(Connections { readers, writer: Mutex::new(writer), folder, long_reads }))
    }

    /// Does to a database in memory what opening a folder does.
    pub fn reopen(&self) -> Result<()> {
        Ok(open::free_runs(&self.0.writer.lock())?)
    }

    /// A short read by index runs in place: it takes less time than a hand-off to another thread.
    pub(super) fn one<T>(
        &self,
        sql: &str,
        values: impl Params,
        map: fn(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        self.0.read(|db| db.prepare_cached(sql)?.query_row(values, map).optional())
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        values: impl Params,
        map: fn(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.0.read(|db| db.prepare_cached(sql)?.query_map(values, map)?.collect())
    }

    pub(super) async fn long_read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let _turn = self.0.long_reads.acquire().await;
        self.off_thread(|connections| connections.read(read)).await
    }

    pub(super) async fn write<T: Send + 'static>(
        &self,
        write: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.off_thread(|connections| Ok(write(&mut connections.writer.lock())?)).await
    }

    pub(super) async fn off_thread<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connections) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if self.0.folder.is_none() {
            return job(&self.0);
        }
        let connections = self.0.clone();
        tokio::task::spawn_blocking(move || job(&connections)).await.map_err(|error| StoreError(error.to_string()))?
    }
}
