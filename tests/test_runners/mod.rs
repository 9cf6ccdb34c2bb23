//! The helpers for `node:test`, vitest and pytest. The files beside this one are a user's tests, of the probe.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::python::tools::tools as python_tools;
use crate::support::*;

/// The newest that runs on Node.js 20.
const VITEST: &str = "vitest@4.1.12";

const MANIFEST: &str = r#"
name = "probe"
language = "rust"
edition = 2
allow_http = ["https://shop.test"]
allow_queues = ["default"]
webhook = true
env.staging.config.ops = '[{"op": "step", "value": "staging"}]'
"#;

/// A new project, with the probe and an export of one of its runs. `tests` has only these files.
async fn project(language: &str, tests: &[(&str, &str)]) -> Folder {
    let folder = Folder::new();
    folder.run(&["new", "my café", "--lang", language]).await.ok();
    if !tests.is_empty() {
        std::fs::remove_dir_all(folder.path().join("my café/tests")).unwrap();
    }
    for (name, text) in tests {
        folder.write(&format!("my café/tests/{name}"), text);
    }
    folder.copy("probe-rust", "probe");
    folder.copy("quirks-rust", "quirks");
    folder.write("probe.toml", MANIFEST);
    let ops = format!("ops={}", json!([step("old")]));
    folder.run(&["run", "probe.wasm", "--manifest", "probe.toml", "--id", "past", "--config", &ops]).await.ok();
    folder.run(&["export", "past", "past.tar.gz"]).await.ok();
    folder.run(&["build", "my café"]).await.ok();
    std::fs::create_dir(folder.path().join("tmp")).unwrap();
    folder
}

fn command(folder: &Folder, program: impl AsRef<Path>, words: &[&str]) -> Command {
    let binary = Path::new(env!("CARGO_BIN_EXE_stepwell"));
    let path = format!("{}:{}", binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut command = Command::new(program.as_ref());
    command.args(words).current_dir(folder.path().join("my café")).kill_on_drop(true);
    command.env("PATH", path).env("TMPDIR", folder.path().join("tmp")).env("NO_COLOR", "1");
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The driver shares its runner's standard error, so this returns only once no driver is left.
async fn run(folder: &Folder, program: impl AsRef<Path>, words: &[&str]) -> Ran {
    Ran::of(command(folder, program, words).spawn().unwrap()).await
}

fn paths_in(folder: &Folder) -> BTreeSet<PathBuf> {
    let walk = ignore::WalkBuilder::new(folder.path()).standard_filters(false).build();
    walk.map(|entry| entry.unwrap().into_path()).collect()
}

/// Returns the number of the line that has that text.
fn line_of(source: &str, text: &str) -> usize {
    source.lines().position(|line| line.contains(text)).expect(text) + 1
}

/// Each line of `source` that ends in `here: TEXT` must be where a failure with that text is reported.
fn assert_failures(report: &str, file: &str, source: &str) {
    let marked = Vec::from_iter(source.lines().filter_map(|line| Some((line, line.split_once("here: ")?.1))));
    assert!(marked.len() > 5);
    for (line, text) in marked {
        assert_mentions(report, &[&format!("{file}:{}:", line_of(source, line))]);
        // A runner may quote the line, and with it the comment.
        assert_mentions(report.replace(&format!("here: {text}"), ""), &[text]);
    }
    assert!(!report.contains("has failed ("), "a stub's failure must not fail the run too: {report}");
    assert!(![".build/testing", "stepwell/testing"].iter().any(|own| report.contains(own)), "{report}");
}

async fn javascript_project(runner: &str) -> Folder {
    let [passing, failing] =
        [include_str!("passing.mjs"), include_str!("failing.mjs")].map(|text| text.replace("node:test", runner));
    project("typescript", &[("passing.test.mjs", &passing), ("failing.test.mjs", &failing)]).await
}

#[tokio::test]
async fn node_s_runner_tests_a_handler_and_leaves_nothing_behind() {
    let folder = javascript_project("node:test").await;
    let before = paths_in(&folder);
    let words = |file| ["--test", "--test-reporter", "spec", file];
    assert_mentions(run(&folder, "node", &words("tests/passing.test.mjs")).await.ok(), &["pass 15", "fail 0"]);
    let report = run(&folder, "node", &words("tests/failing.test.mjs")).await.stdout;
    assert_mentions(&report, &["pass 0"]);
    assert_failures(&report, "failing.test.mjs", include_str!("failing.mjs"));
    assert_eq!(paths_in(&folder), before);
}

#[tokio::test]
async fn vitest_tests_a_handler() {
    let folder = javascript_project("vitest").await;
    let install = ["install", "--save-dev", "--prefer-offline", "--no-audit", "--no-fund", VITEST];
    run(&folder, "npm", &install).await.ok();
    let words = |file| ["vitest", "run", "--testTimeout", "600000", file];
    assert_mentions(run(&folder, "npx", &words("passing")).await.ok(), &["15 passed (15)"]);
    let Ran { stdout, stderr, .. } = run(&folder, "npx", &words("failing")).await;
    assert!(!stdout.contains("passed"), "{stdout}");
    assert_failures(&stderr, "failing.test.mjs", include_str!("failing.mjs"));
}

#[tokio::test]
async fn pytest_tests_a_handler_and_leaves_nothing_behind() {
    let files =
        [("test_passing.py", include_str!("test_passing.py")), ("test_failing.py", include_str!("test_failing.py"))];
    let folder = project("python", &files).await;
    let python = python_tools().await.join("python");
    let words = |file| ["-B", "-m", "pytest", "-p", "no:cacheprovider", "--tb", "short", file];
    let before = paths_in(&folder);
    assert_mentions(run(&folder, &python, &words("tests/test_passing.py")).await.ok(), &["17 passed"]);
    let report = run(&folder, &python, &words("tests/test_failing.py")).await.stdout;
    assert!(!report.contains(" passed"), "{report}");
    assert_failures(&report, "test_failing.py", files[1].1);
    assert_eq!(paths_in(&folder), before);
}

#[tokio::test]
async fn a_fresh_clone_passes_npm_test_and_an_edit_is_built_and_its_bug_shown() {
    let folder = project("typescript", &[]).await;
    for made in [".build", "node_modules"] {
        std::fs::remove_dir_all(folder.path().join("my café").join(made)).unwrap();
    }
    assert_mentions(run(&folder, "npm", &["test"]).await.ok(), &["pass 1"]);

    let handler = std::fs::read_to_string(folder.path().join("my café/handler.ts")).unwrap();
    folder.write("my café/handler.ts", handler.replace("return greeting;", "return greeting.loud();"));
    let place = format!("at handler.ts:{}", line_of(&handler, "return greeting;"));
    assert_mentions(run(&folder, "node", &["--test"]).await.stdout, &["is blocked (bug)", &place, "handler.test.js:"]);
    folder.write("my café/handler.ts", "const a = ;");
    assert_mentions(run(&folder, "node", &["--test"]).await.stdout, &["handler.ts:1:10", "the build failed"]);

    let mut without = command(&folder, "node", &["--test"]);
    let report = Ran::of(without.env("STEPWELL_BINARY", "/no/stepwell").spawn().unwrap()).await.stdout;
    assert_mentions(report, &["cannot run /no/stepwell", "STEPWELL_BINARY"]);
}

#[tokio::test]
async fn the_driver_ends_with_a_runner_that_is_killed_while_a_handler_spins() {
    let script = r#"
        import { withHost } from "@stepwell/testing";
        await withHost((host) => {
          host.stubStep("step", () => setImmediate(() => console.log("spinning")) && null);
          return host.start([{ op: "step" }, { op: "spin" }]);
        }, { project: "../probe.wasm", manifest: "../probe.toml" });"#;
    let folder = project("typescript", &[("spin.mjs", script)]).await;
    folder.write("probe.toml", format!("cpu_ms = 3600000{MANIFEST}"));
    let mut runner = command(&folder, "node", &["tests/spin.mjs"]).spawn().unwrap();
    let line = BufReader::new(runner.stdout.take().unwrap()).lines().next_line().await.unwrap();
    assert_eq!(line.as_deref(), Some("spinning"));
    runner.start_kill().unwrap();
    assert_eq!(Ran::of(runner).await.code, None);
}

#[tokio::test]
async fn a_helper_of_another_release_is_refused() {
    Folder::bare().run(&["__drive", "0"]).await.fails_with(&["another release", "stepwell build"]);
}
