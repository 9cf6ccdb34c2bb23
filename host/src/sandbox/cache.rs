//! The folder of compiled code, which several processes may share.
//!
//! A file is only ever replaced or removed, and never changed in place. So a process that has mapped a file keeps its
//! code whatever the others do, and one that misses a file just compiles the component again.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use crate::model::limits::{KIB, MIB};

const MOST_BYTES: u64 = 2048 * MIB as u64;
const LONGEST_UNUSED: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// A half-written file of this age was left by a process that died.
const LONGEST_WRITE: Duration = Duration::from_secs(60 * 60);

const CODE: &str = "cwasm";
const CHECKSUM: &str = "sha256";
const PARTIAL: &str = "partial";
/// Code for a sandbox without a pool checks bounds differently, so it gets files of its own.
const WITHOUT_POOL: &str = "-unpooled";

pub struct Cache {
    pub folder: PathBuf,
    suffix: &'static str,
}

impl Cache {
    pub fn new(folder: PathBuf, has_pool: bool) -> Self {
        Self { folder, suffix: if has_pool { "" } else { WITHOUT_POOL } }
    }

    /// Returns the file with a component's code, after checking that it is whole.
    pub fn find(&self, digest: &str) -> io::Result<PathBuf> {
        let code = self.path(digest, CODE);
        if fs::read(self.path(digest, CHECKSUM))? != checksum_of(&code)? {
            return Err(io::ErrorKind::InvalidData.into());
        }
        mark_used(&code);
        Ok(code)
    }

    /// Returns the file with the code.
    pub fn save(&self, digest: &str, code: &[u8]) -> io::Result<PathBuf> {
        let replace = |extension, bytes: &[u8]| -> io::Result<()> {
            let mut file = tempfile::Builder::new()
                .prefix(&format!("{digest}."))
                .suffix(&format!(".{PARTIAL}"))
                .tempfile_in(&self.folder)?;
            file.write_all(bytes)?;
            Ok(file.persist(self.path(digest, extension)).map(drop)?)
        };
        fs::create_dir_all(&self.folder)?;
        replace(CODE, code)?;
        replace(CHECKSUM, &Sha256::digest(code))?;
        Ok(self.path(digest, CODE))
    }

    /// Removes the code that has not been used for a long time, and then the least recently used until the rest fits.
    /// The components in `in_use` stay, and so does every file that a host did not write.
    pub fn prune(&self, in_use: &HashSet<String>) -> io::Result<()> {
        let in_use = HashSet::<_>::from_iter(in_use.iter().map(|digest| self.path(digest, CODE)));
        let mut unused = Vec::new();
        let mut bytes = 0;
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let name = entry.file_name();
            let Some(kind) = name.to_str().and_then(kind_of) else { continue };
            // Another process may have just removed the file.
            let Some(metadata) = entry.metadata().ok().filter(fs::Metadata::is_file) else { continue };
            let age = metadata.modified()?.elapsed().unwrap_or_default();
            let path = entry.path();
            if kind == CODE {
                bytes += metadata.len();
                if in_use.contains(&path) {
                    mark_used(&path);
                } else {
                    unused.push((age, metadata.len(), path));
                }
            } else if age > LONGEST_WRITE && (kind == PARTIAL || !path.with_extension(CODE).exists()) {
                remove(&path)?;
            }
        }
        unused.sort();
        while let Some((_, size, path)) = unused.pop_if(|(age, ..)| *age > LONGEST_UNUSED || bytes > MOST_BYTES) {
            remove(&path)?;
            remove(&path.with_extension(CHECKSUM))?;
            bytes -= size;
        }
        Ok(())
    }

    fn path(&self, digest: &str, extension: &str) -> PathBuf {
        self.folder.join(format!("{digest}{}.{extension}", self.suffix))
    }
}

/// Returns the extension of a name that [`Cache::save`] could have made, and `None` for any other name.
fn kind_of(name: &str) -> Option<&str> {
    let (digest, rest) = name.split_at_checked(2 * Sha256::output_size())?;
    let (middle, extension) = rest.rsplit_once('.')?;
    let is_own = match extension {
        CODE | CHECKSUM => ["", WITHOUT_POOL].contains(&middle),
        PARTIAL => middle.starts_with('.'),
        _ => false,
    };
    (is_own && digest.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(extension)
}

/// A file's time of modification stands for its last use. A folder that is read-only or another user's still serves.
fn mark_used(path: &Path) {
    let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn checksum_of(path: &Path) -> io::Result<[u8; 32]> {
    let mut file = BufReader::with_capacity(64 * KIB, File::open(path)?);
    let mut checksum = Sha256::new();
    while let piece @ [_, ..] = file.fill_buf()? {
        let length = piece.len();
        checksum.update(piece);
        file.consume(length);
    }
    Ok(checksum.finalize().into())
}
