//! Real packages from npm, in a step's body and against mocks, beside Node.js. `docs/typescript-packages.md` has the
//! table that says which packages are tested, and what each must do.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::support::*;

/// The folders of `packages/` that have a lock file, and a file of cases for each package.
const VENDORS: &str = "vendors";
const SURVEY: &str = "survey";

/// Packages that only serve another package's cases.
const PROVIDERS: [&str; 1] = ["@ai-sdk/openai"];

fn path(name: &str) -> PathBuf {
    root().join("tests/javascript/packages").join(name)
}

struct Row {
    package: String,
    version: String,
    /// What the failure must name, for a package that is refused.
    refusal: Option<String>,
}

fn table() -> Vec<Row> {
    let page = std::fs::read_to_string(root().join("docs/typescript-packages.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with("| Package |")).skip(2);
    let row = |line: &str| {
        let [package, version, result, _] = line.split('|').map(str::trim).collect::<Vec<_>>()[1..5] else { panic!() };
        let refusal = (result != "Works").then(|| result.strip_prefix("Refused: ").expect(line).replace('`', ""));
        Row { package: package.replace('`', ""), version: version.into(), refusal }
    };
    rows.take_while(|line| line.starts_with('|')).map(row).collect()
}

/// Returns the name and the version of each package that has cases in the folder.
fn packages_of(set: &str) -> BTreeSet<(String, String)> {
    let manifest: Value = serde_json::from_slice(&std::fs::read(path(set).join("package.json")).unwrap()).unwrap();
    let all = manifest["dependencies"].as_object().unwrap().iter();
    let tested = all.filter(|(name, _)| !PROVIDERS.contains(&name.as_str()));
    tested.map(|(name, version)| (name.clone(), version.as_str().unwrap().into())).collect()
}

fn cases_of(set: &str, package: &str) -> PathBuf {
    path(set).join(format!("{}.mjs", package.trim_start_matches('@').replace('/', "-")))
}

/// Installs a folder's locked packages, unless an earlier run has installed the same ones.
pub async fn install(folder: PathBuf) {
    static INSTALLING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _installing = INSTALLING.lock().await;
    let (lock, stamp) = (std::fs::read(folder.join("package-lock.json")).unwrap(), folder.join("node_modules/.tested"));
    if std::fs::read(&stamp).is_ok_and(|installed| installed == lock) {
        return;
    }
    let mut npm = Command::new("npm");
    npm.args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"]).current_dir(&folder);
    Ran::of(npm.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()).await.ok();
    std::fs::write(stamp, lock).unwrap();
}

/// Starts a script with an empty environment, so that no key, proxy or address of this machine reaches a vendor's SDK.
fn node(script: &str, arguments: &[&str]) -> Child {
    let mut node = Command::new("node");
    node.arg(path(script)).args(arguments).env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("TZ", "UTC");
    node.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap()
}

/// Returns how the package differs from its row of the table.
async fn differences(set: &str, package: &str) -> Vec<String> {
    install(path(set)).await;
    let mut mock = node("mock.mjs", &[]);
    let api = BufReader::new(mock.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    let file = cases_of(set, package);
    let file = file.to_str().unwrap();
    let folder = Folder::new();
    folder.write("handler.toml", "name = 'cases'\nlanguage = 'typescript'\nedition = 2\n");
    folder.write("handler.ts", std::fs::read_to_string(path("handler.ts.in")).unwrap().replace("{{file}}", file));
    let ran = folder.run(&["run", ".", "--allow-http", &api, "--input", &json!(api).to_string()]).await;

    let row = table().into_iter().find(|row| row.package == package).unwrap();
    if let Some(name) = row.refusal {
        let refusal = format!("{name} is not supported in a Stepwell handler");
        let is_named = ran.stdout.contains(&refusal) || (ran.code != Some(0) && ran.stderr.contains(&refusal));
        return Vec::from_iter((!is_named).then(|| format!("{package} does not fail by naming {name}: {ran:?}")));
    }
    if ran.code != Some(0) {
        return vec![format!("{package}: {}", ran.stderr)];
    }
    let printed = Ran::of(node("oracle.mjs", &[file, &api])).await.ok();
    let wanted: serde_json::Map<_, _> =
        serde_json::from_str(printed.lines().find_map(|line| line.strip_prefix("results ")).unwrap()).unwrap();
    assert!(!wanted.is_empty(), "{package} has no cases");
    let found = ran.json();
    let wrong = wanted.iter().filter(|&(name, value)| found[name] != *value);
    wrong.map(|(name, value)| format!("{package}, {name}: {}, not {value}", found[name])).collect()
}

async fn all_are_as_the_table_says(set: &str) {
    let mut wrong = Vec::new();
    for (package, _) in packages_of(set) {
        wrong.extend(differences(set, &package).await);
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
async fn the_vendors_sdks_work_with_streaming_and_default_settings() {
    all_are_as_the_table_says(VENDORS).await;
}

#[tokio::test]
#[ignore = "scripts/test-long runs this test, which installs and builds 28 packages"]
async fn the_surveyed_packages_work_or_fail_by_name() {
    all_are_as_the_table_says(SURVEY).await;
}

#[test]
fn the_table_has_exactly_the_packages_and_versions_that_are_tested() {
    let listed: BTreeSet<_> = table().into_iter().map(|row| (row.package, row.version)).collect();
    assert_eq!(listed, &packages_of(VENDORS) | &packages_of(SURVEY));
}

#[tokio::test]
async fn a_vendor_s_status_decides_the_attempts_in_edition_2_only() {
    install(path(VENDORS)).await;
    let (folder, mock) = (Folder::new(), Mock::new().await);
    std::os::unix::fs::symlink(path(VENDORS).join("node_modules"), folder.path().join("node_modules")).unwrap();
    folder.write("handler.toml", "name = 'pay'\nlanguage = 'typescript'\n");
    let source = r#"import { handler } from "@stepwell/sdk";
        import Stripe from "stripe";
        const pay = (port) =>
          new Stripe("key", { host: "127.0.0.1", port, protocol: "http", maxNetworkRetries: 0 }).charges.create({});
        export default handler((ctx, port) =>
          ctx.step("pay", () => pay(port), { delay: 1 }).catch(({ code, details }) => [code, details?.status]));"#;
    folder.write("handler.ts", source);
    let declined = (402, r#"{"error": {"code": "card_declined", "message": "Your card was declined."}}"#);
    let down = (503, r#"{"error": {"message": "Down."}}"#);
    let port = mock.port.to_string();
    for (edition, replies, output) in [
        ("2", &[declined][..], json!(["card_declined", 402])),
        ("2", &[down, down, (200, r#"{"id": "ch_1"}"#)], json!({"id": "ch_1"})),
        ("1", &[declined; 5], json!(["error", null])),
    ] {
        let before = mock.count();
        mock.script(replies);
        let ran = folder.run(&["run", ".", "--edition", edition, "--allow-http", &mock.origin, "--input", &port]).await;
        assert_eq!((ran.json(), mock.count() - before), (output, replies.len()));
    }
    let denied = folder.run(&["run", ".", "--edition", "2", "--input", &port]).await;
    assert_eq!(denied.json(), json!(["http-denied", null]));
}

#[tokio::test]
async fn a_vendor_s_call_that_loses_a_race_stops_with_its_attempt_s_signal() {
    install(path(VENDORS)).await;
    let (folder, mock) = (Folder::new(), Mock::new().await);
    std::os::unix::fs::symlink(path(VENDORS).join("node_modules"), folder.path().join("node_modules")).unwrap();
    folder.write("handler.toml", "name = 'ask'\nlanguage = 'typescript'\nedition = 2\n");
    // The mock answers the winner only when it has seen the loser's request too.
    let source = r#"import { handler } from "@stepwell/sdk";
        import OpenAI from "openai";
        export default handler(async (ctx, baseURL) => {
          const client = new OpenAI({ apiKey: "key", baseURL });
          const ask = ({ signal }) => client.post("/silent", { signal }).catch((error) =>
            console.log("stopped:", error instanceof OpenAI.APIUserAbortError, signal.reason.code));
          const { index } = await ctx.race([ctx.step("ask", ask), ctx.step("win", () => client.post("/together/2"))]);
          return ctx.step("next", () => index);
        });"#;
    folder.write("handler.ts", source);
    let ran = folder.run(&["run", ".", "--allow-http", &mock.origin, "--input", &json!(mock.origin).to_string()]).await;
    assert_mentions(&ran.stderr, &["stopped: true abandoned"]);
    assert_eq!((ran.json(), mock.count()), (json!(1), 2));
}

#[tokio::test]
async fn a_vendor_s_code_never_passes_for_one_of_stepwell_s() {
    let page = std::fs::read_to_string(root().join("docs/errors.md")).unwrap();
    let first_cells = page.lines().filter_map(|row| row.strip_prefix("| `")?.split(" |").next());
    let codes = first_cells.flat_map(|cell| cell.split('`').step_by(2)).filter(|code| !code.is_empty());
    let mut cases =
        Vec::from_iter(codes.filter(|&code| code != "http-STATUS").map(|code| {
            (json!({"status": 409, "code": code}), json!(["http-409", {"status": 409, "code": code}, false]))
        }));
    assert!(cases.len() > 50);
    let in_use = "idempotency_key_in_use";
    cases.extend([
        (json!({"status": 409, "code": "http-503"}), json!(["http-409", {"status": 409}, false])),
        (json!({"status": 408, "code": "a b"}), json!(["http-408", {"status": 408, "code": "a b"}, true])),
        (json!({"cause": {"statusCode": 410, "code": 7}}), json!(["7", {"status": 410, "code": "7"}, false])),
        (json!({"status": 409, "isRetryable": true}), json!(["http-409", {"status": 409}, true])),
        (json!({"status": 400, "$retryable": {}}), json!(["http-400", {"status": 400}, true])),
        (json!({"status": 409, "headers": {"x-should-retry": "true"}}), json!(["http-409", {"status": 409}, true])),
        (json!({"status": 409, "headers": {"x-should-retry": "false"}}), json!(["http-409", {"status": 409}, false])),
        (json!({"status": 409, "code": in_use}), json!([in_use, {"status": 409, "code": in_use}, true])),
        (json!({"code": "ECONNRESET", "response": {"status": 404}}), json!(["error", null, true])),
        (json!({"status": 404, "throws": "headers"}), json!(["error", null, true])),
        (json!({"status": 200, "code": "odd"}), json!(["error", null, true])),
        (json!({"status": "failed", "code": "ENOENT"}), json!(["error", null, true])),
    ]);
    let folder = Folder::new();
    folder.write("handler.toml", "name = 'codes'\nlanguage = 'typescript'\nedition = 2\n");
    let source = r#"import { handler } from "@stepwell/sdk";
        const make = (fields) =>
          Object.defineProperty(Object.assign(new Error("no"), fields), fields.throws, { get() { throw 1; } });
        export default handler((ctx, errors) => Promise.all(errors.map((error) =>
          ctx.step("fail", () => Promise.reject(make(error)), { attempts: 1 })
            .catch(({ code, details, retryable }) => [code, details, retryable]))));"#;
    folder.write("handler.ts", source);
    let (errors, failures): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    assert_eq!(folder.run(&["run", ".", "--input", &json!(errors).to_string()]).await.json(), json!(failures));
}

#[tokio::test]
#[ignore = "scripts/test-long runs this test, which needs the survey's packages"]
async fn a_body_s_ids_do_not_change_those_of_handler_code() {
    install(path(SURVEY)).await;
    let folder = Folder::new();
    std::os::unix::fs::symlink(path(SURVEY).join("node_modules"), folder.path().join("node_modules")).unwrap();
    folder.write("handler.toml", "name = 'ids'\nlanguage = 'typescript'\nedition = 2\n");
    // The sleep is named after the ids, so a replay that made other ones would diverge.
    let source = r#"import { handler } from "@stepwell/sdk";
        import { nanoid } from "nanoid";
        import { v4 } from "uuid";
        const ids = () => nanoid() + v4();
        export default handler(async (ctx) => {
          const [first, second, third] = [ids(), await ctx.step("ids", ids), ids()];
          await ctx.sleep(third, 200);
          return new Set([first, second, third]).size;
        });"#;
    folder.write("handler.ts", source);
    let host = folder.serve(&["--max-parked", "0"]).await;
    assert_eq!(folder.run(&["run", ".", "--url", &host.url]).await.json(), 3);
}
