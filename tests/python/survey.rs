//! Real packages from PyPI, in a step's body and against a mock, beside plain CPython. `docs/python-packages.md` has the
//! table that says which packages are tested, and what each must do.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::support::*;

/// The folders of `survey/` that have a `requirements.txt`, and a module of cases for each package. Each is one project.
const SETS: [&str; 3] = ["vendors", "libraries", "models"];
const SETTINGS: &str = "name = 'survey'\nlanguage = 'python'\nedition = 2\n";

fn path(name: &str) -> PathBuf {
    root().join("tests/python/survey").join(name)
}

struct Row {
    package: String,
    version: String,
    /// `Works`, `Partly`, `Fails`, `Warns` or `Native`.
    result: String,
    /// What the error or the warning must say.
    words: String,
}

fn table() -> Vec<Row> {
    let page = std::fs::read_to_string(root().join("docs/python-packages.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with("| Package | Version |")).skip(2);
    let row = |line: &str| {
        let cells: Vec<_> = line.split('|').map(|cell| cell.trim().replace('`', "")).collect();
        let (result, words) = cells[3].split_once(": ").unwrap_or((&cells[3], ""));
        Row { package: cells[1].clone(), version: cells[2].clone(), result: result.into(), words: words.into() }
    };
    rows.take_while(|line| line.starts_with('|')).map(row).collect()
}

fn module_of(package: &str) -> String {
    package.replace('-', "_")
}

/// Returns the name and the version of each package that has cases in the set.
fn packages_of(set: &str) -> BTreeSet<(String, String)> {
    let pins = std::fs::read_to_string(path(set).join("requirements.txt")).unwrap();
    let all = pins.lines().map(|pin| pin.split_once("==").unwrap());
    let tested = all.filter(|(name, _)| path(set).join(module_of(name) + ".py").exists());
    tested.map(|(name, version)| (name.into(), version.into())).collect()
}

fn copy_into(folder: &Folder, name: &str, source: &Path) {
    if source.is_file() {
        return folder.write(name, std::fs::read(source).unwrap());
    }
    for entry in std::fs::read_dir(source).unwrap().map(Result::unwrap) {
        copy_into(folder, &format!("{name}/{}", entry.file_name().display()), &entry.path());
    }
}

/// Starts Python with an empty environment, so that no key, proxy or address of this machine reaches a vendor's SDK.
fn isolated(python: impl AsRef<Path>, folder: &Folder, arguments: &[&str]) -> Child {
    let mut command = Command::new(python.as_ref());
    command.arg("-B").args(arguments).current_dir(folder.path()).env_clear();
    command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", folder.path());
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap()
}

/// Returns a Python that has the set's packages. It is kept for the next time.
async fn python_with(set: &str) -> PathBuf {
    let environment = Path::new(env!("CARGO_TARGET_TMPDIR")).join("survey").join(set);
    let (pins, stamp) = (path(set).join("requirements.txt"), environment.join("installed.txt"));
    if std::fs::read(&stamp).ok() != std::fs::read(&pins).ok() {
        let mut install = Command::new("sh");
        install.args(["-c", r#"python3 -m venv --clear "$0" && "$0/bin/pip" install --quiet --no-compile -r "$1""#]);
        install.args([&environment, &pins]).stdout(Stdio::piped()).stderr(Stdio::piped());
        Ran::of(install.spawn().unwrap()).await.ok();
        std::fs::copy(pins, stamp).unwrap();
    }
    environment.join("bin/python")
}

async fn all_are_as_the_table_says(set: &str) {
    let (python, folder, packages) = (python_with(set).await, Folder::new(), packages_of(set));
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    folder.write("certificate.pem", identity.cert.pem());
    folder.write("key.pem", identity.signing_key.serialize_pem());
    let mut mock = isolated(&python, &folder, &[path("mock.py").to_str().unwrap()]);
    let api = BufReader::new(mock.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    let modules = packages.iter().map(|(name, _)| module_of(name)).collect::<Vec<_>>().join(", ");
    folder.write("handler.toml", SETTINGS);
    folder.write("address.py", format!("API = '{api}'"));
    folder.write("cases/__init__.py", format!("from . import {modules}\nMODULES = [{modules}]"));
    copy_into(&folder, "cases", &path(set));
    copy_into(&folder, "requirements.txt", &path(set).join("requirements.txt"));
    for name in ["handler.py", "oracle.py"] {
        copy_into(&folder, name, &path(name));
    }
    let wanted = Ran::of(isolated(&python, &folder, &["oracle.py"])).await.json();
    let ran = folder.run(&["run", ".", "--allow-http", &api, "--ca-file", "certificate.pem"]).await;
    let log = ran.stderr.clone();
    let found = ran.json();

    let mut wrong = Vec::new();
    for (name, value) in wanted.as_object().unwrap().iter().filter(|&(name, value)| found[name] != *value) {
        wrong.push(format!("{name}: {}, not {value}", found[name]));
    }
    for row in table().iter().filter(|row| packages.contains(&(row.package.clone(), row.version.clone()))) {
        let results = |kind: &str| {
            let prefix = format!("{} {kind}_", module_of(&row.package));
            Vec::from_iter(found.as_object().unwrap().iter().filter(|(name, _)| name.starts_with(&prefix)))
        };
        let (cases, refused) = (results("case"), results("refused"));
        let is_named = |result: &Value| result["error"].as_str().is_some_and(|error| error.contains(&row.words));
        let are_named = !row.words.is_empty() && refused.iter().all(|(_, result)| is_named(result));
        let is_right = match (row.result.as_str(), cases.len(), refused.len()) {
            ("Works", 1.., 0) => true,
            ("Partly", 1.., 1..) | ("Fails", 0, 1..) => are_named,
            ("Warns", 0, 1..) => log.lines().any(|line| line.contains("warning: ") && line.contains(&row.words)),
            _ => false,
        };
        if !is_right {
            wrong.push(format!("{} is not `{}: {}`: {refused:?}", row.package, row.result, row.words));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
#[ignore = "scripts/test-long runs this test, which installs and builds large packages"]
async fn the_vendors_sdks_are_as_the_table_says() {
    all_are_as_the_table_says("vendors").await;
}

#[tokio::test]
#[ignore = "scripts/test-long runs this test, which installs and builds 20 packages"]
async fn the_libraries_are_as_the_table_says() {
    all_are_as_the_table_says("libraries").await;
}

#[tokio::test]
#[ignore = "scripts/test-long runs this test, which installs and builds large packages"]
async fn the_packages_that_use_pydantic_are_as_the_table_says() {
    all_are_as_the_table_says("models").await;
}

#[tokio::test]
#[ignore = "scripts/test-long runs this test, which resolves a project for each package"]
async fn the_build_names_each_package_s_native_code() {
    let rows: Vec<_> = table().into_iter().filter(|row| row.result == "Native").collect();
    assert!(!rows.is_empty());
    for Row { package, version, words, .. } in rows {
        let folder = Folder::new();
        folder.write("handler.toml", SETTINGS);
        folder.write("handler.py", "");
        let dependencies = format!("dependencies = ['{package}=={version}']");
        folder.write("pyproject.toml", format!("[project]\nname = 'survey'\nversion = '1'\n{dependencies}"));
        folder.run(&["build", "."]).await.fails_with(&[&package, &words, "native code, which a handler cannot load; "]);
    }
}

#[test]
fn the_table_has_exactly_the_packages_and_versions_that_are_tested() {
    let rows = table().into_iter().filter(|row| row.result != "Native");
    let listed: BTreeSet<_> = rows.map(|row| (row.package, row.version)).collect();
    assert_eq!(listed, SETS.into_iter().flat_map(packages_of).collect());
}

#[tokio::test]
async fn a_package_s_files_read_as_in_cpython_and_what_a_handler_lacks_is_explained() {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    copy_into(&folder, ".", &path("plain"));
    let wanted = Ran::of(isolated("python3", &folder, &["-m", "shop.reading"])).await.json();
    let ran = folder.run(&["run", ".", "--input", &mock.port.to_string()]).await;
    assert_mentions(&ran.stderr, &["warning: the thread sender cannot start"]);
    let found = ran.json();
    assert_eq!((&found["build"], &found["run"]), (&wanted, &wanted));
    assert_eq!(found["kept"], json!([["Not deployed\n"], true, "Zoë\nAda\n", "new"]));
    for (mistake, words) in [
        ("write", ["FileNotFoundError", "cannot write files"]),
        ("update", ["FileNotFoundError", "cannot write files"]),
        ("loose", ["FileNotFoundError", "inside a package"]),
        ("temporary", ["FileNotFoundError", "io.BytesIO"]),
        ("connect", ["gaierror", "no sockets"]),
        ("socket", ["PermissionError", "no sockets"]),
        ("thread", ["RuntimeError", "no threads"]),
    ] {
        assert_mentions(&found["complaints"][mistake], &words);
    }
}
