//! A scenario's `expect.requests`.

use super::*;

fn to(path: &str, more: Value) -> Value {
    with(json!({"url": format!("{SHOP}/{path}")}), more)
}

#[tokio::test]
async fn every_request_must_be_listed_in_order_with_what_it_carries() {
    let charge =
        with(call("charge", json!({"cents": 5, "id": 1})), json!({"headers": {"authorization": "{{secret:shop}}"}}));
    let judge = async |requests: Value| {
        let replies = [reply("*", "ok")];
        let scenario =
            json!({"input": [charge, call("ship", 1)], "replies": replies, "expect": {"requests": requests}});
        play_in(2, "probe-rust", &scenario).await
    };
    let (charged, shipped) = (|more| to("charge", more), to("sh*", json!({})));
    let whole = json!({"method": "post", "headers": {"Authorization": "test-shop"}, "json": {"id": 1, "cents": 5}});
    judge(json!([charged(whole), shipped])).await.ok();
    for (requests, parts) in [
        (json!([]), &["expected 0 requests, but it made 2; the next is POST https://shop.test/charge"][..]),
        (json!([charged(json!({})), shipped, shipped]), &["expected 3 requests, but it made 2; it never made"]),
        (json!([shipped, charged(json!({}))]), &["request 1: expected https://shop.test/sh*", "but it is POST"]),
        (json!([charged(json!({"method": "PUT"})), shipped]), &["request 1: expected PUT"]),
        (json!([charged(json!({"json": {"cents": 5}})), shipped]), &[r#"the JSON {"cents":5}"#, r#""id":1"#]),
        (json!([charged(json!({"json": null})), shipped]), &["the JSON null"]),
        (json!([charged(json!({"headers": {"x": "1"}})), shipped]), &[r#"the header x as "1""#, "but it has none"]),
        (json!([charged(json!({"body": ""}))]), &["unknown field `body`"]),
    ] {
        assert_fails(judge(requests).await, parts);
    }
}

#[tokio::test]
async fn in_another_order_of_replies_the_requests_may_change_places_but_not_their_content() {
    let branch = |name| chain(&[call("quote", name), call("book", name)]);
    let mut scenario = json!({
        "input": [all(json!([branch("air"), branch("rail")]))],
        "replies": [reply("*", "ok")],
        "expect": {"requests": [to("*", json!({})), to("*", json!({})), to("*", json!({})), to("book", json!({"json": "rail"}))]},
    });
    assert_mentions(play_in(2, "probe-rust", &scenario).await.ok(), &["5 in another order"]);

    scenario["input"] =
        json!([race(json!([call("air", 0), call("rail", 0)])), {"op": "echo", "url": format!("{SHOP}/log")}]);
    let logged = to("log", json!({"json": [{"index": 0, "result": "ok"}]}));
    scenario["expect"]["requests"] = json!([to("air", json!({})), to("rail", json!({})), logged]);
    assert_fails(play_in(2, "probe-rust", &scenario).await, &["not in this order", "no request is like request 3"]);
}

#[tokio::test]
async fn the_requests_of_a_webhook_handler_need_no_run() {
    let webhooks = [request(json!([call("tell", 7)]), json!({"status": 200}))];
    let scenario = |value| json!({"webhooks": webhooks, "replies": [reply("tell", "")], "expect": {"requests": [to("tell", json!({"json": value}))]}});
    play_webhooks(&scenario(7)).await.ok();
    assert_fails(play_webhooks(&scenario(8)).await, &["the JSON 8"]);
}

#[tokio::test]
async fn a_step_that_polls_for_ever_without_a_pause_is_named() {
    let scenario =
        json!({"input": "polls-with-the-time", "config": {"url": SHOP}, "replies": [reply("*", "")], "expect": {}});
    assert_fails(play_in(2, "quirks-rust", &scenario).await, &["has made 10000 requests", "GET https://shop.test/"]);
}
