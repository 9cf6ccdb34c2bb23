//! A folder with a handler's source: making one, and building it into a component.

mod c;
mod kit;
mod language;
mod manifest;
mod python;
mod rust;
mod sources;
mod tool;
mod typescript;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

pub use self::language::Language;
pub use self::manifest::{MANIFEST, Manifest};
pub use self::sources::Sources;
use crate::model::limits::check_name;

/// The folder of a project's tests.
pub const SCENARIOS: &str = "scenarios";

/// Tells the user what is taking time.
pub type Progress<'a> = &'a (dyn Fn(String) + Sync);

pub struct Project {
    /// Absolute.
    folder: PathBuf,
    pub manifest: Manifest,
}

impl Project {
    pub fn new(folder: &Path, manifest: Manifest) -> anyhow::Result<Self> {
        Ok(Self { folder: folder.canonicalize()?, manifest })
    }

    /// Writes a project that runs as it is. The handler is named after the folder.
    pub fn create(folder: &Path, language: Language) -> anyhow::Result<Self> {
        let is_hidden = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
        let in_use = fs::read_dir(folder).is_ok_and(|entries| entries.flatten().any(|entry| !is_hidden(&entry)));
        ensure!(!in_use, "{} is not empty; name a new or empty folder", folder.display());
        let name = std::path::absolute(folder)?.file_name().unwrap_or_default().to_string_lossy().into_owned();
        check_name("the folder's name, which names the handler,", &name)?;
        let manifest = Manifest::text_for(&name, language);
        let write = || {
            for (path, bytes) in kit::files(&format!("{}/template", language.home())) {
                kit::write(
                    &folder.join(path),
                    str::from_utf8(bytes)?.replace("{{name}}", &package_name(&name)).as_bytes(),
                )?;
            }
            if !folder.join(".gitignore").exists() {
                fs::write(folder.join(".gitignore"), format!(".build\n.stepwell\n{}", language.ignored()))?;
            }
            fs::write(folder.join(MANIFEST), &manifest)?;
            let project = Self::new(folder, toml::from_str(&manifest)?)?;
            project.copy_sdk().map(|()| project)
        };
        write().with_context(|| format!("cannot write the project to {}", folder.display()))
    }

    /// Gives the component's path. It is built again only if something that went into it has changed.
    pub async fn build(&self, progress: Progress<'_>) -> anyhow::Result<PathBuf> {
        let (language, stamp) = (self.manifest.language, self.scratch().join("sources.json"));
        let _alone = lock(&self.scratch()).await?;
        self.copy_sdk()?;
        let sources = Sources::of(self);
        // Cargo knows better what has changed, and clang is quick and may read any file.
        if matches!(language, Language::Typescript | Language::Python)
            && self.component().exists()
            && sources.is_recorded_in(&stamp)
        {
            return Ok(self.component());
        }
        let _ = fs::remove_file(&stamp);
        match language {
            Language::Rust => rust::build(self).await,
            Language::Typescript => typescript::build(self, progress).await,
            Language::Python => python::build(self, progress).await,
            Language::C => c::build(self).await,
        }?;
        sources.record_in(&stamp, self)?;
        Ok(self.component())
    }

    /// Editors find the SDK's types here, and Cargo and clang its code.
    fn copy_sdk(&self) -> anyhow::Result<()> {
        let (from, to) = self.manifest.language.sdk();
        kit::unpack(from, &self.scratch().join(to))
    }

    fn scratch(&self) -> PathBuf {
        self.folder.join(".build")
    }

    fn component(&self) -> PathBuf {
        self.scratch().join("handler.wasm")
    }

    fn entry(&self, default: &str) -> anyhow::Result<PathBuf> {
        let entry = self.folder.join(self.manifest.entry.as_deref().unwrap_or(Path::new(default)));
        ensure!(entry.is_file(), "there is no {}; write it, or set `entry` in {MANIFEST}", entry.display());
        Ok(entry)
    }
}

/// Waits for any other build that uses the folder.
async fn lock(folder: &Path) -> anyhow::Result<File> {
    let open = fs::create_dir_all(folder).and_then(|()| File::create(folder.join("lock")));
    let file = open.with_context(|| format!("cannot write to {}", folder.display()))?;
    Ok(tokio::task::spawn_blocking(|| file.lock().map(|()| file)).await??)
}

/// A name that Cargo, npm and pip all accept.
fn package_name(name: &str) -> String {
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let start = (!words.first().is_some_and(|word| word.starts_with(char::is_alphabetic))).then_some("handler");
    start.into_iter().chain(words).collect::<Vec<_>>().join("-").to_lowercase()
}
