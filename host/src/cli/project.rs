//! `stepwell new` and `stepwell build`, which create a project and compile it.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, ensure};

use super::settings::Settings;
use super::{input, terminal};
use crate::project::{Language, MANIFEST, Manifest, Project, Sources, Template};

#[derive(clap::Args)]
pub struct New {
    /// A new or empty folder, whose name the handler takes
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The handler's language
    #[arg(long)]
    lang: Language,
    /// What to start from
    #[arg(long, value_enum, default_value_t)]
    template: Template,
}

#[derive(clap::Args)]
pub struct Build {
    /// A project's folder
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
}

impl New {
    pub fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        let name = Project::create(&self.folder, self.lang, self.template)?.manifest.name;
        let folder = self.folder.to_string_lossy();
        if settings.json {
            terminal::print_json(&serde_json::json!({ "handler": name, "folder": folder }));
        } else {
            let command = settings.command("run", &[], &[&folder]);
            terminal::print(format_args!(
                "Made the handler {name}. Run it, or its scenario, with:\n  {command}\n  {}",
                settings.command("test", &[], &[&folder])
            ));
        }
        Ok(())
    }
}

impl Build {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        let project = open(&self.folder)?;
        let component = build(&project).await?.display().to_string();
        if settings.json {
            terminal::print_json(&serde_json::json!({ "handler": project.manifest.name, "file": component }));
        } else {
            terminal::print(component);
        }
        Ok(())
    }
}

/// A value that changes whenever a project's manifest or one of its sources does, or a component's file.
#[derive(PartialEq)]
pub struct Fingerprint {
    manifest: Option<Vec<u8>>,
    sources: Option<Sources>,
    file_time: Option<SystemTime>,
}

impl Fingerprint {
    pub fn of(source: &Path) -> Self {
        Self {
            manifest: std::fs::read(source.join(MANIFEST)).ok(),
            sources: open(source).ok().as_ref().map(Sources::of),
            file_time: source.metadata().ok().filter(|found| found.is_file()).and_then(|file| file.modified().ok()),
        }
    }
}

pub fn open(folder: &Path) -> anyhow::Result<Project> {
    let path = folder.join(MANIFEST);
    ensure!(path.exists(), "there is no {}; name a project's folder, or make one with `stepwell new`", path.display());
    Project::new(folder, read_manifest(&path)?)
}

pub fn read_manifest(path: &Path) -> anyhow::Result<Manifest> {
    let manifest: Manifest =
        toml::from_str(&input::text(path)?).with_context(|| format!("{} is not valid", path.display()))?;
    manifest.check(path)?;
    Ok(manifest)
}

pub async fn build(project: &Project) -> anyhow::Result<PathBuf> {
    project.build(&terminal::note).await
}
