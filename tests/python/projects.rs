//! Python projects as people have them. The cases in `projects/` call the builder's resolver directly, which is cheaper
//! than a build for each. The tests here follow a project all the way into a run.

use std::path::{Path, PathBuf};

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::support::*;

const BACKEND: &str = "[build-system]\nrequires = ['uv_build']\nbuild-backend = 'uv_build'\n";

fn manifest(name: &str, dependencies: &[&str]) -> String {
    format!("[project]\nname = '{name}'\nversion = '1.0'\ndependencies = {}\n", json!(dependencies))
}

/// Writes a project in the folder `flow`, whose handler returns `value`.
fn project(folder: &Folder, entry: &str, imports: &str, value: &str) {
    let settings = format!("name = 'flow'\nlanguage = 'python'\nedition = 2\nentry = '{entry}'");
    folder.write("flow/handler.toml", settings);
    let handler = format!("@stepwell.handler\nasync def main(ctx, input):\n    return {value}\n");
    folder.write(&format!("flow/{entry}"), format!("import stepwell\n{imports}\n{handler}"));
}

/// Runs files of `projects/` in the builder's own virtual environment, which a build installs.
async fn resolver_cases(modules: &[&str]) {
    let folder = Folder::new();
    project(&folder, "json.py", "", "None");
    folder.run(&["build", "flow"]).await.fails_with(&["call it handler.py"]);

    let builder = root().join("guest-sdk/python/builder");
    let pins = |folder: &Path| std::fs::read(folder.join("requirements.txt")).ok();
    let home = std::env::var_os("XDG_CACHE_HOME").map_or(std::env::home_dir().unwrap().join(".cache"), PathBuf::from);
    let cache = std::fs::read_dir(home.join("stepwell")).unwrap();
    let mut tools = cache.map(|entry| entry.unwrap().path()).filter(|tools| tools.join("installed").exists());
    let python = tools.find(|tools| pins(tools) == pins(&builder)).unwrap().join("venv/bin/python");
    let mut command = Command::new(python);
    command.args(["-B", "-m", "unittest"]).args(modules).env("PYTHONPATH", builder);
    let ran = command.current_dir(root().join("tests/python/projects")).output().await.unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
}

#[tokio::test]
async fn names_uv_projects_and_native_packages_are_resolved() {
    resolver_cases(&["test_naming", "test_uv", "test_native"]).await;
}

#[tokio::test]
#[ignore = "it resolves some forty projects, and builds packages from source"]
async fn other_tools_and_real_build_backends_are_honoured() {
    resolver_cases(&["test_other_tools", "test_real"]).await;
}

#[tokio::test]
async fn a_source_file_in_utf_16_is_named() {
    let folder = Folder::new();
    project(&folder, "handler.py", "import prices", "None");
    let utf_16: Vec<u8> = "\u{feff}PRICE = 5\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for name in ["prices.py", "handler.py"] {
        folder.write(&format!("flow/{name}"), utf_16.clone());
        folder.run(&["build", "flow"]).await.fails_with(&[name, "is in UTF-16; save it as UTF-8"]);
    }
}

#[tokio::test]
async fn the_hint_for_a_missing_module_names_the_file_that_the_project_uses() {
    let folder = Folder::new();
    project(&folder, "handler.py", "import absent", "None");
    folder.write("flow/requirements.txt", "");
    folder.run(&["build", "flow"]).await.fails_with(&["No module named 'absent'", "its package in requirements.txt"]);
}

#[tokio::test]
async fn a_webhook_handler_s_body_of_bytes_is_sent_as_it_is() {
    let folder = Folder::new();
    folder.write("flow/handler.toml", "name = 'flow'\nlanguage = 'python'\nedition = 2\nwebhook = true");
    let main = "async def main(ctx, request: stepwell.WebhookRequest):\n    return {'status': 200, 'body': request.body_bytes}";
    folder.write("flow/handler.py", format!("import stepwell\n@stepwell.handler\n{main}\n"));
    let host = folder.serve(&[]).await;
    folder.run(&["deploy", "flow"]).await.ok();
    let reply = host.call("POST", "/webhooks/flow", "some bytes").await;
    assert_eq!(
        (reply.headers["content-type"].to_str().unwrap(), &*reply.text),
        ("application/octet-stream", "some bytes")
    );
}

#[tokio::test]
async fn dev_follows_a_src_layout_its_path_dependency_and_its_workspace_s_lock() {
    let folder = Folder::new();
    let workspace =
        "[tool.uv]\nworkspace = { members = ['flow', 'shared'] }\nsources = { shared = { workspace = true } }";
    folder.write("pyproject.toml", workspace);
    let lock = |version: &str| {
        let source = |name, source| format!("[[package]]\nname = '{name}'\nversion = '{version}'\nsource = {source}\n");
        source("shared", "{ editable = 'shared' }") + &source("six", "{ registry = 'https://index.example' }")
    };
    folder.write("uv.lock", lock("1.15.0"));
    folder.write("shared/pyproject.toml", manifest("shared", &["six>=1.15"]) + BACKEND);
    folder.write("shared/src/shared/__init__.py", "RATE = 1");
    folder.write("flow/pyproject.toml", manifest("flow", &["shared"]));
    folder.write("flow/src/app/prices.py", "PRICE = 5");
    let imports = "import shared, six\nfrom importlib.resources import files\n\
                   from app.prices import PRICE\nfrom .prices import PRICE as SAME";
    let value = "[__name__, PRICE + SAME, shared.RATE, six.__version__, (files(shared) / 'new.txt').is_file()]";
    project(&folder, "src/app/flow.py", imports, value);

    let mut dev = folder.command(&["dev", "flow", "--json", "--listen", "127.0.0.1:0"]).spawn().unwrap();
    let mut lines = BufReader::new(dev.stdout.take().unwrap()).lines();
    let mut news = async || serde_json::from_str::<Value>(&lines.next_line().await.unwrap().unwrap()).unwrap();
    let host = Api::at(news().await["url"].as_str().unwrap());
    // The first build names more files to watch, and so may deploy the same code twice.
    let mut comes_to_give = async |wanted: Value| loop {
        let deployed = news().await;
        assert!(deployed["version"].is_number(), "{deployed}");
        if host.output(&host.start_handler("flow", json!(null)).await).await == wanted {
            break;
        }
    };
    let edits = async {
        comes_to_give(json!(["app.flow", 10, 1, "1.15.0", false])).await;
        folder.write("shared/src/shared/__init__.py", "RATE = 2");
        comes_to_give(json!(["app.flow", 10, 2, "1.15.0", false])).await;
        folder.write("shared/src/shared/new.txt", "");
        comes_to_give(json!(["app.flow", 10, 2, "1.15.0", true])).await;
        folder.write("uv.lock", lock("1.16.0"));
        comes_to_give(json!(["app.flow", 10, 2, "1.16.0", true])).await;
    };
    tokio::time::timeout(std::time::Duration::from_secs(600), edits).await.expect("an edit was not deployed");
}

#[tokio::test]
async fn a_build_is_not_reused_when_a_variable_names_another_index() {
    let folder = Folder::new();
    folder.write("flow/pyproject.toml", manifest("flow", &["six==1.16.0"]));
    project(&folder, "handler.py", "import six", "None");
    assert!(folder.command(&["build", "flow"]).output().await.unwrap().status.success());
    folder.write("flow/empty/README", "");
    let again = folder.command(&["build", "flow"]).env("UV_DEFAULT_INDEX", "./empty").output().await.unwrap();
    assert_mentions(String::from_utf8_lossy(&again.stderr), &["cannot be resolved", "six"]);
}

#[tokio::test]
async fn the_resolver_s_markers_are_those_that_the_guest_reports() {
    let folder = Folder::new();
    let markers = std::fs::read(root().join("guest-sdk/python/builder/resolving/guest.py")).unwrap();
    let markers = String::from_utf8(markers).unwrap().replace("import subprocess\n", "");
    folder.write("flow/guest.py", markers);
    folder.write("flow/requirements.txt", "packaging==26.4\nwebob==1.8.11\n");
    let imports = "import guest, packaging.markers, webob";
    let value = "[guest.MARKERS, packaging.markers.default_environment(), webob.Request.blank('/?a=1').GET['a']]";
    project(&folder, "handler.py", imports, value);
    let output = folder.run(&["run", "flow"]).await.json();
    assert_eq!((&output[0], &output[2]), (&output[1], &json!("1")));
}

#[tokio::test]
#[ignore = "it builds a component with seven large packages"]
async fn packages_whose_native_code_is_optional_work_without_it() {
    // Each of these versions has only native wheels, or none for the guest's Python.
    let uses = [
        ("markupsafe==3.0.3", "jinja2.Template('{{ a }}', autoescape=True).render(a='<')", json!("&lt;")),
        ("msgpack==1.1.2", "msgpack.unpackb(msgpack.packb([1, 'a']))", json!([1, "a"])),
        ("pyyaml==6.0.3", "yaml.safe_load('a: [1]')", json!({"a": [1]})),
        ("simplejson==3.18.4", "simplejson.loads('[1]')", json!([1])),
        ("sqlalchemy==1.4.54", "str(sqlalchemy.column('a') > 1)", json!("a > :a_1")),
        ("wrapt==1.14.1", "wrapt.ObjectProxy(1) + 1", json!(2)),
    ];
    let policy = std::fs::read_to_string(root().join("guest-sdk/python/builder/resolving/native.py")).unwrap();
    let names = uses.each_ref().map(|(pin, ..)| format!("{:?}", pin.split("==").next().unwrap()));
    assert_mentions(policy, &[&format!("\nOPTIONAL = {{{}}}", names.join(", "))]);

    let folder = Folder::new();
    let pins = Vec::from_iter(uses.iter().map(|(pin, ..)| *pin).chain(["jinja2==3.1.6"]));
    folder.write("flow/pyproject.toml", manifest("flow", &pins));
    let values = format!("[{}]", uses.each_ref().map(|(_, code, _)| *code).join(", "));
    project(&folder, "handler.py", "import jinja2, msgpack, simplejson, sqlalchemy, wrapt, yaml", &values);
    assert_eq!(folder.run(&["run", "flow"]).await.json(), json!(uses.map(|(.., value)| value)));
}
