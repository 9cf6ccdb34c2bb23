//! A new project in the user's own tools, which run on plain CPython.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::Command;

use crate::support::*;

const TOOLS: [&str; 3] = ["mypy==2.5.0", "pytest==9.2.0", "uv==0.14.0"];

pub(super) async fn run(program: impl AsRef<Path>, arguments: &[&str], folder: &Path) -> Ran {
    let mut command = Command::new(program.as_ref());
    command.env("STEPWELL_BINARY", env!("CARGO_BIN_EXE_stepwell"));
    command.args(arguments).current_dir(folder).stdout(Stdio::piped()).stderr(Stdio::piped());
    Ran::of(command.spawn().unwrap()).await
}

/// Returns the folder of the tools' programs, which is kept between runs of the suite.
pub async fn tools() -> &'static Path {
    static PROGRAMS: tokio::sync::OnceCell<PathBuf> = tokio::sync::OnceCell::const_new();
    let install = async || {
        let kept = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let programs = kept.join("python-tools/bin");
        if !programs.join("pip").exists() {
            run("python3", &["-m", "venv", "python-tools"], kept).await.ok();
        }
        run(programs.join("pip"), &[&["install", "--no-compile"], &TOOLS[..]].concat(), kept).await.ok();
        programs
    };
    PROGRAMS.get_or_init(install).await
}

async fn new_project() -> (Folder, PathBuf) {
    let folder = Folder::new();
    folder.run(&["new", "my café", "--lang", "python"]).await.ok();
    let project = folder.path().join("my café");
    (folder, project)
}

#[tokio::test]
async fn pytest_and_mypy_load_a_new_project() {
    let (folder, project) = new_project().await;
    folder.write("my café/tests/test_more.py", include_str!("tools/test_more.py"));
    assert_mentions(run(tools().await.join("pytest"), &[], &project).await.ok(), &["8 passed"]);

    // One error shows that mypy accepts the rest, and that it sees the SDK's types.
    std::fs::remove_file(project.join("tests/test_more.py")).unwrap();
    folder.write("my café/wrong.py", "import stepwell\n\nnumber: str = stepwell.attempt().number\n");
    let report = run(tools().await.join("mypy"), &["--strict"], &project).await.stdout;
    assert_mentions(report, &["wrong.py:3", r#"has type "int""#, "Found 1 error in 1 file (checked 3 source files)"]);
}

#[tokio::test]
#[ignore = "it builds a project, and makes two environments"]
async fn a_fresh_clone_works_with_uv_and_its_sdk_can_be_installed() {
    let (folder, project) = new_project().await;
    let uv = tools().await.join("uv");
    std::fs::remove_dir_all(project.join(".build")).unwrap();
    folder.run(&["build", "my café"]).await.ok();
    assert_mentions(run(&uv, &["run", "pytest"], &project).await.ok(), &["2 passed"]);
    assert_mentions(run(&uv, &["run", "mypy"], &project).await.ok(), &["no issues found in 2 source files"]);
    assert_mentions(folder.run(&["test", "my café"]).await.ok(), &["ok ", "greets.json"]);

    run(&uv, &["pip", "install", "--editable", ".build/sdk"], &project).await.ok();
    let script = ["-c", "import stepwell; print(stepwell.__file__)"];
    assert_mentions(run(project.join(".venv/bin/python"), &script, folder.path()).await.ok(), &[".build/sdk/stepwell"]);
}
