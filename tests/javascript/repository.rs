//! A user's repository, whose builds find only the package managers that a test provides.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::SystemTime;

use tokio::process::Command;

use super::packages::install;
use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Manager {
    Npm,
    Pnpm,
    ClassicYarn,
    Yarn,
    PlugAndPlay,
}

/// A repository, with the package managers that its builds may find.
pub struct Repository {
    pub folder: Folder,
    pub tools: Folder,
    pub registry: String,
}

impl Repository {
    pub async fn new() -> Self {
        let mut npm = Command::new("npm");
        let registry = npm.args(["config", "get", "registry"]).stdout(Stdio::piped()).spawn().unwrap();
        let repository =
            Self { folder: Folder::new(), tools: Folder::bare(), registry: Ran::of(registry).await.ok().trim().into() };
        for program in ["node", "npm", "sh"] {
            let paths = Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap()));
            repository.link(program, &paths.iter().map(|path| path.join(program)).find(|path| path.exists()).unwrap());
        }
        repository
    }

    pub fn link(&self, program: &str, target: &Path) {
        std::os::unix::fs::symlink(target, self.tools.path().join(program)).unwrap();
    }

    pub async fn provide(&self, manager: Manager) {
        let (program, script) = match manager {
            Manager::Npm => return,
            Manager::Pnpm => ("pnpm", "pnpm/bin/pnpm.cjs"),
            Manager::ClassicYarn => ("yarn", "yarn/bin/yarn.js"),
            Manager::Yarn | Manager::PlugAndPlay => ("yarn", "@yarnpkg/cli-dist/bin/yarn.js"),
        };
        let managers = root().join("tests/javascript/workspaces");
        install(managers.clone()).await;
        self.link(program, &managers.join("node_modules").join(script));
    }

    pub fn json(&self, name: &str, value: Value) {
        // Yarn would rewrite a file that is laid out in any other way.
        self.folder.write(name, format!("{value:#}\n"));
    }

    pub fn project(&self, home: &str, edition: u32, imports: &str, output: &str) {
        let manifest = format!("name = 'flow'\nlanguage = 'typescript'\nedition = {edition}\n");
        self.folder.write(&format!("{home}/handler.toml"), manifest);
        let source =
            format!("import {{ handler }} from '@stepwell/sdk'; {imports}; export default handler(() => {output});");
        self.folder.write(&format!("{home}/handler.ts"), source);
    }

    pub async fn run(&self, home: &str) -> Ran {
        let mut command = self.folder.command(&["run", &format!("./{home}")]);
        let host = self.registry.split(['/', ':']).nth(3).unwrap();
        // On CI, pnpm and Yarn would refuse to write a lock file.
        command.env("PATH", self.tools.path()).env("npm_config_frozen_lockfile", "false");
        command.env("YARN_ENABLE_IMMUTABLE_INSTALLS", "false").env("YARN_ENABLE_TELEMETRY", "false");
        command.env("YARN_NPM_REGISTRY_SERVER", &self.registry).env("YARN_UNSAFE_HTTP_WHITELIST", host);
        command.env("npm_config_registry", &self.registry).env("YARN_GLOBAL_FOLDER", self.tools.path().join("global"));
        Ran::of(command.spawn().unwrap()).await
    }

    /// Runs the project, checks whether its build ran a package manager, and returns its output.
    pub async fn output(&self, home: &str, installs: Option<&str>) -> Value {
        let ran = self.run(home).await;
        match installs {
            Some(because) => assert_mentions(&ran.stderr, &["Running `", because]),
            None => assert!(!ran.stderr.contains("Running `"), "{ran:?}"),
        }
        ran.json()
    }

    /// Returns each file and when it was written, except for those of Stepwell's own folders.
    pub fn files(&self) -> Vec<(PathBuf, SystemTime)> {
        let mut walk = ignore::WalkBuilder::new(self.folder.path());
        walk.standard_filters(false).sort_by_file_name(Ord::cmp);
        walk.filter_entry(|entry| entry.file_name() != ".build" && entry.file_name() != ".stepwell");
        let files = walk.build().flatten().filter(|entry| !entry.path().is_dir());
        files.map(|entry| (entry.path().into(), entry.metadata().unwrap().modified().unwrap())).collect()
    }
}
