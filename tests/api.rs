//! The HTTP contract, and bad input to it.

use futures::StreamExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

#[apply(on_each_store)]
async fn a_run_has_the_contract_s_fields_whether_it_is_read_or_awaited() {
    let host = Inside::rust().await;
    let new = json!({"handler": "probe", "id": "a/b é", "input": [step(1)], "labels": {"team": "shop"}});
    let run = host.post("/v1/runs?wait=90s", &new).await.expect(201);
    let now = "2027-01-15T08:00:00.000Z";
    let wanted = json!({
        "id": "a/b é", "handler": "probe", "version": 1, "status": "completed", "input": [step(1)], "output": [1],
        "error": null, "waiting_on": [], "usage": {}, "budget": {}, "message": null, "progress": null,
        "requested": null, "pause_reason": null, "cancel_deadline": null, "cleaned_up": null, "parent": null, "concurrency_key": null, "labels": {"team": "shop"}, "last_seq": 4,
        "priority": 0, "start_at": null, "retry_of": null, "retried_as": null, "created_at": now, "ended_at": now,
    });
    assert_eq!((&run, &host.run("a%2Fb%20%C3%A9").await), (&wanted, &wanted));
    assert_eq!(host.post("/v1/runs", &new).await.expect(200), wanted);
    for other in
        [json!({"handler": "probe", "id": "a/b é"}), json!({"handler": "other", "id": "a/b é", "input": [step(1)]})]
    {
        host.post("/v1/runs", other).await.refused(409, "run-conflict");
    }
    assert!(host.journal("a%2Fb%20%C3%A9").await[0].get("seed").is_none());
}

#[apply(on_each_store)]
async fn waiting_for_a_run_ends_when_the_time_is_up() {
    let host = Inside::rust().await;
    let run = host.post("/v1/runs?wait=20ms", json!({"handler": "probe", "input": [wait("go")]})).await.expect(201);
    assert_eq!(run["ended_at"], Value::Null);
}

#[apply(on_each_store)]
async fn versions_are_numbered_and_an_unchanged_deploy_makes_none() {
    let host = Inside::rust().await;
    let second = host.deploy_probe(json!({"config": {"ops": "[]"}})).await;
    assert_eq!(json!([second["handler"], second["version"]]), json!(["probe", 2]));
    assert_eq!(host.post("/v1/handlers/probe/versions", &second["deployment"]).await.expect(200), second);
    assert_eq!(host.list("/v1/handlers").await, [second]);
    for (asked, given) in [(Value::Null, 2), (json!(1), 1)] {
        assert_eq!(
            host.post("/v1/runs", json!({"handler": "probe", "version": asked})).await.expect(201)["version"],
            given
        );
    }
    host.post("/v1/runs", json!({"handler": "probe", "version": 3})).await.refused(404, "version-not-found");
    host.post("/v1/handlers/new/versions", json!({"component": "00"})).await.refused(404, "component-not-found");
}

#[apply(on_each_store)]
async fn runs_are_listed_newest_first_by_filter_and_by_page() {
    let host = Inside::rust().await;
    host.deploy("other", "probe-rust", json!({})).await;
    let runs = [
        ("a", "probe", json!([])),
        ("b", "other", json!([{"op": "fail"}])),
        ("c", "probe", json!([wait("go")])),
        ("d", "other", json!([])),
    ];
    for (id, handler, input) in runs {
        let labels = json!({"early": (id < "c").to_string()});
        host.post("/v1/runs", json!({"handler": handler, "id": id, "input": input, "labels": labels}))
            .await
            .expect(201);
        until("it rests", async || (host.run(id).await["status"] != "running").then_some(())).await;
    }
    for (query, ids) in [
        ("limit=1", "dcba"),
        ("status=completed", "da"),
        ("status=completed&handler=probe", "a"),
        ("status=waiting&handler=other", ""),
        ("handler=other&version=1&limit=1", "db"),
        ("version=2", ""),
        ("label=early%3Dtrue&limit=1", "ba"),
        ("label=early%3Dtrue&status=failed", "b"),
        ("error_code=failed", "b"),
    ] {
        assert_eq!(
            column(&host.list(&format!("/v1/runs?{query}")).await, "id"),
            json!(Vec::from_iter(ids.chars())),
            "{query}"
        );
    }
    assert_eq!(column(&host.list("/v1/runs/c/journal?after=1&limit=1").await, "kind"), json!(["wait.started"]));
}

#[apply(on_each_store)]
async fn pages_are_bounded_in_bytes() {
    let host = Inside::new(Setup { execute: false, ..Setup::default() }).await;
    let (id, large) = (host.start(json!([])).await, "x".repeat(MIB - 2));
    for _ in 0..7 {
        host.send(&id, "large", &*large).await;
        host.start(json!(large)).await;
    }
    for (path, items) in
        [("/v1/runs".into(), 8), (format!("/v1/runs/{id}/events"), 7), (format!("/v1/runs/{id}/journal"), 8)]
    {
        assert!(host.get(&path).await.text.len() < 6 * MIB);
        assert_eq!(host.list(&path).await.len(), items);
    }
}

#[apply(on_each_store)]
async fn deleting_a_run_deletes_all_its_rows() {
    let host = Inside::rust().await;
    host.post("/v1/runs", json!({"handler": "probe", "id": "r", "input": [wait("go")], "labels": {"a": "b"}}))
        .await
        .expect(201);
    host.call("DELETE", "/v1/runs/r", ()).await.refused(409, "run-not-ended");
    host.send("r", "unread", 1).await;
    host.send("r", "go", 2).await;
    host.output("r").await;
    host.call("DELETE", "/v1/runs/r", ()).await.expect(204);
    host.get("/v1/runs/r/events").await.refused(404, "run-not-found");

    for table in ["runs", "journal", "events", "waits", "labels"] {
        assert_eq!(host.numbers(&format!("SELECT count(*) FROM {table}")).await, [0], "{table}");
    }
}

#[apply(on_each_store)]
async fn nothing_crosses_a_namespace() {
    let host = Inside::rust().await;
    let (id, other) = (host.start(json!([wait("go")])).await, host.with_header("stepwell-namespace", "other"));
    other.get(&format!("/v1/runs/{id}")).await.refused(404, "run-not-found");
    other.offer(&id, json!({"type": "go"})).await.refused(404, "run-not-found");
    other.post("/v1/runs", json!({"handler": "probe"})).await.refused(404, "handler-not-found");
    let deployment = &host.list("/v1/handlers").await[0]["deployment"];
    other.post("/v1/handlers/probe/versions", deployment).await.refused(404, "component-not-found");
    assert!(other.list("/v1/runs").await.is_empty() && other.list("/v1/handlers").await.is_empty());
    other.deploy("probe", "probe-rust", json!({})).await;
    other.post("/v1/runs", json!({"handler": "probe", "id": id})).await.expect(201);
}

#[apply(on_each_store)]
async fn bad_requests_get_their_code_and_write_nothing() {
    let host = Inside::new(Setup { execute: false, ..Setup::default() }).await;
    let id = host.start(json!([])).await;
    let (commits, events) = (host.store.commits(), format!("/v1/runs/{id}/events"));
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let text = |bytes: usize| format!("\"{}\"", "x".repeat(bytes - 2));
    for (path, start) in [("/v1/runs", r#"{"handler":"probe","input":"#), (&*events, r#"{"type":"t","payload":"#)] {
        let problem = host.post(path, format!("{start}{}}}", text(MIB + 1))).await.refused(413, "too-large");
        assert_eq!(json!([problem["limit"], problem["size"]]), json!([MIB, MIB + 1]));
        for depth in [129, 400_000] {
            assert_eq!(
                host.post(path, format!("{start}{}}}", nested(depth))).await.refused(422, "too-deep")["size"],
                depth
            );
        }
        assert_mentions(
            host.post(path, format!("{start}\n  nope}}")).await.refused(400, "invalid-json"),
            &["line 2 column 4"],
        );
        assert_mentions(
            host.post(path, format!(r#"{start}1,"extra":1}}"#)).await.refused(400, "invalid-request"),
            &["extra"],
        );
        host.post(path, r#"["probe"]"#).await.refused(400, "invalid-request");
        host.post(path, "").await.refused(400, "invalid-request");
    }
    for name in ["", "a\u{0}", &"n".repeat(257)] {
        for new in [
            json!({"handler": name}),
            json!({"handler": "probe", "id": name}),
            json!({"handler": "probe", "labels": {name: "v"}}),
        ] {
            host.post("/v1/runs", new).await.refused(422, "invalid-name");
        }
        for event in [json!({"type": name}), json!({"type": "t", "idempotency_key": name})] {
            host.offer(&id, event).await.refused(422, "invalid-name");
        }
    }
    for query in ["limit=0", "limit=1001", "limit=x", "cursor=-1", "status=asleep", "label=bare"] {
        host.get(&format!("/v1/runs?{query}")).await.refused(400, "invalid-request");
    }
    host.post("/v1/runs?wait=soon", json!({"handler": "probe"})).await.refused(400, "invalid-request");
    host.get("/v1/runs/%ff").await.refused(400, "invalid-request");
    host.get("/v2/runs").await.refused(404, "not-found");
    host.call("PATCH", "/v1/runs", ()).await.refused(405, "method-not-allowed");
    assert_eq!(host.store.commits(), commits);

    for payload in [text(MIB), nested(128)] {
        host.offer(&id, format!(r#"{{"type":"{}","payload":{payload}}}"#, "é".repeat(256))).await.expect(201);
    }
}

async fn a_full_mailbox_refuses_events_until_the_run_reads_some(events: usize, payload: &str, limit: usize) {
    let host = Inside::new(Setup { execute: false, ..Setup::default() }).await;
    let id = host.start(json!([wait("n"), wait("end")])).await;
    let event = stepwell::NewEvent::new("n", stepwell::Json::parse(payload).unwrap());
    let sends = futures::stream::iter(0..events).map(|_| host.host.send(&id, event.clone()));
    sends.buffer_unordered(events / 50).for_each(async |receipt| assert!(receipt.unwrap().accepted)).await;
    let refusal = host.offer(&id, json!({"type": "n"})).await;
    assert_eq!(refusal.refused(429, "mailbox-full")["limit"], limit);
    assert!(refusal.headers.contains_key("retry-after"));
    host.beside(true).await.parked(&id, 2).await;
    host.send(&id, "n", 1).await;
}

#[apply(on_each_store)]
async fn a_mailbox_limits_its_bytes() {
    let payload = format!("\"{}\"", "x".repeat(MIB - 2));
    a_full_mailbox_refuses_events_until_the_run_reads_some(256, &payload, 256 * MIB).await;
}

#[apply(on_each_store)]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "scripts/test-long runs this test, which sends 100,000 events"]
async fn a_mailbox_limits_its_events() {
    a_full_mailbox_refuses_events_until_the_run_reads_some(100_000, "1", 100_000).await;
}

#[tokio::test]
async fn a_client_that_is_still_sending_gets_its_refusal() {
    let folder = Folder::new();
    let host = folder.serve(&[]).await;
    for (path, declared, sent) in [("/v1/runs", 30 * MIB, 30 * MIB), ("/v1/components", 256 * MIB + 1, 30 * MIB)] {
        let mut socket = tokio::net::TcpStream::connect(host.url.trim_start_matches("http://")).await.unwrap();
        let head = format!("POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {declared}\r\n\r\n");
        socket.write_all(&[head.as_bytes(), &vec![b' '; sent]].concat()).await.unwrap();
        let mut reply = Vec::new();
        while !reply.ends_with(b"}") {
            reply.push(socket.read_u8().await.unwrap());
        }
        assert_mentions(String::from_utf8(reply).unwrap(), &["413", "too-large", &format!(r#""size":{declared}"#)]);
    }
}

#[apply(on_each_store)]
async fn what_is_no_handler_is_refused_with_the_cause_and_the_remedy() {
    let host = Inside::rust().await;
    let wat = |text: &str| wat::parse_str(text).unwrap();
    let real = std::fs::read(component("probe-rust")).unwrap();
    let wrong_run = r#"(component (core module $m (func (export "f"))) (core instance $i (instantiate $m))
        (func (export "run") (canon lift (core func $i "f"))))"#;
    for (wasm, parts) in [
        (Vec::new(), ["not a WebAssembly component", "SDK"]),
        (b"(component)".into(), ["not a WebAssembly component", "SDK"]),
        (wat("(module)"), ["core WebAssembly module", "wasm32-wasip2"]),
        (real[..real.len() / 2].into(), ["does not compile", "Build it again"]),
        (wat("(component)"), ["does not export", "`run`"]),
        (wat(wrong_run), ["does not export", "`run`"]),
        (
            wat(r#"(component (import "acme:db/query" (instance (export "ask" (func)))))"#),
            ["acme:db/query", "Remove it"],
        ),
    ] {
        assert_mentions(host.call("POST", "/v1/components", wasm).await.refused(422, "invalid-component"), &parts);
    }
}

#[apply(on_each_store)]
async fn the_openapi_document_names_real_routes_and_whole_schemas() {
    let host = Inside::rust().await;
    let reply = host.get("/openapi.json").await;
    let document = reply.expect(200);
    for (path, operations) in document["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys() {
            let answer = host.call(&method.to_uppercase(), &path.replace(['{', '}'], ""), ()).await;
            assert!(!answer.text.contains("no such route") && answer.status != 405, "{method} {path}");
        }
    }
    assert!(document["paths"]["/v1/runs/{id}/events"]["post"].is_object());
    for reference in reply.text.split("\"#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(document["components"]["schemas"][name].is_object(), "{name}");
    }
}

#[apply(on_each_store)]
async fn the_openapi_document_has_the_kinds_of_a_stream_and_no_header_that_a_path_overrides() {
    let document = Inside::rust().await.get("/openapi.json").await.expect(200);
    for (name, kind) in [("Chunk", "chunk"), ("Reset", "reset"), ("Hole", "hole"), ("StatusUpdate", "status")] {
        let schema = &document["components"]["schemas"][name];
        assert_eq!(schema["properties"]["kind"]["enum"], json!([kind]));
        assert!(schema["required"].as_array().unwrap().contains(&json!("kind")), "{name}");
    }
    let has_header = |path: &str, method: &str| {
        let parameters = document["paths"][path][method]["parameters"].as_array().expect(path);
        parameters.iter().any(|parameter| parameter["name"] == "Stepwell-Namespace")
    };
    assert!(has_header("/webhooks/{handler}", "post"));
    assert!(!has_header("/webhooks/{namespace}/{handler}", "post") && !has_header("/links/{token}", "get"));
}

#[apply(on_each_store)]
async fn no_route_ignores_a_parameter_that_it_does_not_know() {
    let host = Inside::rust().await;
    assert_mentions(
        host.get("/v1/runs?limit=1&stauts=failed").await.refused(400, "invalid-request"),
        &["stauts", "status, handler"],
    );
    let paths = host.get("/openapi.json").await.expect(200)["paths"].take();
    for (route, methods) in paths.as_object().unwrap().iter().filter(|(route, _)| route.starts_with("/v1/")) {
        for method in methods.as_object().unwrap().keys() {
            let reply =
                host.call(&method.to_uppercase(), &format!("{}?colour=red", route.replace(['{', '}'], "")), ()).await;
            assert_mentions(reply.refused(400, "invalid-request"), &["colour"]);
        }
    }
}
