//! `stepwell test`.

use crate::support::*;

async fn play(file: &str, scenario: Value) -> Ran {
    let folder = Folder::new();
    folder.write("project/handler.json", scenario.to_string());
    folder.copy(file, "probe");
    folder.run(&["test", "probe.wasm", "--scenario", "project/handler.json"]).await
}

#[track_caller]
fn assert_fails(ran: Ran, parts: &[&str]) {
    assert_eq!(ran.code, Some(1), "{ran:?}");
    assert_mentions(ran.stdout + &ran.stderr, parts);
}

#[tokio::test]
async fn each_example_passes_its_scenarios() {
    for example in std::fs::read_dir(root().join("examples")).unwrap().map(|entry| entry.unwrap().path()) {
        if example.join("handler.toml").exists() {
            let folder = Folder::new();
            let mut command = folder.command(&["test", example.to_str().unwrap()]);
            command.env("CARGO_TARGET_DIR", std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("projects"));
            assert_mentions(Ran::of(command.spawn().unwrap()).await.ok(), &["ok ", "reruns with a crash"]);
        }
    }
}

#[tokio::test]
async fn a_sound_handler_passes_in_each_language_whatever_it_draws_and_however_long_it_waits() {
    let (week, entropy) = (7 * 24 * 60 * 60 * 1000, json!({"op": "entropy"}));
    let drawn = json!({"op": "step", "do": entropy, "attempts": 1});
    let second = json!([
        {"op": "all", "ops": [drawn, drawn]}, timed_wait("late", week), wait("go"), entropy, {"op": "hook", "type": "h"},
        child("child", "kid", json!([drawn, {"op": "send", "run": "test", "type": "hi", "payload": 1}])), wait("hi"),
        publish("news", 1),
    ]);
    let scenario = json!({
        "input": [drawn, {"op": "continue", "ops": second}],
        "events": [{"after": "8d", "type": "go"}],
        "expect": {"messages": [{"topic": "news", "payload": 1}]},
    });
    for language in ["rust", "typescript", "python"] {
        assert_mentions(play(&format!("probe-{language}"), scenario.clone()).await.ok(), &["ok "]);
    }
}

#[tokio::test]
async fn what_a_body_wrote_to_memory_is_caught_wherever_it_shows() {
    let diverges = json!({"input": "reads-what-a-body-wrote", "events": [{"type": "go"}], "expect": {}});
    assert_fails(play("quirks-rust", diverges).await, &["with a crash after entry 4", "diverged"]);
    let returns = json!({"input": "returns-what-a-body-wrote", "expect": {"output": true}});
    assert_fails(play("quirks-rust", returns).await, &["entry 3 (step.completed)", "the output is false, not true"]);

    let folder = Folder::new();
    folder.copy("quirks-rust", "quirks");
    let sends = json!({"input": "sends-what-a-body-wrote", "config": {"url": "https://shop.test/"}, "replies": [{"url": "https://shop.test/*"}], "expect": {}});
    folder.write("sends.json", sends.to_string());
    let ran =
        folder.run(&["test", "quirks.wasm", "--scenario", "sends.json", "--allow-http", "https://shop.test"]).await;
    assert_fails(ran, &[r#"GET https://shop.test/ had the header session as "none", not "open""#]);
}

#[tokio::test]
async fn an_unmet_expectation_is_named() {
    for (scenario, parts) in [
        (json!({"input": [step(1)], "expect": {"output": [2]}}), &["expected the output [2]", "has [1]"][..]),
        (json!({"input": [], "expect": {"output": null}}), &["expected the output null"]),
        (
            json!({"input": [{"op": "print", "text": "hm"}, wait("go")], "expect": {}}),
            &["is waiting on \"wait\"", "log: hm"],
        ),
        (json!({"input": [{"op": "fail"}], "expect": {"error": "other"}}), &["failed with other"]),
        (json!({"input": [], "events": [{"type": "go"}], "expect": {}}), &["event 1 came after"]),
        (json!({"input": [], "replies": [{"url": "https://a.test/"}], "expect": {}}), &["no request took reply 1"]),
        (json!({"input": [{"op": "repeat", "times": 9999, "ops": [step(1)]}], "expect": {}}), &["5000 entries"]),
        (json!({"input": [], "expected": {}}), &["not a valid scenario", "unknown field `expected`"]),
        (json!({"events": [{"type": "go", "after": "soon"}], "expect": {}}), &["\"soon\" is no time"]),
        (json!({"replies": [{"url": "u", "json": null, "text": ""}], "expect": {}}), &["only one of"]),
    ] {
        assert_fails(play("probe-rust", scenario).await, parts);
    }
    assert_fails(Folder::bare().run(&["test"]).await, &["there is no", "scenarios"]);
}

#[tokio::test]
async fn equal_requests_of_one_wave_may_get_different_replies() {
    let (folder, ticket) = (Folder::new(), json!({"op": "step", "do": {"op": "fetch", "url": "https://shop.test/"}}));
    let replies = ["1", "2"].map(|text| json!({"url": "https://shop.test/", "text": text}));
    folder.copy("probe-rust", "probe");
    folder.write("s.json", json!({"input": [{"op": "all", "ops": [ticket, ticket]}], "replies": replies, "expect": {"output": [["1", "2"]]}}).to_string());
    folder.run(&["test", "probe.wasm", "--scenario", "s.json", "--allow-http", "https://shop.test"]).await.ok();
}
