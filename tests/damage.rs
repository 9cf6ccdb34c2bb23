//! A run that the store cannot read or write, or that a newer release has written to, concerns that run alone.

use crate::support::*;

async fn others_go_on(host: &Inside) {
    let keyed = json!({"concurrency_key": "k"});
    host.start_with(json!([]), keyed.clone()).await;
    host.output(&host.start_with(json!([{"op": "child", "handler": "probe", "input": []}]), keyed).await).await;
    host.get("/healthz").await.has(200);
}

#[apply(on_each_store)]
async fn a_row_that_cannot_be_decoded_stops_no_chore_listing_or_check_of_another_run() {
    let host = Inside::rust().await;
    let id = host.start(json!([])).await;
    host.output(&id).await;
    host.tamper("UPDATE runs SET status = 'archived'; INSERT INTO chores (run, cancel) SELECT key, 0 FROM runs").await;
    others_go_on(&host).await;

    assert_mentions(&host.get(&format!("/v1/runs/{id}")).await.refused(500, "damaged")["detail"], &["archived"]);
    let listed = host.list("/v1/runs").await;
    assert_eq!((listed.len(), &listed[3]["id"], &listed[3]["error"]["code"]), (4, &json!(id), &json!("damaged")));
    let verified = host.get("/v1/verify").await.expect(200);
    assert_eq!((column(verified["faults"].as_array().unwrap(), "run"), &verified["runs"]), (json!([id]), &json!(4)));
    // The chore is kept, in case of a repair.
    until("only its chore is left", async || (host.chores().await.len() == 1).then_some(())).await;
}

#[apply(on_each_store)]
async fn a_run_whose_entries_are_missing_hides_no_other_and_holds_no_sender_up() {
    let host = Inside::rust().await;
    host.start_with(json!([wait("never")]), json!({"id": "target"})).await;
    host.parked("target", 1).await;
    let event = json!({"type": "note", "payload": 1, "idempotency_key": "once"});
    host.offer("target", &event).await.has(201);
    host.tamper("DELETE FROM journal").await;

    for path in ["", "/journal", "/steps"] {
        let problem = host.get(&format!("/v1/runs/target{path}")).await.refused(500, "damaged");
        assert_mentions(&problem["detail"], &["it is missing"]);
    }
    let repeat = with(event, json!({"op": "send", "run": "target"}));
    assert_eq!(errors(&host.probe(json!([repeat])).await), json!(["damaged"]));
    let listed = host.list("/v1/runs").await;
    assert_eq!(
        (column(&listed, "status"), &listed[1]["error"]["code"]),
        (json!(["completed", "waiting"]), &json!("damaged"))
    );
}

#[apply(on_each_store)]
async fn a_due_run_whose_row_cannot_be_decoded_is_blocked_with_the_reason() {
    let host = Inside::new(Setup { max_parked: 0, ..Setup::default() }).await;
    let id = host.start(json!([{"op": "sleep", "ms": 5000}])).await;
    host.parked(&id, 1).await;
    host.tamper("UPDATE runs SET status = 'archived'").await;
    host.clock.advance(5000);
    let read = async || Some(host.get(&format!("/v1/runs/{id}")).await).filter(|reply| reply.status == 200);
    let run = until("it can be read again", read).await.json();
    assert_eq!((&run["status"], &run["error"]["code"]), (&json!("blocked"), &json!("damaged")));
    assert_mentions(&run["error"]["message"], &["archived"]);
    host.order(&id, "resume", json!({})).await;
    host.output(&id).await;
}

#[apply(on_each_store)]
async fn a_write_that_the_store_refuses_for_good_blocks_its_run_and_no_other() {
    let host = Inside::rust().await;
    let ops = json!([{"op": "sleep", "ms": 5000}, call("task", json!({}))]);
    host.deploy_probe(with_queues(json!({}))).await;
    let guilty = host.start(ops).await;
    host.parked(&guilty, 1).await;
    // The row of the call's task is taken.
    host.tamper(
        "INSERT INTO tasks (run, operation, attempt, namespace, queue, name, state, queued_at, heartbeat_ms, timeout_ms,
             idempotency_key)
         SELECT key, 2, 1, '', '', '', 3, 0, 0, 0, '' FROM runs",
    )
    .await;
    let innocent = futures::future::join_all((0..8).map(|_| host.start(json!([{"op": "sleep", "ms": 5000}])))).await;
    for id in &innocent {
        host.parked(id, 1).await;
    }
    host.clock.advance(5000);
    let error = host.settled(&guilty, "blocked").await["error"].take();
    assert_mentions(error.to_string().to_lowercase(), &["damaged", "the store refuses", "unique"]);
    host.tamper("DELETE FROM tasks").await;
    for id in &innocent {
        host.output(id).await;
    }
    others_go_on(&host).await;
    assert_eq!(host.get("/v1/verify").await.expect(200)["faults"], json!([]));
}

#[apply(on_each_store)]
async fn a_send_that_the_store_refuses_for_good_fails_and_costs_its_sender_nothing_else() {
    let host = Inside::rust().await;
    host.start_with(json!([wait("never")]), json!({"id": "target"})).await;
    host.parked("target", 1).await;
    // The row of the next event is taken.
    host.tamper("INSERT INTO events SELECT key, last_seq + 1, 'other', 0, 0, NULL, NULL, 1, 0, NULL FROM runs").await;
    let results = host.probe(json!([step(1), {"op": "send", "run": "target", "type": "poison"}, step(2)])).await;
    assert_eq!((&results[0], &results[1]["error"], &results[2]), (&json!(1), &json!("damaged"), &json!(2)));
    assert_mentions(results[1]["message"].to_string().to_lowercase(), &["target", "unique"]);
}

#[apply(on_each_store)]
async fn a_run_with_an_entry_of_a_newer_release_is_handed_back_untouched() {
    let host = Inside::new(Setup { max_parked: 0, ..Setup::default() }).await;
    let id = host.start(json!([{"op": "sleep", "ms": 5000}])).await;
    host.parked(&id, 1).await;
    host.append_raw(&id, json!([1, "lock.taken", 1, {}])).await;
    let kinds = host.kinds(&id).await;
    // More claims than would block a run as a crash loop.
    for times in 1..=12 {
        host.clock.advance(5000);
        until("it is handed back", async || {
            let is_counted = host.metric("runs_handed_back_total").await == f64::from(times);
            (is_counted && host.run(&id).await["status"] == "pending").then_some(())
        })
        .await;
    }
    assert_eq!((host.kinds(&id).await, host.run(&id).await["error"].take()), (kinds, Value::Null));
    host.verb(&id, "fork", json!({"from": 3})).await.refused(501, "too-new");
    host.change_to(json!([])).await;
    assert_eq!(column(host.upgrade(json!({})).await["kept"].as_array().unwrap(), "code"), json!(["too-new"]));
    others_go_on(&host).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_log_line_about_a_run_names_it() {
    let folder = Folder::new();
    folder.copy("probe-rust", "probe");
    folder.run(&["deploy", "probe.wasm"]).await.ok();
    let mut command = folder.command(&["run", "probe", "--id", "order-7", "--input", r#"[{"op":"trap"}]"#]);
    let ran = Ran::of(command.env("STEPWELL_LOG", "info").spawn().unwrap()).await;
    let line = ran.stderr.lines().find(|line| line.contains("INFO") && line.contains("the run is blocked"));
    assert_mentions(line.expect(&ran.stderr), &["order-7", "default"]);
}
