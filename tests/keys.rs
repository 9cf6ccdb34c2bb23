//! Concurrency keys.

use crate::support::*;

async fn start(host: &Api, id: &str, limit: u32) {
    host.start_with(json!([wait("go")]), json!({"id": id, "concurrency_key": "k", "concurrency_limit": limit})).await;
}

async fn statuses(host: &Api) -> Value {
    host.list("/v1/runs").await.iter().rev().map(|run| run["status"].clone()).collect()
}

parked_and_evicted! {
    async fn runs_take_turns_in_order_and_verbs_do_not_jump_the_queue(host) {
        for id in ["a", "b", "c", "d", "e"] {
            start(&host, id, 2).await;
        }
        tokio::join!(host.parked("a", 1), host.parked("b", 1));
        host.post("/v1/runs", json!({"handler": "probe", "concurrency_key": "k", "on_busy": "reject"})).await.refused(409, "key-busy");
        for (id, verb) in [("e", "pause"), ("e", "resume"), ("c", "pause"), ("c", "cancel")] {
            host.order(id, verb, json!({})).await;
        }
        assert_eq!(statuses(&host).await, json!(["waiting", "waiting", "cancelled", "pending", "pending"]));
        host.send("b", "go", 0).await;
        host.parked("d", 1).await;
        assert_eq!(statuses(&host).await, json!(["waiting", "completed", "cancelled", "waiting", "pending"]));
        host.order("a", "cancel", json!({"force": true})).await;
        host.parked("e", 1).await;

        let other = host.with_header("stepwell-namespace", "other");
        other.deploy("probe", "probe-rust", json!({})).await;
        start(&other, "a", 1).await;
        other.parked("a", 1).await;
    }

    async fn a_child_whose_ancestors_fill_its_key_is_refused(host) {
        let keyed = |id, limit, ops| with(child("child", id, ops), json!({"concurrency_key": "k", "concurrency_limit": limit}));
        let ops = json!([keyed("x", 1, json!([])), keyed("y", 2, json!([child("child", "plain", json!([keyed("z", 2, json!([]))]))]))]);
        let output = host.output(&host.start_with(ops, json!({"concurrency_key": "k"})).await).await;
        assert_eq!(json!([output[0]["error"], output[1][0][0]["error"]]), json!(["deadlock", "deadlock"]));
    }

    async fn a_detached_child_queues_for_its_parent_s_key_and_cannot_be_awaited_meanwhile(host) {
        let next = with(child("start-child", "next", json!([step(1)])), json!({"concurrency_key": "k", "detached": true}));
        let ops = json!([next, {"op": "await-child", "run": "next"}, wait("go")]);
        let parent = host.start_with(ops, json!({"concurrency_key": "k"})).await;
        host.parked(&parent, 3).await;
        assert_eq!(host.run("next").await["status"], "pending");
        host.send(&parent, "go", 0).await;
        assert_eq!(errors(&host.output(&parent).await), json!([null, "deadlock", null]));
        assert_eq!(host.output("next").await, json!([1]));
    }
}

#[apply(on_each_store)]
async fn racing_starts_on_two_hosts_never_pass_the_limit() {
    let host = Inside::rust().await;
    let other = host.beside(true).await;
    let new = json!({"handler": "probe", "input": [wait("go")], "concurrency_key": "k", "concurrency_limit": 3, "on_busy": "reject"});
    let replies =
        futures::future::join_all([&host, &other].repeat(20).into_iter().map(|host| host.post("/v1/runs", &new))).await;
    assert_eq!([201, 409].map(|status| replies.iter().filter(|reply| reply.status == status).count()), [3, 37]);
}

#[apply(on_each_store)]
async fn a_holder_that_ends_just_as_a_run_queues_does_not_strand_it() {
    let host = Inside::rust().await;
    start(&host, "a", 1).await;
    let other = host.beside(true).await;
    let held = other.store.hold_entry("run.created");
    let end_holder = async {
        let _held = held.await;
        host.order("a", "cancel", json!({"force": true})).await;
        until("its chore is done", async || host.chores().await.is_empty().then_some(())).await;
    };
    tokio::join!(start(&other, "b", 1), end_holder);
    host.parked("b", 1).await;
}

#[apply(on_each_store)]
async fn bad_settings_are_refused() {
    let host = Inside::rust().await;
    for more in [json!({"concurrency_limit": 2}), json!({"concurrency_key": "k", "concurrency_limit": 0})] {
        host.post("/v1/runs", with(json!({"handler": "probe"}), more)).await.refused(422, "invalid-option");
    }
}
