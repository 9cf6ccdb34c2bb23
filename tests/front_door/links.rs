//! Links: who may make one, what it shows, and when it stops working.

use super::*;

#[apply(on_each_store)]
async fn a_link_shows_chunks_and_status_to_any_origin_and_no_payload() {
    let host = Inside::rust().await;
    let secret = "s3cret";
    let ops = json!([
        {"op": "status", "message": "Thinking"}, set_state("key", secret), with(wait("go"), json!({"prompt": secret})),
        with(emit(json!(["hi"])), json!({"value": secret})), {"op": "print", "text": secret}, {"op": "fail", "message": secret},
    ]);
    let id = host.start(ops).await;
    host.parked(&id, 1).await;
    let before = host.store.commits();
    let link = link_to(&host, &id).await;
    assert_eq!(host.store.commits(), before);
    let browser = host.with_header("origin", "https://shop.example");
    let mut stream = browser.stream_at(&link).await;
    assert_eq!(stream.headers["access-control-allow-origin"], "*");
    let first = json!({"kind": "status", "status": "waiting", "message": "Thinking", "progress": null});
    assert_eq!(stream.next().await.unwrap(), first);
    host.send(&id, "go", secret).await;
    let rest = stream.rest().await;
    assert_eq!((briefly(&rest), &rest.last().unwrap()["status"]), (vec!["1 hi".into()], &json!("failed")));
    assert!(!json!(rest).to_string().contains(secret));
    assert_eq!(browser.stream_at(&format!("{link}?after={}", stream.last_id)).await.status, 204);
    assert_mentions(
        browser.call("OPTIONS", &link, ()).await.headers["access-control-allow-headers"].to_str().unwrap(),
        &["last-event-id"],
    );
}

#[apply(on_each_store)]
async fn a_link_cannot_be_altered_and_ends_with_its_time_or_its_run() {
    let host = Inside::rust().await;
    let id = host.start(json!([wait("go")])).await;
    for ttl_ms in [0, 24 * 60 * 60 * 1000 + 1] {
        host.verb(&id, "links", json!({"ttl_ms": ttl_ms})).await.refused(422, "invalid-option");
    }
    host.verb("nobody", "links", json!({})).await.refused(404, "run-not-found");
    let brief = host.verb(&id, "links", json!({"ttl_ms": 1000})).await.expect(201);
    assert_eq!(millis(&brief["expires_at"]), host.clock.millis() + 1000);
    let (brief, lasting) = (path_of(&brief["url"]), link_to(&host, &id).await);
    for (index, letter) in brief.char_indices().skip("/links/".len()) {
        let mut altered = brief.clone();
        altered.replace_range(index..=index, if letter == 'g' { "Q" } else { "g" });
        host.get(&altered).await.refused(404, "link-not-found");
    }

    let mut stream = host.stream_at(&brief).await;
    stream.until("status").await;
    host.clock.advance(1000);
    stream.rest().await;
    let expired = host.get(&brief).await;
    expired.refused(410, "expired");
    assert_eq!(expired.headers["access-control-allow-origin"], "*");
    host.send(&id, "go", 0).await;
    host.output(&id).await;
    host.call("DELETE", &format!("/v1/runs/{id}"), ()).await.has(204);
    host.start_with(json!([wait("go")]), json!({"id": id})).await;
    host.get(&lasting).await.refused(404, "link-not-found");
}

#[apply(on_each_store)]
async fn an_outage_of_the_store_lets_a_browser_reconnect() {
    let host = Inside::rust().await;
    let id = host.start(json!([])).await;
    host.output(&id).await;
    let reader = host.beside(false).await;
    let link = link_to(&reader, &id).await;
    reader.store.fail_call("run", 0);
    let reply = reader.get(&link).await;
    assert_eq!((reply.status, &*reply.text), (200, "retry: 1000\n\n"));
    assert_eq!(reader.stream_at(&link).await.rest().await[0]["status"], "completed");
}
