//! The Python SDK's own behaviour.

mod agents;
mod carriers;
mod layers;
mod libraries;
mod neighbours;
mod projects;
mod release_1;
mod survey;
pub mod tools;
mod turns;
mod values;

use crate::support::*;

parked_and_evicted! {
    in python;

    async fn asyncio_s_timeouts_are_durable_and_their_losers_consume_nothing(host) {
        let id = host.quirk("timeouts", json!({})).await;
        for operation in [2, 4] {
            host.parked(&id, operation).await;
            host.clock.advance(60_000);
        }
        host.parked(&id, 6).await;
        host.send(&id, "go", 7).await;
        assert_eq!((host.output(&id).await, host.logs(&id).await), (json!(["wait_for", "timeout", 7]), json!([])));
    }

    async fn a_failure_in_a_task_group_fails_the_run(host) {
        let id = host.quirk("task-group-failure", json!({})).await;
        assert_eq!(host.settled(&id, "failed").await["error"]["code"], "declined");
    }

    async fn a_request_has_what_its_options_mean(host) {
        for (edition, target, none, both) in [(1, "/echo?q=None&r=1&r=None", Some("None"), json!(1)), (2, "/echo?r=1", None, json!("invalid-request"))] {
            let mock = Mock::new().await;
            let settings = with(mock.allowed(), json!({"edition": edition, "config": {"url": mock.url("/echo")}}));
            assert_eq!(host.output(&host.quirk("odd-requests", settings).await).await, both);
            let seen = mock.seen();
            let header = |index: usize, name: &str| seen[index].headers.get(name).map(|value| value.to_str().unwrap());
            assert_eq!((&*seen[0].target, header(0, "x-bytes")), ("/echo?q=1", Some("abc")));
            assert_eq!((&*seen[1].target, header(1, "x-none")), (target, none));
        }
    }

    async fn ordinary_code_works(host) {
        let id = host.quirk("ordinary-code", json!({})).await;
        assert_eq!(host.output(&id).await, json!(["2027-07-04T12:00:00+02:00", "0.3", 5, 4]));
        assert_eq!(host.logs(&id).await, json!(["WARNING:root:from logging"]));
    }

    async fn a_missing_module_is_named_with_a_way_round(host) {
        let error = host.settled(&host.quirk("ctypes", json!({})).await, "blocked").await["error"].take();
        assert_mentions(error, &["_ctypes", "lacks this standard module"]);
    }

    async fn annotations_decode_payloads_and_results(host) {
        let id = host.quirk("dataclasses", json!({})).await;
        for due in [json!(3), json!("2027-01-02T03:04:05+00:00")] {
            host.send(&id, "go", json!({"item": "lamp", "due": due})).await;
        }
        let output = host.output(&id).await;
        assert_mentions(&output[0], &["invalid-payload", "the value.due is no datetime", r#""due":3"#]);
        assert_eq!(json!([output[1], output[2]]), json!([2027, {"item": "lamp", "due": "2027-01-02T03:04:05+00:00", "count": 1}]));
    }

    async fn an_input_of_the_wrong_type_fails_the_run(host) {
        host.quirk("info", json!({})).await;
        let error = host.settled(&host.start_handler("quirks", json!(7)).await, "failed").await["error"].take();
        assert_mentions(error, &["invalid-input", "is no str"]);
    }
}
