//! The Rust SDK's own behaviour.

use crate::support::*;

parked_and_evicted! {
    async fn a_payload_of_the_wrong_type_is_an_error_that_carries_it(host) {
        let id = host.quirk("typed-payload", json!({})).await;
        host.send(&id, "go", "seven").await;
        assert_eq!(host.output(&id).await, json!(["invalid-payload", ["seven"]]));
    }

    async fn an_input_of_the_wrong_type_fails_the_run(host) {
        let error = host.settled(&host.start(json!("ops")).await, "failed").await["error"].take();
        assert_mentions(error, &["invalid-input", "expected a sequence"]);
    }

    async fn another_error_blocks_the_run_unless_a_step_has_failed_with_it(host) {
        for (case, status, code) in [("stray-error", "blocked", "bug"), ("stray-error-in-a-body", "failed", "error")] {
            let error = host.settled(&host.quirk(case, json!({})).await, status).await["error"].take();
            assert_eq!(json!([error["code"], error["message"]]), json!([code, "invalid digit found in string"]));
        }
    }

    async fn payloads_keep_their_exact_text(host) {
        let exact = r#"[9007199254740993, 1.0, "\u0000", 1e999, {"b":1,  "a":"\ud800"}]"#;
        let ops = format!(r#"[{{"op":"step","value":{exact}}}, {{"op":"wait","type":"go"}}]"#);
        assert_eq!(host.post("/v1/runs", format!(r#"{{"handler":"probe","id":"r","input":{ops}}}"#)).await.status, 201);
        host.offer("r", format!(r#"{{"type":"go","payload":{exact}}}"#)).await.expect(201);
        assert_mentions(host.get("/v1/runs/r?wait=90s").await.text, &[&ops, &format!(r#""output":[{exact},{{"payload":{exact}}}]"#)]);
        assert_mentions(host.get("/v1/runs/r/events").await.text, &[exact]);
        assert_eq!(host.get("/v1/runs/r/journal").await.text.matches(exact).count(), 6);
    }

    async fn a_long_journal_replays_in_pages(host) {
        let id = host.start(json!([{"op": "repeat", "times": 6000, "ops": [step(1)]}, wait("go")])).await;
        host.parked(&id, 6001).await;
        host.send(&id, "go", 0).await;
        assert_eq!(host.output(&id).await[0], json!(vec![1; 6000]));
        assert_eq!(host.run(&id).await["last_seq"], 12_005);
    }
}
