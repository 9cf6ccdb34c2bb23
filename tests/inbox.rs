//! The inbox.

use crate::support::*;

fn ask(event_type: &str, prompt: impl Into<Value>) -> Value {
    json!({"op": "wait", "type": event_type, "prompt": prompt.into(), "timeout_ms": 600_000})
}

#[apply(on_each_store)]
async fn the_inbox_lists_just_the_prompts_that_can_still_be_answered() {
    let host = Inside::rust().await;
    let all =
        json!([{"op": "all", "ops": [ask("a", "first"), wait("a"), ask("a", "third"), ask("b", json!({"n": 1}))]}]);
    let (id, later) = (host.start(all).await, host.start(json!([ask("b", "other run")])).await);
    tokio::join!(host.parked(&id, 4), host.parked(&later, 1));
    let prompts = async |query: &str| column(&host.list(&format!("/v1/inbox?limit=1&{query}")).await, "prompt");
    assert_eq!(prompts("").await, json!(["first", "third", {"n": 1}, "other run"]));
    assert_eq!(prompts("type=b").await, json!([{"n": 1}, "other run"]));
    assert_eq!(prompts(&format!("run={later}")).await, json!(["other run"]));
    assert_eq!(prompts("handler=nobody").await, json!([]));
    assert_eq!(host.with_header("stepwell-namespace", "other").list("/v1/inbox").await, [] as [Value; 0]);

    host.order(&id, "pause", json!({})).await;
    host.send(&id, "a", 0).await;
    host.offer(&id, json!({"type": "b", "wait": 4})).await.expect(201);
    host.offer(&id, json!({"type": "b", "wait": 4})).await.refused(409, "wait-closed");
    host.order(&later, "cancel", json!({"force": true})).await;
    assert_eq!(prompts("").await, json!(["third"]));
    host.clock.advance(600_001);
    assert_eq!(prompts("").await, json!([]));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_command_line_answers_a_prompt_once_after_a_restart() {
    let folder = Folder::new();
    let host = folder.serve_probe(&[]).await;
    let chooses = json!({"question": "And this?", "yes": {"approved": true}});
    host.start_with(json!([ask("ok", "Ship \u{1b}[31mit?"), ask("ok", chooses)]), json!({"id": "a"})).await;
    host.parked("a", 1).await;
    host.sigkill().await;
    let listed = folder.run(&["inbox"]).await;
    assert_mentions(&listed.stderr, &["stepwell inbox answer a 1 true\n", "stepwell inbox answer a 1 false\n"]);
    assert_mentions(folder.run(&["show", "a"]).await.ok(), &[" true\n", " false"]);
    assert_mentions(listed.ok(), &[r"Ship \u{1b}[31mit?"]);
    let host = folder.serve(&[]).await;
    folder.run(&["inbox", "answer", "a", "1", "true"]).await.ok();
    host.parked("a", 2).await;
    folder.run(&["inbox", "answer", "a", "1", "true"]).await.fails_with(&["wait-closed"]);
    assert_mentions(folder.run(&["inbox"]).await.stderr, &[r#"answer a 2 '{"approved":true}'"#, "answer a 2 false"]);
    assert_eq!(folder.run(&["inbox", "--json"]).await.json()["items"][0]["wait"], 2);
}
