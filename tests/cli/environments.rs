//! `[env.NAME]` in the manifest, `--env` and `--manifest`.

use sha2::{Digest, Sha256};

use super::*;

const MANIFEST: &str = r#"
name = "shop"
language = "rust"
edition = 2
memory_mib = 64
allow_http = ["http://127.0.0.1:7231"]
allow_queues = ["default"]

[config]
currency = "EUR"
ops = '[{"op": "step", "value": "local"}]'

[env.staging]
allow_http = ["https://staging.shop.test"]
config = { ops = '[{"op": "step", "value": "staging"}]', debug = "yes" }

[env.production]
allow_queues = []

[env.production.config]
ops = '[{"op": "step", "value": "production"}]'
"#;

/// The project has no source, so a command that tried to build it would fail.
fn with_manifest() -> Folder {
    let folder = with_probe();
    folder.write("shop/handler.toml", MANIFEST);
    folder
}

async fn prebuilt(folder: &Folder, command: &str, flags: &[&str]) -> Ran {
    folder.run(&[&[command, "probe.wasm", "--manifest", "shop/handler.toml"], flags].concat()).await
}

fn ops(value: &str) -> String {
    format!(r#"[{{"op": "step", "value": "{value}"}}]"#)
}

#[tokio::test]
async fn a_component_is_deployed_as_it_is_with_the_settings_of_one_environment() {
    let folder = with_manifest();
    let digest = hex::encode(Sha256::digest(std::fs::read(component("probe-rust")).unwrap()));
    let staging = prebuilt(&folder, "deploy", &["--json", "--env", "staging"]).await.json();
    let expected = json!({
        "component": digest, "edition": 2, "memory_mib": 64, "cpu_ms": 30_000,
        "config": {"currency": "EUR", "debug": "yes", "ops": ops("staging")},
        "allow_http": ["https://staging.shop.test"], "allow_queues": ["default"],
    });
    assert_eq!(json!([staging["handler"], staging["deployment"]]), json!(["shop", expected]));

    // Nothing of the previous version carries over.
    let production = prebuilt(&folder, "deploy", &["--json", "--env", "production"]).await;
    assert!(!production.stderr.contains("warning"), "{production:?}");
    let expected = json!({
        "component": digest, "edition": 2, "memory_mib": 64, "cpu_ms": 30_000,
        "config": {"currency": "EUR", "ops": ops("production")}, "allow_http": ["http://127.0.0.1:7231"],
    });
    assert_eq!(production.json()["deployment"], expected);

    let flags = ["--json", "--env", "staging", "--config", "debug=no", "--allow-http", "https://more.test"];
    let flagged = prebuilt(&folder, "deploy", &flags).await.json()["deployment"].take();
    assert_eq!(flagged["config"]["debug"], "no");
    assert_eq!(flagged["allow_http"], json!(["https://staging.shop.test", "https://more.test"]));

    let plain = prebuilt(&folder, "deploy", &["--json"]).await;
    assert_mentions(&plain.stderr, &["warning: no --env", r#""production", "staging""#]);
    assert_eq!(plain.json()["deployment"]["config"], json!({"currency": "EUR", "ops": ops("local")}));
}

#[tokio::test]
async fn run_test_and_upgrade_take_the_environment() {
    let folder = with_manifest();
    assert_eq!(prebuilt(&folder, "run", &["--env", "staging"]).await.json(), json!(["staging"]));

    folder.write("shop/scenarios/one.json", r#"{"input": null, "expect": {"output": ["production"]}}"#);
    assert_mentions(prebuilt(&folder, "test", &["--env", "production"]).await.ok(), &["ok ", "one.json"]);
    assert_eq!(prebuilt(&folder, "test", &["--env", "staging"]).await.code, Some(1));

    let waiting = |event: &str| format!("[env.{event}.config]\nops = '{}'\n", json!([wait(event)]));
    folder.write("shop/handler.toml", [MANIFEST, &waiting("same"), &waiting("other")].concat());
    let host = folder.serve(&[]).await;
    prebuilt(&folder, "run", &["--env", "same", "--id", "open", "--detach"]).await.ok();
    host.parked("open", 1).await;
    for (environment, summary) in [("same", "Would move 1 run"), ("other", "Would move 0 runs")] {
        assert_mentions(prebuilt(&folder, "upgrade", &["--dry-run", "--env", environment]).await.stdout, &[summary]);
    }
}

#[tokio::test]
async fn a_wrong_environment_is_refused_before_anything_is_built() {
    let folder = with_manifest();
    for command in ["deploy", "run", "dev"] {
        let ran = folder.run(&[command, "shop", "--env", "prod"]).await;
        ran.fails_with(&[r#"no environment "prod""#, r#"one of "production", "staging""#]);
    }
    // A pipeline's variable may be unset.
    prebuilt(&folder, "deploy", &["--env", ""]).await.fails_with(&[r#"no environment """#]);
    folder.run(&["deploy", "probe.wasm", "--env", "staging"]).await.fails_with(&["--manifest"]);
    folder.run(&["deploy", "shop", "--manifest", "shop/handler.toml"]).await.fails_with(&["already built"]);
    folder.run(&["run", "deployed", "--env", "staging"]).await.fails_with(&["need a project or a component"]);

    for (tables, problem) in [
        ("", "has no environments"),
        ("[env.staging]\nmemory_mib = 64", "unknown field `memory_mib`"),
        ("[env]\nAPI_URL = 'https://shop.test'", "go in [config]"),
        ("[env.other.config]\nNODE_ENV = 'test'", "every environment gets the same build"),
    ] {
        folder.write("shop/handler.toml", format!("name = 'shop'\nlanguage = 'typescript'\n{tables}"));
        prebuilt(&folder, "deploy", &["--env", "staging"]).await.fails_with(&[problem]);
    }
    assert_eq!(folder.run(&["handlers", "--json"]).await.json()["items"], json!([]));
}
