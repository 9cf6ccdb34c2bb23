//! State in the store: reading it, copying it, and what keeps it.

use super::*;

#[apply(on_each_store)]
async fn state_is_read_with_no_instance_and_no_journal_and_goes_with_its_run() {
    let host = Inside::rust().await;
    let id =
        host.start(json!([set_state("plan", "pro\0"), set_state("gone", 1), step(0), set_state("gone", ())])).await;
    host.output(&id).await;
    let reader = host.beside(false).await;
    assert_eq!(reader.state(&id).await, json!({"plan": "pro\0"}));
    assert_eq!(reader.store.calls("segments"), 0);
    host.is_consistent().await;
    host.tamper("DELETE FROM state").await;
    assert_mentions(&host.get("/v1/verify").await.expect(200)["faults"], &["in its state"]);

    let id = host.start(json!([set_state("plan", 1)])).await;
    host.output(&id).await;
    host.call("DELETE", &format!("/v1/runs/{id}"), ()).await.has(204);
    host.get(&format!("/v1/runs/{id}/state")).await.refused(404, "run-not-found");
    assert_eq!(host.numbers("SELECT count(*) FROM state").await, [0]);
}

#[apply(on_each_store)]
async fn state_holds_its_blobs_after_the_entries_that_set_it_have_expired() {
    let host = Inside::new(with_retention()).await;
    let mut blobs = Vec::new();
    for text in ["kept", "dropped"] {
        blobs.push(host.post("/v1/blobs", text).await.expect(201));
    }
    // The input of a run outlives retention, so the handles come from the version.
    let first = [set_state("kept", blobs[0].clone()), set_state("dropped", blobs[1].clone()), wait("go")];
    let rest = [set_state("dropped", ()), wait("go"), continue_with(json!([wait("go"), wait("end")]))];
    host.change_to(Value::from_iter([wait("go")].into_iter().chain(first).chain(rest))).await;
    let id = host.start(Value::Null).await;
    for operation in 1..=4 {
        host.parked(&id, operation).await;
        host.send(&id, "go", 0).await;
    }
    host.parked(&id, 5).await;
    trim(&host, &id).await;
    let path = |blob: &Value| format!("/v1/blobs/{}", blob["$blob"].as_str().unwrap());
    until("the other blob is removed", async || {
        host.clock.advance(24 * 60 * 60 * 1000);
        (host.get(&path(&blobs[1])).await.status == 404).then_some(())
    })
    .await;
    assert_eq!(host.get(&path(&blobs[0])).await.text, "kept");
    assert_eq!(host.state(&id).await, json!({"kept": blobs[0]}));
    host.is_consistent().await;
}

#[apply(on_each_store)]
async fn a_fork_has_the_state_of_its_point_and_an_upgrade_that_of_the_new_code() {
    let host = Inside::rust().await;
    let id =
        host.parked_on(json!([set_state("n", 1), wait("go"), set_state("n", 2), wait("go"), wait("end")]), 1).await;
    let early = host.run(&id).await["last_seq"].take();
    host.send(&id, "go", 0).await;
    host.parked(&id, 2).await;
    host.verb(&id, "fork", json!({"from": early, "id": "fork"})).await.expect(201);
    assert_eq!((host.state("fork").await, host.state(&id).await), (json!({"n": 1}), json!({"n": 2})));

    host.change_to(json!([set_state("m", 1), wait("go"), wait("go"), wait("end")])).await;
    host.upgrade(json!({})).await;
    host.send(&id, "go", 0).await;
    host.parked(&id, 3).await;
    assert_eq!(host.state(&id).await, json!({"m": 1}));
    host.is_consistent().await;
}
