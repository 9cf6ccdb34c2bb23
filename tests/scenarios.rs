//! `stepwell test`.

use crate::support::*;

const SHOP: &str = "https://shop.test";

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

/// Runs the scenario on a probe of that edition, which may call the shop.
async fn play_in(edition: u32, file: &str, scenario: &Value) -> Ran {
    let folder = Folder::new();
    folder.copy(file, "probe");
    folder.write("s.json", scenario.to_string());
    let edition = edition.to_string();
    folder.run(&["test", "probe.wasm", "--scenario", "s.json", "--allow-http", SHOP, "--edition", &edition]).await
}

/// A step that posts `value` to that path of the shop.
fn call(path: &str, value: impl Into<Value>) -> Value {
    json!({"op": "step", "name": path, "url": format!("{SHOP}/{path}"), "value": value.into()})
}

fn reply(path: &str, text: &str) -> Value {
    json!({"url": format!("{SHOP}/{path}"), "text": text})
}

fn chain(ops: &[Value]) -> Value {
    json!({"op": "repeat", "times": 1, "ops": ops})
}

#[tokio::test]
async fn an_order_of_replies_that_breaks_an_expectation_is_shown_and_a_delay_rules_it_out() {
    let mut scenario = json!({
        "input": [call("login", 0), {"op": "race", "ops": [call("air", 0), call("rail", 0)]}],
        "replies": [reply("login", "in"), reply("air", "120"), reply("rail", "90")],
        "expect": {"output": ["in", {"index": 0, "result": "120"}]},
    });
    let ran = play_in(2, "probe-rust", &scenario).await;
    assert_eq!(ran.stdout, play_in(2, "probe-rust", &scenario).await.stdout);
    let overtaking = r#"2. POST https://shop.test/rail, in the step "rail" (operation 3)"#;
    assert_fails(ran, &["but not in this order", overtaking, r#""index":1"#, "`after`"]);
    assert!(play_in(1, "probe-rust", &scenario).await.ok().trim_end().ends_with("reruns with a crash"));

    scenario["replies"][2]["after"] = json!("1s");
    play_in(2, "probe-rust", &scenario).await.ok();
    scenario["replies"][1]["after"] = json!("2s");
    scenario["expect"]["output"][1] = json!({"index": 1, "result": "90"});
    play_in(2, "probe-rust", &scenario).await.ok();
}

#[tokio::test]
async fn a_request_keeps_its_reply_in_every_order() {
    let chains = [1, 2].map(|item| chain(&[call("find", item), call("price", item)]));
    let replies = [("find", "a"), ("find", "b"), ("price", "1"), ("price", "2"), ("poll", "no"), ("poll", "yes")];
    let scenario = json!({
        "input": [{"op": "all", "ops": chains}, call("poll", 0), call("poll", 0)],
        "replies": replies.map(|(path, text)| reply(path, text)),
        "expect": {"output": [[["a", "1"], ["b", "2"]], "no", "yes"]},
    });
    assert_mentions(play_in(2, "probe-rust", &scenario).await.ok(), &["and 5 in another order"]);
}

#[tokio::test]
async fn an_order_that_could_fail_a_correct_handler_is_left_out_with_a_note() {
    let chains = ["a", "b"].map(|path| chain(&[call(path, 0), call("ticket", 0)]));
    let equal_requests = json!({
        "input": [{"op": "all", "ops": chains}],
        "replies": [reply("a", ""), reply("b", ""), reply("ticket", "1"), reply("ticket", "2")],
        "expect": {"output": [[["", "1"], ["", "2"]]]},
    });
    assert_mentions(play_in(2, "probe-rust", &equal_requests).await.ok(), &["equal requests get different replies"]);

    let mut drawing = json!({
        "input": [{"op": "all", "ops": [call("a", 0), call("b", 0)]}, {"op": "uuid"}],
        "replies": [reply("*", "")],
        "expect": {"output": null},
    });
    let shown = play_in(2, "probe-rust", &drawing).await.stdout;
    drawing["expect"]["output"] = serde_json::from_str(shown.split_once("but it has").unwrap().1).unwrap();
    assert_mentions(play_in(2, "probe-rust", &drawing).await.ok(), &["other random numbers"]);
}

#[tokio::test]
async fn a_crash_beside_running_bodies_fails_no_sound_handler() {
    let entropy = json!({"op": "entropy"});
    let drawn = json!({"op": "step", "do": entropy});
    let slow = |work_ms: u64| json!({"op": "step", "work_ms": work_ms, "do": entropy});
    let echo = json!({"op": "echo", "url": format!("{SHOP}/echo")});
    let hanging = with(call("hangs", 0), json!({"timeout_ms": 70, "attempts": 1}));
    let scenario = json!({
        "input": [
            {"op": "all", "ops": [chain(&[drawn.clone(), publish("a", 1)]), with(call("a", 0), json!({"do": entropy})), drawn]},
            {"op": "all", "ops": [slow(100), hanging, chain(&[slow(40), entropy.clone(), slow(40), publish("b", 2), slow(40)])]},
            {"op": "race", "ops": [with(call("hangs", 1), json!({"work_ms": 30})), chain(&[slow(20), slow(20)])]},
            echo,
        ],
        "replies": [with(reply("hangs", ""), json!({"after": "1h"})), reply("a", ""), reply("echo", "")],
        "expect": {},
    });
    for language in ["rust", "typescript", "python"] {
        assert_mentions(play_in(2, &format!("probe-{language}"), &scenario).await.ok(), &["ok "]);
    }
}

#[tokio::test]
async fn what_a_body_wrote_to_memory_is_caught_in_edition_2() {
    let returns = json!({"input": "returns-what-a-body-wrote", "expect": {"output": true}});
    assert_fails(play_in(2, "quirks-rust", &returns).await, &["the output is false, not true"]);
    let sends =
        json!({"input": "sends-what-a-body-wrote", "config": {"url": SHOP}, "replies": [reply("*", "")], "expect": {}});
    assert_fails(play_in(2, "quirks-rust", &sends).await, &[r#"had the header session as "none", not "open""#]);
}
