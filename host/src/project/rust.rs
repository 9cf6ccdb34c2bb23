//! Builds a Rust project, with Cargo.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde::Deserialize;

use super::tool::{BUILD_FAILED, Tool};
use super::{Project, kit};

const TARGET: &str = "wasm32-wasip2";
const REMEDY: &str = "install Rust from https://rustup.rs, then run `rustup target add wasm32-wasip2`";
const CARGO: Tool = Tool { program: "cargo", remedy: REMEDY };
pub const RUSTC: Tool = Tool { program: "rustc", remedy: REMEDY };

#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

pub async fn build(project: &Project) -> anyhow::Result<()> {
    let manifest = project.folder.join("Cargo.toml");
    ensure!(manifest.exists(), "there is no {}; `stepwell new DIR --lang rust` shows one", manifest.display());
    let mut cargo = CARGO.command();
    cargo.args(["build", "--release", "--target", TARGET, "--message-format", "json-render-diagnostics"]);
    let Some(messages) = CARGO.capture(cargo.current_dir(&project.folder)).await? else {
        // Look for the target only after a failure, since flags can give Cargo a target that rustc alone does not find.
        let mut rustc = RUSTC.command();
        let library =
            RUSTC.capture(rustc.args(["--print", "target-libdir", "--target", TARGET]).current_dir(&project.folder));
        let has_target = library.await?.is_some_and(|library| Path::new(&library).exists());
        ensure!(has_target, "Rust's WebAssembly target is missing; run `rustup target add {TARGET}`");
        bail!(BUILD_FAILED);
    };
    let artifacts = messages.lines().filter_map(|line| serde_json::from_str::<Artifact>(line).ok());
    let mut files =
        artifacts.filter(|artifact| artifact.manifest_path == manifest).flat_map(|artifact| artifact.filenames);
    let component = files.find(|file| file.extension() == Some("wasm".as_ref()));
    let component = component.context(r#"Cargo made no component; set `crate-type = ["cdylib"]` under `[lib]`"#)?;
    kit::write(&project.component(), &std::fs::read(component)?)
}
