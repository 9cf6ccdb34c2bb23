//! Builds a TypeScript project, with `guest-sdk/typescript/builder`.

use std::path::Path;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::kit::Tools;
use super::manifest::NODE_ENV;
use super::tool::{BUILD_FAILED, Tool};
use super::{Language, OnProgress, Project};

const REMEDY: &str = "install Node.js from https://nodejs.org, or with `sudo apt install nodejs npm`";
const NODE: Tool = Tool { program: "node", remedy: REMEDY };
const NPM: Tool = Tool { program: "npm", remedy: REMEDY };

/// Linux refuses an argument of 128 KiB, and the keys of a large config take more.
const ARGUMENT_CHARACTERS: usize = 30_000;

/// The parts of the manifest that shape a component. A run reads the config's values, except for `NODE_ENV`,
/// which packages read as they load.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    edition: u32,
    config_keys: Vec<String>,
    node_env: Option<String>,
    locales: Vec<String>,
}

impl Settings {
    pub fn of(Project { manifest, .. }: &Project) -> Self {
        Self {
            edition: manifest.edition.unwrap_or(1),
            config_keys: manifest.config_keys().into_iter().cloned().collect(),
            node_env: manifest.config.get(NODE_ENV).cloned(),
            locales: manifest.locales.clone().unwrap_or_default(),
        }
    }
}

/// The argument of `build.mjs`.
#[derive(Serialize)]
struct Request<'a> {
    project: &'a Path,
    entry: &'a Path,
    out: &'a Path,
    #[serde(flatten)]
    settings: Settings,
}

pub async fn build(project: &Project, progress: OnProgress<'_>) -> anyhow::Result<()> {
    let entry = project.entry("handler.ts")?;
    let install = async |folder: &Path| {
        check_node().await?;
        progress(format!("Fetching the TypeScript build tools into {}, once", folder.display()));
        let mut npm = NPM.command();
        npm.args(["ci", "--ignore-scripts", "--include=optional", "--no-audit", "--no-fund", "--no-update-notifier"])
            .current_dir(folder);
        NPM.run(&mut npm, "npm could not fetch the build tools; check the network, and build again").await
    };
    let tools = Tools::get(Language::Typescript, &["package.json", "package-lock.json"], install).await?;
    progress(format!("Building {}", project.manifest.name));
    let request =
        Request { project: &project.folder, entry: &entry, out: &project.component(), settings: Settings::of(project) };
    let request = serde_json::to_string(&request).context("Node.js cannot open the project's folder; rename it")?;
    let characters: Vec<_> = request.chars().collect();
    let pieces = characters.chunks(ARGUMENT_CHARACTERS).map(String::from_iter);
    let built = NODE.run(NODE.command().arg(tools.builder.join("build.mjs")).args(pieces), BUILD_FAILED).await;
    // Starting Node.js a second time would slow every edit, so its version is asked only after a failure.
    if built.is_err() {
        check_node().await?;
    }
    built
}

async fn check_node() -> anyhow::Result<()> {
    NODE.check_version(&["--print", "process.versions.node"], [20, 0]).await
}
