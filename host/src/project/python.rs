//! Builds a Python project, with `guest-sdk/python/builder`.

use std::path::{Path, PathBuf};

use anyhow::Context;
use tokio::process::Command;

use super::kit::Tools;
use super::tool::{BUILD_FAILED, Tool};
use super::{Language, OnProgress, Project};

const PYTHON: Tool = Tool {
    program: "python3",
    remedy: "install Python from https://www.python.org, or with `sudo apt install python3 python3-venv`",
};
const VENV: Tool = Tool {
    program: "the Python that the build tools were installed with",
    remedy: "delete the folders `python-*` in ~/.cache/stepwell, and build again",
};

pub async fn build(project: &Project, progress: OnProgress<'_>) -> anyhow::Result<()> {
    let entry = project.entry("handler.py")?;
    let stepwell =
        std::env::current_exe().and_then(std::fs::canonicalize).context("cannot find the path of this program")?;
    let python = |tools: &Path| Command::new(tools.join("venv/bin/python"));
    let install = async |folder: &Path| {
        let mut base = match wheels_python(&stepwell) {
            Some(python) => Command::new(python),
            None => {
                PYTHON.check_version(&["-c", "import platform; print(platform.python_version())"], [3, 11]).await?;
                PYTHON.command()
            }
        };
        progress(format!("Fetching the Python build tools into {}, once", folder.display()));
        let no_venv = "Python could not make a virtual environment; on Debian, run `sudo apt install python3-venv`";
        PYTHON.run(base.args(["-m", "venv", "--clear", "venv"]).current_dir(folder), no_venv).await?;
        let mut pip = python(folder);
        pip.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r", "requirements.txt"])
            .current_dir(folder);
        VENV.run(&mut pip, "pip could not fetch the build tools; check the network, and build again").await
    };
    let tools = Tools::get(Language::Python, &["requirements.txt"], install).await?;
    progress(format!("Building {}", project.manifest.name));
    let mut build = python(&tools.folder);
    build.arg(tools.builder.join("build.py")).args([&project.folder, &entry, &project.component()]);
    build.args([&tools.wit, &tools.folder, &stepwell]).arg(project.manifest.edition.unwrap_or(1).to_string());
    VENV.run(&mut build, BUILD_FAILED).await
}

/// Returns the Python of the virtual environment that this program's wheel was installed in, as by `uv tool` or `pipx`.
/// The installer has checked its version, while the `python3` on the `PATH` may be too old, as macOS's own is.
fn wheels_python(stepwell: &Path) -> Option<PathBuf> {
    let environment = stepwell.parent()?.parent()?;
    environment.join("pyvenv.cfg").exists().then(|| environment.join("bin/python"))
}
