//! What goes into a build, so that a change is noticed and unchanged work is skipped.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Project, SCENARIOS, kit};

/// A build may write this itself.
const LOCK_FILE: &str = "package-lock.json";

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Sources {
    kit: String,
    entry: Option<PathBuf>,
    /// The digest of each file, by content, so that a fresh checkout or a `touch` changes nothing.
    files: BTreeMap<String, String>,
}

impl Sources {
    pub fn of(project: &Project) -> Self {
        let digest =
            |path: PathBuf| Some((path.display().to_string(), hex::encode(Sha256::digest(fs::read(path).ok()?))));
        Self {
            kit: kit::digest(project.manifest.language),
            entry: project.manifest.entry.clone(),
            files: in_folder(project).chain(named_by_builder(project)).filter_map(digest).collect(),
        }
    }

    pub(super) fn is_recorded_in(&self, stamp: &Path) -> bool {
        fs::read(stamp).is_ok_and(|bytes| serde_json::from_slice(&bytes).is_ok_and(|recorded: Self| recorded == *self))
    }

    /// Each file counts as it was before the build, so that an edit made meanwhile is not missed.
    pub(super) fn record_in(mut self, stamp: &Path, project: &Project) -> anyhow::Result<()> {
        let named: Vec<_> = named_by_builder(project).collect();
        let mut after = Self::of(project);
        after.files.retain(|path, digest| {
            let before = self.files.remove(path).filter(|_| !path.ends_with(LOCK_FILE));
            let went_in = before.is_some() || path.ends_with(LOCK_FILE) || named.contains(&path.into());
            before.into_iter().for_each(|before| *digest = before);
            went_in
        });
        kit::write(stamp, &serde_json::to_vec(&after)?)
    }
}

/// The project's source files, but for hidden ones and those that git ignores.
pub fn in_folder(project: &Project) -> impl Iterator<Item = PathBuf> {
    let endings = project.manifest.language.endings();
    let is_source = move |path: &PathBuf| endings.iter().any(|ending| path.to_string_lossy().ends_with(ending));
    let mut walk = ignore::WalkBuilder::new(&project.folder);
    walk.parents(false).require_git(false).git_global(false).sort_by_file_name(Ord::cmp);
    walk.filter_entry(|entry| match entry.file_name().to_str() {
        Some("node_modules") => false,
        Some("target" | SCENARIOS) => entry.depth() > 1,
        _ => true,
    });
    walk.build().flatten().map(ignore::DirEntry::into_path).filter(is_source)
}

/// The last build's list of the files that it read, which may lie outside the folder.
fn named_by_builder(project: &Project) -> impl Iterator<Item = PathBuf> {
    let list = fs::read_to_string(project.component().with_added_extension("inputs")).unwrap_or_default();
    list.lines().map(PathBuf::from).collect::<Vec<_>>().into_iter()
}
