//! The kit: the SDKs, their builders and the WIT, which are embedded in the binary. This file unpacks the kit, and
//! installs build tools in the user's cache.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use sha2::{Digest, Sha256};

use super::Language;

/// Each file's path, content and checksum.
static FILES: &[(&str, &[u8], u64)] = include!(concat!(env!("OUT_DIR"), "/kit.rs"));

/// Returns the files in a folder of the kit, each with its path relative to that folder.
pub fn files(folder: &str) -> impl Iterator<Item = (&'static str, &'static [u8])> {
    FILES.iter().filter_map(move |&(path, bytes, _)| Some((within(folder, path)?, bytes)))
}

fn within<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    path.strip_prefix(folder)?.strip_prefix('/')
}

/// Returns a digest that changes whenever a change to the kit could alter a component built in `language`.
pub fn digest(language: Language) -> String {
    let is_used = |path| within(language.kit_folder(), path).or(within("wit", path)).is_some();
    digest_of(
        FILES.iter().filter(|(path, ..)| is_used(path)).map(|&(path, _, checksum)| (path, checksum.to_le_bytes())),
    )
}

fn digest_of(files: impl Iterator<Item = (&'static str, impl AsRef<[u8]>)>) -> String {
    let whole = files.fold(Sha256::new(), |whole, (path, bytes)| whole.chain_update(path).chain_update(bytes));
    hex::encode(&whole.finalize()[..8])
}

pub fn unpack(folder: &str, to: &Path) -> anyhow::Result<()> {
    without_templates(folder).try_for_each(|(path, bytes)| write(&to.join(path), bytes))
}

/// Unpacks into a folder that is named after the kit's digest. No other content is ever written there, so a file of the
/// right length is whole, and is not read. A file that an interrupted unpack left short is written again.
fn unpack_once(folder: &str, to: &Path) -> anyhow::Result<()> {
    without_templates(folder).try_for_each(|(path, bytes)| {
        let path = to.join(path);
        if fs::metadata(&path).is_ok_and(|found| found.len() == bytes.len() as u64) {
            Ok(())
        } else {
            write(&path, bytes)
        }
    })
}

fn without_templates(folder: &str) -> impl Iterator<Item = (&'static str, &'static [u8])> {
    files(folder).filter(|(path, _)| !path.starts_with("templates/"))
}

/// Writes a file unless it already has this content, since compilers rebuild when a modification time changes.
pub fn write(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    if fs::read(path).is_ok_and(|found| found == bytes) {
        return Ok(());
    }
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, bytes));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// A language's pinned build tools, in the user's cache. This release's builder and WIT are inside the same folder.
pub struct Tools {
    pub folder: PathBuf,
    pub builder: PathBuf,
    pub wit: PathBuf,
}

impl Tools {
    /// Returns the tools, and installs them on first use. `pins` names the builder's files that list the tools'
    /// versions. Those files are copied into the folder that is passed to `install`.
    pub async fn get(
        language: Language,
        pins: &[&str],
        install: impl AsyncFnOnce(&Path) -> anyhow::Result<()>,
    ) -> anyhow::Result<Self> {
        let builder = format!("{}/builder", language.kit_folder());
        let pins = || files(&builder).filter(|(path, _)| pins.contains(path));
        let folder = user_cache()?.join(format!("{language:?}-{}", digest_of(pins())).to_lowercase());
        let _lock = super::lock(&folder).await?;
        if !folder.join("installed").exists() {
            pins().try_for_each(|(path, bytes)| write(&folder.join(path), bytes))?;
            install(&folder).await?;
            write(&folder.join("installed"), b"")?;
        }
        let release = folder.join(digest(language));
        unpack_once(language.kit_folder(), &release.join("sdk"))?;
        unpack_once("wit", &release.join("wit"))?;
        Ok(Self { folder, builder: release.join("sdk/builder"), wit: release.join("wit") })
    }
}

/// The folder where Stepwell keeps what all of a user's projects share.
pub fn user_cache() -> anyhow::Result<PathBuf> {
    let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = named.or_else(|| Some(std::env::home_dir()?.join(".cache")));
    Ok(cache.context("there is no folder to keep build tools in; set HOME or XDG_CACHE_HOME")?.join("stepwell"))
}

#[cfg(test)]
#[test]
fn the_table_of_files_names_no_checkout() {
    let table = include_str!(concat!(env!("OUT_DIR"), "/kit.rs"));
    assert!(table.contains(r#""kit/guest-sdk/typescript/src/index.ts""#) && !table.contains("node_modules"));
}
