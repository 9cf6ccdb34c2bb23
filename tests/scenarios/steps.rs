//! A scenario's `steps`, whose bodies do not run.

use super::*;

/// A step whose body would fail it, and make a request that has no reply.
fn stubbed(name: &str, more: Value) -> Value {
    with(call(name, 0), more)
}

#[tokio::test]
async fn a_step_gets_its_answers_in_turn_beside_real_bodies_in_each_language_and_edition() {
    let plain = |name| stubbed(name, json!({}));
    let scenario = json!({
        "input": [
            plain("charge"),
            all(json!([plain("slow"), call("real", 1), plain("quick"), with(step(2), json!({"work_ms": 3000}))])),
            plain("refund"),
            child("child", "kid", json!([plain("quick")])),
        ],
        "steps": {
            "charge": [{"error": "busy"}, {"error": {"code": "busy", "retry_after_ms": 5000}}, {"result": "charged"}],
            "slow": {"result": 1, "after": "2s"},
            "quick": {"result": null},
            "refund": {"error": {"code": "declined", "message": "no", "retryable": false}},
        },
        "replies": [reply("real", "made")],
        "expect": {
            "output": ["charged", [1, "made", null, 2], {"error": "declined", "message": "no"}, [null]],
            "requests": [{"url": format!("{SHOP}/real")}],
        },
    });
    for (edition, language) in [(1, "rust"), (2, "rust"), (2, "typescript"), (2, "python")] {
        assert_mentions(play_in(edition, &format!("probe-{language}"), &scenario).await.ok(), &["reruns with a crash"]);
    }
}

#[tokio::test]
async fn a_late_answer_loses_a_race_times_out_and_is_interrupted_as_a_body_would() {
    let late = |more| stubbed("late", with(json!({"attempts": 1}), more));
    let scenario = json!({
        "input": [
            race(json!([late(json!({})), {"op": "sleep", "ms": 1000}])),
            late(json!({"timeout_ms": 5000})),
            late(json!({"interrupt_on": "stop"})),
            late(json!({})),
        ],
        "steps": {"late": {"result": "at last", "after": "1m"}},
        "events": [{"after": "30s", "type": "stop"}],
        "expect": {"output": []},
    });
    let ran = play_in(2, "probe-rust", &scenario).await.stdout;
    let output: Value = serde_json::from_str(ran.split_once("but it has ").expect(&ran).1).unwrap();
    assert_eq!(errors(&output), json!([null, "timeout", "interrupted", null]));
    assert_eq!(json!([output[0]["index"], output[3]]), json!([1, "at last"]));
    play_in(2, "probe-rust", &with(scenario.clone(), json!({"expect": {"output": output}}))).await.ok();

    let wave =
        json!({"input": [late(json!({"timeout_ms": 5000}))], "steps": scenario["steps"], "expect": {"output": []}});
    assert_fails(play_in(1, "probe-rust", &wave).await, &[r#""error":"timeout""#]);
}

#[tokio::test]
async fn answers_to_steps_come_in_other_orders_too() {
    let scenario = json!({
        "input": [race(json!([stubbed("air", json!({})), stubbed("rail", json!({}))]))],
        "steps": {"air": {"result": 120}, "rail": {"result": 90}},
        "expect": {"output": [{"index": 0, "result": 120}]},
    });
    assert_fails(
        play_in(2, "probe-rust", &scenario).await,
        &["not in this order", r#"1. the step "rail" (operation 2)"#],
    );
}

#[tokio::test]
async fn a_step_s_answer_may_be_a_blob() {
    let scenario = json!({
        "input": [stubbed("export", json!({})), {"op": "send-blob", "blob": "$last", "url": format!("{SHOP}/in")}],
        "blobs": {"rows": {"text": "[1, 2]"}},
        "steps": {"export": {"result": {"$blob": "rows"}}},
        "replies": [reply("in", "got")],
        "expect": {"output": [{"$blob": "rows"}, "got"], "requests": [{"url": format!("{SHOP}/in"), "json": [1, 2]}]},
    });
    play_in(2, "probe-rust", &scenario).await.ok();
}

#[tokio::test]
async fn a_mistake_in_steps_is_named() {
    for (steps, part) in [
        (json!({"stpe": {"result": 1}}), r#"no attempt took answer 1 of the step "stpe""#),
        (json!({"step": [{"result": 1}, {"result": 2}]}), r#"no attempt took answer 2 of the step "step""#),
        (json!({"step": []}), r#"the step "step" has no answer"#),
        (json!({"step": {}}), r#"each answer to the step "step" either a `result` or an `error`"#),
        (json!({"step": "charged"}), r#"an answer such as {"result": 17}"#),
        (json!({"step": {"result": {"$blob": "x"}}}), r#"there is no blob "x""#),
    ] {
        assert_fails(play("probe-rust", json!({"input": [step(1)], "steps": steps, "expect": {}})).await, &[part]);
    }
}

#[tokio::test]
async fn a_step_of_a_handler_in_c_can_be_replaced() {
    let folder = Folder::new();
    folder.run(&["new", "hello", "--lang", "c"]).await.ok();
    let scenario = json!({"steps": {"greet": {"result": "Hei!"}}, "expect": {"output": "Hei!"}});
    folder.write("hello/scenarios/greets.json", scenario.to_string());
    folder.run(&["test", "hello"]).await.ok();
}
