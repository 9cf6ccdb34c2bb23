//! Rules about the source and the manual themselves.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::*;

/// Each module of the host, and the others that it may name.
const ARROWS: [(&str, &[&str]); 9] = [
    ("fuzz", &["cli", "engine", "sandbox", "store", "journal", "model"]),
    ("cli", &["api", "engine", "project", "sandbox", "store", "journal", "model"]),
    ("api", &["engine", "journal", "model", "pem"]),
    ("engine", &["sandbox", "store", "journal", "model"]),
    ("sandbox", &["model", "pem"]),
    ("store", &["model", "pem"]),
    ("journal", &["model"]),
    ("project", &["model"]),
    ("model", &[]),
];

/// Each module of the engine, and the others that it may use. A module may use only modules that are listed above it,
/// so there can be no cycle.
const ENGINE_ARROWS: &[(&str, &str)] = &[
    ("types", ""),
    ("tasks", ""),
    ("per_run", ""),
    ("cluster", ""),
    ("options", "types"),
    ("environment", "options"),
    ("signals", "cluster per_run"),
    ("telemetry", "environment tasks types"),
    ("storage", "cluster per_run tasks"),
    ("progress", "environment storage tasks telemetry"),
    ("catalog", "cluster environment tasks types"),
    ("blobs", "cluster environment tasks types"),
    ("prepare", "catalog environment storage types"),
    ("execution", "blobs catalog cluster environment options prepare signals storage tasks telemetry types"),
    ("queries", "cluster environment signals storage tasks types"),
    ("commands", "catalog environment execution prepare queries signals storage tasks telemetry types"),
    ("webhooks", "catalog environment execution prepare queries signals storage tasks telemetry types"),
    ("queues", "environment execution signals storage tasks telemetry types"),
    ("throttles", "cluster environment execution signals storage tasks telemetry types"),
    ("replay", "blobs catalog commands environment execution options queries storage tasks telemetry types"),
    ("chores", "cluster commands environment signals storage tasks telemetry"),
    ("cron", "catalog cluster commands environment tasks types"),
    ("maintenance", "blobs catalog chores cluster environment storage tasks types"),
    ("relay", "catalog cluster environment queries signals storage tasks telemetry types"),
    ("notice_router", "catalog cluster cron execution signals storage"),
    (
        "assembly",
        "blobs catalog chores cluster commands cron environment execution maintenance notice_router options prepare progress \
         queries queues relay replay signals storage tasks telemetry throttles webhooks",
    ),
    ("host", "assembly environment options telemetry types"),
];

fn sources(folder: &str) -> Vec<(PathBuf, String)> {
    let files =
        ignore::Walk::new(root().join(folder)).map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file());
    files.map(|path| (path.clone(), text_of(&path).unwrap())).collect()
}

/// Prebuilt files are not text.
fn text_of(path: &Path) -> Option<String> {
    std::fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).into())
}

fn found(pattern: &str, folder: &str) -> BTreeSet<(String, PathBuf)> {
    let pattern = Regex::new(pattern).unwrap();
    let in_file = |(path, text): &(PathBuf, String)| {
        Vec::from_iter(pattern.captures_iter(text).map(|hit| (hit[1].into(), path.clone())))
    };
    sources(folder).iter().flat_map(in_file).collect()
}

#[test]
fn arrows_point_one_way() {
    let folders =
        std::fs::read_dir(root().join("host/src")).unwrap().filter(|entry| entry.as_ref().unwrap().path().is_dir());
    assert_eq!(folders.count(), ARROWS.len(), "each module needs its arrows");
    for (module, allowed) in ARROWS {
        for (named, path) in found(r"(?-u)\bcrate::(\w*)", &format!("host/src/{module}")) {
            assert!(named == module || allowed.contains(&&*named), "{} names crate::{named}", path.display());
        }
    }
}

#[test]
fn the_engine_s_modules_use_each_other_only_as_listed_and_in_no_cycle() {
    let engine = root().join("host/src/engine");
    let files = std::fs::read_dir(&engine).unwrap().map(|entry| entry.unwrap().path());
    let modules = BTreeSet::from_iter(files.map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned()));
    let listed = ENGINE_ARROWS.iter().map(|(module, _)| *module).chain(["mod"]);
    assert_eq!(modules, listed.map(String::from).collect(), "each module needs its arrows");

    for (place, (module, arrows)) in ENGINE_ARROWS.iter().enumerate() {
        let allowed = BTreeSet::from_iter(arrows.split_whitespace().map(String::from));
        for arrow in &allowed {
            let is_below = ENGINE_ARROWS[..place].iter().any(|(earlier, _)| earlier == arrow);
            assert!(is_below, "{module} may not use {arrow}, which is not listed above it");
        }
        let path = format!("host/src/engine/{module}{}", if engine.join(module).is_dir() { "" } else { ".rs" });
        // A grouped import or a re-export gives a name that is no module's, so neither can hide an arrow.
        let used = found(r"(?-u)\bcrate::engine::(\w*)", &path).into_iter().map(|(used, _)| used);
        assert_eq!(used.filter(|used| used != module).collect::<BTreeSet<_>>(), allowed, "the arrows of {module}");

        for (supers, file) in found(r"(?-u)\b((?:super::)+)", &path) {
            let depth = file.strip_prefix(&engine).unwrap().iter().count() - 1 - usize::from(file.ends_with("mod.rs"));
            assert!(supers.matches("super").count() <= depth, "{} leaves its module through `super`", file.display());
        }
    }
}

#[test]
fn no_backend_of_a_store_decides_what_a_write_does() {
    let kinds = r"(?-u)\b((?:Task|Ticket|Lease|Child)Change|TicketMove|Changes|Status|Write::\w+)\b";
    assert!(found(kinds, "host/src/store/rules").len() > 10);
    for backend in ["sql", "sqlite", "postgres", "redis"] {
        for (kind, path) in found(kinds, &format!("host/src/store/{backend}")) {
            // PostgreSQL must know which rows a write's checks read.
            assert!(
                path.ends_with("postgres/commit.rs") && kind.starts_with("Write::"),
                "{} has {kind}",
                path.display()
            );
        }
    }
    let tables = found(r"(?-u)\bT\.(\w+)", "host/src/store/redis/lua");
    assert!(tables.is_empty(), "the Lua that is written by hand names {tables:?}");
}

#[test]
fn only_a_test_s_host_knows_that_it_is_simulated() {
    let users = found(r"(?-u)\b(Simulated\w*|SharedSandbox|ComponentStub)\b", "host/src");
    let homes = ["host/src/engine/environment", "host/src/cli/test"].map(|home| root().join(home));
    assert!(
        !users.is_empty() && users.iter().all(|(_, path)| homes.iter().any(|home| path.starts_with(home))),
        "{users:#?}"
    );
}

#[test]
fn the_architecture_page_names_every_module_of_the_engine_and_only_files_that_exist() {
    let page = std::fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    for (module, _) in ENGINE_ARROWS {
        assert_mentions(&page, &[&format!("`{module}")]);
    }
    let files = found(r"(?-u)`([\w/.-]+/[\w.-]+\.(?:rs|sql|wit|ts|json|md))`", "docs/architecture.md");
    assert!(files.len() > 20);
    for (file, _) in files {
        assert!(["", "host/src"].iter().any(|base| root().join(base).join(&file).exists()), "there is no {file}");
    }
}

#[test]
fn each_layer_keeps_its_tools_to_itself() {
    for (tools, layer) in [("wasmtime\\w*", "sandbox"), ("rusqlite|tokio_postgres", "store")] {
        let users = found(&format!(r"(?-u)\b({tools})::"), "host/src");
        let home = root().join("host/src").join(layer);
        assert!(!users.is_empty() && users.iter().all(|(_, path)| path.starts_with(&home)), "{users:#?}");
    }
    for pure in ["host/src/journal", "host/src/model"] {
        let outside =
            found(r"(tokio|std::(?:fs|net|env|thread|process)::|(?:Instant|SystemTime|Timestamp)::now)", pure);
        assert!(outside.is_empty(), "{outside:#?}");
    }
}

#[test]
fn every_code_is_documented_and_every_documented_code_is_given() {
    let page = std::fs::read_to_string(root().join("docs/errors.md")).unwrap();
    let refusals = found(r#"(?m)^    [A-Za-z]+ "([a-z-]+" [0-9]+),$"#, "host/src/model/error.rs");
    let mut given = BTreeSet::from(["http-STATUS".to_owned()]);
    for (code, status) in refusals.iter().map(|(both, _)| both.split_once("\" ").unwrap()) {
        assert_mentions(&page, &[&format!("| `{code}` | {status} |")]);
        given.insert(code.into());
    }
    let made = r#"(?-u)(?:(?:Failure|permanent|retryable|stepwell_fail|StepwellError)\(\s*|"code": )"([a-z-]+)""#;
    let others =
        ["host/src/cli", "guest-sdk", "clients/python", "clients/typescript"].map(|folder| found(made, folder));
    let named = ["host/src/model/failure.rs", "guest-sdk/rust/src"].map(|path| found(r#"&str = "([a-z-]+)";"#, path));
    given.extend(others.into_iter().chain(named).flatten().map(|(code, _)| code));
    let first_cells = page.lines().filter_map(|row| row.strip_prefix("| `")?.split(" |").next());
    let documented = first_cells.flat_map(|cell| cell.split('`').step_by(2)).filter(|code| !code.is_empty());
    assert_eq!(given, documented.map(String::from).collect());
}

#[test]
fn the_binary_carries_every_file_of_the_sdks() {
    for (path, text) in ["guest-sdk", "wit"].into_iter().flat_map(sources) {
        let carried = Path::new("host/kit").join(path.strip_prefix(root()).unwrap());
        let copies = [carried.with_added_extension("in"), carried].map(|copy| text_of(&root().join(copy)));
        assert!(path.is_symlink() || copies.contains(&Some(text)), "{} needs a link in host/kit", path.display());
    }
}

#[tokio::test]
async fn each_command_is_in_the_manual_and_has_an_example() {
    let page = std::fs::read_to_string(root().join("docs/cli.md")).unwrap();
    for (command, help) in Folder::bare().helps().await.into_iter().skip(1) {
        assert_mentions(&help, &[&format!("Example: stepwell {command}")]);
        assert!(page.contains(&format!("`{}", command.split(' ').next().unwrap())), "docs/cli.md lacks {command}");
    }
}

#[tokio::test]
async fn bash_completes_commands_and_flags() {
    let script = Folder::bare().run(&["completions", "bash"]).await.ok();
    let ask =
        r#"COMP_WORDS=(stepwell cancel --gr); COMP_CWORD=2; _stepwell stepwell --gr cancel; echo "${COMPREPLY[@]}""#;
    let mut bash = tokio::process::Command::new("bash")
        .stdin(std::process::Stdio::piped())
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    tokio::io::AsyncWriteExt::write_all(&mut bash.stdin.take().unwrap(), format!("{script}\n{ask}").as_bytes())
        .await
        .unwrap();
    assert_eq!(Ran::of(bash).await.ok(), "--grace\n");
}
