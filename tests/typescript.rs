//! The TypeScript SDK's own behaviour.

use crate::support::*;

parked_and_evicted! {
    in typescript;

    async fn big_integers_survive(host) {
        let id = host.quirk("big-integers", json!({})).await;
        host.send(&id, "go", 9_007_199_254_740_993_u64).await;
        assert_eq!(host.output(&id).await, json!([9_007_199_254_740_995_u64, "bigint"]));
    }

    async fn a_duration_has_a_unit_or_is_refused_by_name(host) {
        let id = host.quirk("durations", json!({})).await;
        let waits = host.parked(&id, 2).await["waiting_on"].take();
        assert_eq!([0, 1].map(|at| millis(&waits[at]["deadline"]) - host.clock.millis()), [604_800_000, 1100]);
        host.clock.advance(604_800_000);
        assert_mentions(&host.output(&id).await[2], &["invalid-option: soon is no duration"]);
    }

    async fn the_sdk_s_own_headers_cost_a_wave_none_of_its_requests(host) {
        let mock = Mock::new().await;
        host.deploy_probe(mock.allowed()).await;
        // Without those headers, the engine's leaks let a wave make 683 bare requests.
        let requests = json!({"op": "repeat", "times": 680, "ops": [{"op": "fetch", "url": mock.url("/")}]});
        let output = host.probe(json!([{"op": "step", "first": [requests], "value": 1, "attempts": 1}])).await;
        assert_eq!((output, mock.count()), (json!([1]), 680));
    }

    async fn a_missing_global_is_named_with_a_way_round(host) {
        let error = host.settled(&host.quirk("intl", json!({})).await, "blocked").await["error"].take();
        assert_mentions(error, &["Intl is not defined", "polyfill"]);
    }
}
