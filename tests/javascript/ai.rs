//! What is particular to the adapter for the AI SDK. The cases are in `ai/`, and `tests/agents` has what holds in both
//! languages.

use super::packages::install;
use super::project;
use crate::support::*;

async fn all_cases_pass_with(packages: &str, version: &str) {
    let folder = project(2, r#"export { default } from "./handler.mjs";"#, "");
    std::os::unix::fs::symlink(root().join(packages).join("node_modules"), folder.path().join("node_modules")).unwrap();
    for file in std::fs::read_dir(root().join("tests/javascript/ai")).unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), folder.path().join("project").join(file.file_name())).unwrap();
    }
    let host = folder.serve(&["--max-parked", "0"]).await;
    folder.run(&["deploy", "project", "--url", &host.url]).await.ok();

    for (name, waits, output) in [
        ("cleanUpAfterCancel", 2, json!(["cancelled", "undone", "undone"])),
        ("catchCancel", 1, json!(["cancelled", "[1]"])),
    ] {
        let id = host.start_handler("project", json!(name)).await;
        until("the tools wait", async || {
            (host.run(&id).await["waiting_on"][waits - 1]["type"] == "never").then_some(())
        })
        .await;
        host.order(&id, "cancel", json!({})).await;
        assert_eq!(host.settled(&id, "cancelled").await["output"], output);
    }

    let id = host.start_handler("project", json!("runCases")).await;
    let wait = until("the cases have run", async || {
        let run = host.run(&id).await;
        assert!(run["error"].is_null(), "{run}");
        host.list("/v1/inbox").await.pop()
    })
    .await;
    assert_eq!(wait["prompt"], json!([]));
    host.send(&id, "replay", Value::Null).await;
    let output = host.output(&id).await;
    assert_eq!(output["faults"], json!([]));
    assert!(output["version"].as_str().unwrap().starts_with(version), "{output}");
}

#[tokio::test]
async fn the_adapter_works_with_version_7() {
    // scripts/build-handlers has installed this handler's packages.
    all_cases_pass_with("tests/handlers/typescript/agent", "7.").await;
}

#[tokio::test]
async fn the_adapter_works_with_version_6() {
    let vendors = "tests/javascript/packages/vendors";
    install(root().join(vendors)).await;
    all_cases_pass_with(vendors, "6.").await;
}

#[tokio::test]
async fn the_build_says_that_the_adapter_needs_edition_2_and_the_package() {
    let source = r#"import { durable } from "@stepwell/sdk/ai"; export default handler(() => durable.name);"#;
    project(1, source, "").run(&["build", "project"]).await.fails_with(&["@stepwell/sdk/ai needs edition 2"]);
    let without_package = project(2, source, "").run(&["build", "project"]).await;
    without_package.fails_with(&[r#"Could not resolve "ai""#, "package.json", "handler.ts:2"]);
}

#[tokio::test]
async fn a_component_that_is_deployed_in_edition_1_calls_no_model() {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    folder.copy("test-agent-typescript", "agent");
    let input = json!({"api": mock.origin, "question": "Hi"}).to_string();
    let ran = folder.run(&["run", "agent.wasm", "--allow-http", &mock.origin, "--input", &input]).await;
    assert_mentions(&ran.stderr, &["@stepwell/sdk/ai needs edition 2"]);
    assert_eq!(mock.count(), 0);
}
