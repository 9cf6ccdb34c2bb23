//! Asks, state, links, stored chunks and webhook handlers, at the command line.

use super::*;

const LISTENS: &str = r#"[{"op": "on_ask", "type": "add"}, {"op": "wait", "type": "end"}]"#;
const HOSTILE: &str = "\u{1b}[2J\u{9b}31m\r";

async fn deployed() -> Folder {
    let folder = with_probe();
    folder.run(&["deploy", "probe.wasm", "--edition", "2"]).await.ok();
    folder
}

#[tokio::test]
async fn ask_starts_its_run_and_prints_the_reply_with_or_without_a_server() {
    let folder = deployed().await;
    let first = ["ask", "cart", "add", "-1", "--key", "k", "--start", "probe", "--input", LISTENS];
    let reply = json!({"payload": -1, "count": 1, "results": []});
    assert_eq!(folder.run(&first).await.json(), reply);
    let _host = folder.serve(&[]).await;
    assert_eq!(folder.run(&[&first[..], &["--json"]].concat()).await.json(), json!({"id": "2", "reply": reply}));
    assert_eq!(folder.run_with_input(&["ask", "cart", "add", "-"], "[1]").await.json()["count"], 2);
    folder.run(&["ask", "nobody", "add"]).await.fails_with(&["there is no run"]);
    folder.run(&["ask", "cart", "add", "2", "--key", "k"]).await.fails_with(&["key"]);
    assert_eq!(folder.run(&["ask", "cart", "add", "--timeout", "soon"]).await.code, Some(2));
}

#[tokio::test]
async fn a_refusal_exits_3_with_the_handler_s_code() {
    let folder = deployed().await;
    let ask = ["ask", "cart", "add", r#"{"refuse": "sold-out"}"#, "--start", "probe", "--input", LISTENS];
    let refused = folder.run(&ask).await;
    assert_eq!((refused.code, &*refused.stdout), (Some(3), ""), "{refused:?}");
    assert_mentions(refused.stderr, &["has refused (sold-out)"]);
    let refused = folder.run(&[&ask[..], &["--json"]].concat()).await;
    assert_eq!(refused.code, Some(3));
    assert_eq!(serde_json::from_str::<Value>(&refused.stdout).unwrap()["code"], "sold-out");
}

#[tokio::test]
async fn when_the_time_is_up_ask_exits_4_and_its_suggestion_gets_the_same_ask_s_answer() {
    let folder = deployed().await;
    let host = folder.serve(&[]).await;
    let listen = |event_type| json!({"op": "on_ask", "type": event_type});
    host.start_with(json!([listen("other"), wait("go"), listen("add"), wait("end")]), json!({"id": "cart"})).await;
    until("it waits", async || (host.run("cart").await["status"] == "waiting").then_some(())).await;
    let open = folder.run(&["ask", "cart", "add", r#""it's""#, "--timeout", "1ms"]).await;
    assert_eq!((open.code, &*open.stdout), (Some(4), ""), "{open:?}");
    assert_mentions(&open.stderr, &[r#"It is ready for ["other"]"#, "stays open"]);
    host.send("cart", "go", 0).await;
    let reply = obey(&folder, suggested(&open.stderr, "ask").unwrap()).await.json();
    assert_eq!(reply, json!({"payload": "it's", "count": 1, "results": []}));
}

#[tokio::test]
async fn run_says_once_how_to_ask_a_run_that_only_listens() {
    let folder = deployed().await;
    let ops = json!([{"op": "on_ask", "type": "add"}, {"op": "on_ask", "type": "end", "wake": true}, {"op": "woken"}]);
    let mut running = folder.command(&["run", "probe", "--id", "cart", "--input", &ops.to_string()]).spawn().unwrap();
    let ask = suggestion(&mut running, "ask").await;
    for count in 1..=2 {
        assert_eq!(obey(&folder, ask.clone()).await.json()["count"], count);
    }
    until("it waits", async || folder.run(&["runs"]).await.ok().contains("ready for asks").then_some(())).await;
    folder.run(&["ask", "cart", "end"]).await.ok();
    let ran = Ran::of(running).await;
    assert!(!ran.stderr.contains(r#"asks of type "add""#), "{ran:?}");
    assert_eq!(ran.json(), json!([null, null, null]));
}

#[tokio::test]
async fn show_and_state_describe_asks_state_and_links_as_harmless_text() {
    let folder = deployed().await;
    let host = folder.serve(&[]).await;
    let state = |key, value| json!({"op": "state", "key": key, "value": value});
    let ask = |event_type| json!({"op": "ask", "run": "cart", "type": event_type, "payload": 7});
    let cart = json!([state("plan", json!({"seats": 2})), state("note", json!(HOSTILE)), {"op": "on_ask", "type": "add"}, wait("end")]);
    host.start_with(cart, json!({"id": "cart"})).await;
    let asker = json!([ask("add"), {"op": "get_state", "run": "cart"}, {"op": "link", "run": "cart"}, ask("unheard")]);
    host.start_with(asker, json!({"id": "asker"})).await;
    until("it waits", async || (host.run("asker").await["waiting_on"][0]["type"] == "unheard").then_some(())).await;

    let asker = folder.run(&["show", "asker"]).await.ok();
    assert_mentions(&asker, &["cart, type add", r#""count":1"#, r#""seats":2"#, "/links/", "another run's reply"]);
    let cart = folder.run(&["show", "cart"]).await.ok();
    assert_mentions(&cart, &["State    {", r#"= {"seats":2}"#, "an ask, type add, 7", "stepwell ask cart add"]);
    let state = folder.run(&["state", "cart"]).await;
    let all = format!("{asker}{cart}{}", state.stdout);
    assert!(!all.contains("Sleeping") && !all.contains(['\u{1b}', '\u{9b}', '\r']), "{all:?}");
    assert_eq!(state.json(), json!({"plan": {"seats": 2}, "note": HOSTILE}));
}

#[tokio::test]
async fn a_link_has_the_host_s_public_address_and_works_if_it_was_made_with_no_host() {
    let folder = deployed().await;
    folder.run(&["run", "probe", "--id", "r", "--input", r#"[{"op": "step", "emit": ["hello"]}]"#]).await.ok();
    folder.write("stepwell.toml", r#"public_url = "https://shop.test/flows/""#);
    let made = folder.run(&["link", "r", "--ttl", "10m"]).await;
    assert_mentions(&made.stderr, &["No host is running"]);
    let url = made.ok();
    let path = url.trim_end().strip_prefix("https://shop.test/flows").unwrap();
    let host = folder.serve(&["--public-url", "https://other.test"]).await;
    assert_eq!(host.stream_at(path).await.rest().await[0]["chunk"], "hello");
    assert_mentions(&folder.run(&["link", "r", "--json"]).await.json()["url"], &["https://other.test/links/"]);
    folder.run(&["link", "r", "--ttl", "2d"]).await.fails_with(&["a day at most"]);
}

#[tokio::test]
async fn watch_gets_each_chunk_once_whether_it_comes_late_or_reconnects() {
    let folder = deployed().await;
    let host = folder.serve(&[]).await;
    let streams = json!({"op": "step", "emit": ["one ", "two"], "work_ms": 200_000, "delay_ms": 1});
    host.start_with(json!([streams]), json!({"id": "r"})).await;
    let mut watching = folder.command(&["watch", "r", "--json"]).spawn().unwrap();
    let mut lines = BufReader::new(watching.stdout.take().unwrap()).lines();
    let mut seen = Vec::new();
    while seen.last().is_none_or(|last: &Value| last["chunk"] != "two") {
        seen.push(serde_json::from_str(&lines.next_line().await.unwrap().unwrap()).unwrap());
    }
    host.sigkill().await;
    while let Some(line) = lines.next_line().await.unwrap() {
        seen.push(serde_json::from_str(&line).unwrap());
    }
    assert_eq!(column(&seen, "kind"), json!(["run.created", "step.started", "chunk", "chunk"]));
    let late = folder.run(&["watch", "r"]).await;
    assert_eq!(late.stderr.matches("  > one two\n").count(), 1, "{late:?}");
}

#[tokio::test]
async fn deploy_prints_a_webhook_handler_s_url_and_handlers_marks_it() {
    let folder = deployed().await;
    let host = folder.serve(&[]).await;
    for (namespace, path) in [("default", "/webhooks/pay-in"), ("café", "/webhooks/caf%C3%A9/pay-in")] {
        let said =
            folder.run(&["deploy", "probe.wasm", "--name", "pay-in", "--webhook", "--namespace", namespace]).await;
        assert_mentions(said.ok(), &[&format!("at {}{path}\n", host.url)]);
        assert_eq!(host.get(path).await.expect(200)["request"]["method"], "GET");
    }
    let listed = folder.run(&["handlers"]).await.ok();
    let marked = listed.lines().filter(|line| line.ends_with("yes")).filter_map(|line| line.split(' ').next());
    assert_eq!(Vec::from_iter(marked), ["pay-in"]);
    let plain = folder.run(&["deploy", "probe.wasm", "--name", "pay-in"]).await;
    assert_mentions(&plain.stderr, &["lacks these settings", "--webhook"]);
    assert!(!plain.ok().contains("/webhooks/"));
    host.get("/webhooks/pay-in").await.refused(404, "handler-not-found");
    folder.run(&["deploy", "probe.wasm", "--name", "pay-in", "--webhook"]).await.ok();
    folder.write("handler.toml", "name = 'pay-in'\nlanguage = 'rust'");
    let closed = folder.run(&["deploy", "probe.wasm", "--manifest", "handler.toml"]).await;
    assert_mentions(&closed.stderr, &["/webhooks/pay-in now answers 404"]);
}

#[tokio::test]
async fn deploy_prints_the_webhook_url_of_its_token_s_namespace() {
    let folder = with_probe();
    let host = folder.serve(&[]).await;
    let made = folder.run(&["token", "create", "ci", "--role", "admin", "--namespace", "shop", "--json"]).await.json();
    let token = made["token"].as_str().unwrap();
    let said = folder.run(&["deploy", "probe.wasm", "--webhook", "--url", &host.url, "--token", token]).await;
    assert_mentions(said.ok(), &[&format!("at {}/webhooks/shop/probe\n", host.url)]);
}

#[tokio::test]
async fn the_webhook_timeout_says_when_a_slow_handler_s_caller_gets_504() {
    let folder = with_probe();
    // The default timeout would let this handler reply.
    folder.run(&["deploy", "probe.wasm", "--webhook", "--config", r#"ops=[{"op": "sleep", "ms": 15000}]"#]).await.ok();
    folder.run(&["serve", "--listen", "127.0.0.1:0", "--webhook-timeout", "0s"]).await.fails_with(&["webhook_timeout"]);
    let host = folder.serve(&["--webhook-timeout", "50ms"]).await;
    host.get("/webhooks/probe").await.refused(504, "webhook-timeout");
}
