//! Checks that no other user can change a folder, since whoever can write machine code there can run it in the host.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

const OTHERS_WRITE: u32 = 0o022;
const OTHERS_ENTER: u32 = 0o011;
/// In a folder with this bit, such as `/tmp`, only an entry's owner can rename or remove it.
const STICKY: u32 = 0o1000;

/// Creates the folder if need be, and returns its path without links. It fails unless only this user and root can change
/// the folder, or put another in its place.
pub fn private_folder(folder: &Path) -> io::Result<PathBuf> {
    // Under `sudo` the home folder may be another user's, in which root should leave nothing.
    let existing = folder.ancestors().find_map(|ancestor| ancestor.canonicalize().ok());
    check_ancestors(&existing.ok_or(io::ErrorKind::NotFound)?)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let folder = folder.canonicalize()?;
    check_ancestors(&folder)?;
    if fs::metadata(&folder)?.mode() & OTHERS_WRITE != 0 {
        return Err(shared(&folder));
    }
    Ok(folder)
}

fn check_ancestors(folder: &Path) -> io::Result<()> {
    let user = rustix::process::geteuid().as_raw();
    let mut is_reachable = true;
    for ancestor in Vec::from_iter(folder.ancestors()).into_iter().rev() {
        let metadata = fs::symlink_metadata(ancestor)?;
        let mode = metadata.mode();
        let is_open = is_reachable && mode & OTHERS_WRITE != 0 && mode & STICKY == 0;
        if is_open || ![0, user].contains(&metadata.uid()) {
            return Err(shared(ancestor));
        }
        is_reachable &= mode & OTHERS_ENTER != 0;
    }
    Ok(())
}

fn shared(folder: &Path) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, format!("another user can write to {}", folder.display()))
}

#[cfg(test)]
#[test]
fn a_folder_is_private_unless_others_can_write_to_it_or_to_a_parent_that_they_can_reach() {
    use std::os::unix::fs::PermissionsExt;
    let home = tempfile::tempdir_in("/tmp").unwrap();
    let (parent, folder) = (home.path().join("parent"), home.path().join("parent/folder"));
    assert_eq!(private_folder(&folder).unwrap(), folder.canonicalize().unwrap());
    for (modes, is_private) in [
        ([0o755, 0o755, 0o755], true),
        ([0o755, 0o775, 0o700], false),
        ([0o757, 0o700, 0o700], false),
        ([0o755, 0o1777, 0o700], true),
        ([0o755, 0o755, 0o1777], false),
        ([0o700, 0o775, 0o700], true),
    ] {
        for (path, mode) in [home.path(), &parent, &folder].into_iter().zip(modes) {
            fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        }
        assert_eq!(private_folder(&folder).is_ok(), is_private, "{:?}", modes.map(|mode| format!("{mode:o}")));
    }
}
