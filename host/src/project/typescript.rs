//! Builds a TypeScript project, with `guest-sdk/typescript/builder`.

use std::path::Path;

use super::kit::Tools;
use super::tool::{BUILD_FAILED, Tool};
use super::{Language, OnProgress, Project};

const REMEDY: &str = "install Node.js from https://nodejs.org, or with `sudo apt install nodejs npm`";
const NODE: Tool = Tool { program: "node", remedy: REMEDY };
const NPM: Tool = Tool { program: "npm", remedy: REMEDY };

pub async fn build(project: &Project, progress: OnProgress<'_>) -> anyhow::Result<()> {
    let entry = project.entry("handler.ts")?;
    NODE.check_version(&["--print", "process.versions.node"], [20, 0]).await?;
    let install = async |folder: &Path| {
        progress(format!("Fetching the TypeScript build tools into {}, once", folder.display()));
        let mut npm = NPM.command();
        npm.args(["ci", "--no-audit", "--no-fund", "--no-update-notifier"]).current_dir(folder);
        NPM.run(&mut npm, "npm could not fetch the build tools; check the network, and build again").await
    };
    let tools = Tools::get(Language::Typescript, &["package.json", "package-lock.json"], install).await?;
    progress(format!("Building {}", project.manifest.name));
    let arguments = [tools.builder.join("build.mjs"), project.folder.clone(), entry, project.component(), tools.wit];
    NODE.run(NODE.command().args(arguments), BUILD_FAILED).await
}
