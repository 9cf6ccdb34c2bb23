//! Runs each file of `cases/` in a step's body and in Node.js, whose results are the right ones.
//!
//! A file exports `cases`, functions that take the origin of `mock.mjs` and return JSON. Where Node.js cannot be the
//! judge, as for a refusal, the file's `expected` has the right result.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::*;

const HANDLER: &str = r#"
import { cases } from CASES;
export default handler(async (ctx, api) => {
  const results = {};
  for (const [name, code] of Object.entries(cases)) {
    const body = async () => JSON.stringify((await code(api)) ?? null, REPLACER);
    results[name] = await ctx.step(name, body, { attempts: 1 }).then(JSON.parse, (error) => `threw ${error.message} ${error.stack}`);
  }
  return results;
});"#;

const NODE: &str = r#"
const { cases, expected = {} } = await import(CASES);
const results = {};
for (const [name, code] of Object.entries(cases)) {
  results[name] = name in expected ? expected[name] : ((await code(process.argv[2])) ?? null);
}
(await import("node:fs")).writeFileSync("node.json", JSON.stringify(results, REPLACER));
process.exit();"#;

/// Rust's strings cannot hold half of a surrogate pair.
const REPLACER: &str = r#"(_, value) => value?.isWellFormed?.() === false ? escape(value) : value"#;

fn files() -> impl Iterator<Item = (String, PathBuf)> {
    let paths = std::fs::read_dir(root().join("tests/javascript/cases")).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "mjs")).map(|path| {
        let name = path.file_stem().unwrap().to_str().unwrap();
        (name.split('-').next().unwrap().to_owned(), path)
    })
}

async fn agrees_with_node(area: &str) {
    let mut mock = Command::new("node");
    mock.arg(root().join("tests/javascript/mock.mjs")).stdout(Stdio::piped()).kill_on_drop(true);
    let mut mock = mock.spawn().unwrap();
    let api = BufReader::new(mock.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();

    let mut differences = Vec::new();
    for (_, path) in files().filter(|(own, _)| own == area) {
        let cases = json!(path).to_string();
        let fill = |script: &str| script.replace("REPLACER", REPLACER).replace("CASES", &cases);
        let folder = project(2, &fill(HANDLER), "");
        folder.write("node.mjs", fill(NODE));
        let mut node = Command::new("node");
        node.args(["--no-warnings", "node.mjs", &api]).current_dir(folder.path());
        node.env("TZ", "UTC").env("LC_ALL", "en_US.UTF-8").stdout(Stdio::piped()).stderr(Stdio::piped());
        Ran::of(node.spawn().unwrap()).await.ok();
        let right: Value = serde_json::from_slice(&std::fs::read(folder.path().join("node.json")).unwrap()).unwrap();

        let found = output(&folder, &["--allow-http", &api, "--input", &json!(api).to_string()]).await;
        assert_ne!(right, json!({}), "{cases} has no cases");
        for (name, right) in right.as_object().unwrap().iter().filter(|&(name, right)| found[name] != *right) {
            differences.push(format!("{cases}: {name}\n  found {}\n  right {right}", found[name]));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

/// A file's area is its name up to the first hyphen.
macro_rules! areas {
    ($($area:ident),*) => {
        $(#[tokio::test]
        async fn $area() {
            agrees_with_node(stringify!($area)).await;
        })*

        #[test]
        fn each_file_has_an_area_and_each_area_a_file() {
            let found = BTreeSet::from_iter(files().map(|(area, _)| area));
            assert_eq!(found, BTreeSet::from([$(stringify!($area).to_owned()),*]));
        }
    };
}

areas!(compression, crypto, fetch, intl, language, node, web);
