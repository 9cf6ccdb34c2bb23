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
}
