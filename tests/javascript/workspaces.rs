//! Installing a TypeScript project's packages, with the real npm, pnpm and Yarn.

use super::repository::{Manager, Repository};
use crate::support::*;

const FLOW: &str = "apps/flow";

/// A workspace whose handler uses a package beside it, two versions of a package from npm, and `paths`.
async fn workspace(manager: Manager) -> Repository {
    let repository = Repository::new().await;
    let Repository { folder, .. } = &repository;
    let scripts = json!({"postinstall": "echo > ran"});
    let patterns = json!(["apps/*", "libs/**"]);
    if manager == Manager::Pnpm {
        repository.json("package.json", json!({"private": true, "scripts": scripts}));
        folder.write("pnpm-workspace.yaml", "packages:\n  - apps/*\n  - 'libs/**'\ncatalog:\n  ms: ~2.0.0\n");
    } else {
        repository.json("package.json", json!({"private": true, "scripts": scripts, "workspaces": patterns}));
    }
    match manager {
        Manager::ClassicYarn => folder.write("yarn.lock", "# yarn lockfile v1\n"),
        Manager::Yarn => folder.write(".yarnrc.yml", "nodeLinker: node-modules\n"),
        Manager::PlugAndPlay => folder.write(".yarnrc.yml", "nodeLinker: pnp\n"),
        Manager::Npm | Manager::Pnpm => {}
    }
    let ms = if manager == Manager::Pnpm { "catalog:" } else { "~2.0.0" };
    let prices =
        json!({"name": "@shop/prices", "version": "1.0.0", "exports": "./index.ts", "dependencies": {"ms": ms}});
    // With a peer, Plug'n'Play gives the package a virtual path.
    let prices =
        with(prices, json!({"peerDependencies": {"flow": "*"}, "peerDependenciesMeta": {"flow": {"optional": true}}}));
    repository.json("libs/shop/prices/package.json", prices);
    folder.write(
        "libs/shop/prices/index.ts",
        "export { version } from 'ms/package.json'; export const price: number = 1;",
    );
    declare(&repository, manager, "2.1.2");
    folder.write("tsconfig.base.json", r#"{"compilerOptions": {"paths": {"~/*": ["./old/*"]}}} // A comment"#);
    folder.write("old/tax.ts", "export const tax = 'old';");
    folder.write("new/tax.ts", "export const tax = 'new';");
    repository.json("apps/flow/tsconfig.json", json!({"extends": "../../tsconfig.base"}));
    let imports = "import { price, version } from '@shop/prices'; import { tax } from '~/tax'; \
                   import ms from 'ms'; import own from 'ms/package.json'";
    repository.project(FLOW, 2, imports, "[price, tax, ms('1s'), own.version, version]");
    repository
}

fn declare(repository: &Repository, manager: Manager, ms: &str) {
    let prices = if matches!(manager, Manager::Npm | Manager::ClassicYarn) { "*" } else { "workspace:*" };
    let manifest = json!({"name": "flow", "version": "1.0.0", "dependencies": {"@shop/prices": prices, "ms": ms}});
    repository.json("apps/flow/package.json", manifest);
}

fn replace(folder: &Folder, file: &str, from: &str, to: &str) {
    let text = std::fs::read_to_string(folder.path().join(file)).unwrap();
    assert_mentions(&text, &[from]);
    folder.write(file, text.replace(from, to));
}

async fn a_workspace_builds_and_each_change_is_noticed(manager: Manager, lock: &str) {
    let repository = workspace(manager).await;
    let folder = &repository.folder;
    repository.provide(manager).await;
    assert_eq!(repository.output(FLOW, Some("is not installed")).await, json!([1, "old", 1000, "2.1.2", "2.0.0"]));
    assert!(!folder.path().join("ran").exists() && !folder.path().join(FLOW).join(lock).exists());
    let old_lock = std::fs::read(folder.path().join(lock)).unwrap();

    replace(folder, "libs/shop/prices/index.ts", "= 1", "= 2");
    assert_eq!(repository.output(FLOW, None).await[0], 2);
    replace(folder, "tsconfig.base.json", "old", "new");
    assert_eq!(repository.output(FLOW, None).await[1], "new");

    // Without `.build`, the builder cannot know who installed the packages.
    std::fs::remove_dir_all(folder.path().join(FLOW).join(".build")).unwrap();
    let files = repository.files();
    assert_eq!(repository.output(FLOW, None).await[3], "2.1.2");
    assert_eq!(repository.files(), files);

    declare(&repository, manager, "^2.1.3");
    assert_eq!(repository.output(FLOW, Some("ms is installed at 2.1.2")).await[3], "2.1.3");
    assert!(!repository.run(FLOW).await.stderr.contains("Building"));

    // A checkout brings another lock file, whose version the declared range allows as well.
    declare(&repository, manager, "^2.1.2");
    assert_eq!(repository.output(FLOW, Some("have changed")).await[3], "2.1.3");
    let old_lock = String::from_utf8(old_lock).unwrap();
    let specs = [r#""ms": ""#, "specifier: ", "\nms@", "\n\"ms@npm:", "ms: \"npm:"];
    folder.write(
        lock,
        specs.iter().fold(old_lock, |text, at| text.replace(&format!("{at}2.1.2"), &format!("{at}^2.1.2"))),
    );
    assert_eq!(repository.output(FLOW, Some("not the lock file's version")).await[3], "2.1.2");
}

#[tokio::test]
async fn an_npm_workspace_builds() {
    a_workspace_builds_and_each_change_is_noticed(Manager::Npm, "package-lock.json").await;
}

#[tokio::test]
async fn a_pnpm_workspace_builds() {
    a_workspace_builds_and_each_change_is_noticed(Manager::Pnpm, "pnpm-lock.yaml").await;
}

#[tokio::test]
async fn a_yarn_workspace_builds() {
    a_workspace_builds_and_each_change_is_noticed(Manager::Yarn, "yarn.lock").await;
}

#[tokio::test]
#[ignore = "scripts/test-long runs this test, which installs a workspace three times"]
async fn a_classic_yarn_workspace_builds() {
    a_workspace_builds_and_each_change_is_noticed(Manager::ClassicYarn, "yarn.lock").await;
}

#[tokio::test]
#[ignore = "scripts/test-long runs this test, which installs a workspace three times"]
async fn a_plug_and_play_workspace_builds() {
    a_workspace_builds_and_each_change_is_noticed(Manager::PlugAndPlay, "yarn.lock").await;
}

#[tokio::test]
async fn a_missing_or_unfit_package_manager_gets_the_command_to_run() {
    let repository = workspace(Manager::Pnpm).await;
    let home = repository.folder.path().canonicalize().unwrap();
    let remedy = format!("Run `pnpm install --ignore-scripts` in {},", home.display());
    repository.run(FLOW).await.fails_with(&["pnpm is not on the PATH", &remedy]);

    let repository = workspace(Manager::Yarn).await;
    repository.provide(Manager::ClassicYarn).await;
    repository.folder.write("yarn.lock", "__metadata:\n  version: 8\n");
    let files = repository.files();
    repository.run(FLOW).await.fails_with(&["needs Yarn 2 or later", "yarn install --mode=skip-build"]);
    assert_eq!(repository.files(), files);
}

#[tokio::test]
async fn a_project_that_no_workspace_lists_is_installed_by_itself() {
    let repository = workspace(Manager::Pnpm).await;
    repository.json("lone/package.json", json!({"dependencies": {"ms": "2.1.2"}}));
    repository.folder.write("lone/yarn.lock", "# yarn lockfile v1\n");
    repository.project("lone", 2, "import ms from 'ms'", "ms('2s')");
    repository.run("lone").await.fails_with(&["yarn is not on the PATH"]);
    repository.project("lone", 1, "import ms from 'ms'", "ms('2s')");
    assert_eq!(repository.output("lone", Some("npm install")).await, 2000);
    assert!(!repository.folder.path().join("node_modules").exists());
}

#[tokio::test]
async fn a_development_dependency_is_installed_only_once_it_is_imported() {
    let repository = Repository::new().await;
    repository.json("package.json", json!({"dependencies": {"ms": "^2"}, "devDependencies": {"left": "file:left"}}));
    repository.json("node_modules/ms/package.json", json!({"name": "ms", "version": "2.0.0"}));
    repository.json("left/package.json", json!({"name": "left", "version": "1.0.0"}));
    repository.folder.write("left/index.js", "module.exports = 'left';");
    repository.project(".", 2, "", "1");
    assert_eq!(repository.output("", None).await, 1);
    repository.project(".", 2, "import left from 'left'", "left");
    assert_eq!(repository.output("", Some("left is not installed")).await, "left");
}

#[tokio::test]
async fn a_bad_package_json_is_named() {
    let repository = Repository::new().await;
    repository.project(".", 2, "", "1");
    for (text, part) in
        [("{\"a\": 1,}", "is not valid"), ("[]", "an object"), (r#"{"dependencies": ["zod"]}"#, "a form like")]
    {
        repository.folder.write("package.json", text);
        repository.run("").await.fails_with(&["package.json", part]);
    }
    repository.folder.write("package.json", "\u{feff}{\r\n\"dependencies\": {}\r\n}");
    assert_eq!(repository.output("", None).await, 1);
}

/// Writes the package `lib`, whose default export is the folder that it was written to.
fn library(repository: &Repository, folder: &str) {
    repository.json(&format!("{folder}/package.json"), json!({"name": "lib", "version": "1.0.0"}));
    repository.folder.write(&format!("{folder}/index.js"), format!("module.exports = '{folder}';"));
}

#[tokio::test]
async fn a_package_of_the_right_name_from_the_wrong_place_is_not_used() {
    for (spec, manager) in
        [("workspace:*", "pnpm@10.0.0"), ("^1.0.0", "yarn@4.0.0"), ("npm:@me/fork@^1", "pnpm@10.0.0")]
    {
        let repository = Repository::new().await;
        repository.json("package.json", json!({"workspaces": ["apps/*"], "packageManager": manager}));
        library(&repository, "node_modules/lib");
        library(&repository, "apps/lib");
        repository.json("apps/flow/package.json", json!({"dependencies": {"lib": spec}}));
        repository.project(FLOW, 2, "import lib from 'lib'", "lib");
        repository.run(FLOW).await.fails_with(&[&format!("is not what \"{spec}\""), "is not on the PATH"]);
    }

    let repository = Repository::new().await;
    repository.project(FLOW, 1, "import lib from 'lib'", "lib");
    library(&repository, "node_modules/lib");
    for folder in ["one", "two"] {
        library(&repository, folder);
        repository.json("apps/flow/package.json", json!({"dependencies": {"lib": format!("file:../../{folder}")}}));
        assert_eq!(repository.output(FLOW, Some("is not what")).await, folder);
    }
}

#[tokio::test]
async fn a_package_s_own_dependency_is_installed_and_overridden() {
    let repository = Repository::new().await;
    repository.json("package.json", json!({"dependencies": {"debug": "4.3.7"}}));
    repository.project(".", 2, "import 'debug'", "1");
    assert_eq!(repository.output("", Some("debug is not installed")).await, 1);
    std::fs::remove_dir_all(repository.folder.path().join("node_modules/ms")).unwrap();
    repository.project(".", 2, "import 'debug'", "2");
    assert_eq!(repository.output("", Some("ms is not installed")).await, 2);

    for (overrides, because, version) in
        [(json!({"ms": "2.0.0"}), "is not what", "2.0.0"), (json!({"debug": {"ms": "2.1.2"}}), "have changed", "2.1.2")]
    {
        repository.json("package.json", json!({"dependencies": {"debug": "4.3.7"}, "overrides": overrides}));
        repository.output("", Some(because)).await;
        let installed = std::fs::read_to_string(repository.folder.path().join("node_modules/.package-lock.json"));
        assert_mentions(installed.unwrap(), &[&format!(r#""version": "{version}""#)]);
    }
}

#[tokio::test]
async fn edition_1_keeps_to_npm_where_release_1_used_it() {
    let repository = Repository::new().await;
    repository.folder.write("pnpm-workspace.yaml", "packages: [apps/*]");
    library(&repository, "own");
    repository.json("apps/flow/package.json", json!({"dependencies": {"lib": "file:../../own"}}));
    repository.project(FLOW, 1, "import lib from 'lib'", "lib");
    assert_eq!(repository.output(FLOW, Some("npm may choose other versions")).await, "own");

    // Now npm has left its lock file, which counts for more than the others, even with their managers at hand.
    repository.provide(Manager::Pnpm).await;
    repository.provide(Manager::ClassicYarn).await;
    repository.folder.write("apps/flow/yarn.lock", "# yarn lockfile v1\n");
    std::fs::remove_dir_all(repository.folder.path().join("apps/flow/node_modules")).unwrap();
    assert_eq!(repository.output(FLOW, Some("`npm install")).await, "own");
}

#[tokio::test]
async fn a_build_does_not_run_yarn_s_loader() {
    let repository = Repository::new().await;
    repository.folder.write("yarn.lock", "__metadata:\n  version: 8\n");
    repository.folder.write(".pnp.cjs", "require('fs').writeFileSync(__dirname + '/ran', '');");
    repository.project(".", 2, "", "1");
    assert_eq!(repository.output("", None).await, 1);
    assert!(!repository.folder.path().join("ran").exists());
}
