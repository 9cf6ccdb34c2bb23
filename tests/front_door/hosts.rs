//! Real hosts that are killed in the middle of an answer or a stream.

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn after_a_kill_a_key_gets_its_answer_and_a_reader_is_told_of_the_hole() {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    let host = folder.serve(&[]).await;
    host.deploy("probe", "probe-rust", mock.allowed()).await;
    let reply = mock.held("model", json!({"emit": ["a", "b"], "delay_ms": 0}));
    let id = host.start(answering(json!([{"op": "entropy"}]))).await;
    let first = json!({"type": "q", "idempotency_key": "first"});
    let second = json!({"type": "q", "payload": {"ops": [reply]}, "idempotency_key": "second"});
    let answered = host.ask_with(&id, &first, "90s").await.expect(200);
    host.ask_with(&id, &second, "0s").await.expect(202);
    let link = link_to(&host, &id).await;
    let mut stream = host.stream_at(&link).await;
    assert_eq!(briefly(&stream.until("chunk").await), ["1 a"]);
    mock.is_holding(&["model"]).await;
    host.sigkill().await;

    mock.let_through("model");
    let host = folder.serve(&[]).await;
    assert_eq!(host.ask_with(&id, &first, "0s").await.expect(200), answered);
    assert_eq!(host.ask_with(&id, &second, "90s").await.expect(200)["reply"]["count"], 2);
    host.send(&id, "end", 0).await;
    let mut rest = briefly(&host.with_header("last-event-id", &stream.last_id).stream_at(&link).await.rest().await);
    // The second chunk may have been in the hole.
    rest.retain(|event| event != "1 b");
    assert_eq!(rest, ["hole crash", "reset 2", "2 a", "2 b"]);
}
