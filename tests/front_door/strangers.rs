//! What a caller with no token can and cannot do through a webhook handler. No store plays a part in these limits.

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn no_token_of_the_host_reaches_the_handler_and_a_large_body_is_refused() {
    let folder = Folder::new();
    let served = folder.serve(&["--token", "t0ken", "--metrics-token", "m3trics"]).await;
    let host = served.with_header("authorization", "Bearer t0ken");
    deploy_webhook(&host, json!({})).await;
    let issued = host.post("/v1/tokens", json!({"name": "ci", "role": "read"})).await.expect(201)["token"].take();
    let seen = async |caller: Api| caller.get("/webhooks/hook").await.expect(200)["request"]["headers"].take();
    for token in ["t0ken", "m3trics", issued.as_str().unwrap()] {
        for value in [format!("Bearer {token}"), format!("bearer   {token}"), token.into()] {
            let caller = served.with_header("authorization", &value).with_header("stepwell-local-key", token);
            assert!(!seen(caller).await.to_string().contains(token));
        }
    }
    assert_eq!(seen(served.with_header("authorization", "Bearer user")).await["authorization"], "Bearer user");
    for size in [MIB - 10, 3 * MIB] {
        served.post("/webhooks/hook", "x".repeat(size)).await.refused(413, "too-large");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_takes_few_instances_and_the_rest_of_it_is_refused() {
    let host = Inside::on_sqlite(Setup::default()).await;
    deploy_webhook(&host, json!({})).await;
    host.deploy("other", "probe-rust", json!({"webhook": true})).await;
    let path = webhook(json!([{"op": "sleep", "ms": 15_000}]));
    let mut flood = FuturesUnordered::from_iter((0..1025).map(|_| host.get(&path)));
    let refused = flood.next().await.unwrap();
    refused.refused(503, "overloaded");
    assert!(refused.headers.contains_key("retry-after"));

    until("two of the 16 instances serve it", async || {
        (host.metric(r#"instances{state="executing"}"#).await == 2.0).then_some(())
    })
    .await;
    assert_eq!(host.probe(json!([step(1)])).await, json!([1]));
    host.get("/webhooks/other").await.has(200);
    host.get("/v1/runs").await.has(200);

    // The next two start with too little time left for their sleep.
    host.clock.advance(15_000);
    for _ in 0..2 {
        flood.next().await.unwrap().has(200);
    }
    let asleep = until("they sleep", async || host.clock.has_alarm_at(host.clock.millis() + 15_000).then_some(()));
    tokio::select! { () = asleep => {}, _ = flood.next() => panic!("a further request was answered") }
    host.clock.advance(5000);
    let statuses: Vec<_> = flood.map(|reply| reply.status).collect().await;
    assert!(statuses.iter().filter(|&&status| status == 503).count() > 1000);
    assert!(host.list("/v1/runs?handler=hook").await.is_empty());
}
