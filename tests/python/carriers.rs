//! What the Python SDK adds to calls and blobs. The cases are in `carriers.py` of the handler `quirks`.

use crate::support::*;

parked_and_evicted! {
    in python;

    async fn a_call_writes_its_input_by_class_and_reads_its_result_by_shape(host) {
        let id = host.quirk("typed-calls", json!({"allow_queues": ["default"]})).await;
        let mut tasks = Vec::new();
        for _ in 0..2 {
            let task = host.post("/v1/queues/default/claim?wait=30s", "{}").await.expect(200)["items"][0].take();
            let path = format!("/v1/tasks/{}/complete", task["token"].as_str().unwrap());
            host.post(&path, json!({"result": task["input"]})).await.has(204);
            tasks.push(task);
        }
        let typed = &tasks[0];
        assert_eq!(json!([typed["input"]["due"], typed["input"]["scan"]["bytes"]]), json!(["2027-01-02", 3]));
        assert_eq!(json!([typed["heartbeat_ms"], typed["timeout_ms"]]), json!([60_000, 90_000]));
        let output = host.output(&id).await;
        assert_eq!(json!([output[0], output[1][2]]), json!([true, tasks[1]["input"]]));
        assert_mentions(&output[1], &["invalid-payload", "the value.scan", "lacks $blob, type"]);
        assert_mentions(&output[2], &["invalid-option", "`heartbeat_ms` is not an option", "heartbeat"]);
    }

    async fn a_blob_is_made_of_text_bytes_or_any_iterable(host) {
        for edition in [1, 2] {
            let id = host.quirk("blob-sources", json!({"edition": edition})).await;
            assert_eq!(host.output(&id).await, json!(["bc", "bc", "bc", "bc", true]));
        }
    }

    async fn requests_that_fail_at_once_each_get_their_own_failure(host) {
        for edition in [1, 2] {
            let codes = host.output(&host.quirk("refusals-at-once", json!({"edition": edition})).await).await;
            assert_eq!(codes, json!(["invalid-range", "blob-not-found"].repeat(4)));
        }
    }

    async fn a_source_that_fails_leaves_no_blob_and_each_mistake_is_refused(host) {
        let mock = Mock::new().await;
        let invalid = "invalid-request";
        for edition in [1, 2] {
            let settings = with(mock.allowed(), json!({"edition": edition, "config": {"cut": mock.url("/cut")}}));
            let codes = host.output(&host.quirk("blobs-that-fail", settings).await).await;
            assert_eq!(
                codes,
                json!(["broken", "http-failed", invalid, invalid, invalid, "invalid-range", "blob-not-found", invalid])
            );
        }
        until("no blob is left", async || (host.numbers("SELECT count(*) FROM blobs").await == [0]).then_some(())).await;
    }
}
