//! A data folder as the source or the target of a move.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use async_trait::async_trait;
use rusqlite::{Connection, OpenFlags};
use tempfile::NamedTempFile;

use super::open::{self, APPLICATION_ID, DATABASE_FILE, MIGRATIONS};
use super::statements;
use crate::store::Result;
use crate::store::backend::Reading;
use crate::store::rules::statements::copying::add_to;
use crate::store::statement::value::Row;
use crate::store::statement::{Statement, Table};
use crate::store::transfer::{Rows, Source, Target};

/// The fields drop in this order.
pub struct Folder {
    db: Connection,
    /// A new database is a temporary file until it is whole.
    scratch: Option<NamedTempFile>,
    path: PathBuf,
    _lock: File,
}

impl Folder {
    /// Opens a folder that no host holds, for reading only.
    pub fn untouched(folder: &Path) -> anyhow::Result<Self> {
        ensure!(
            open::was_ever_used(folder),
            "there is no data in {}; name the data folder with --data, or a database with --from",
            folder.display()
        );
        let lock = open::lock(folder)?;
        let file = std::path::absolute(folder.join(DATABASE_FILE))?;
        let mut uri = url::Url::from_file_path(&file).expect("the path is absolute");
        // A reader would otherwise leave an empty log behind.
        uri.set_query((!file.with_file_name(format!("{DATABASE_FILE}-wal")).exists()).then_some("immutable=1"));
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let db = Connection::open_with_flags(uri.as_str(), flags);
        let (found, db) =
            db.and_then(|db| Ok((open::identify(&db)?, db))).map_err(|error| open::explain(folder, error))?;
        ensure!(
            (found.0, found.1) == (APPLICATION_ID, MIGRATIONS.len()),
            "{} is not in this release's format; run `stepwell verify` on it first",
            folder.display()
        );
        Ok(Self { db, scratch: None, path: folder.into(), _lock: lock })
    }

    pub fn create(folder: &Path) -> anyhow::Result<Self> {
        let lock = open::lock(folder)?;
        ensure!(
            !open::was_ever_used(folder),
            "{} already has a database; name a new folder with --data",
            folder.display()
        );
        let scratch = open::scratch_file(folder).map_err(|error| open::unwritable(folder, error))?;
        let begin = || {
            let mut db = Connection::open(scratch.path())?;
            open::prepare(&mut db, 0, MIGRATIONS)?;
            // A log would only write everything twice.
            db.execute_batch("PRAGMA journal_mode = OFF; BEGIN").map(|()| db)
        };
        let db = begin().map_err(|error| open::explain(folder, error))?;
        Ok(Self { db, scratch: Some(scratch), path: folder.into(), _lock: lock })
    }
}

#[async_trait(?Send)]
impl Source for Folder {
    async fn select(&mut self, query: Statement<'_>, budget: Option<usize>, columns: usize) -> Result<Rows> {
        let values = |row: &dyn Row| (0..columns).map(|at| Ok(row.value(at)?.into_owned())).collect();
        statements::select(&self.db, &query, Reading { budget, is_long: true }, values)
    }

    fn is_locked(&self) -> bool {
        true
    }

    /// The folder's lock keeps every host away.
    async fn check_unused(&mut self) -> anyhow::Result<()> {
        Ok(())
    }
}

#[async_trait(?Send)]
impl Target for Folder {
    async fn add(&mut self, table: &'static Table, rows: Rows) -> Result<()> {
        rows.into_iter()
            .try_for_each(|row| statements::execute(&self.db, &Statement::new(add_to(table), row)).map(drop))
    }

    async fn apply(&mut self, statement: Statement<'_>) -> Result<()> {
        statements::execute(&self.db, &statement).map(drop)
    }

    async fn keep(self: Box<Self>) -> anyhow::Result<()> {
        let Self { db, scratch, path, _lock } = *self;
        db.execute_batch("COMMIT")?;
        db.close().map_err(|(_, error)| error)?;
        let scratch = scratch.expect("a target is a new database");
        scratch.as_file().sync_all()?;
        scratch.persist(path.join(DATABASE_FILE))?;
        Ok(File::open(path)?.sync_all()?)
    }
}
