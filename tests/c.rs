//! The C header, through the raffle example.

use crate::support::*;

async fn raffle(host: &Inside) -> String {
    host.deploy("raffle", "raffle", json!({})).await;
    let id = host.start_handler("raffle", json!(null)).await;
    host.parked(&id, 1).await;
    id
}

parked_and_evicted! {
    async fn a_c_handler_waits_takes_logs_and_runs_a_step(host) {
        let (id, tickets) = (raffle(&host).await, [json!("ann"), json!({"name": "%s"}), json!(null)]);
        for ticket in &tickets {
            host.send(&id, "ticket", ticket.clone()).await;
        }
        host.send(&id, "draw", 0).await;
        let output = host.output(&id).await;
        let drawn = host.entry(&id, "step.completed", 1).await["result"].as_u64().unwrap();
        assert_eq!(output, json!({"winner": tickets[drawn as usize]}));
        assert_eq!(host.logs(&id).await, json!(["drawing from 3 tickets"]));
    }

    async fn a_c_handler_times_out_and_fails_its_run(host) {
        let id = raffle(&host).await;
        host.clock.advance(24 * 60 * 60 * 1000 + 1);
        assert_eq!(host.settled(&id, "failed").await["error"]["code"], "no-tickets");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_c_handler_calls_a_worker() {
    const HANDLER: &str = r#"
        #include "stepwell.h"
        stepwell_result stepwell_handler(const char *input) {
          return stepwell_call("double", input, "{\"queue\": \"sums\"}");
        }"#;
    let folder = Folder::new();
    folder.run(&["new", "hello", "--lang", "c"]).await.ok();
    folder.write("hello/handler.c", HANDLER);
    let host = folder.serve(&[]).await;
    folder.run(&["deploy", "hello", "--allow-queue", "sums", "--url", &host.url]).await.ok();
    let id = host.start_handler("hello", json!(21)).await;
    let task = host.post("/v1/queues/sums/claim?wait=60s", json!({})).await.expect(200)["items"][0].take();
    assert_eq!(json!([task["task"], task["input"]]), json!(["double", 21]));
    host.post(&format!("/v1/tasks/{}/complete", task["token"].as_str().unwrap()), json!({"result": 42})).await.has(204);
    assert_eq!(host.output(&id).await, 42);
}

/// The stand-in for wasi-sdk refuses the old name, as that does, and has the installed clang do the work.
#[tokio::test]
async fn a_toolchain_that_knows_only_the_target_s_new_name_builds() {
    const CLANG: &str = r#"#!/usr/bin/env bash
        [[ $1 == --target=wasm32-wasip1 ]] || exit 1
        echo "$2" >>"$(dirname "$0")/asked"
        for clang in $(compgen -c clang | grep -E '^clang(-[0-9]+)?$'); do
            for target in wasm32-wasip1 wasm32-wasi; do
                [[ -f $($clang --target=$target -print-libgcc-file-name) ]] || continue
                [[ -f $($clang --target=$target -print-file-name=libc.a) ]] && exec $clang --target=$target "${@:2}"
            done
        done"#;
    let folder = Folder::new();
    folder.write("sdk/bin/clang", CLANG);
    let sdk = folder.path().join("sdk");
    std::fs::set_permissions(sdk.join("bin/clang"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let mut path = std::env::var("PATH").unwrap();
    if let Ok(installed) = std::env::var("WASI_SDK_PATH") {
        path = format!("{installed}/bin:{path}");
    }
    let link = "ln -s $(command -v wasm-ld || ls /usr/lib/llvm-*/bin/wasm-ld | tail -1) sdk/bin";
    let linked =
        std::process::Command::new("sh").args(["-c", link]).env("PATH", &path).current_dir(folder.path()).status();
    assert!(linked.unwrap().success());
    folder.run(&["new", "hello", "--lang", "c"]).await.ok();
    Ran::of(folder.command(&["build", "hello"]).env("WASI_SDK_PATH", &sdk).env("PATH", &path).spawn().unwrap())
        .await
        .ok();
    assert_mentions(std::fs::read_to_string(sdk.join("bin/asked")).unwrap(), &["-mexec-model=reactor"]);
}
