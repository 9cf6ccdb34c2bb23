//! A handler that serves requests.

use super::asks::on_ask;
use crate::support::*;

in_every_setup! {
    async fn a_webhook_handler_gets_the_request_asks_a_run_and_gives_the_reply(host) {
        let start = json!({"handler": "probe", "input": [on_ask("q", json!({})), wait("end")]});
        let ops = json!([{"op": "ask", "run": "desk", "type": "q", "payload": 1, "start": start}]);
        host.deploy_probe(json!({"webhook": true, "config": {"ops": ops.to_string()}})).await;
        let body = host.with_header("x-signature", "abc").call("PUT", "/webhooks/probe?a=b", "{ \"é\": 1.0 }").await.expect(200);
        let request = &body["request"];
        let seen = json!([request["method"], request["headers"]["x-signature"], request["query"], request["body"]]);
        assert_eq!(seen, json!(["PUT", "abc", {"a": "b"}, "{ \"é\": 1.0 }"]));
        assert_eq!(body["results"], json!([{"payload": 1, "count": 1, "results": []}]));

        let ops = json!([{"op": "reply", "value": {"status": 418, "headers": {"x-kind": "pot"}, "body": "tea"}}]);
        let escaped: String = ops.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect();
        let reply = host.get(&format!("/webhooks/probe?ops={escaped}")).await;
        assert_eq!((reply.status, &*reply.text), (418, "tea"));
        assert_eq!(reply.headers["x-kind"], "pot");
    }
}
