//! Hooks for one use, people who click on them in time, late or twice, and the checkers of invariant 24.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::checkers::{Checked, answers, number, require, unread};
use super::front::Front;
use super::ledger::Run;
use super::program::{chain, event_type, step, traced};
use super::world::World;
use crate::support::*;

/// Creates a hook, and then waits twice for its type. Other events may have that type too.
pub fn op(world: &World) -> Value {
    let event_type = if world.chance(0.5) { "approved" } else { event_type(world) };
    let wait = || traced(world, timed_wait(event_type, world.draw(0..300)));
    let sleep = || traced(world, json!({"op": "sleep", "ms": world.draw(0..200)}));
    let first = match world.draw(0..6) {
        0 => race(json!([wait(), sleep()])),
        1 => race(json!([wait(), step(world, 100)])),
        2 => chain([sleep(), wait()]),
        3 => all(json!([wait(), wait()])),
        _ => wait(),
    };
    chain([json!({"op": "hook", "type": event_type, "once": true}), first, wait()])
}

/// Calls each hook for one use that is created from now on, and the latest ones from before.
pub async fn click_for_ever(world: Arc<World>, fronts: Vec<Arc<Front>>) {
    let mut known = world.ledger.lock().once_hooks.len().saturating_sub(2);
    loop {
        let new = world.ledger.lock().once_hooks[known..].to_vec();
        known += new.len();
        for url in new {
            for _ in 0..world.draw(1..3) {
                let front = fronts[world.draw(0..fronts.len() as u64) as usize].clone();
                tokio::spawn(click(world.clone(), front, url.clone()));
            }
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

async fn click(world: Arc<World>, front: Arc<Front>, url: String) {
    world.pause(0.8, 250).await;
    let mark = format!("mark-{}", world.draw(0..1 << 60));
    let status = front.request("POST", &url, &mark).await.status().as_u16();
    let mut ledger = world.ledger.lock();
    ledger.note(&format!("hook-{status}"), &mark);
    let has_event = |run: &Run| run.of_kind("event.received").any(|event| event["payload"]["body"] == mark);
    let is_stored = ledger.runs.values().any(has_event);
    let now = world.clock_reading().highest_millis;
    let has_closed = |run: &Run| run.of_kind("hook.created").any(|hook| hook["url"] == url && is_over(hook, run, now));
    let is_true = match status {
        202 => is_stored,
        404 | 410 => !is_stored && ledger.runs.values().any(has_closed),
        status => status == 503,
    };
    if !is_true {
        ledger.violate(24, format!("{url} has given {status} to {mark}"));
    }
}

/// Whether a hook may refuse a call. A wait's end is certain before it is written, once its deadline has passed or it has an event.
fn is_over(hook: &Value, run: &Run, now: u64) -> bool {
    let unread = unread(&run.entries).unwrap_or_default();
    let mut waits = run.of_kind("wait.started").filter(|wait| wait["type"] == hook["type"]);
    let is_settled = |wait: &Value| {
        let mut later = run.entries[number(&wait["seq"]) as usize..].iter();
        if let Some(end) = later.find(|end| end["operation"] == wait["operation"] || end["kind"] == "run.cancelling") {
            return number(&end["seq"]) > number(&hook["seq"]);
        }
        let has_elapsed = !wait["deadline"].is_null() && millis(&wait["deadline"]) < now;
        has_elapsed || unread.values().any(|event| answers(event, wait))
    };
    run.has_ended() || run.entries.iter().any(|entry| entry["hook"] == hook["operation"]) || waits.any(is_settled)
}

pub fn only_the_first_wait_to_end_gets_the_event(run: &Run) -> Checked {
    // Both have the type of each operation.
    let mut open_hooks = BTreeMap::new();
    let mut open_waits = BTreeMap::new();
    let mut used = BTreeSet::new();
    for entry in &run.entries {
        for event in entry["events"].as_array().into_iter().flatten() {
            let received = &run.entries[event["id"].as_str().unwrap().parse::<usize>().unwrap() - 1];
            let is_in_time = received["hook"].as_u64().is_none_or(|hook| open_hooks.contains_key(&hook));
            // A retry starts the wait that the event names again, if the failure had ended it.
            let between = &run.entries[number(&received["seq"]) as usize..number(&entry["seq"]) as usize];
            let is_restarted =
                received["wait"] == entry["operation"] && between.iter().any(|other| other["kind"] == "run.retried");
            require!(is_in_time || is_restarted, "{entry} has the event of a hook that an earlier wait had closed");
        }
        let operation = entry["operation"].as_u64().unwrap_or(0);
        let ended = match entry["kind"].as_str().unwrap() {
            "event.consumed" | "wait.elapsed" | "operation.abandoned" => Vec::from_iter(open_waits.remove(&operation)),
            "run.cancelling" => std::mem::take(&mut open_waits).into_values().collect(),
            "hook.created" if entry["once"] == true => {
                open_hooks.insert(operation, &entry["type"]);
                continue;
            }
            "wait.started" => {
                open_waits.insert(operation, &entry["type"]);
                continue;
            }
            "event.received" if !entry["hook"].is_null() => {
                require!(used.insert(number(&entry["hook"])), "{entry} is its hook's second event");
                continue;
            }
            _ => continue,
        };
        open_hooks.retain(|_, event_type| !ended.contains(event_type));
    }
    Ok(())
}

/// Says for each event of a hook for one use whether anything got it.
pub fn cases(run: &Run) -> impl Iterator<Item = String> {
    run.own("event.received").filter(|event| !event["hook"].is_null()).map(|event| {
        let id = event["seq"].to_string();
        let is_read = run.of_kind("event.consumed").any(|consumed| consumed["events"][0]["id"] == id);
        if is_read { "hook-event-read" } else { "hook-event-left" }.into()
    })
}
