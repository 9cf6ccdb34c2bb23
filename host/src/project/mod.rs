//! Creates a project, which is a folder with a handler's source, and builds it into a component.

mod c;
mod kit;
mod language;
mod manifest;
mod python;
mod rust;
mod sources;
mod template;
mod tool;
mod typescript;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

pub use self::kit::user_cache;
pub use self::language::Language;
pub use self::manifest::{MANIFEST, Manifest};
pub use self::sources::Sources;
pub use self::template::Template;
use crate::model::limits::check_name;

/// The folder of a project's tests.
pub const SCENARIOS: &str = "scenarios";

/// A callback that tells the user which slow stage of a build has started.
pub type OnProgress<'a> = &'a (dyn Fn(String) + Sync);

pub struct Project {
    /// An absolute path.
    folder: PathBuf,
    pub manifest: Manifest,
}

impl Project {
    pub fn new(folder: &Path, manifest: Manifest) -> anyhow::Result<Self> {
        Ok(Self { folder: folder.canonicalize()?, manifest })
    }

    /// Writes a new project that runs without edits. The handler is named after the folder.
    pub fn create(folder: &Path, language: Language, template: Template) -> anyhow::Result<Self> {
        let is_hidden = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
        let in_use = fs::read_dir(folder).is_ok_and(|entries| entries.flatten().any(|entry| !is_hidden(&entry)));
        ensure!(!in_use, "{} is not empty; name a new or empty folder", folder.display());
        let name = std::path::absolute(folder)?.file_name().unwrap_or_default().to_string_lossy().into_owned();
        check_name("the folder's name, which names the handler,", &name)?;
        let files = template.files(language, &name)?;
        let write = || {
            files.iter().try_for_each(|(path, text)| kit::write(&folder.join(path), text.as_bytes()))?;
            if !folder.join(".gitignore").exists() {
                fs::write(folder.join(".gitignore"), format!(".build\n.stepwell\n{}", language.ignored()))?;
            }
            let project = Self::new(folder, toml::from_slice(&fs::read(folder.join(MANIFEST))?)?)?;
            project.copy_sdk().map(|()| project)
        };
        write().with_context(|| format!("cannot write the project to {}", folder.display()))
    }

    /// Returns the component's path. The component is rebuilt only if one of its inputs has changed.
    pub async fn build(&self, progress: OnProgress<'_>) -> anyhow::Result<PathBuf> {
        self.build_then(progress, |component| Ok(component.into())).await
    }

    /// Builds the component, and calls `read` with its path before a build with other settings can replace it.
    pub async fn build_then<T>(
        &self,
        progress: OnProgress<'_>,
        read: impl FnOnce(&Path) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let language = self.manifest.language;
        let stamp = self.build_folder().join("sources.json");
        let _lock = lock(&self.build_folder()).await?;
        self.copy_sdk()?;
        let sources = Sources::of(self);
        // Rust and C always run their compiler. Cargo tracks changes better itself, and clang is quick and may read any
        // file.
        if matches!(language, Language::Typescript | Language::Python)
            && self.component().exists()
            && sources.is_recorded_in(&stamp)
        {
            return read(&self.component());
        }
        let _ = fs::remove_file(&stamp);
        match language {
            Language::Rust => rust::build(self).await,
            Language::Typescript => typescript::build(self, progress).await,
            Language::Python => python::build(self, progress).await,
            Language::C => c::build(self).await,
        }?;
        sources.record_in(&stamp, self)?;
        read(&self.component())
    }

    /// Copies the SDK into the build folder, where editors find its types, and Cargo and clang find its code.
    fn copy_sdk(&self) -> anyhow::Result<()> {
        if self.manifest.language == Language::Python {
            // This file lets pip install the copy.
            kit::files(Language::Python.kit_folder())
                .filter(|(path, _)| *path == "pyproject.toml")
                .try_for_each(|(path, bytes)| kit::write(&self.build_folder().join("sdk").join(path), bytes))?;
        }
        self.manifest.language.sdk().iter().try_for_each(|(from, to)| kit::unpack(from, &self.build_folder().join(to)))
    }

    fn build_folder(&self) -> PathBuf {
        self.folder.join(".build")
    }

    fn component(&self) -> PathBuf {
        self.build_folder().join("handler.wasm")
    }

    fn entry(&self, default: &str) -> anyhow::Result<PathBuf> {
        let entry = self.folder.join(self.manifest.entry.as_deref().unwrap_or(Path::new(default)));
        ensure!(entry.is_file(), "there is no {}; write it, or set `entry` in {MANIFEST}", entry.display());
        Ok(entry)
    }
}

/// Locks the folder until the returned file is dropped. Waits first for any other build that holds the lock.
async fn lock(folder: &Path) -> anyhow::Result<File> {
    let open = fs::create_dir_all(folder).and_then(|()| File::create(folder.join("lock")));
    let file = open.with_context(|| format!("cannot write to {}", folder.display()))?;
    Ok(tokio::task::spawn_blocking(|| file.lock().map(|()| file)).await??)
}
