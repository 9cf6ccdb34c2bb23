//! `stepwell test`.

mod requests;
mod steps;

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

/// Runs the scenario on a probe that may call the shop and the default queue. `sales.csv` is beside the scenario.
async fn play_with_workers(edition: u32, scenario: &Value) -> Ran {
    let folder = Folder::new();
    folder.copy("probe-rust", "probe");
    folder.write("scenarios/s.json", scenario.to_string());
    folder.write("scenarios/sales.csv", "north,12\n");
    let flags = ["--allow-http", SHOP, "--allow-queue", "default", "--edition", &edition.to_string()];
    folder.run(&[&["test", "probe.wasm", "--scenario", "scenarios/s.json"], &flags[..]].concat()).await
}

fn task(name: &str, more: Value) -> Value {
    with(json!({"op": "call", "task": name}), more)
}

#[tokio::test]
async fn tasks_get_their_answers_in_turn_and_on_time_whatever_crashes() {
    let once = json!({"attempts": 1});
    let mut scenario = json!({
        "input": [
            task("charge", json!({})),
            all(json!([task("save", once.clone()), call("log", 0), task("save", once.clone())])),
            task("slow", json!({"attempts": 1, "heartbeat_ms": 10_000})),
            task("stuck", json!({"attempts": 1, "timeout_ms": 1000})),
            race(json!([task("unserved", once), {"op": "sleep", "ms": 86_400_000}])),
            task("refund", json!({})),
        ],
        "replies": [reply("log", "logged")],
        "tasks": {
            "charge": [{"error": "busy"}, {"error": {"code": "busy", "retry_after_ms": 5}}, {"result": "charged"}],
            "save": {"result": null},
            "slow": {"result": 1, "after": "1m"},
            "stuck": {"result": 1, "after": "2s"},
            "unserved": [],
            "refund": {"error": {"code": "declined", "message": "no", "retryable": false}},
        },
        "expect": {"output": [
            "charged", [null, "logged", null], 1, null, {"index": 1, "result": null}, {"error": "declined", "message": "no"},
        ]},
    });
    let shown = play_with_workers(2, &scenario).await.stdout;
    let output: Value = serde_json::from_str(shown.split_once("but it has").expect(&shown).1).unwrap();
    assert_eq!(output[3]["error"], "timeout");
    scenario["expect"]["output"][3] = output[3].clone();
    for (edition, orders) in [(1, "and 1 in another order"), (2, "and 5 in another order")] {
        assert_mentions(play_with_workers(edition, &scenario).await.ok(), &[orders]);
    }
}

#[tokio::test]
async fn an_order_of_answers_that_breaks_an_expectation_is_shown_in_both_editions() {
    for edition in [1, 2] {
        let mut scenario = json!({
            "input": [race(json!([task("air", json!({})), task("rail", json!({}))]))],
            "tasks": {"air": {"result": 120}, "rail": {"result": 90}},
            "expect": {"output": [{"index": 0, "result": 120}]},
        });
        let ran = play_with_workers(edition, &scenario).await;
        assert_fails(ran, &["but not in this order", r#"1. the task "rail" (operation 2)"#]);
        scenario["tasks"]["rail"]["after"] = json!("1s");
        play_with_workers(edition, &scenario).await.ok();
    }
}

#[tokio::test]
async fn blobs_are_given_by_name_and_compared_by_content() {
    let named = |name: &str| json!({"$blob": name});
    let scenario = json!({
        "blobs": {"sales": {"file": "sales.csv", "type": "text/csv"}, "report": {"text": "12"}},
        "input": [
            {"op": "put-blob", "blob": named("sales"), "type": "text/csv"},
            task("sum", json!({"input": "$last"})),
            {"op": "send-blob", "blob": "$last", "url": format!("{SHOP}/upload")},
            all(json!([{"op": "put-blob", "text": "12"}, call("a", 0), call("b", 0)])),
            wait("late"),
            {"op": "echo", "url": format!("{SHOP}/echo")},
            publish("done", json!([named("sales")])),
        ],
        "tasks": {"sum": {"result": named("report")}},
        "events": [{"after": "200d", "type": "late", "payload": named("report")}],
        "replies": [reply("*", "")],
        "expect": {
            "output": [named("sales"), named("report"), "", [named("report"), "", ""], {"payload": named("report")}, "", null],
            "messages": [{"topic": "done", "payload": [named("sales")]}],
        },
    });
    for edition in [1, 2] {
        play_with_workers(edition, &scenario).await.ok();
    }

    let mut other = json!({"blobs": {"a": {"text": "a"}}, "input": [{"op": "put-blob", "text": "b"}], "expect": {"output": [named("a")]}});
    let ran = play_with_workers(2, &other).await;
    other["expect"]["output"] = serde_json::from_str(ran.stdout.split_once("but it has").unwrap().1).unwrap();
    assert_fails(ran, &["sha256:ca978112", "sha256:3e23e816"]);
    play_with_workers(2, &other).await.ok();
}

#[tokio::test]
async fn a_mistake_in_tasks_or_blobs_is_named() {
    let calls = json!([task("save", json!({}))]);
    for (scenario, parts) in [
        (json!({"input": calls}), &[r#"no answer for the task "save""#, "add one to `tasks`"][..]),
        (
            json!({"input": calls, "tasks": {"save": [{"result": 1}, {"result": 2}]}}),
            &[r#"no call took answer 2 of the task "save""#],
        ),
        (json!({"input": calls, "tasks": {"save": []}}), &[r#"is waiting on "save""#]),
        (json!({"tasks": {"save": {}}}), &["either a `result` or an `error`"]),
        (json!({"tasks": {"save": {"output": 1}}}), &["unknown field `output`"]),
        (json!({"tasks": {"save": {"error": {"message": "no"}}}}), &["missing field `code`"]),
        (json!({"input": [{"$blob": "sales"}]}), &[r#"there is no blob "sales""#]),
        (json!({"blobs": {"a": {"file": "none.csv"}}}), &[r#"in the blob "a""#, "cannot read scenarios/none.csv"]),
        (json!({"blobs": {"a": {"type": "text/csv"}}}), &["either `text` or `file`"]),
        (json!({"blobs": {"a": {"text": "", "type": "csv"}}}), &["not a media type"]),
    ] {
        assert_fails(play_with_workers(2, &with(scenario, json!({"expect": {}}))).await, parts);
    }
}

#[tokio::test]
async fn a_throttle_has_no_limit_unless_the_scenario_gives_it_one() {
    let limited = |op: Value| with(op, json!({"throttle": "vendor"}));
    let second_or_sleep = |op: Value| json!([op, race(json!([op, {"op": "sleep", "ms": 1000}]))]);
    for (edition, op) in [(1, step(7)), (2, step(7)), (2, task("seven", json!({})))] {
        let mut scenario = json!({
            "input": second_or_sleep(limited(op.clone())),
            "tasks": if op["op"] == "call" { json!({"seven": {"result": 7}}) } else { json!({}) },
            "expect": {"output": [7, {"index": 0, "result": 7}]},
        });
        play_with_workers(edition, &scenario).await.ok();
        scenario["throttles"] = json!({"vendor": {"rate": "1/m"}});
        scenario["expect"]["output"][1] = json!({"index": 1, "result": null});
        play_with_workers(edition, &scenario).await.ok();
    }
    let steps = json!([limited(step(1)), limited(task("seven", json!({}))), limited(step(2))]);
    let mut scenario = json!({
        "input": [all(steps)],
        "tasks": {"seven": {"result": 7}},
        "throttles": {"vendor": {"concurrency": 1}},
        "expect": {"output": [[1, 7, 2]]},
    });
    play_with_workers(2, &scenario).await.ok();
    scenario["throttles"]["vednor"] = json!({"concurrency": 1});
    assert_fails(play_with_workers(2, &scenario).await, &[r#"no step or call named the throttle "vednor""#]);
    for edition in [1, 2] {
        let input = json!([limited(step(1)), limited(step(2)), {"op": "entropy"}]);
        let timed = json!({"input": input, "throttles": {"vendor": {"rate": "1/m"}}, "expect": {}});
        play_with_workers(edition, &timed).await.ok();
    }
    scenario["throttles"]["vendor"] = json!({"rate": "fast"});
    assert_mentions(play_with_workers(2, &scenario).await.stderr, &[r#""fast" is no rate"#]);
}

async fn play_webhooks(scenario: &Value) -> Ran {
    let folder = Folder::new();
    folder.write("scenario.json", scenario.to_string());
    folder.copy("probe-rust", "probe");
    folder.copy("probe-rust", "other");
    let flags = ["--edition", "2", "--webhook", "--allow-http", SHOP];
    folder.run(&[&["test", "probe.wasm", "--scenario", "scenario.json"][..], &flags].concat()).await
}

fn set_state(key: &str, value: impl Into<Value>) -> Value {
    json!({"op": "state", "key": key, "value": value.into()})
}

fn request(ops: Value, response: Value) -> Value {
    json!({"query": {"ops": ops.to_string()}, "response": response})
}

#[tokio::test]
async fn asks_get_their_replies_and_refusals_among_the_events_and_across_a_continue() {
    let listen = json!({"op": "on_ask", "type": "add", "ops": [step(1), set_state("items", 1), set_state("gone", 1)]});
    let second = json!([set_state("gone", Value::Null), {"op": "on_ask", "type": "add"}, wait("end")]);
    let scenario = json!({
        "input": [listen, wait("go"), {"op": "finish_asks"}, {"op": "continue", "ops": second}],
        "events": [{"after": "1h", "type": "go"}, {"after": "2h", "type": "end"}],
        "asks": [
            {"type": "add", "payload": 7, "reply": {"payload": 7, "count": 1, "results": [1, null, null]}},
            {"type": "add", "payload": {"refuse": "sold-out"}, "error": "sold-out"},
            {"after": "1h", "type": "add", "reply": {"payload": null, "count": 1, "results": []}},
            {"type": "add"},
            {"type": "unheard", "error": "run-ended"},
            {"after": "2h", "type": "add", "error": "run-ended"},
        ],
        "expect": {"state": {"items": 1}},
    });
    for edition in [1, 2] {
        assert_mentions(play_with_workers(edition, &scenario).await.ok(), &["reruns with a crash"]);
    }
}

#[tokio::test]
async fn an_ask_or_a_state_that_is_not_as_expected_is_named() {
    let refused = json!({"refuse": "no"});
    for (ask, state, parts) in [
        (
            json!({"type": "add", "reply": 2}),
            json!({"a": 1}),
            &[r#"ask 1 ("add"): expected the reply 2"#, "it got the reply {"][..],
        ),
        (json!({"type": "add", "error": "no"}), json!({"a": 1}), &["expected the error no"]),
        (
            json!({"type": "add", "payload": refused}),
            json!({"a": 1}),
            &["expected a reply", "got the error no: refused"],
        ),
        (json!({"type": "ad"}), json!({"a": 1}), &["was never answered"]),
        (json!({"type": "add"}), json!({}), &["expected the state {}", r#"has {"a":1}"#]),
        (json!({"type": "add", "reply": 1, "error": "no"}), json!({}), &["only one of `reply` and `error`"]),
    ] {
        let input = json!([set_state("a", 1), {"op": "on_ask", "type": "add"}, wait("end")]);
        let scenario = json!({"input": input, "asks": [ask], "expect": {"status": "waiting", "state": state}});
        assert_fails(play_with_workers(2, &scenario).await, parts);
    }
}

#[tokio::test]
async fn an_answer_or_a_state_that_depends_on_what_a_body_wrote_to_memory_is_caught() {
    let folder = Folder::new();
    folder.write("leaky/handler.toml", "name = \"leaky\"\nlanguage = \"typescript\"\nedition = 2\n");
    folder.write(
        "leaky/handler.ts",
        r#"import { handler } from "@stepwell/sdk";
        export default handler(async (ctx, setsState: boolean) => {
          let hasRun = false;
          await ctx.step("mark", () => { hasRun = true; });
          if (setsState) ctx.setState("ran", hasRun);
          ctx.onAsk("ran", () => setsState || hasRun);
          await ctx.waitForEvent("end");
        });"#,
    );
    for (name, input) in [("answer", false), ("state", true)] {
        let scenario =
            json!({"input": input, "asks": [{"type": "ran", "reply": true}], "expect": {"status": "waiting"}});
        folder.write(&format!("leaky/scenarios/{name}.json"), scenario.to_string());
    }
    let parts = [r#"answer 1 to "ran" is false, not true"#, r#"value 1 of the state's key "ran" is false, not true"#];
    assert_fails(folder.run(&["test", "leaky"]).await, &parts);
}

#[tokio::test]
async fn a_handler_starts_asks_and_reads_a_run_of_another_handler() {
    let listen = json!({"op": "on_ask", "type": "add", "ops": [step(1), set_state("items", 2)]});
    let start = json!({"handler": "probe", "input": [step(0), set_state("items", 1), listen, wait("end")]});
    let read = json!({"op": "get_state", "run": "cart"});
    let scenario = json!({
        "input": [
            {"op": "send", "run": "cart", "type": "hello", "start": start},
            // This one races with the other run's first turns.
            read,
            {"op": "ask", "run": "cart", "type": "add"},
            {"op": "link", "run": "cart"},
            read,
        ],
        "expect": {},
    });
    for edition in [1, 2] {
        play_with_workers(edition, &scenario).await.ok();
    }
}

#[tokio::test]
async fn webhooks_get_their_responses_and_reach_the_run_that_they_start() {
    let start = json!({"handler": "other", "input": [{"op": "on_ask", "type": "plan"}, wait("paid"), set_state("paid", true), wait("paid")]});
    let send = json!({"op": "send", "run": "billing", "type": "paid", "idempotency_key": "evt-1", "start": start});
    let reply = |value| json!({"op": "reply", "value": value});
    let fetch = json!({"op": "step", "url": format!("{SHOP}/look"), "value": 1});
    let delivery = request(json!([step(1), fetch, send, reply(json!({"status": 204}))]), json!({"status": 204}));
    let page = json!({"status": 200, "headers": {"Content-Type": "text/html", "set-cookie": "a=b"}, "body": "<p>Hi"});
    let echo = |request| json!({"status": 200, "body": {"request": request, "results": []}});
    let mut scenario = json!({
        "handlers": ["other.wasm"],
        "replies": [{"url": format!("{SHOP}/look"), "json": 1}],
        "webhooks": [
            delivery,
            with(delivery.clone(), json!({"after": "1h"})),
            request(json!([{"op": "get_state", "run": "billing"}]), json!({"status": 200, "contains": r#"[{"paid":true}]"#})),
            request(json!([{"op": "ask", "run": "billing", "type": "plan"}]), json!({"status": 200, "contains": r#""count":1"#})),
            request(json!([reply(page)]), json!({"status": 200, "headers": {"content-type": "text/html"}, "body": "<p>Hi"})),
            {"body": {"a": 1}, "response": echo(json!({
                "method": "POST", "headers": {"content-type": "application/json"}, "query": {}, "body": r#"{"a":1}"#,
            }))},
            {"method": "PUT", "headers": {"X-A": "b"}, "query": {"q": "a&b é"}, "body_base64": "/w==", "response": echo(json!({
                "method": "PUT", "headers": {"x-a": "b"}, "query": {"q": "a&b é"}, "body": null, "body_base64": "/w==",
            }))},
            request(json!([{"op": "sleep", "ms": 60_000}]), json!({"status": 504})),
        ],
        "run": "billing",
        "asks": [{"after": "2h", "type": "plan", "reply": {"payload": null, "count": 2, "results": []}}],
        "expect": {"status": "waiting", "state": {"paid": true}},
    });
    let passed = play_webhooks(&scenario).await.ok();
    assert!(!passed.contains(" 0 reruns"), "{passed}");
    scenario["webhooks"][4]["response"]["headers"]["set-cookie"] = "a=b".into();
    scenario["run"] = "biling".into();
    let parts = ["webhook 5: expected the header set-cookie", r#"no webhook started the run "biling""#];
    assert_fails(play_webhooks(&scenario).await, &parts);
}

#[tokio::test]
async fn a_webhook_s_step_is_retried_only_after_the_first_effect() {
    let flaky = json!({"op": "step", "fail": 1, "value": "second try"});
    let before =
        request(json!([flaky, publish("news", 1)]), json!({"status": 200, "contains": r#""results":[{"error""#}));
    let after =
        request(json!([publish("news", 1), flaky]), json!({"status": 200, "contains": r#"[null,"second try"]"#}));
    play_webhooks(&json!({"webhooks": [before, after]})).await.ok();

    let trapped = play_webhooks(&json!({"webhooks": [request(json!([{"op": "trap"}]), json!({"status": 200}))]})).await;
    assert_fails(trapped, &["webhook 1: expected the status 200", "it has 500", "was told to"]);
}

#[tokio::test]
async fn a_scenario_with_webhooks_is_refused_if_its_keys_do_not_fit() {
    let webhooks = json!([{"response": {"status": 200}}]);
    for (scenario, words) in [
        (json!({"webhooks": webhooks, "input": 1}), "leave out `input`"),
        (json!({"webhooks": webhooks, "expect": {}}), "give as `run`"),
        (json!({"run": "a", "expect": {}}), "without those, leave it out"),
        (json!({"input": []}), "missing field `expect`"),
        (json!({"webhooks": [{"headers": {"a b": "c"}, "response": {"status": 200}}]}), "in webhook 1"),
    ] {
        assert_fails(play_webhooks(&scenario).await, &[words]);
    }
    assert_fails(play("probe-rust", json!({"webhooks": webhooks})).await, &["`webhook = true`"]);
}

#[tokio::test]
async fn each_expectation_compares_numbers_by_value() {
    let listen = json!({"op": "on_ask", "type": "add"});
    let scenario = json!({
        "input": [listen, call("pay", 10), set_state("paid", 10), publish("paid", 10), wait("go")],
        "replies": [reply("pay", "")],
        "asks": [{"type": "add", "payload": 10, "reply": {"payload": 10.0, "count": 1.0, "results": []}}],
        "expect": {
            "status": "waiting",
            "state": {"paid": 10.0},
            "messages": [{"topic": "paid", "payload": 10.0}],
            "requests": [{"url": format!("{SHOP}/pay"), "json": 10.0}],
        },
    });
    play_in(2, "probe-rust", &scenario).await.ok();
    let priced = json!([{"op": "reply", "value": {"status": 200, "body": "[10]"}}]);
    play_webhooks(&json!({"webhooks": [request(priced, json!({"status": 200, "body": [10.0]}))]})).await.ok();
    let returning = |output: Value| json!({"input": [step(1000)], "expect": {"output": [output]}});
    play("probe-rust", returning(json!(1000.0))).await.ok();
    assert_fails(play("probe-rust", returning(json!(1000.5))).await, &["expected the output [1000.5]"]);
}
