//! The corners of `onAsk` that the probe cannot reach, since they depend on the order of JavaScript's jobs.

use super::*;

async fn start(host: &Inside, edition: u32, case: &str) -> String {
    let handler = format!("{case}-{edition}");
    host.deploy(&handler, "answers-typescript", json!({"edition": edition})).await;
    host.start_handler(&handler, case.into()).await
}

async fn ask(host: &Inside, id: &str, payload: &str, wait: &str) -> Reply {
    host.post(&format!("/v1/runs/{id}/ask?wait={wait}"), json!({"type": "q", "payload": payload})).await
}

async fn outcome(host: &Inside, id: &str, payload: &str) -> Reply {
    ask(host, id, payload, "30s").await
}

parked_and_evicted! {
    in typescript;

    async fn an_answer_that_has_ended_is_given_before_the_code_that_it_woke_continues(host) {
        for edition in [1, 2] {
            let id = start(&host, edition, "replies-and-continues").await;
            assert_eq!(outcome(&host, &id, "").await.expect(200)["reply"], "reply");
            assert_eq!(host.output(&id).await, "continued");
            let id = start(&host, edition, "refuses-and-continues").await;
            outcome(&host, &id, "").await.refused(422, "no");
            assert_eq!(host.output(&id).await, "continued");
        }
    }

    async fn a_bug_in_an_answer_blocks_the_run_before_the_code_that_it_woke_continues(host) {
        let id = start(&host, 2, "throws-and-continues").await;
        ask(&host, &id, "", "0s").await.has(202);
        assert_mentions(host.reaches(&id, "blocked").await, &["RangeError: out of range"]);
    }

    async fn a_reply_is_taken_before_the_code_that_it_woke_can_change_it(host) {
        let id = start(&host, 2, "changes-its-reply").await;
        assert_eq!(outcome(&host, &id, "").await.expect(200)["reply"], json!(["lamp"]));
    }

    async fn a_listener_outlasts_odd_values_and_a_failure_that_only_looks_like_a_cancel(host) {
        let id = start(&host, 2, "values").await;
        outcome(&host, &id, "map").await.refused(422, "invalid-json");
        outcome(&host, &id, "cancelled").await.refused(422, "cancelled");
        outcome(&host, &id, "cancelled-step").await.refused(422, "cancelled");
        for (case, reply) in [("nothing", json!(null)), ("thenable", json!("later")), ("store", json!("stored"))] {
            assert_eq!(outcome(&host, &id, case).await.expect(200)["reply"], reply);
        }
    }

    async fn a_cancel_ends_a_listener_whose_answer_catches_it(host) {
        let id = start(&host, 2, "catches-the-cancel").await;
        ask(&host, &id, "", "0s").await.has(202);
        host.parked(&id, 2).await;
        host.order(&id, "cancel", json!({})).await;
        assert_eq!(host.reaches(&id, "cancelled").await["cleaned_up"], true);
    }

    async fn finishing_is_refused_only_while_the_caller_s_own_answer_is_under_way(host) {
        let id = start(&host, 2, "finishes-after-a-step").await;
        ask(&host, &id, "", "0s").await.has(202);
        assert_mentions(host.reaches(&id, "blocked").await, &["invalid-option", "an answer cannot call `finishAsks`"]);
        let id = start(&host, 2, "finishes-after-its-answer").await;
        outcome(&host, &id, "").await.has(200);
        host.output(&id).await;
    }

    async fn a_type_may_get_a_new_answer_after_its_asks_are_finished(host) {
        let id = start(&host, 2, "listens-again").await;
        assert_eq!(outcome(&host, &id, "").await.expect(200)["reply"], "first");
        host.send(&id, "go", 1).await;
        assert_eq!(outcome(&host, &id, "").await.expect(200)["reply"], "second");
    }
}
