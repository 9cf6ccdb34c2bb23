//! What the end of one attempt means for the bodies that share objects with it. The cases are in `neighbours.py` of the
//! handler `quirks`.

use crate::support::*;

async fn output(host: &Inside, case: &str) -> Value {
    let mock = Mock::new().await;
    let settings = with(mock.allowed(), json!({"edition": 2, "config": {"origin": mock.origin}}));
    host.output(&host.quirk(case, settings).await).await
}

/// The SDK cannot tell one store from another, and no case replays.
async fn host() -> Inside {
    Inside::on_sqlite(Setup { language: "python", ..Setup::default() }).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gather_can_be_raced_and_nested_in_both_editions() {
    let host = host().await;
    for edition in [1, 2] {
        let id = host.quirk("hashed-gathers", json!({"edition": edition})).await;
        assert_eq!(host.output(&id).await, json!([[0, [1, [2]]], [["body"]]]), "edition {edition}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stopped_body_s_generators_are_closed_as_its_clean_up() {
    let closed = json!([["cycle", "interrupted"], ["dropped", "interrupted"], ["traceback", "interrupted"]]);
    assert_eq!(output(&host().await, "stopped-generators").await, closed);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_successful_body_s_generators_stay_open_and_never_run_in_the_handler_s_turn() {
    assert_eq!(output(&host().await, "generators-of-a-success").await, json!(["left early", "next step", "client"]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stop_ends_a_gather_and_spares_the_tasks_of_others() {
    assert_eq!(output(&host().await, "shared-gathers").await, json!([true, true]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_timer_that_clean_up_sets_wakes_a_neighbour() {
    assert_eq!(output(&host().await, "shared-timer").await, "admitted");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_callback_with_an_empty_context_still_belongs_to_its_body() {
    assert_eq!(output(&host().await, "detached-callbacks").await, json!(["soon", "later"]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_success_that_the_host_refuses_has_its_tasks_cancelled() {
    assert_eq!(output(&host().await, "refused-success").await, json!(["too-large", true]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_that_shares_a_stopped_attempt_s_task_or_reply_is_interrupted() {
    assert_eq!(output(&host().await, "interrupted-neighbours").await, json!(["interrupted", ["interrupted", true]]));
}
