//! Webhook handlers: the request, the reply, and what is stored when.

use super::*;

const TIMEOUT_MS: u64 = 20_000;

fn reply(value: Value) -> String {
    webhook(json!([{"op": "reply", "value": value}]))
}

fn send_to_a() -> Value {
    let start = json!({"handler": "probe", "input": [wait("end")]});
    json!({"op": "send", "run": "a", "type": "paid", "payload": 1, "start": start, "idempotency_key": "evt_1"})
}

async fn host_with_webhook(settings: Value) -> Inside {
    let host = Inside::rust().await;
    deploy_webhook(&host, settings).await;
    host
}

async fn outcomes(host: &Api, outcome: &str) -> f64 {
    host.metric(&format!(r#"webhook_requests_total{{namespace="default",handler="hook",outcome="{outcome}"}}"#)).await
}

#[apply(on_each_store)]
async fn the_input_is_the_exact_request_in_any_method_and_namespace() {
    let host = host_with_webhook(json!({})).await;
    for method in ["GET", "POST", "PUT", "DELETE", "PATCH", "OPTIONS", "REPORT"] {
        let vendor = host.with_header("x-signature", "t=1");
        let request =
            vendor.call(method, "/webhooks/hook?a=1&a=%C3%A9", "\u{feff}{ }\r\n").await.expect(200)["request"].take();
        let seen = json!([request["method"], request["query"], request["body"], request["headers"]["x-signature"]]);
        assert_eq!(seen, json!([method, {"a": "1, é"}, "\u{feff}{ }\r\n", "t=1"]));
    }
    let request = host.call("POST", "/webhooks/hook", vec![0xff, 0, 0xfe]).await.expect(200)["request"].take();
    assert_eq!(json!([request["body"], request["body_base64"]]), json!([null, "/wD+"]));

    let shop = host.with_header("stepwell-namespace", "shop");
    deploy_webhook(&shop, json!({"config": {"ops": json!([step("shop")]).to_string()}})).await;
    for reply in [host.get("/webhooks/shop/hook").await, shop.get("/webhooks/hook").await] {
        assert_eq!(reply.expect(200)["results"], json!(["shop"]));
    }
    let unknown = ["probe", "nobody", "nowhere/hook", "%00"].map(|name| format!("/webhooks/{name}"));
    let first = host.get(&unknown[0]).await.refused(404, "handler-not-found");
    for path in unknown {
        assert_eq!(host.get(&path).await.expect(404), first);
    }
}

#[apply(on_each_store)]
async fn a_request_with_no_effect_stores_nothing_however_it_ends() {
    let host = host_with_webhook(json!({"memory_mib": 48})).await;
    host.call("PUT", "/v1/secrets/key", json!({"value": "v", "readers": ["hook"]}).to_string()).await.has(204);
    host.start_with(json!([set_state("plan", "pro"), wait("end")]), json!({"id": "a"})).await;
    host.parked("a", 1).await;
    let before = host.store.commits();

    let harmless = json!([
        {"op": "step", "secret": "key"}, {"op": "get_state", "run": "a"}, {"op": "take", "type": "t"},
        {"op": "step", "fail": 1, "delay_ms": 0, "on_exhausted": "block"}, {"op": "send", "run": "nobody", "type": "t"},
        {"op": "link", "run": "a"}, set_state("own", 1), {"op": "print", "text": "hi"}, emit(json!(["x"])),
    ]);
    let results = host.post(&webhook(harmless), "x".repeat(MIB / 2)).await.expect(200)["results"].take();
    assert_eq!(json!([results[0], results[1], results[2]]), json!([1, {"plan": "pro"}, []]));
    assert_eq!(json!([results[3]["error"], results[4]["error"]]), json!(["failed", "run-not-found"]));
    let large = json!([all(Value::from(vec![json!({"op": "step", "size": MIB - 2}); 4])), {"op": "reply", "value": {"status": 204}}]);
    host.post(&webhook(large), "x".repeat(MIB - 1000)).await.has(204);
    let brief_sleep = webhook(json!([{"op": "sleep", "ms": 1000}, timed_wait("never", 1000)]));
    let (slept, ()) = tokio::join!(host.get(&brief_sleep), async {
        for wait_ms in [1000, 1001] {
            until("the run waits", async || host.clock.has_alarm_at(host.clock.millis() + wait_ms).then_some(())).await;
            host.clock.advance(wait_ms);
        }
    });
    slept.has(200);

    let trap = json!({"op": "trap"});
    let failures = [
        json!({"op": "fail", "message": "s3cret"}),
        trap.clone(),
        json!({"op": "step", "do": trap}),
        json!({"op": "alloc"}),
    ];
    for op in failures {
        let refusal = host.get(&webhook(json!([op]))).await.refused(500, "webhook-failed");
        assert_eq!(refusal["detail"], "the handler failed");
    }
    assert_eq!((host.store.commits(), column(&host.list("/v1/runs").await, "id")), (before, json!(["a"])));
    assert_eq!((outcomes(&host, "answered").await, outcomes(&host, "failed").await), (3.0, 4.0));
    assert_eq!(host.metric(r#"runs_started_total{namespace="default",handler="hook"}"#).await, 0.0);
}

#[apply(on_each_store)]
async fn the_reply_waits_until_the_effect_is_on_disk_and_a_redelivery_stores_nothing() {
    let host = host_with_webhook(json!({})).await;
    for (op, kind) in [(send_to_a(), "event.sent"), (publish("topic", 1), "message.published")] {
        let held = host.store.hold_entry(kind);
        let path = webhook(json!([op]));
        let mut calling = Box::pin(host.get(&path));
        let held = tokio::select! { held = held => held, _ = &mut calling => panic!("the reply came first") };
        assert!(futures::FutureExt::now_or_never(&mut calling).is_none());
        drop(held);
        assert_eq!(calling.await.expect(200)["results"], json!([null]));
    }
    host.get(&webhook(json!([send_to_a()]))).await.has(200);
    assert_eq!(column(&host.list("/v1/runs?handler=hook").await, "status"), json!(["completed", "completed"]));
    assert_eq!(host.list("/v1/runs/a/events").await.len(), 1);
    host.is_consistent().await;
}

#[apply(on_each_store)]
async fn after_its_first_effect_it_is_a_run_like_any_other() {
    let mock = Mock::new().await;
    let host = host_with_webhook(mock.allowed()).await;
    mock.script(&[(503, "")]);
    let request = mock.step("/echo", json!({"value": 1, "delay_ms": 0}));
    assert_eq!(host.get(&webhook(json!([request]))).await.expect(200)["results"], json!(["1"]));
    host.get(&webhook(json!([request, {"op": "trap"}]))).await.refused(500, "webhook-failed");
    host.get(&webhook(json!([publish("topic", 1), {"op": "fail"}]))).await.refused(500, "webhook-failed");
    assert_eq!(column(&host.list("/v1/runs").await, "status"), json!(["failed", "blocked", "completed"]));
    assert_eq!(mock.count(), 3);
}

#[apply(on_each_store)]
async fn a_request_that_a_step_leaves_behind_cannot_store_a_run_that_has_ended() {
    let mock = Mock::new().await;
    let host = Inside::rust().await;
    host.deploy("hook", "probe-typescript", with(mock.allowed(), json!({"webhook": true, "edition": 2}))).await;
    let failing = json!({"op": "step", "fail": 1, "permanent": true, "on_failure": []});
    let path = webhook(json!([all(json!([mock.step("/echo", json!({})), failing]))]));
    for _ in 0..20 {
        host.get(&path).await.refused(500, "webhook-failed");
    }
    // A request that has reached the gate in time is an effect, and its run has then ended in the store.
    assert!(host.list("/v1/runs").await.iter().all(|run| run["status"] == "failed"));
}

#[apply(on_each_store)]
async fn a_slow_handler_gets_504_and_goes_on() {
    let host = host_with_webhook(json!({})).await;
    let path = webhook(json!([{"op": "sleep", "ms": 3 * TIMEOUT_MS}, send_to_a()]));
    let time_passes = async {
        until("the run is stored", async || host.list("/v1/runs?status=waiting").await.pop()).await;
        host.clock.advance(TIMEOUT_MS);
    };
    tokio::join!(host.get(&path), time_passes).0.refused(504, "webhook-timeout");
    host.clock.advance(2 * TIMEOUT_MS);
    until("the event is sent", async || (host.get("/v1/runs/a").await.status == 200).then_some(())).await;
    assert_eq!(outcomes(&host, "timed_out").await, 1.0);
}

#[apply(on_each_store)]
async fn a_store_that_fails_gives_503_and_leaves_no_effect() {
    let host = host_with_webhook(json!({})).await;
    host.store.fail(&[Fault::BeforeCommit]);
    let refusal = host.get(&webhook(json!([send_to_a()]))).await.refused(503, "unavailable");
    assert!(!refusal.to_string().contains("disk"));
    assert!(host.list("/v1/runs").await.is_empty());
    host.beside(false).await.get("/webhooks/hook").await.refused(503, "unavailable");
}

/// The store plays no part in making a reply.
#[tokio::test(flavor = "multi_thread")]
async fn a_reply_is_sandboxed_and_has_only_harmless_headers() {
    let host = Inside::on_sqlite(Setup::default()).await;
    deploy_webhook(&host, json!({})).await;
    let allowed = json!({"Content-Type": "text/html", "access-control-allow-origin": "*", "location": "/a", "x-hook-secret": "1"});
    let harmful = [
        "set-cookie",
        "content-security-policy",
        "x-content-type-options",
        "clear-site-data",
        "service-worker-allowed",
        "strict-transport-security",
        "X-Accel-Redirect",
        "x-accel_redirect",
        "x-sendfile",
        "www-authenticate",
        "refresh",
        "link",
        "content-length",
        "transfer-encoding",
        "content-encoding",
        "connection",
        "alt-svc",
    ];
    let headers = with(allowed.clone(), harmful.iter().map(|name| (*name, "evil")).collect());
    let page = host.get(&reply(json!({"status": 302, "headers": headers, "body": "<p>é"}))).await;
    assert_eq!((page.status, &*page.text), (302, "<p>é"));
    assert!(page.headers.values().all(|value| value != "evil"), "{:?}", page.headers);
    for (name, value) in allowed.as_object().unwrap() {
        assert_eq!(page.headers[name.to_lowercase()], value.as_str().unwrap());
    }
    for reply in [page, host.get("/webhooks/nobody").await] {
        assert_eq!(reply.headers["content-security-policy"], "sandbox allow-scripts allow-forms");
        assert_eq!(reply.headers["x-content-type-options"], "nosniff");
    }

    for (output, media_type, text) in [
        (json!({"status": 200, "body": "<b>"}), "text/plain; charset=utf-8", "<b>"),
        (json!({"status": 200, "body": {"a": 1}}), "application/json", r#"{"a":1}"#),
        (json!({"status": 200, "body_base64": "aGk="}), "application/octet-stream", "hi"),
    ] {
        let reply = host.get(&reply(output)).await;
        assert_eq!((reply.headers["content-type"].to_str().unwrap(), &*reply.text), (media_type, text));
    }
    let split = json!({"status": 200, "headers": {"location": "/\r\nSet-Cookie: a=1"}});
    for output in
        [json!("ok"), json!([200]), json!({}), json!({"status": 101}), json!({"status": 200, "bdy": ""}), split]
    {
        host.get(&reply(output)).await.refused(500, "webhook-failed");
    }
}
