//! Throttles as an operator sees them: the API, the metrics, the command line, scenarios and crashes.

use super::*;

#[apply(on_each_store)]
async fn the_list_and_the_metrics_show_who_waits_and_a_delete_blocks_them() {
    let host = Inside::rust().await;
    let mock = one_place(&host, 2).await;
    let holder = occupy(&host, &mock, "holder").await;
    let since = host.clock.millis();
    let id = host.start(json!([at("api", step(1))])).await;
    let throttle = settles(&host, "api", 1, 1).await;
    assert_eq!(
        (millis(&throttle["oldest_at"]), &throttle["rate"], &throttle["concurrency"]),
        (since, &json!(null), &json!(1))
    );
    host.clock.advance(2500);
    let text = host.host.metrics().await;
    for (series, value) in [("waiting", 1.0), ("running", 1.0), ("oldest_wait_seconds", 2.5)] {
        assert_eq!(
            host.metric(&format!(r#"throttle_{series}{{namespace="default",throttle="api"}}"#)).await,
            value,
            "{text}"
        );
    }

    let elsewhere = host.with_header("stepwell-namespace", "other");
    assert!(elsewhere.list("/v1/throttles").await.is_empty());
    elsewhere.call("DELETE", "/v1/throttles/api", "").await.refused(404, "throttle-not-found");
    host.call("DELETE", "/v1/throttles/api", "").await.has(204);
    assert_eq!(host.settled(&id, "blocked").await["error"]["code"], "throttle-not-found");
    mock.let_through("holder");
    assert_eq!(host.output(&holder).await, json!(["holder"]));
}

#[apply(on_each_store)]
async fn a_damaged_line_keeps_new_limits_from_no_other_and_gets_them_after_a_repair() {
    let host = Inside::rust().await;
    host.set_throttle("api", json!({"rate": {"count": 1, "per_ms": 3_600_000}})).await;
    let mut ids = Vec::new();
    // These are more lines than one round reviews.
    for key in 10..50 {
        let step = at("api", with(step(1), json!({"throttle_key": key.to_string()})));
        ids.push(host.start(json!([step, step])).await);
    }
    for id in &ids {
        host.parked(id, 2).await;
    }
    settles(&host, "api", 0, 40).await;
    host.tamper("UPDATE tickets SET misses = -1 WHERE throttle_key = '10'").await;
    host.set_throttle("api", json!({"concurrency": 1})).await;
    for id in &ids[1..] {
        host.output(id).await;
    }
    assert_eq!(host.numbers("SELECT misses FROM tickets").await, [-1]);
    host.tamper("UPDATE tickets SET misses = 0").await;
    host.clock.advance(1000);
    host.output(&ids[0]).await;
}

#[apply(on_each_store)]
async fn bad_limits_and_options_are_refused_and_the_longest_names_fit() {
    let host = Inside::rust().await;
    let rate = |count: u32, per_ms: u64| json!({"rate": {"count": count, "per_ms": per_ms}});
    for limits in
        [json!({}), json!({"concurrency": 0}), json!({"concurrency": 10_001}), rate(0, 1), rate(1, 0), rate(1, 1 << 60)]
    {
        host.call("PUT", "/v1/throttles/api", limits.to_string()).await.refused(422, "invalid-option");
    }
    let results = host.probe(json!([with(step(1), json!({"throttle_key": "k"})), at("", step(1))])).await;
    assert_eq!(errors(&results), json!(["invalid-option", "invalid-name"]));

    let wide = String::from_iter((0..256).map(|place| char::from_u32(0x20000 + place * 97).unwrap()));
    let (name, tenant) = ("n".repeat(256), host.host.namespace(&wide).unwrap());
    tenant.set_throttle(&name, serde_json::from_value(rate(u32::MAX, 1)).unwrap()).await.unwrap();
    let digest = tenant.upload(std::fs::read(component("probe-rust")).unwrap()).await.unwrap();
    tenant.deploy("probe", stepwell::Deployment::new(digest)).await.unwrap();
    let input = stepwell::Json::encode(&json!([at(&name, with(step(1), json!({"throttle_key": wide})))])).unwrap();
    let run = tenant.start(stepwell::NewRun::new("probe", input), Duration::from_secs(90)).await.unwrap().value;
    assert_eq!(run.output.as_str(), "[1]");
}

#[tokio::test]
async fn the_command_line_sets_lists_and_deletes_and_a_kill_frees_the_places() {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    for bad in ["10", "0/s", "1.5/s", "10/fortnight", "10/M", "1/0s"] {
        assert_mentions(folder.run(&["throttle", "set", "api", "--rate", bad]).await.stderr, &[bad, "as in 10/s"]);
    }
    for (typed, per_ms, shown) in
        [("500/min", 60_000, "500/m"), ("500 / 30s", 30_000, "500/30s"), ("500/second", 1000, "500/s")]
    {
        let set = folder.run(&["throttle", "set", "api", "--rate", typed, "--json"]).await.json();
        assert_eq!(set["rate"], json!({"count": 500, "per_ms": per_ms}));
        assert_mentions(folder.run(&["throttle", "list"]).await.ok(), &["api", shown]);
    }
    assert_mentions(
        folder.run(&["throttle", "set", "api", "--concurrency", "1"]).await.ok(),
        &["no limit on its rate"],
    );

    let host = folder.serve(&[]).await;
    host.deploy("probe", "probe-rust", mock.allowed()).await;
    let lost = host.start(json!([at("api", mock.held("lost", json!({"attempts": 1})))])).await;
    mock.is_holding(&["lost"]).await;
    let next = host.start(json!([at("api", with(step(1), json!({"name": "charge"})))])).await;
    assert_mentions(
        folder.run(&["show", &next]).await.ok(),
        &[r#""charge" has waited for its turn at the throttle "api""#],
    );
    assert_mentions(folder.run(&["runs"]).await.ok(), &["throttle api"]);
    host.sigkill().await;
    let host = folder.serve(&[]).await;
    assert_eq!(errors(&host.output(&lost).await), json!(["interrupted"]));
    assert_eq!(host.output(&next).await, json!([1]));
    assert_mentions(folder.run(&["throttle", "delete", "api"]).await.ok(), &["Deleted api"]);
    folder.run(&["throttle", "delete", "api"]).await.fails_with(&["throttle-not-found"]);
}
