use crate::support::*;

fn send(run: &str, payload: u32) -> Value {
    json!({"op": "send", "run": run, "type": "note", "payload": payload})
}

in_every_setup! {
    async fn a_run_sends_to_another_or_to_itself_once_and_in_order(host) {
        host.start_with(json!([wait("note"), wait("done"), {"op": "take", "type": "note"}]), json!({"id": "to"})).await;
        host.parked("to", 1).await;
        let ops = json!([send("to", 1), {"op": "all", "ops": [send("to", 2), send("to", 3), send("from", 4)]}, wait("note"), wait("go")]);
        host.start_with(ops, json!({"id": "from"})).await;
        tokio::join!(host.parked("from", 6), host.parked("to", 2));
        host.send("from", "go", 0).await;
        assert_eq!(host.output("from").await[2], json!({"payload": 4}));
        host.send("to", "done", 0).await;
        assert_eq!(host.output("to").await, json!([{"payload": 1}, {"payload": 0}, [2, 3]]));
        assert_eq!(column(&host.list("/v1/runs/to/events").await, "sender"), json!(["from", "from", "from", null]));
    }

    async fn a_hook_keeps_its_url_and_drops_redeliveries(host) {
        let hook = json!({"op": "hook", "type": "paid", "key_header": "X-Delivery"});
        let id = host.start(json!([hook, wait("paid"), wait("paid")])).await;
        let url = host.entry(&id, "hook.created", 1).await["url"].take();
        let path = url.as_str().unwrap().strip_prefix("http://127.0.0.1:7230").unwrap();
        for (delivery, body) in [("1", "{ \"a\": 1.0 }"), ("1", "again"), ("2", "second")] {
            host.with_header("x-delivery", delivery).post(&format!("{path}?a=b%20c"), body).await.expect(202);
        }
        let output = host.output(&id).await;
        assert_eq!(output[1]["payload"], json!({"headers": {"x-delivery": "1"}, "query": {"a": "b c"}, "body": "{ \"a\": 1.0 }"}));
        assert_eq!((&output[0], &output[2]["payload"]["body"]), (&url, &json!("second")));
        host.post(path, "late").await.refused(404, "hook-not-found");
    }

    async fn a_send_starts_its_run_once_and_drops_a_repeated_key(host) {
        let input = json!([wait("done"), {"op": "take", "type": "note"}]);
        let start = json!({"handler": "probe", "input": input, "labels": {"a": "b"}, "budget": {"tokens": 5}, "priority": 7});
        let keyed = |payload, key| with(send("to", payload), json!({"start": start, "idempotency_key": key}));
        let id = host.start(json!([keyed(1, "a"), keyed(1, "a"), wait("go"), keyed(2, "a"), keyed(3, "b")])).await;
        host.parked(&id, 3).await;
        host.send(&id, "go", 0).await;
        assert_eq!(errors(&host.output(&id).await), json!([null, null, null, "idempotency-conflict", null]));
        host.send("to", "done", 0).await;
        let run = host.settled("to", "completed").await;
        assert_eq!(run["output"][1], json!([1, 3]));
        assert_eq!(json!([run["labels"], run["budget"], run["priority"], run["parent"]]), json!([{"a": "b"}, {"tokens": 5.0}, 7, null]));
    }

    async fn a_hook_for_one_use_closes_when_it_is_used_or_its_wait_ends(host) {
        let hook = json!({"op": "hook", "type": "approval", "once": true});
        let id = host.start(json!([hook, timed_wait("approval", 1000), hook, wait("approval"), wait("end")])).await;
        let url_of = async |count| host.entry(&id, "hook.created", count).await["url"].as_str().unwrap().to_owned();
        host.parked(&id, 2).await;
        host.clock.advance(1001);
        host.parked(&id, 4).await;
        host.post(&url_of(1).await, "late").await.refused(410, "hook-closed");
        host.post(&url_of(2).await, "yes").await.has(202);
        host.post(&url_of(2).await, "again").await.refused(410, "hook-closed");
        host.send(&id, "end", 0).await;
        let output = host.output(&id).await;
        assert_eq!(json!([output[1], output[3]["payload"]["body"]]), json!([null, "yes"]));
    }

    async fn a_link_keeps_its_url_and_shows_the_run_s_chunks_until_it_expires(host) {
        host.start_with(json!([{"op": "step", "emit": ["hello"]}]), json!({"id": "talker"})).await;
        host.output("talker").await;
        let link = |run, more| with(json!({"op": "link", "run": run}), more);
        let ops = json!([link("talker", json!({"ttl_ms": 5000})), link("talker", json!({})), wait("go"), link("nobody", json!({}))]);
        let id = host.start(ops).await;
        host.parked(&id, 3).await;
        host.send(&id, "go", 0).await;
        let output = host.output(&id).await;
        assert_eq!(output[3]["error"], "run-not-found");
        assert_eq!(host.entry(&id, "link.created", 1).await["url"], output[0]);
        let (short, long) = (output[0].as_str().unwrap(), output[1].as_str().unwrap());
        assert_mentions(host.get(short).await.text, &["event: chunk", "hello"]);
        host.clock.advance(5001);
        host.get(short).await.has(410);
        host.get(long).await.has(200);
    }
}
