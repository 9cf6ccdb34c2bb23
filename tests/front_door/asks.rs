//! Asks from outside: their commits, their keys, and the outcome of those that are never answered.

use super::*;

fn keyed(key: &str, payload: impl Into<Value>) -> Value {
    json!({"type": "q", "payload": payload.into(), "idempotency_key": key})
}

#[apply(on_each_store)]
async fn a_reply_waits_until_it_is_on_disk_with_the_state_behind_it() {
    let host = Inside::rust().await;
    let id = host.start(answering(json!([step(5), set_state("n", 1)]))).await;
    host.parked(&id, 2).await;
    let held = host.store.hold_entry("ask.answered");
    let mut asking = Box::pin(host.ask(&id, "q", 7));
    let held = tokio::select! { held = held => held, _ = &mut asking => panic!("the reply came before the commit") };
    assert!(futures::FutureExt::now_or_never(&mut asking).is_none());
    drop(held);
    assert_eq!(asking.await.expect(200)["reply"], json!({"payload": 7, "count": 1, "results": [5, null]}));
    assert_eq!(host.state(&id).await, json!({"n": 1}));
    assert_eq!(column(host.run(&id).await["waiting_on"].as_array().unwrap(), "kind"), json!(["event", "ask"]));
    host.is_consistent().await;
}

#[apply(on_each_store)]
async fn a_key_gives_the_same_outcome_at_any_host_and_after_the_end() {
    let host = Inside::rust().await;
    let id = host.start(answering(json!([wait("go")]))).await;
    let open = host.ask_with(&id, keyed("a", 1), "10ms").await.expect(202);
    let other = host.beside(false).await;
    // No notice passes between these hosts, and only one on a shared store polls.
    let waiter = if StoreKind::current() == StoreKind::Sqlite { &host } else { &other };
    let (again, ()) = tokio::join!(waiter.ask_with(&id, keyed("a", 1), "90s"), host.send(&id, "go", 2));
    let answered = again.expect(200);
    assert_eq!((&answered["id"], &answered["reply"]["results"]), (&open["id"], &json!([{"payload": 2}])));

    let refusing = keyed("b", json!({"refuse": "no-stock", "ops": []}));
    let refused = host.ask_with(&id, &refusing, "90s").await.refused(422, "no-stock");
    host.send(&id, "end", 0).await;
    host.output(&id).await;
    assert_eq!(other.ask_with(&id, keyed("a", 1), "0s").await.expect(200), answered);
    assert_eq!(other.ask_with(&id, &refusing, "0s").await.expect(422), refused);
    host.ask_with(&id, keyed("a", 2), "0s").await.refused(409, "idempotency-conflict");
    host.offer(&id, keyed("a", 1)).await.refused(409, "idempotency-conflict");
    host.ask_with(&id, keyed("c", 1), "0s").await.refused(409, "run-ended");
    host.ask("nobody", "q", 1).await.refused(404, "run-not-found");
}

#[apply(on_each_store)]
async fn many_asks_with_a_start_make_one_run_and_each_gets_its_own_answer() {
    let host = Inside::rust().await;
    let start = json!({"handler": "probe", "input": answering(json!([step(0)]))});
    let ask = |number| host.ask_with("a", json!({"type": "q", "payload": number, "start": start}), "90s");
    let replies = futures::future::join_all((0..200).map(ask)).await;
    let replies = Vec::from_iter(replies.iter().map(|reply| reply.expect(200)["reply"].take()));
    assert_eq!(column(&replies, "payload"), Value::from_iter(0..200));
    let counts = std::collections::BTreeSet::from_iter(replies.iter().map(|reply| reply["count"].as_u64()));
    assert_eq!((counts.len(), host.list("/v1/runs").await.len()), (200, 1));
}

#[apply(on_each_store)]
async fn a_forced_cancel_ends_the_asks_that_are_open_and_unread() {
    let host = Inside::rust().await;
    let id = host.start(answering(json!([wait("never")]))).await;
    let cancel = async {
        host.entry(&id, "event.received", 2).await;
        host.entry(&id, "event.consumed", 1).await;
        host.order(&id, "cancel", json!({"force": true})).await;
    };
    let (first, second, ()) = tokio::join!(host.ask(&id, "q", 1), host.ask(&id, "q", 2), cancel);
    first.refused(409, "run-ended");
    second.refused(409, "run-ended");
}

#[apply(on_each_store)]
async fn an_ask_that_a_plain_wait_or_a_take_reads_is_told_so() {
    let host = Inside::rust().await;
    let id = host.start(json!([wait("q"), wait("go"), {"op": "take", "type": "q"}, wait("end")])).await;
    assert_mentions(&host.ask(&id, "q", 1).await.refused(409, "not-answered")["detail"], &["onAsk"]);
    host.ask_with(&id, keyed("a", 2), "0s").await.expect(202);
    host.send(&id, "go", 0).await;
    host.ask_with(&id, keyed("a", 2), "90s").await.refused(409, "not-answered");
}

#[apply(on_each_store)]
async fn a_reply_that_is_too_large_is_a_refusal_and_the_run_goes_on() {
    let host = Inside::rust().await;
    let id = host.start(answering(json!([]))).await;
    let half = json!({"op": "step", "size": MIB / 2});
    host.ask(&id, "q", json!({"ops": [half, half]})).await.refused(422, "too-large");
    assert_eq!(host.ask(&id, "q", 1).await.expect(200)["reply"]["count"], 2);
}

#[apply(on_each_store)]
async fn retention_keeps_an_old_ask_for_as_long_as_its_answer() {
    let host = Inside::new(with_retention()).await;
    let later = json!([wait("go"), on_ask("q", json!([])), wait("end")]);
    let id = host.start(json!([wait("go"), continue_with(later)])).await;
    host.ask_with(&id, keyed("a", 1), "0s").await.expect(202);
    host.send(&id, "go", 0).await;
    host.parked(&id, 2).await;
    host.clock.advance(RETENTION_MS - 1);
    host.send(&id, "go", 0).await;
    let answered = host.ask_with(&id, keyed("a", 1), "90s").await.expect(200);
    trim(&host, &id).await;
    assert_eq!(host.ask_with(&id, keyed("a", 1), "0s").await.expect(200), answered);
    host.is_consistent().await;
}

#[apply(on_each_store)]
async fn a_stop_of_the_host_leaves_the_ask_open() {
    let host = Inside::rust().await;
    let id = host.start(answering(json!([wait("go")]))).await;
    let stop = async {
        host.entry(&id, "event.consumed", 1).await;
        host.host.stop().await;
    };
    tokio::join!(host.ask_with(&id, keyed("a", 1), "1h"), stop).0.expect(202);
    let next = host.beside(true).await;
    next.send(&id, "go", 0).await;
    assert_eq!(next.ask_with(&id, keyed("a", 1), "90s").await.expect(200)["reply"]["count"], 1);
}

#[apply(on_each_store)]
async fn a_retry_never_takes_back_what_an_asker_was_told() {
    let host = Inside::rust().await;
    let failing = |then| json!({"op": "step", "fail": 1, "permanent": true, "on_failure": then});
    let answers_after_its_failure = host.start(json!([failing(answering(json!([])))])).await;
    host.ask(&answers_after_its_failure, "q", 1).await.expect(200);
    host.send(&answers_after_its_failure, "end", 0).await;
    host.settled(&answers_after_its_failure, "failed").await;
    let refused = host.verb(&answers_after_its_failure, "retry", json!({})).await.refused(409, "acted-after-failure");
    assert_mentions(refused["detail"].as_str().unwrap(), &[r#"the answer to the ask "q""#]);

    let refuses = host.start(json!([on_ask("q", json!([failing(json!([]))])), wait("end"), {"op": "fail"}])).await;
    host.ask(&refuses, "q", 1).await.expect(422);
    host.send(&refuses, "end", 0).await;
    host.settled(&refuses, "failed").await;
    host.verb(&refuses, "retry", json!({})).await.refused(409, "version-unfit");
}
