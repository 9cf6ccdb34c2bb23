//! Random programs for the probe.

use super::world::World;
use super::{asks, blobs, front, streams, throttles};
use crate::support::*;

pub const ORIGIN: &str = "http://shop.test";
pub const QUEUES: [&str; 2] = ["default", "other"];
pub const ROOTS: u64 = 4;

pub fn event_type(world: &World) -> &'static str {
    ["a", "b"][world.draw(0..2) as usize]
}

pub fn root(world: &World) -> String {
    format!("run-{}", world.draw(0..ROOTS))
}

/// `depth` counts children and continuations, so that every program is finite.
pub fn program(world: &World, depth: u32) -> Value {
    if depth == 0 && world.has_users() && world.options.retention.is_some() && world.chance(0.3) {
        // Like a chat, this run streams, continues and stays open, so that its chunks expire while it has readers.
        let next = [traced(world, wait("never"))];
        return json!([step(world, 30), step(world, 30), {"op": "continue", "ops": next}]);
    }
    let mut ops: Vec<_> = (0..world.draw(1..7 - 2 * u64::from(depth))).map(|_| op(world, depth, 0)).collect();
    if world.chance(0.2) {
        let place = world.draw(0..ops.len() as u64 + 1) as usize;
        ops.splice(place..place, blob_and_its_use(world));
    }
    if world.has_users() {
        asks::add_listeners(world, &mut ops);
    }
    if depth < 2 && world.chance(if world.has_users() { 0.35 } else { 0.25 }) {
        ops.push(json!({"op": "continue", "ops": program(world, depth + 1), "latest_version": world.chance(0.5)}));
    } else if world.chance(0.05) {
        ops.push(json!({"op": "fail"}));
    }
    ops.into()
}

pub fn chain(ops: impl IntoIterator<Item = Value>) -> Value {
    json!({"op": "repeat", "times": 1, "ops": Vec::from_iter(ops)})
}

/// Returns the options that [`traced`] has put in the name of an entry's operation, or `null`.
pub fn options_of(entry: &Value) -> Value {
    entry["name"].as_str().and_then(|name| serde_json::from_str(name).ok()).unwrap_or_default()
}

/// Gives an operation a name of its own, which tells the checkers its options. Handler code prints that name when it
/// gets the result.
pub fn traced(world: &World, op: Value) -> Value {
    let mut op = with_name(world, op);
    if matches!(op["op"].as_str(), Some("step" | "echo" | "call")) {
        op = with(op, throttles::options(world));
        // An uncaught `queue-denied` would block the run.
        if world.chance(0.2) && op["queue"] != "denied" {
            // What it does about its failure bears its name.
            op["on_failure"] = json!(Vec::from_iter(world.chance(0.3).then(|| publish("undo", op["name"].clone()))));
        }
    }
    let print = json!({"op": "print", "text": op["name"]});
    chain([op, print])
}

pub fn with_name(world: &World, op: Value) -> Value {
    let told = ["op", "attempts", "timeout_ms", "interrupt_on", "do", "emit", "times"]
        .into_iter()
        .filter(|&key| !op[key].is_null());
    let name = with(told.map(|key| (key, op[key].clone())).collect(), json!({"mark": world.draw(0..1 << 50)}));
    let task = if op["op"] == "call" { json!({"task": name.to_string()}) } else { json!({}) };
    with(with(op, task), json!({"name": name.to_string()}))
}

/// The second operation reads the first's result, so both must be at the top of a program.
fn blob_and_its_use(world: &World) -> [Value; 2] {
    let options = || json!({"attempts": world.draw(1..4), "delay_ms": 0, "timeout_ms": world.draw(1..400)});
    let put = json!({"op": "put-blob", "bytes": blobs::size(world), "type": blobs::PROBES_TYPE});
    let get = with(json!({"op": "get-blob", "blob": "$last"}), options());
    [with_name(world, with(put, options())), if world.chance(0.5) { traced(world, get) } else { call(world) }]
}

/// Its input is the latest result at the top of the program, which may have blobs.
fn call(world: &World) -> Value {
    let call = json!({
        "op": "call",
        "input": "$last",
        "queue": if world.chance(0.03) { "denied" } else { QUEUES[usize::from(world.chance(0.2))] },
        "attempts": world.draw(1..4),
        "delay_ms": world.draw(0..2) * 30,
        "heartbeat_ms": world.draw(100..400),
        "timeout_ms": world.draw(30..900),
        "interrupt_on": world.chance(0.15).then(|| event_type(world)),
    });
    traced(world, call)
}

fn op(world: &World, depth: u32, nesting: u32) -> Value {
    if world.has_users() && world.chance(0.3) {
        return front::op(world, depth);
    }
    let nested = || op(world, depth, nesting + 1);
    let several = |op: &str| json!({"op": op, "times": 1, "limit": 2, "ops": Vec::from_iter((0..world.draw(2..4)).map(|_| nested()))});
    let child = |op: &str| {
        let key = world.chance(0.15).then_some("children");
        json!({"op": op, "handler": "probe", "input": program(world, depth + 1), "detached": world.chance(0.2), "concurrency_key": key, "on_failure": world.chance(0.5).then(|| json!([]))})
    };
    match world.draw(0..32) {
        0..=5 => step(world, 60),
        6..=8 => traced(world, timed_wait(event_type(world), world.draw(0..400))),
        9 => traced(world, wait(event_type(world))),
        10 => traced(world, json!({"op": "take", "type": event_type(world), "limit": world.draw(1..4)})),
        11 => traced(world, json!({"op": "sleep", "ms": world.draw(0..400)})),
        12 => json!({"op": "send", "run": root(world), "type": event_type(world), "payload": world.draw(0..1 << 40)}),
        13 => [publish("news", 1), json!({"op": "status", "message": "busy"}), json!({"op": "hook", "type": "a"})]
            [world.draw(0..3) as usize]
            .clone(),
        14 | 15 if depth < 2 => child("child"),
        16 if depth < 2 => child("start-child"),
        17 | 18 if nesting < 2 => several("race"),
        19 if nesting < 2 => several(["all", "repeat", "map"][world.draw(0..3) as usize]),
        20..=23 if nesting == 0 && depth < 2 => {
            // A long body runs beside a chain of short ones and a race, which reads the clock and draws as it goes on.
            let entropy = || json!({"op": "entropy"});
            let short = chain([step(world, 30), entropy(), nested(), entropy()]);
            let timer = json!({"op": "sleep", "ms": world.draw(0..150)});
            let rival = traced(world, if world.chance(0.4) { timer } else { timed_wait(event_type(world), 200) });
            let race = json!({"op": "race", "ops": [step(world, 300), rival]});
            let op = ["all", "all", "race"][world.draw(0..3) as usize];
            json!({"op": op, "ops": [step(world, 500), short, chain([race, entropy()])]})
        }
        25..=28 => call(world),
        29..=31 if nesting < 2 => {
            let timer = traced(world, json!({"op": "sleep", "ms": world.draw(0..200)}));
            let wait = traced(world, timed_wait(event_type(world), 300));
            let rivals = [call(world), timer, wait, step(world, 150)].into_iter().filter(|_| world.chance(0.5));
            let op = if world.chance(0.6) { "race" } else { "all" };
            json!({"op": op, "ops": Vec::from_iter(rivals.chain([call(world)]))})
        }
        _ => json!({"op": "entropy"}),
    }
}

/// A step whose body works for up to `longest_ms`, and then returns, fails, traps or makes a request.
pub fn step(world: &World, longest_ms: u64) -> Value {
    let work_ms = if world.chance(0.3) { 0 } else { world.draw(0..longest_ms) };
    let body = match world.draw(0..30) {
        0 => json!({"op": "step", "do": "trap"}),
        1..=5 => json!({"op": "step", "do": "entropy", "usage": {"tokens": 0.1}}),
        6..=9 => json!({"op": "step", "value": 1, "fail": world.draw(0..3)}),
        _ => json!({"op": "echo", "url": ORIGIN}),
    };
    // A timeout may come while the body works, while its request is at the gate, or while it waits for the reply.
    let timeout_ms = if world.chance(0.25) { 1 + world.draw(0..work_ms + 5) } else { work_ms + 120 };
    let options = json!({
        "work_ms": work_ms,
        "attempts": world.draw(1..4),
        "delay_ms": world.draw(0..2) * 30,
        "timeout_ms": timeout_ms,
        "interrupt_on": world.chance(0.2).then(|| event_type(world)),
    });
    let emits = world.has_users() && world.chance(0.7);
    let body = if emits { with(body, streams::options(world)) } else { body };
    traced(world, with(body, options))
}
