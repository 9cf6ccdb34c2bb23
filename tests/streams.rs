//! The journal as server-sent events, and `stepwell watch`.

use crate::support::*;

#[apply(on_each_store)]
async fn a_stream_resumes_anywhere_with_no_gap_and_ends_with_its_run() {
    let host = Inside::rust().await;
    let id = host.start(json!([{"op": "repeat", "times": 300, "ops": [step(1)]}, wait("go"), step(2)])).await;
    let mut seen = host.stream(&id).await.until("wait.started").await;
    let mut resumed = host.with_header("last-event-id", &seen.len().to_string()).stream(&id).await;
    host.offer(&id, "{\"type\": \"go\", \"payload\": [1,\r\n2]}").await.expect(201);
    seen.extend(resumed.until("run.completed").await);
    assert_eq!((resumed.next().await, &seen), (None, &host.journal(&id).await));
    for after in [1, 2, 157, seen.len() - 1] {
        let rest = host.with_header("last-event-id", &after.to_string()).stream(&id).await.until("run.completed").await;
        assert_eq!(rest, seen[after..]);
    }
    assert_eq!(host.with_header("last-event-id", &seen.len().to_string()).stream(&id).await.status, 204);
    assert_eq!(host.with_header("last-event-id", "x").stream(&id).await.status, 400);
    assert_eq!(host.stream("nobody").await.status, 404);
}

#[apply(on_each_store)]
async fn a_quiet_stream_is_kept_alive_and_ends_when_the_host_stops() {
    let host = Inside::rust().await;
    let mut stream = host.stream(&host.start(json!([wait("go")])).await).await;
    stream.until("wait.started").await;
    assert_eq!(stream.block().await.unwrap(), ":\n\n");
    host.host.stop().await;
    assert_eq!(stream.next().await, None);
}

#[apply(on_each_store)]
async fn a_chunk_comes_while_its_body_runs_but_not_ahead_of_the_journal() {
    let host = Inside::rust().await;
    let id = host.start(json!([wait("go"), {"op": "step", "emit": ["hello"], "work_ms": 200_000}])).await;
    let mut stream = host.stream(&id).await;
    let held = host.store.hold_entry("step.started");
    host.send_ahead(&id, "go", 0).await;
    let held = held.await;
    stream.until("event.received").await;
    while let Some(early) = futures::FutureExt::now_or_never(stream.next()) {
        assert_eq!(early.unwrap()["kind"], "event.consumed");
    }
    drop(held);
    stream.until("step.started").await;
    assert_eq!(
        stream.next().await.unwrap(),
        json!({"kind": "chunk", "operation": 2, "name": "step", "attempt": 1, "position": 0, "chunk": "hello"})
    );
}

#[apply(on_each_store)]
async fn an_entry_of_an_unknown_kind_breaks_no_listing_stream_or_relay() {
    let mock = Mock::new().await;
    let mut relay = crate::relays::webhook(&mock);
    relay.kinds = vec!["*".into()];
    let host = Inside::new(Setup { relays: vec![relay], max_parked: 0, ..Setup::default() }).await;
    let id = host.start_with(json!([wait("go"), step(1)]), json!({"id": "a"})).await;
    host.parked(&id, 1).await;
    host.append_raw(&id, json!([1, "note.added", 0, {"name": 7, "error": "odd"}])).await;
    host.send(&id, "go", 0).await;
    let seen = host.stream(&id).await.until("run.completed").await;
    assert_eq!((&seen[2]["name"], host.list("/v1/runs/a/steps").await.len()), (&json!(7), 1));
    mock.has_seen(seen.len()).await;
    assert_eq!(column(&mock.bodies(), "type"), column(&seen, "kind"));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, stepwell::internal::router(host.host.clone(), Default::default())).into_future(),
    );
    assert_mentions(host.folder.run(&["show", "a", "--url", &url]).await.ok(), &["note.added"]);
    assert_mentions(host.folder.run(&["watch", "a", "--url", &url]).await.stderr, &["note.added"]);
}

const HOSTILE: &str = "\u{1b}]0;title\u{7}\u{9b}2J";

fn noisy() -> String {
    let progress = json!({"op": "progress", "name": "rows", "current": 1, "total": 2});
    let first = json!([{"op": "status", "message": HOSTILE}, progress]);
    let body = json!({"op": "step", "first": first, "emit": ["tok", "ens ", HOSTILE], "usage": {"tokens": 2}, "work_ms": 400, "value": 5});
    let label = json!({"op": "label", "label": "shop", "value": "oslo"});
    json!([{"op": "sleep", "ms": 500}, label, body, publish("reply", HOSTILE)]).to_string()
}

#[tokio::test(flavor = "multi_thread")]
async fn run_watch_and_show_give_plain_lines_in_a_pipe() {
    let folder = Folder::new();
    folder.copy("probe-rust", "probe");
    let ran = folder.run(&["run", "probe.wasm", "--id", "a", "--input", &noisy(), "--budget", "tokens=9"]).await;
    assert_mentions(&ran.stderr, &["status.reported", "rows  1 of 2", "  > tokens ", "message.published reply"]);
    assert_mentions(&ran.stderr, &["label.set         shop  = oslo"]);
    let (watched, shown) = (folder.run(&["watch", "a"]).await, folder.run(&["show", "a"]).await.ok());
    assert_mentions(&shown, &["Usage    tokens=2", "Budget   tokens=9", "Label    shop=oslo", "ATTEMPTS"]);
    for text in [&ran.stderr, &watched.stderr, &shown] {
        assert!(!text.contains(['\u{1b}', '\u{7}', '\u{9b}', '\r']), "{text:?}");
    }
    assert_eq!(watched.ok(), ran.ok());
    assert_eq!(folder.run(&["show", "a", "--json"]).await.json()["steps"][0]["result"], 5);
    let lines = folder.run(&["watch", "a", "--json"]).await.ok();
    assert_eq!(serde_json::from_str::<Value>(lines.lines().last().unwrap()).unwrap()["kind"], "run.completed");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_terminal_gets_a_progress_bar_and_none_of_a_guests_escape_codes() {
    let folder = Folder::new();
    folder.copy("probe-rust", "probe");
    let mut command = tokio::process::Command::new("python3");
    command.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", env!("CARGO_BIN_EXE_stepwell")]);
    command.args(["run", "probe.wasm", "--input", &noisy()]).current_dir(folder.path()).env("TERM", "xterm");
    let drawn = String::from_utf8(command.stdin(std::process::Stdio::null()).output().await.unwrap().stdout).unwrap();
    assert_mentions(&drawn, &["█░", "1/2", "step.completed"]);
    assert!(!drawn.contains("\u{1b}]") && !drawn.contains(['\u{7}', '\u{9b}']), "{drawn:?}");
}
