//! Replay from every prefix of a journal gives what the live run saw.

use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use stepwell::Status;
use stepwell::internal::{Changes, Due, Expect, RunHeader, RunWrite, Write, records};

use crate::support::*;

fn random_op(random: &mut SmallRng, depth: u32) -> Value {
    let event_type = ["a", "b"][random.random_range(0..2)];
    match random.random_range(0..if depth < 2 { 11 } else { 7 }) {
        0 => json!({"op": "step", "do": {"op": "entropy"}}),
        1 => json!({"op": "step", "value": 1, "attempts": 2, "fail": random.random_range(0..3), "delay_ms": 20}),
        2 => timed_wait(event_type, random.random_range(0..90)),
        3 => json!({"op": "take", "type": event_type, "limit": 2}),
        4 => json!({"op": "sleep", "ms": random.random_range(0..90)}),
        5 | 6 => call("task", json!({"attempts": 2, "delay_ms": 20, "heartbeat_ms": 3_600_000})),
        kind => {
            let op = ["all", "race", "race", "repeat"][kind - 7];
            json!({"op": op, "times": 1, "ops": Vec::from_iter((0..2).map(|_| random_op(random, depth + 1)))})
        }
    }
}

/// Answers one task of any run. The answer differs each time, so a replay that asked again would show.
async fn answer_a_task(host: &Inside) {
    for task in host.claim("default", json!({})).await {
        let token = task["token"].as_str().unwrap();
        let fails = task["attempt"] == 1 && task["key"].as_str().unwrap().ends_with(['1', '4', '7']);
        let reply = if fails { host.fail(&task, "busy").await } else { host.complete(&task, token).await };
        assert!([204, 409].contains(&reply.status), "{reply:?}");
    }
}

/// Moves the clock, answers tasks, and sends events if `random` is given, until the run ends.
async fn finish(host: &Inside, id: &str, mut random: Option<&mut SmallRng>) -> Value {
    until("the run ends", async || {
        let mut run = host.run(id).await;
        if run["status"] == "waiting" {
            host.clock.advance(random.as_mut().map_or(1000, |random| random.random_range(0..30)));
            if random.as_mut().is_none_or(|random| random.random_bool(0.5)) {
                answer_a_task(host).await;
            }
            if let Some(draw @ 0..2) = random.as_mut().map(|random| random.random_range(0..4)) {
                host.offer(id, json!({"type": (["a", "b"][draw]), "payload": host.clock.millis()})).await;
            }
        }
        assert_ne!(run["status"], "blocked", "{run}");
        (run["status"] == "completed").then(|| run["output"].take())
    })
    .await
}

/// Stores each prefix of an ended run's journal as a run that is due, and returns their ids, shortest first. `batch`
/// keeps them apart from the copies of other runs.
async fn copy_every_prefix(host: &Inside, id: &str, batch: u64) -> Vec<String> {
    let row = host.row(id).await;
    let segments = host.stored.segments(row.key, 0, usize::MAX).await.unwrap();
    let entries = segments.iter().flat_map(|segment| records(segment.last_seq, &segment.bytes).unwrap());
    let (mut prefix, mut copies) = (Changes::default(), Vec::new());
    for record in entries.take(row.last_seq as usize - 1) {
        prefix.push(&record.decode().unwrap().unwrap().stamped);
        let copy = format!("{batch}-{}", record.seq);
        let changes = Changes { state: Some((Status::Running, Due::At(row.updated_at))), ..prefix.clone() };
        let expect = Expect::Absent(RunHeader { id: copy.clone(), ..row.header.clone() });
        let write = Write::Run(RunWrite { run: batch * 1000 + record.seq, expect, write_id: None, changes });
        host.stored.commit(Arc::new(vec![vec![write]])).await.unwrap();
        copies.push(copy);
    }
    copies
}

/// A step that draws in its body, and stays open for a moment of real time.
fn working(work_ms: u64) -> Value {
    json!({"op": "step", "work_ms": work_ms, "do": {"op": "entropy"}, "delay_ms": 20})
}

/// A step that ends only when it is stopped, and then draws in its clean-up.
fn endless(options: Value) -> Value {
    let step = json!({"op": "step", "work_ms": 3_600_000, "attempts": 1, "clean_up": [{"op": "entropy"}]});
    with(step, options)
}

fn noted(op: Value) -> Value {
    in_order(json!([op, note()]))
}

fn random_overlap(random: &mut SmallRng, depth: u32) -> Value {
    let event_type = ["a", "b"][random.random_range(0..2)];
    noted(
        match random.random_range(if depth == 0 {
            7..11
        } else if depth == 1 {
            0..11
        } else {
            0..7
        }) {
            0 | 1 => working(random.random_range(0..15)),
            2 => endless(json!({"timeout_ms": random.random_range(1..90), "attempts": 2, "delay_ms": 20})),
            3 => endless(json!({"timeout_ms": 200, "interrupt_on": event_type})),
            4 => timed_wait(event_type, random.random_range(0..90)),
            5 => json!({"op": "sleep", "ms": random.random_range(0..90)}),
            6 => call("task", json!({"attempts": 2, "delay_ms": 20, "interrupt_on": event_type})),
            kind => {
                let op = ["all", "race", "race", "map"][kind - 7];
                json!({"op": op, "limit": 2, "ops": Vec::from_iter((0..3).map(|_| random_overlap(random, depth + 1)))})
            }
        },
    )
}

/// Moves the clock in small steps, since open attempts wait for it too, and sends events if `random` is given. Checks that
/// the notes in the output, which the last replay computed, are those that the journal has from earlier instances.
async fn finish_with_the_logged_notes(host: &Inside, id: &str, mut random: Option<&mut SmallRng>) {
    let output = until("the run ends", async || {
        host.clock.advance(10);
        answer_a_task(host).await;
        if let Some(draw @ 0..2) = random.as_mut().map(|random| random.random_range(0..12)) {
            host.offer(id, json!({"type": (["a", "b"][draw]), "payload": 0})).await;
        }
        let mut run = host.run(id).await;
        assert_ne!(run["status"], "blocked", "{run}");
        (run["status"] == "completed").then(|| run["output"].take())
    })
    .await;
    assert_eq!(notes(&output), notes(&host.logs(id).await), "{id}: {}", json!(host.journal(id).await));
    assert!(!notes(&output).is_empty());
}

async fn replay_notes_from_every_prefix(host: &Inside, id: &str, batch: u64) {
    let copies = copy_every_prefix(host, id, batch).await;
    let resumed = host.beside(true).await;
    for copy in copies {
        finish_with_the_logged_notes(&resumed, &copy, None).await;
    }
    resumed.host.stop().await;
}

in_every_setup! {
    async fn replay_from_every_prefix_equals_the_live_run(host) {
        host.deploy_probe(with_queues(json!({}))).await;
        for seed in 0..4 {
            let mut random = SmallRng::seed_from_u64(seed);
            // The line that is printed shows that the handler had the two results before it.
            let round = |_| [random_op(&mut random, 0), json!({"op": "entropy"}), json!({"op": "print", "text": "round"})];
            let id = host.start((0..4).flat_map(round).collect()).await;
            let live = finish(&host, &id, Some(&mut random)).await;

            let copies = copy_every_prefix(&host, &id, seed).await;
            let resumed = host.beside(true).await;
            let mut known = 0;
            for (copy, last_entry) in copies.iter().zip(host.journal(&id).await) {
                known += if last_entry["message"] == "round" { 3 } else { 0 };
                let replayed = finish(&resumed, copy, None).await;
                assert_eq!(replayed.as_array().unwrap()[..known], live.as_array().unwrap()[..known], "copy {copy}");
            }
            assert_eq!(known, 12);
            resumed.host.stop().await;
        }
    }

    async fn replay_from_every_prefix_with_a_timeout_an_interrupt_and_a_lost_race_beside_an_open_body(host) {
        host.deploy_probe(json!({"edition": 2})).await;
        let timing_out = noted(endless(json!({"timeout_ms": 50})));
        let interrupted = noted(endless(json!({"timeout_ms": 200, "interrupt_on": "a"})));
        let racing = noted(race(json!([endless(json!({})), noted(working(5))])));
        let branches = all(json!([timing_out, interrupted, in_order(json!([racing, noted(timed_wait("b", 200))]))]));
        let id = host.start(json!([noted(race(json!([endless(json!({"name": "beside"})), branches])))])).await;
        host.entry(&id, "wait.started", 1).await;
        host.clock.advance(50);
        host.entry(&id, "step.failed", 1).await;
        for (event_type, failures) in [("a", 2), ("b", 2)] {
            host.clock.advance(1);
            host.send(&id, event_type, 0).await;
            host.entry(&id, "step.failed", failures).await;
        }
        assert_eq!(notes(&host.output(&id).await).len(), 6);
        let failures = Vec::from_iter(host.entries(&id, "step.failed").await.iter().map(|entry| entry["error"].clone()));
        assert_eq!(column(&failures, "code"), json!(["timeout", "interrupted"]));
        assert_eq!(column(&host.entries(&id, "operation.abandoned").await, "name"), json!(["step", "beside"]));
        replay_notes_from_every_prefix(&host, &id, 0).await;
    }

    async fn replay_from_every_prefix_with_calls_that_retry_win_and_lose_beside_an_open_body(host) {
        host.deploy_probe(with_queues(json!({"edition": 2}))).await;
        let plain = |task| noted(call(task, json!({})));
        let branches = all(json!([in_order(json!([plain("retried"), noted(working(0))])), noted(race(json!([plain("loses"), plain("wins")])))]));
        let id = host.start(json!([noted(race(json!([endless(json!({})), branches])))])).await;
        host.fail(&host.task("retried").await, "busy").await.has(204);
        for task in ["wins", "retried"] {
            host.clock.advance(1);
            host.perform(task, task).await;
        }
        assert_eq!(notes(&host.output(&id).await).len(), 5);
        replay_notes_from_every_prefix(&host, &id, 0).await;
    }

    async fn replay_from_every_prefix_of_random_overlapping_bodies(host) {
        host.deploy_probe(with_queues(json!({"edition": 2}))).await;
        for seed in 0..amount("PREFIX_SEEDS", 2) {
            let mut random = SmallRng::seed_from_u64(seed);
            let id = host.start(json!([random_overlap(&mut random, 0), random_overlap(&mut random, 0)])).await;
            finish_with_the_logged_notes(&host, &id, Some(&mut random)).await;
            replay_notes_from_every_prefix(&host, &id, seed).await;
        }
    }
}
