//! The TypeScript SDK's own behaviour.

use crate::support::*;

parked_and_evicted! {
    in typescript;

    async fn what_only_converts_to_a_number_is_no_time_in_edition_2(host) {
        assert_eq!(host.output(&host.quirk("blank-times", json!({})).await).await, json!(vec![Value::Null; 5]));
        assert_eq!(host.output(&host.quirk_of_edition_2("blank-times").await).await, json!(vec!["invalid-option"; 5]));
    }

    async fn a_result_whose_to_json_returns_nothing_is_refused(host) {
        for edition in [1, 2] {
            let id = host.quirk("empty-to-json", json!({"edition": edition})).await;
            assert_mentions(host.output(&id).await, &["invalid-json", "its toJSON returns nothing"]);
        }
    }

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

    async fn a_duration_may_have_words_and_a_time_may_be_a_stored_date(host) {
        let id = host.quirk("long-hand", json!({})).await;
        let waits = host.parked(&id, 3).await["waiting_on"].take();
        let hours = [0, 1, 2].map(|at| (millis(&waits[at]["deadline"]) - host.clock.millis()) as f64 / 3_600_000.0);
        assert_eq!(hours, [26.0, 1.5, 2.0]);
        host.clock.advance(26 * 3_600_000);
        let output = host.output(&id).await;
        assert_mentions(&output[3], &["invalid-option: 1 month is no duration"]);
        assert_mentions(&output[4], &["invalid-option: March 4 is no time"]);
    }

    async fn a_missing_global_is_named_with_a_way_round(host) {
        let error = host.settled(&host.quirk("missing-global", json!({})).await, "blocked").await["error"].take();
        assert_mentions(error, &["Temporal is not defined", "luxon"]);
    }
}
