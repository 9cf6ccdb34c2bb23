//! Stored chunks: each once and in order, their marks, their limit and their removal.

use super::*;

fn words(count: usize) -> Value {
    (0..count).map(|number| number.to_string()).collect()
}

#[apply(on_each_store)]
async fn a_reader_that_comes_late_or_resumes_anywhere_gets_each_event_once() {
    let host = Inside::rust().await;
    let id = host.start(json!([emit(words(3)), step(0), emit(words(2))])).await;
    host.output(&id).await;
    let reader = host.beside(false).await;
    for path in [format!("/v1/runs/{id}/journal"), link_to(&host, &id).await] {
        let whole = reader.stream_at(&path).await.rest().await;
        assert_eq!(briefly(&whole), ["1 0", "1 1", "1 2", "1 0", "1 1"]);
        let (mut pieced, mut last_id) = (Vec::new(), String::new());
        loop {
            let mut stream = reader.with_header("last-event-id", &last_id).stream_at(&path).await;
            if stream.status == 204 {
                break;
            }
            pieced.extend(stream.next().await);
            last_id = stream.last_id;
        }
        assert_eq!(pieced, whole);
    }
    let kinds = column(&host.stream(&id).await.rest().await[..6], "kind");
    assert_eq!(kinds, json!(["run.created", "step.started", "chunk", "chunk", "chunk", "step.completed"]));
}

#[apply(on_each_store)]
async fn chunks_that_are_held_for_a_batch_come_while_their_body_waits() {
    let host = Inside::rust().await;
    let id = host.start(json!([wait("go"), with(emit(words(500)), json!({"work_ms": 200_000}))])).await;
    let mut stream = host.stream_at(&link_to(&host, &id).await).await;
    stream.until("status").await;
    let before = host.store.commits();
    host.send(&id, "go", 0).await;
    for position in 0..500 {
        assert_eq!(stream.until("chunk").await.last().unwrap()["position"], position);
    }
    assert!(host.store.commits() - before < 50);
}

#[apply(on_each_store)]
async fn a_reader_that_does_not_read_holds_no_run_up_and_loses_nothing() {
    let host = Inside::rust().await;
    let flood = emit(Value::from(vec!["x".repeat(60_000); 10]));
    let id = host.start(json!([wait("go"), {"op": "repeat", "times": 5, "ops": [flood]}])).await;
    let mut stream = host.stream(&id).await;
    host.send(&id, "go", 0).await;
    host.output(&id).await;
    let (chunks, entries): (Vec<_>, Vec<_>) = stream.rest().await.into_iter().partition(|seen| seen["kind"] == "chunk");
    assert_eq!(entries, host.journal(&id).await);
    assert_eq!(column(&chunks, "position"), (0..50).map(|number| number % 10).collect::<Value>());
}

#[apply(on_each_store)]
async fn a_new_attempt_resets_only_a_step_that_has_emitted_and_replay_reads_no_chunk() {
    let host = Inside::new(Setup { max_parked: 0, ..Setup::default() }).await;
    let flaky = json!({"fail": 1, "delay_ms": 1000});
    let id = host.start(json!([with(emit(words(2)), flaky.clone()), with(step(0), flaky)])).await;
    host.as_time_passes(host.output(&id)).await;
    assert_eq!(host.store.calls("chunks"), 0);
    let events = host.stream_at(&link_to(&host, &id).await).await.rest().await;
    assert_eq!(briefly(&events), ["1 0", "1 1", "reset 2", "2 0", "2 1"]);
    host.is_consistent().await;
}

#[apply(on_each_store)]
async fn past_the_limit_a_hole_is_marked_and_the_run_is_deleted_in_pieces() {
    let host = Inside::rust().await;
    let id = host
        .start(json!([with(emit(json!(["x".repeat(60_000)])), json!({"times": 300})), emit(json!(["next"]))]))
        .await;
    host.output(&id).await;
    let events = briefly(&host.stream_at(&link_to(&host, &id).await).await.rest().await);
    assert_eq!((events.len(), &events[279..]), (281, &["hole limit", "1 next"].map(String::from)[..]));
    assert_mentions(host.logs(&id).await, &["further chunks are dropped"]);
    assert!(host.store.take_largest_commit() < 2 * MIB);
    host.call("DELETE", &format!("/v1/runs/{id}"), ()).await.has(204);
    assert_eq!(host.numbers("SELECT count(*) FROM chunks").await, [0]);
}

#[apply(on_each_store)]
async fn retention_removes_old_chunks_and_a_link_says_so() {
    let host = Inside::new(with_retention()).await;
    let later = json!([wait("go"), emit(json!(["new"])), wait("end")]);
    let id = host.start(json!([wait("go"), emit(json!(["old"])), wait("go"), continue_with(later)])).await;
    for operation in [1, 3, 4] {
        host.parked(&id, operation).await;
        host.send(&id, "go", 0).await;
    }
    host.parked(&id, 6).await;
    trim(&host, &id).await;
    assert_eq!(
        briefly(&host.stream_at(&link_to(&host, &id).await).await.until("status").await),
        ["hole expired", "1 new"]
    );
    assert_eq!(briefly(&host.stream(&id).await.until("step.completed").await), ["1 new"]);
    assert_eq!(host.numbers("SELECT count(*) FROM chunks").await, [1]);
}

#[apply(on_each_store)]
async fn a_commit_of_unknown_fate_repeats_no_chunk() {
    let host = Inside::rust().await;
    for fault in [Fault::BeforeCommit, Fault::AfterCommit] {
        let id = host.start(json!([wait("go"), emit(words(3))])).await;
        host.parked(&id, 1).await;
        let held = host.store.hold(|write| !write.changes.chunks.is_empty());
        host.send_ahead(&id, "go", 0).await;
        let held = held.await;
        host.store.fail(&[fault]);
        drop(held);
        assert_eq!(briefly(&host.stream(&id).await.rest().await), ["1 0", "1 1", "1 2"]);
    }
}
