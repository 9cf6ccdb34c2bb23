//! A build keeps the layer with a project's packages. A handler must not be able to tell whether it did.

use std::process::Command;

use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

/// The source of each module of the package `parts`. It notes what it finds when it loads.
const PART: &str = "import builtins, os\nprint('loading', __name__)\nMODE = os.environ.get('MODE')\n\
                    vars(builtins).setdefault('ORDER', []).append(__name__)\n";

fn project() -> Folder {
    let folder = Folder::new();
    folder.write("flow/handler.toml", "name = 'flow'\nlanguage = 'python'");
    folder
}

/// Writes the entry, whose handler returns `value`.
fn edit(folder: &Folder, top_level: &str, value: &str) {
    let handler = format!("@stepwell.handler\nasync def main(ctx):\n    return {value}\n");
    folder.write("flow/handler.py", format!("import stepwell\n{top_level}\n{handler}"));
}

/// Makes a wheel of the package `parts`, and makes the project depend on it.
fn depend(folder: &Folder, version: &str) {
    let info = format!("parts-{version}.dist-info");
    let files = [
        ("first.py".into(), format!("{PART}VERSION = '{version}'")),
        ("second.py".into(), PART.into()),
        ("plugged.py".into(), "try:\n    from settings import NAME\nexcept ImportError:\n    NAME = None".into()),
        ("kit/__init__.py".into(), "tool = 'a name'".into()),
        ("kit/tool.py".into(), String::new()),
        (format!("{info}/METADATA"), format!("Metadata-Version: 2.1\nName: parts\nVersion: {version}\n")),
        (format!("{info}/WHEEL"), "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n".into()),
        (format!("{info}/RECORD"), String::new()),
    ];
    for (name, content) in files {
        folder.write(&format!("{version}/{name}"), content);
    }
    let wheel = folder.path().join(format!("parts-{version}-py3-none-any.whl"));
    let members = std::fs::read_dir(folder.path().join(version)).unwrap().map(|entry| entry.unwrap().path());
    assert!(
        Command::new("python3").args(["-m", "zipfile", "-c"]).arg(&wheel).args(members).status().unwrap().success()
    );
    let dependencies = json!([format!("parts @ file://{}", wheel.display())]);
    folder.write(
        "flow/pyproject.toml",
        format!("[project]\nname = 'flow'\nversion = '1'\ndependencies = {dependencies}"),
    );
}

/// Builds and runs the project. Returns its output, and all that the build and the run have printed.
async fn run(folder: &Folder) -> (Value, String) {
    let ran = folder.run(&["run", "flow"]).await;
    let printed = ran.stderr.clone();
    (ran.json(), printed)
}

async fn output(folder: &Folder, top_level: &str, value: &str) -> Value {
    edit(folder, top_level, value);
    run(folder).await.0
}

#[tokio::test]
async fn top_level_code_runs_once_a_build_and_packages_load_only_when_they_change() {
    let folder = project();
    let counts = async || {
        let (output, printed) = run(&folder).await;
        (output, printed.matches("the top level").count(), printed.matches("loading first").count())
    };
    depend(&folder, "1");
    edit(&folder, "import first\nprint('the top level')", "first.VERSION");
    assert_eq!(counts().await, (json!("1"), 1, 1));
    assert_eq!(counts().await, (json!("1"), 0, 0));

    // None of these statements can change how a package loads. The last is too new for some builders' Python.
    let harmless = "import dataclasses, logging, os\nLOG = logging.getLogger(os.environ.get('NAME'))\n\
                    @dataclasses.dataclass\nclass Cart:\n    def add(self):\n        LOG.info('added')\nCART = Cart()";
    edit(&folder, &format!("{harmless}\nimport first\nprint('the top level')\ntype Id = int"), "[first.VERSION]");
    assert_eq!(counts().await, (json!(["1"]), 1, 0));

    depend(&folder, "2");
    assert_eq!(counts().await, (json!(["2"]), 1, 1));

    folder.write("flow/.build/layers/packages.json", "{\"key\": [");
    edit(&folder, "import first", "first.VERSION");
    assert_eq!(counts().await, (json!("2"), 0, 1));
}

#[tokio::test]
async fn packages_load_in_the_source_s_order_and_see_the_project_s_modules() {
    let folder = project();
    depend(&folder, "1");
    assert_eq!(output(&folder, "import first, second", "ORDER").await, json!(["first", "second"]));
    let imports = "import second, first, plugged\nfrom kit import tool";
    let value = "[ORDER, plugged.NAME, tool]";
    assert_eq!(output(&folder, imports, value).await, json!([["second", "first"], null, "a name"]));
    folder.write("flow/settings.py", "NAME = 'ours'");
    folder.write("flow/first.py", "");
    assert_eq!(run(&folder).await.0, json!([["second"], "ours", "a name"]));
    for name in ["settings", "first"] {
        std::fs::remove_file(folder.path().join(format!("flow/{name}.py"))).unwrap();
    }
    assert_eq!(run(&folder).await.0, json!([["second", "first"], null, "a name"]));
}

#[tokio::test]
async fn a_package_sees_what_the_code_before_its_import_has_done() {
    let folder = project();
    depend(&folder, "1");
    let set = "os.environ['MODE'] = 'set'";
    folder.write("flow/helpers.py", format!("import os\ndef inner():\n    {set}\ndef outer():\n    return inner()"));
    folder.write("flow/modern.py", format!("import os\ntype Id = int\n{set}"));
    for code in [
        set,
        "MODE = os.environ.setdefault('MODE', 'set')",
        "from os import environ\nenviron |= {'MODE': 'set'}",
        "from helpers import outer as begin\nif begin():\n    pass",
        &format!("class Base:\n    def __init__(self):\n        {set}\nclass Own(Base):\n    pass\nOWN = Own()"),
        &format!("def marked(function):\n    {set}\n@marked\ndef unused():\n    pass"),
        "import modern",
    ] {
        let top_level = format!("import os, first\n{code}\nimport second");
        assert_eq!(output(&folder, &top_level, "[first.MODE, second.MODE]").await, json!([null, "set"]), "{code}");
    }
}

/// Each expected value is what release 1 gives.
#[tokio::test]
async fn the_project_s_modules_load_as_in_release_1() {
    let folder = project();
    let names = ["base64", "csv", "hashlib", "ipaddress", "tempfile", "shutil", "stat", "time"];
    for name in names.iter().chain(&["deep", "shallow"]) {
        folder.write(&format!("flow/{name}.py"), "import handler\nhandler.OWN.append(__name__)");
    }
    let late = "def one():\n    if OWN:\n        import deep\ndef two():\n    import shallow";
    let own = output(&folder, &format!("OWN = []\nimport {}\n{late}", names.join(", ")), "OWN").await;
    assert_eq!(own, json!([&names[..5], &["shallow", "deep"]].concat()));
}

#[tokio::test]
async fn a_seed_that_top_level_code_sets_does_not_reach_a_run() {
    let folder = project();
    let first =
        output(&folder, "import random\nrandom.seed(42)\nDRAWN = random.random()", "[DRAWN, random.random()]").await;
    let second = run(&folder).await.0;
    assert_eq!(first[0], 0.639_426_798_457_883_7);
    assert_ne!(first[1], second[1]);
}

#[tokio::test]
async fn two_handlers_share_one_engine() {
    let folder = Folder::bare();
    let mut digests = Vec::new();
    for name in ["one", "two"] {
        folder.write("flow/handler.toml", format!("name = '{name}'\nlanguage = 'python'"));
        assert_eq!(output(&folder, &format!("NAME = '{name}'"), "NAME").await, name);
        let component = std::fs::read(folder.path().join("flow/.build/handler.wasm")).unwrap();
        digests.push(hex::encode(Sha256::digest(component)));
    }
    let files = std::fs::read_dir(folder.data().join("cache")).unwrap();
    let names = files.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let engines = names.filter(|name| name.ends_with(".cwasm") && !digests.iter().any(|digest| name.contains(digest)));
    assert_eq!(engines.count(), 1);
}

#[tokio::test]
async fn a_fault_in_top_level_code_is_named_and_leaves_nothing_behind() {
    let folder = project();
    assert_eq!(output(&folder, "", "1").await, 1);
    for (code, parts) in [
        ("x = (", &["SyntaxError", "handler.py\", line 2"][..]),
        ("1 / 0", &["raised ZeroDivisionError", "handler.py\", line 2"]),
        ("import sys\nsys.exit()", &["raised SystemExit", "handler.py\", line 3"]),
        ("import os\nos.abort()", &["top-level code"]),
        ("def again():\n    again()\nagain()", &["raised RecursionError"]),
        ("stepwell.Context().info()", &["top-level code", "the host's `info`; do that in the handler"]),
        ("import os\nos.environ['KEY']", &["raised KeyError", "no environment variables", "{{secret:NAME}}"]),
        ("DATA = b'x' * (260 << 20)", &["the limit is 256 MiB"]),
    ] {
        edit(&folder, code, "2");
        let ran = folder.run(&["build", "flow"]).await;
        ran.fails_with(parts);
        for noise in ["panicked", "build.py", "stepwell_", "importlib", "wasm backtrace"] {
            assert!(!ran.stderr.contains(noise), "{ran:?}");
        }
    }
    assert_eq!(output(&folder, "", "3").await, 3);
}

#[tokio::test]
async fn from_edition_2_on_the_project_is_the_working_directory() {
    let folder = project();
    folder.write("flow/.env", "KEY=1");
    let top_level = "import os\nTEXT = open('.env').read() if os.path.exists('.env') else None";
    assert_eq!(output(&folder, top_level, "TEXT").await, Value::Null);
    folder.write("flow/handler.toml", "name = 'flow'\nlanguage = 'python'\nedition = 2");
    let (text, printed) = run(&folder).await;
    assert_eq!(text, "KEY=1");
    assert_mentions(json!(printed), &["has read .env", "every export"]);
}

#[tokio::test]
async fn a_mistake_in_a_step_s_call_names_its_remedy() {
    let folder = project();
    let bodies = "def late() -> 'Decimal': ...\ndef wrong() -> int:\n    return 'one'\n\
                  async def message(step):\n    try:\n        await step\n    \
                  except Exception as error:\n        return str(error)";
    let steps = "ctx.step('a', wrong, city=1), ctx.step('b', late), ctx.step('c', wrong)";
    let messages = output(&folder, bodies, &format!("[await message(step) for step in ({steps})]")).await;
    assert_mentions(&messages[0], &["`city` is not an option", "delay, backoff, timeout", "functools.partial"]);
    assert_mentions(&messages[1], &["Decimal", "TYPE_CHECKING"]);
    assert_mentions(&messages[2], &["does not fit its annotation", "fork the run"]);
}

#[tokio::test]
#[ignore = "it builds, stores and loads a component of 160 MiB"]
async fn a_snapshot_below_the_limit_runs() {
    assert_eq!(output(&project(), "DATA = b'x' * (140 << 20)", "DATA.count(b'x') >> 20").await, 140);
}

#[tokio::test]
async fn a_build_ends_when_its_command_is_killed() {
    let folder = project();
    edit(&folder, "import time\nprint('begun')\ntime.sleep(600)", "1");
    let mut build = folder.command(&["build", "flow"]).spawn().unwrap();
    let mut lines = BufReader::new(build.stderr.take().unwrap()).lines();
    while lines.next_line().await.unwrap().unwrap() != "begun" {}
    build.kill().await.unwrap();
    // The pipe closes when the builder and its child have both ended.
    let end = tokio::time::timeout(std::time::Duration::from_secs(300), lines.next_line()).await;
    assert_eq!(end.expect("the build went on").unwrap(), None);
    assert_eq!(output(&folder, "", "2").await, 2);
}
