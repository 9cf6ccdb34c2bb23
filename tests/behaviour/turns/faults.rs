//! A trap or a spin takes the instance down. These tests say which attempts that costs.

use super::*;

/// Returns, for each failed attempt of this step, its error's code and whether the attempt counted.
async fn failures(host: &Api, id: &str, name: &str) -> Value {
    let entries =
        host.journal(id).await.into_iter().filter(|entry| entry["name"] == name && entry["error"].is_object());
    let counted = |entry: &Value| entry["kind"] == "step.failed" || entry["retry_at"].is_string();
    entries.map(|entry| json!([entry["error"]["code"], counted(&entry)])).collect()
}

/// Checks that no attempt was open beside the last attempt of this step.
async fn assert_ran_alone(host: &Api, id: &str, name: &str) {
    let mut entries = host.journal(id).await;
    entries.retain(|entry| entry["kind"].as_str().unwrap().starts_with("step."));
    let is_start = |entry: &Value| entry["kind"] == "step.started";
    let start = entries.iter().rposition(|entry| is_start(entry) && entry["name"] == name).unwrap();
    let started_before = entries[..start].iter().filter(|entry| is_start(entry)).count();
    assert!(2 * started_before == start && entries[start + 1]["name"] == name, "{}", json!(entries));
}

/// A step that is still open when its neighbour starts, and that makes no request.
fn innocent() -> Value {
    json!({"op": "step", "name": "innocent", "value": 1, "attempts": 1, "work_ms": 20})
}

fn bad(op: &str, options: Value) -> Value {
    with(json!({"op": "step", "name": "bad", "do": op, "delay_ms": 0}), options)
}

in_every_setup! {
    async fn a_trap_costs_its_own_attempt_and_is_free_for_a_neighbour_if_no_request_has_left(host) {
        edition_2(&host).await;
        let id = host.start(json!([all(json!([innocent(), bad("trap", json!({"attempts": 2}))]))])).await;
        assert_eq!(host.output(&id).await[0][0], 1);
        assert_eq!(failures(&host, &id, "bad").await, json!([["trap", true], ["trap", true]]));
        assert_eq!(failures(&host, &id, "innocent").await, json!([["interrupted", false]]));
        assert_ran_alone(&host, &id, "bad").await;
    }

    async fn a_trap_costs_a_neighbour_its_attempt_once_a_request_has_left(host) {
        let mock = edition_2(&host).await;
        let trapping = bad("trap", json!({"attempts": 1, "first": [mock.held_fetch("trigger")]}));
        let id = host.start(json!([all(json!([trapping, mock.held("neighbour", json!({"attempts": 1}))]))])).await;
        mock.is_holding(&["neighbour", "trigger"]).await;
        mock.let_through("trigger");
        assert_eq!(errors(&host.output(&id).await[0]), json!(["trap", "interrupted"]));
        assert_eq!(starts(&host, &id).await, ["bad 1", "neighbour 1"]);
        mock.sees_hang_ups(&["neighbour"]).await;
    }

    async fn a_body_that_spins_past_its_deadline_times_out_and_interrupts_its_neighbour(host) {
        let mock = Mock::new().await;
        host.deploy_probe(with(mock.allowed(), json!({"edition": 2, "cpu_ms": 1_000_000}))).await;
        let first = json!([mock.held_fetch("trigger")]);
        let spinning = bad("spin", json!({"attempts": 1, "timeout_ms": 1000, "first": first, "emit": ["spinning"]}));
        let id = host.start(json!([all(json!([spinning, mock.held("neighbour", json!({"attempts": 1}))]))])).await;
        let mut stream = host.stream(&id).await;
        mock.is_holding(&["neighbour", "trigger"]).await;
        stream.until("step.started").await;
        mock.let_through("trigger");
        stream.until("chunk").await;
        host.clock.advance(1000);
        assert_eq!(errors(&host.output(&id).await[0]), json!(["timeout", "interrupted"]));
    }

    async fn a_trap_in_handler_code_blocks_the_run_and_interrupts_its_open_attempts(host) {
        let mock = edition_2(&host).await;
        let trapping = in_order(json!([wait("go"), {"op": "trap"}]));
        let id = host.start(json!([all(json!([mock.held("neighbour", json!({})), trapping]))])).await;
        mock.is_holding(&["neighbour"]).await;
        host.send(&id, "go", 0).await;
        assert_eq!(host.settled(&id, "blocked").await["error"]["code"], "trap");
        assert_eq!(failures(&host, &id, "neighbour").await, json!([["interrupted", true]]));
        mock.sees_hang_ups(&["neighbour"]).await;
    }
}

parked_and_evicted! {
    async fn after_a_limit_every_step_that_was_open_retries_alone(host) {
        for (op, limit, code) in [("spin", json!({"cpu_ms": 200}), "cpu-limit"), ("alloc", json!({"memory_mib": 64}), "memory-limit")] {
            host.deploy_probe(with(limit, json!({"edition": 2}))).await;
            let id = host.start(json!([all(json!([innocent(), bad(op, json!({"attempts": 2}))]))])).await;
            let output = host.output(&id).await;
            assert_eq!(json!([output[0][0], output[0][1]["error"]]), json!([1, code]));
            assert_eq!(failures(&host, &id, "innocent").await, json!([["interrupted", false]]));
            for name in ["innocent", "bad"] {
                assert_ran_alone(&host, &id, name).await;
            }
        }
    }
}
