//! One run asks another.

use super::asks::on_ask;
use crate::support::*;

fn ask(run: &str, payload: impl Into<Value>, more: Value) -> Value {
    with(json!({"op": "ask", "run": run, "type": "q", "payload": payload.into()}), more)
}

in_every_setup! {
    async fn a_run_starts_another_with_an_ask_and_gets_its_replies_and_refusals(host) {
        let start = json!({"handler": "probe", "input": [on_ask("q", json!({})), wait("end")], "labels": {"made": "here"}});
        let first = ask("desk", 1, json!({"start": start, "idempotency_key": "k", "name": "first"}));
        let ops = json!([first, first, ask("desk", json!({"refuse": "sold-out"}), json!({})), wait("go"), ask("desk", 2, json!({"start": start}))]);
        let id = host.start(ops).await;
        host.parked(&id, 4).await;
        host.send(&id, "go", 0).await;
        let reply = |payload, count| json!({"payload": payload, "count": count, "results": []});
        let refusal = json!({"error": "sold-out", "message": "refused"});
        assert_eq!(host.output(&id).await, json!([reply(1, 1), reply(1, 1), refusal, {"payload": 0}, reply(2, 3)]));
        assert_eq!(column(&host.entries(&id, "ask.returned").await, "name"), json!(["first", "first", "ask", "ask"]));
        for kind in ["reply.received", "ask.returned"] {
            assert_eq!(host.entries(&id, kind).await[0]["reply"], reply(1, 1), "{kind}");
        }
        let key = &host.entries(&id, "ask.sent").await[0]["idempotency_key"];
        assert!(key.is_string() && *key == host.entries("desk", "event.received").await[0]["idempotency_key"]);
        let desk = host.run("desk").await;
        assert_eq!(json!([desk["labels"], desk["parent"], desk["ended_at"]]), json!([{"made": "here"}, null, null]));
    }

    async fn an_ask_that_times_out_is_still_answered_and_its_key_fetches_the_reply(host) {
        host.start_with(json!([wait("open"), on_ask("q", json!({})), wait("end")]), json!({"id": "desk"})).await;
        let keyed = ask("desk", 1, json!({"idempotency_key": "k"}));
        let id = host.start(json!([with(keyed.clone(), json!({"timeout_ms": 5000})), keyed])).await;
        host.parked(&id, 1).await;
        host.clock.advance(5001);
        host.parked(&id, 2).await;
        host.send("desk", "open", 0).await;
        let output = host.output(&id).await;
        assert_eq!(json!([output[0]["error"], output[1]["count"]]), json!(["timeout", 1]));
        assert_eq!(host.entries("desk", "ask.answered").await.len(), 1);
    }

    async fn an_ask_that_can_get_no_answer_fails(host) {
        host.start_with(json!([wait("q"), wait("end")]), json!({"id": "deaf"})).await;
        let ops = json!([ask("nobody", 0, json!({})), ask("asker", 0, json!({})), ask("deaf", 1, json!({})), ask("deaf", 2, json!({}))]);
        host.start_with(ops, json!({"id": "asker"})).await;
        host.entry("deaf", "event.received", 2).await;
        host.send("deaf", "end", 0).await;
        assert_eq!(errors(&host.output("asker").await), json!(["run-not-found", "deadlock", "not-answered", "run-ended"]));
    }
}
