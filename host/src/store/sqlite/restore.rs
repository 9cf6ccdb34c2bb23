//! Checks a backup, and makes it a data folder's database.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use rusqlite::{Connection, OpenFlags};

use super::open::{self, APPLICATION_ID, DATABASE_FILE, LOCK_FILE, MIGRATIONS};

pub(super) fn faults(db: &Connection) -> Vec<String> {
    let mut faults = Vec::new();
    let checked = db.pragma_query(None, "integrity_check", |row| row.get(0).map(|fault| faults.push(fault)));
    faults.retain(|fault| fault != "ok");
    faults.extend(checked.err().map(|error| error.to_string()));
    faults
}

/// Checks that the file is an undamaged backup that this release can read. This reads the whole file.
pub fn check_backup(file: &Path) -> anyhow::Result<()> {
    let db = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let (application, format, _) = open::identify(&db).context("it is damaged, or is no backup")?;
    ensure!(application == APPLICATION_ID, "it is no backup; give a file that `stepwell backup` wrote");
    ensure!(format <= MIGRATIONS.len(), "it has format {format}, from a newer release; upgrade stepwell");
    match faults(&db).first() {
        Some(fault) => bail!("it is damaged ({fault}); use another backup"),
        None => Ok(()),
    }
}

/// Restores a backup. If the folder has a database, `aside` must name a subfolder to move it to, and that path is
/// returned.
pub fn restore(backup: &Path, folder: &Path, aside: Option<&str>) -> anyhow::Result<Option<PathBuf>> {
    let mut source = File::open(backup)?;
    let _lock = open::lock(folder)?;
    give_to_folder_owner(&folder.join(LOCK_FILE), folder)?;
    let parts = ["", "-wal", "-shm"].map(|ending| format!("{DATABASE_FILE}{ending}"));
    let present: Vec<_> = parts.iter().filter(|part| folder.join(part).exists()).collect();
    ensure!(
        present.is_empty() || aside.is_some(),
        "{} has a database; choose another folder with --data, or add --force to set that one aside",
        folder.display()
    );
    ensure!(
        !backup.with_file_name(format!("{}-wal", backup.file_name().unwrap_or_default().display())).exists(),
        "it has a log beside it, which holds its latest commits; run `stepwell backup` on its folder, and restore that"
    );
    let mut copy = open::scratch_file(folder)?;
    io::copy(&mut source, &mut copy)?;
    check_backup(copy.path())?;
    give_to_folder_owner(copy.path(), folder)?;
    copy.as_file().sync_all()?;
    let aside = aside.filter(|_| !present.is_empty()).map(|name| folder.join(name));
    if let Some(aside) = &aside {
        fs::create_dir(aside)?;
        present.into_iter().try_for_each(|part| fs::rename(folder.join(part), aside.join(part)))?;
        // The old log must be gone for good before the new database is there.
        [aside, folder].into_iter().try_for_each(|changed| File::open(changed)?.sync_all())?;
    }
    copy.persist(folder.join(DATABASE_FILE))?;
    File::open(folder)?.sync_all()?;
    Ok(aside)
}

/// Under systemd only root can restore, and the service could not open a file that root had kept for itself.
fn give_to_folder_owner(file: &Path, folder: &Path) -> anyhow::Result<()> {
    let owner = folder.metadata()?;
    if file.symlink_metadata()?.uid() == 0 && owner.uid() != 0 {
        // This follows no link, which the folder's owner could have pointed at any of root's files.
        lchown(file, Some(owner.uid()), Some(owner.gid()))
            .context("cannot give the files to the folder's owner; run the command as that user")?;
    }
    Ok(())
}
