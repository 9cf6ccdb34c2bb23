//! The SDKs that read asks, state and requests as the handler's own types.

use crate::support::*;

in_languages! {
    [rust python]

    async fn a_payload_of_the_wrong_type_is_refused_and_answers_share_state_with_the_handler(host) {
        let id = host.quirk("keeps-a-cart", json!({})).await;
        let line = |count| json!(["tea", count]);
        assert_eq!(host.ask(&id, "add", line(2)).await.expect(200)["reply"], json!({"total": 2}));
        host.ask(&id, "add", json!([7, 7])).await.refused(422, "invalid-payload");
        assert_eq!(host.ask(&id, "add", line(0)).await.refused(422, "empty-line")["details"], line(0));
        host.ask(&id, "ratio", Value::Null).await.refused(422, "invalid-json");
        host.send(&id, "add", "no line").await;
        assert_eq!(host.ask(&id, "add", line(1)).await.expect(200)["reply"], json!({"total": 3}));
        assert_eq!(host.output(&id).await, 3);
    }

    async fn a_reply_and_state_are_read_as_the_types_that_are_asked_for(host) {
        let id = host.quirk("asks-a-cart", json!({})).await;
        assert_eq!(host.output(&id).await, json!([1, 1, "invalid-payload", "invalid-payload"]));
        assert_eq!(host.entry(&id, "ask.returned", 1).await["name"], "add");
        assert_eq!(host.entry(&id, "state.read", 1).await["name"], "state");
    }

    async fn a_request_gives_its_body_s_exact_bytes_and_a_reply_can_hold_any(host) {
        let id = host.quirk("echoes-requests", json!({})).await;
        let url = host.entry(&id, "hook.created", 1).await["url"].take();
        let bodies: [&[u8]; 5] = [b"[\"\xc3\xa9\",  1]", b"", b"\xff", b"\xfb\xef", b"\x00\xfb\xff"];
        for body in bodies {
            host.with_header("x-kind", "raw").call("POST", url.as_str().unwrap(), body).await.has(202);
        }
        let echo = |base64| json!({"status": 400, "headers": {"x-seen": "POST raw invalid-payload"}, "body_base64": base64});
        let parsed = json!({"status": 200, "body": {"item": "é", "count": 1, "bytes": bodies[0].len()}});
        assert_eq!(host.output(&id).await, json!([parsed, echo(""), echo("/w=="), echo("++8="), echo("APv/")]));
    }
}
