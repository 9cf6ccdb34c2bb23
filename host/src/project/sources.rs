//! Tracks a build's inputs, so that a change is noticed and an unchanged project is not rebuilt.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Language, Project, SCENARIOS, kit, typescript};

/// The files and the folder that a package manager writes. A build may run one, so their digests are taken afterwards.
const INSTALLED: [&str; 6] =
    ["package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", ".pnp.cjs", "node_modules"];

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Sources {
    kit: String,
    entry: Option<PathBuf>,
    settings: Option<typescript::Settings>,
    /// Only Python's build needs it here. TypeScript's has it among its settings.
    edition: Option<u32>,
    /// The digest of each file's content. Times are not used, so a fresh checkout or a `touch` causes no rebuild.
    files: BTreeMap<String, String>,
}

impl Sources {
    pub fn of(project: &Project) -> Self {
        let is_python = project.manifest.language == Language::Python;
        let digest = |path: PathBuf| {
            // The Python builder also names folders, and environment variables as `$NAME`.
            let content = match path.to_str().and_then(|path| path.strip_prefix('$')) {
                Some(name) if is_python => std::env::var_os(name).map(OsString::into_encoded_bytes),
                _ if is_python && path.is_dir() => names_in(&path),
                _ => fs::read(&path).ok(),
            };
            Some((path.display().to_string(), hex::encode(Sha256::digest(content?))))
        };
        Self {
            kit: kit::digest(project.manifest.language),
            entry: project.manifest.entry.clone(),
            settings: (project.manifest.language == Language::Typescript).then(|| typescript::Settings::of(project)),
            edition: project.manifest.edition.filter(|_| is_python),
            files: in_folder(project).chain(named_by_builder(project)).filter_map(digest).collect(),
        }
    }

    pub(super) fn is_recorded_in(&self, stamp: &Path) -> bool {
        fs::read(stamp).is_ok_and(|bytes| serde_json::from_slice(&bytes).is_ok_and(|recorded: Self| recorded == *self))
    }

    /// Writes the inputs of a finished build to `stamp`. Each file keeps the digest that it had before the build, so
    /// that an edit made during the build is not missed.
    pub(super) fn record_in(mut self, stamp: &Path, project: &Project) -> anyhow::Result<()> {
        let named: BTreeSet<_> = named_by_builder(project).collect();
        let mut after = Self::of(project);
        after.files.retain(|path, digest| {
            let before = self.files.remove(path).filter(|_| !is_installed(Path::new(path), project));
            let was_input = before.is_some() || named.contains(Path::new(path));
            if let Some(before) = before {
                *digest = before;
            }
            was_input
        });
        kit::write(stamp, &serde_json::to_vec(&after)?)
    }
}

/// Lists a folder that the Python builder names, since every file that appears in a package is deployed.
fn names_in(folder: &Path) -> Option<Vec<u8>> {
    let names = fs::read_dir(folder).ok()?.flatten().map(|entry| entry.file_name().into_encoded_bytes());
    let deployed: BTreeSet<_> = names.filter(|name| !name.starts_with(b".") && name != b"__pycache__").collect();
    Some(Vec::from_iter(deployed).join(&b'/'))
}

fn is_installed(path: &Path, project: &Project) -> bool {
    let within = path.strip_prefix(&project.folder).unwrap_or(path);
    within.iter().any(|part| INSTALLED.iter().any(|name| part == *name))
}

/// Returns the project's source files, except hidden ones and those that git ignores.
pub fn in_folder(project: &Project) -> impl Iterator<Item = PathBuf> {
    let suffixes = project.manifest.language.source_suffixes();
    let is_source = move |path: &PathBuf| suffixes.iter().any(|suffix| path.to_string_lossy().ends_with(suffix));
    let mut walk = ignore::WalkBuilder::new(&project.folder);
    walk.parents(false).require_git(false).git_global(false).sort_by_file_name(Ord::cmp);
    walk.filter_entry(|entry| match entry.file_name().to_str() {
        Some("node_modules") => false,
        Some("target" | SCENARIOS) => entry.depth() > 1,
        _ => entry.depth() == 0 || !(entry.path().is_dir() && entry.path().join("pyvenv.cfg").exists()),
    });
    walk.build().flatten().map(ignore::DirEntry::into_path).filter(is_source)
}

/// Returns the files that the last build reported reading or looking for. They may lie outside the project's folder.
fn named_by_builder(project: &Project) -> impl Iterator<Item = PathBuf> {
    let list = fs::read_to_string(project.component().with_added_extension("inputs")).unwrap_or_default();
    list.lines().map(PathBuf::from).collect::<Vec<_>>().into_iter()
}
