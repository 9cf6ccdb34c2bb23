//! `new`, `build` and `dev`, with the real compilers.

use std::path::Path;

use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

/// A path as people have them, and a name that no package manager takes.
const HOME: &str = "my café/1st Handler é";

async fn project(language: &str) -> Folder {
    let folder = Folder::new();
    assert_mentions(folder.run(&["new", HOME, "--lang", language]).await.ok(), &["stepwell run 'my café/1st"]);
    folder
}

fn edit(folder: &Folder, file: &str, from: &str, to: &str) {
    let path = format!("{HOME}/{file}");
    let text = std::fs::read_to_string(folder.path().join(&path)).unwrap();
    assert_mentions(&text, &[from]);
    folder.write(&path, text.replace(from, to));
}

async fn a_new_project_runs_as_it_is(language: &str) {
    let folder = project(language).await;
    let mut run = folder.command(&["run", HOME]);
    // Kept between runs of the suite, so that Cargo compiles the SDK's dependencies once.
    run.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("projects"));
    let first = Ran::of(run.spawn().unwrap()).await;
    assert_mentions(&first.stderr, &["Deployed 1st Handler é, version 1"]);
    assert_mentions(first.ok(), &["Hello, world"]);

    let again = Ran::of(run.spawn().unwrap()).await;
    assert!(!["Building", "Compiling", "Deployed"].iter().any(|word| again.stderr.contains(word)), "{again:?}");
    assert_mentions(again.ok(), &["Hello, world"]);

    let mut test = folder.command(&["test", HOME]);
    test.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("projects"));
    assert_mentions(Ran::of(test.spawn().unwrap()).await.ok(), &["ok ", "greets.json"]);

    let own_files = ignore::WalkBuilder::new(folder.path().join(HOME)).require_git(false).build().flatten();
    for text in own_files.filter_map(|file| std::fs::read_to_string(file.path()).ok()) {
        assert!(!text.contains(root().to_str().unwrap()) && !text.contains("{{name}}"), "{text}");
    }
}

in_each_language!(a_new_project_runs_as_it_is: rust, typescript, python, c);

#[tokio::test]
async fn a_c_project_is_built_from_whatever_it_includes_wherever_that_is() {
    let folder = project("c").await;
    folder.write(&format!("{HOME}/handler.c"), "#include \"stepwell.h\"\nint answer(void);\nstepwell_result stepwell_handler(const char *input) { return stepwell_ok(\"%d\", answer()); }");
    folder
        .write(&format!("{HOME}/src/target/answer.c"), "int answer(void) { return\n#include \"../../table.inc\"\n; }");
    for answer in [1, 2] {
        folder.write(&format!("{HOME}/table.inc"), answer.to_string());
        assert_eq!(folder.run(&["run", HOME]).await.json(), answer);
    }
}

#[tokio::test]
async fn a_call_with_no_options_yet_refuses_every_key() {
    let folder = project("c").await;
    let source = r#"#include "stepwell.h"
        stepwell_result stepwell_handler(const char *input) { return stepwell_sleep("nap", 0, input); }"#;
    folder.write(&format!("{HOME}/handler.c"), source);
    folder.run(&["run", HOME, "--input", "{}"]).await.ok();
    folder.run(&["run", HOME, "--input", r#"{"jitter": 1}"#]).await.fails_with(&["invalid-option", "jitter"]);
}

async fn a_missing_compiler_is_named_with_its_remedy(language: &str) {
    let folder = project(language).await;
    let mut build = folder.command(&["build", HOME]);
    let ran = Ran::of(build.env("PATH", "").env("XDG_CACHE_HOME", folder.path()).spawn().unwrap()).await;
    ran.fails_with(match language {
        "rust" => &["cargo", "https://rustup.rs"],
        "typescript" => &["node", "apt install nodejs"],
        "python" => &["python3", "apt install python3"],
        _ => &["clang", "apt install clang-16"],
    });
}

in_each_language!(a_missing_compiler_is_named_with_its_remedy: rust, typescript, python, c);

#[tokio::test]
async fn the_manifest_gives_the_settings_and_flags_beat_it() {
    let folder = project("c").await;
    edit(&folder, "handler.toml", "allow_http = []", r#"allow_http = ["https://a.example"]"#);
    edit(&folder, "handler.toml", "[config]\n", "[config]\na = \"1\"\nb = \"2\"\n");
    edit(&folder, "handler.toml", "\n", "\r\n");
    edit(&folder, "handler.toml", "name =", "\u{feff}name =");
    let flags = ["--config", "b=3", "--allow-http", "https://b.example", "--cpu-ms", "5", "--name", "n", "--json"];
    let mut version = folder.run(&[&["deploy", HOME], &flags[..]].concat()).await.json();
    version["deployment"]["component"].take();
    let (config, origins) = (json!({"a": "1", "b": "3"}), json!(["https://a.example", "https://b.example"]));
    let wanted = json!({"component": null, "config": config, "allow_http": origins, "memory_mib": 256, "cpu_ms": 5, "edition": 2});
    assert_eq!((&version["handler"], &version["deployment"]), (&json!("n"), &wanted));
}

#[tokio::test]
async fn a_bad_project_gets_a_plain_message() {
    let folder = project("c").await;
    folder.run(&["new", HOME, "--lang", "python"]).await.fails_with(&["is not empty"]);
    folder.run(&["run", "./my café"]).await.fails_with(&["no ./my café/handler.toml", "stepwell new"]);
    edit(&folder, "handler.c", "return greeting;", "return greeting");
    folder.run(&["build", HOME]).await.fails_with(&["handler.c:16", "expected ';'", "the build failed"]);
    edit(&folder, "handler.toml", "cpu_ms", "cpu");
    folder.run(&["build", HOME]).await.fails_with(&["handler.toml", "line 16", "unknown field `cpu`", "`cpu_ms`"]);
}

#[tokio::test]
async fn a_typescript_mistake_gets_a_plain_message() {
    let folder = project("typescript").await;
    for (source, parts) in [
        ("const a = ;", &["handler.ts:1:10", "Unexpected \";\""][..]),
        ("import fs from 'node:fs'; fs.open()", &["handler.ts:1", "fs.open is not supported", "has no files"]),
        ("export const one = 1;", &["exports no handler", "export default handler("]),
        ("\nthrow new Error('early')", &["top-level code", "Error: early", "handler.ts:2"]),
    ] {
        folder.write(&format!("{HOME}/handler.ts"), source);
        fails_plainly(&folder, parts).await;
    }
}

#[tokio::test]
async fn a_python_mistake_gets_a_plain_message() {
    let folder = project("python").await;
    for (source, parts) in [
        ("\ndef broken(:", &["SyntaxError", "\"handler.py\", line 2"][..]),
        ("one = 1", &["has 0 handlers", "@stepwell.handler"]),
        ("import absent", &["No module named 'absent'", "`dependencies` in pyproject.toml"]),
    ] {
        folder.write(&format!("{HOME}/handler.py"), source);
        fails_plainly(&folder, parts).await;
    }
    edit(&folder, "pyproject.toml", "dependencies = []", r#"dependencies = ["numpy"]"#);
    fails_plainly(&folder, &["numpy", "has native code", "run that code in a worker"]).await;
}

async fn fails_plainly(folder: &Folder, parts: &[&str]) {
    let ran = folder.run(&["build", HOME]).await;
    ran.fails_with(parts);
    assert!(!ran.stderr.contains("wasm backtrace"), "{}", ran.stderr);
}

#[tokio::test]
async fn dev_redeploys_on_save_outlives_a_failed_build_and_replays_at_every_wait() {
    let folder = project("c").await;
    let mut dev = folder.command(&["dev", HOME, "--json", "--listen", "127.0.0.1:0", "--name", "h"]).spawn().unwrap();
    let mut lines = BufReader::new(dev.stdout.take().unwrap()).lines();
    let mut news = async || serde_json::from_str::<Value>(&lines.next_line().await.unwrap().unwrap()).unwrap();
    let host = Api::at(news().await["url"].as_str().unwrap());
    let greeting = async || host.output(&host.start_handler("h", json!(null)).await).await;
    assert_eq!((news().await["version"].take(), greeting().await), (json!(1), json!("Hello, world!")));

    edit(&folder, "handler.c", "\"world\"", "moon");
    assert_eq!((news().await["code"].take(), greeting().await), (json!("command-failed"), json!("Hello, world!")));
    edit(&folder, "handler.c", "moon", "\"moon\"");
    assert_eq!((news().await["version"].take(), greeting().await), (json!(2), json!("Hello, moon!")));

    let cheat = r#"#include "stepwell.h"
        static stepwell_result mark(stepwell_attempt attempt, void *name) { *(char **)name = "b"; return stepwell_ok("0"); }
        stepwell_result stepwell_handler(const char *input) {
          char *name = "a";
          stepwell_step("mark", mark, &name, 0);
          return stepwell_sleep(name, 500, 0);
        }"#;
    folder.write(&format!("{HOME}/handler.c"), cheat);
    assert_eq!(news().await["version"], 3);
    assert_eq!(host.settled(&host.start_handler("h", json!(null)).await, "blocked").await["error"]["code"], "diverged");
}

#[tokio::test]
async fn dev_leaves_no_connection_to_its_database_behind_at_a_save() {
    let (folder, url) = (project("c").await, StoreKind::Postgres.new_database().await);
    let mut dev =
        folder.command(&["dev", HOME, "--json", "--listen", "127.0.0.1:0", "--database", &url]).spawn().unwrap();
    let mut lines = BufReader::new(dev.stdout.take().unwrap()).lines();
    let mut news = async || serde_json::from_str::<Value>(&lines.next_line().await.unwrap().unwrap()).unwrap();
    news().await;
    assert_eq!(news().await["version"], 1);
    edit(&folder, "handler.c", "Hello", "Hei");
    assert_eq!(news().await["version"], 2);
    let hosts = "SELECT DISTINCT application_name FROM pg_stat_activity
        WHERE datname = current_database() AND application_name LIKE 'stepwell %'";
    until("one host is connected", async || (query(&url, hosts).await.len() == 1).then_some(())).await;
}

#[tokio::test]
async fn a_restart_does_not_compile_again() {
    use std::os::unix::fs::MetadataExt;
    let folder = Folder::bare();
    folder.copy("probe-rust", "probe");
    let cached = || {
        let files = std::fs::read_dir(folder.data().join("cache")).unwrap();
        files.map(|file| file.unwrap().metadata().unwrap().ino()).collect::<Vec<_>>()
    };
    folder.run(&["run", "probe.wasm"]).await.ok();
    let first = cached();
    folder.run(&["run", "probe"]).await.ok();
    assert_eq!((first.len(), cached()), (2, first));
}

#[tokio::test]
async fn a_typescript_project_is_rebuilt_when_a_setting_that_shapes_it_changes() {
    let folder = project("typescript").await;
    let builds = async |flags: &[&str]| {
        let ran = folder.run(&[&["deploy", HOME], flags].concat()).await;
        assert_eq!(ran.code, Some(0), "{ran:?}");
        ran.stderr.contains("Building")
    };
    assert!(builds(&[]).await);
    for (from, to, is_rebuilt) in [
        ("[config]\n", "[config]\na = \"1\"\n", true),
        ("a = \"1\"", "a = \"2\"", false),
        ("cpu_ms = 30000", "cpu_ms = 20000", false),
        ("edition = 2", "edition = 1", true),
        ("edition = 1", "locales = [\"nb\"]", true),
    ] {
        edit(&folder, "handler.toml", from, to);
        assert_eq!(builds(&[]).await, is_rebuilt, "{to}");
    }
    assert!(!builds(&["--config", "a=3", "--edition", "1"]).await);
    assert!(builds(&["--edition", "2"]).await);

    let many_keys = String::from_iter((0..2000).map(|number| format!("{number:0100} = ''\n")));
    edit(&folder, "handler.toml", "[config]\n", &format!("[config]\n{many_keys}"));
    assert!(builds(&[]).await);

    edit(&folder, "handler.ts", "interface", "console.log(process.env.b);\ninterface");
    folder.run(&["deploy", HOME, "--config", "b=1"]).await.fails_with(&["process.env.b"]);
}

#[tokio::test]
async fn only_typescript_has_locales() {
    let folder = project("python").await;
    edit(&folder, "handler.toml", "edition = 2", "locales = []");
    folder.run(&["build", HOME]).await.fails_with(&["`locales` is only for TypeScript", "handler.toml"]);
}

#[tokio::test]
async fn builds_share_a_cache_that_an_interrupted_unpack_has_damaged() {
    let (first, second, cache) = (project("typescript").await, project("typescript").await, Folder::bare());
    let build = |folder: &Folder| folder.command(&["build", HOME]).env("XDG_CACHE_HOME", cache.path()).spawn().unwrap();
    let build_both = async || {
        for child in [build(&first), build(&second)] {
            Ran::of(child).await.ok();
        }
    };
    build_both().await;
    let find = |name: &str| {
        let mut files = ignore::Walk::new(cache.path()).flatten().map(ignore::DirEntry::into_path);
        files.find(|path| path.ends_with(name)).unwrap()
    };
    std::fs::File::options().write(true).open(find("prebuilt/engine.wasm")).unwrap().set_len(1000).unwrap();
    std::fs::remove_file(find("builder/bundle.mjs")).unwrap();
    for folder in [&first, &second] {
        edit(folder, "handler.ts", "Hello", "Hei");
    }
    build_both().await;
}

#[tokio::test]
async fn dev_runs_the_scenarios_when_the_handler_or_one_of_them_is_saved() {
    let folder = project("c").await;
    let mut dev = folder.command(&["dev", HOME, "--listen", "127.0.0.1:0"]).spawn().unwrap();
    let mut lines = BufReader::new(dev.stderr.take().unwrap()).lines();
    let mut verdict = async || loop {
        let line = lines.next_line().await.unwrap().unwrap();
        if line.contains("greets.json") {
            return line.split_whitespace().next().unwrap().to_owned();
        }
    };
    assert_eq!(verdict().await, "ok");
    edit(&folder, "handler.c", "Hello", "Hei");
    assert_eq!(verdict().await, "FAILED");
    edit(&folder, "scenarios/greets.json", "Hello", "Hei");
    assert_eq!(verdict().await, "ok");
    edit(&folder, "scenarios/greets.json", "expect", "expected");
    assert_eq!(verdict().await, "error:");
}

#[tokio::test]
async fn a_template_that_a_language_lacks_is_refused_before_anything_is_written() {
    let folder = Folder::bare();
    folder.run(&["new", "a", "--lang", "rust", "--template", "agent"]).await.fails_with(&["--lang typescript"]);
    assert!(!folder.path().join("a").exists());
}
