//! Random programs for the probe.

use super::world::World;
use crate::support::*;

pub const ORIGIN: &str = "http://shop.test";
pub const ROOTS: u64 = 4;

pub fn event_type(world: &World) -> &'static str {
    ["a", "b"][world.draw(0..2) as usize]
}

pub fn root(world: &World) -> String {
    format!("run-{}", world.draw(0..ROOTS))
}

/// `depth` counts children and continuations, so that every program is finite.
pub fn program(world: &World, depth: u32) -> Value {
    let mut ops: Vec<_> = (0..world.draw(1..7 - 2 * u64::from(depth))).map(|_| op(world, depth, 0)).collect();
    if depth < 2 && world.chance(0.25) {
        ops.push(json!({"op": "continue", "ops": program(world, depth + 1), "latest_version": world.chance(0.5)}));
    } else if world.chance(0.05) {
        ops.push(json!({"op": "fail"}));
    }
    ops.into()
}

fn op(world: &World, depth: u32, nesting: u32) -> Value {
    let several = |op: &str| json!({"op": op, "times": 1, "ops": Vec::from_iter((0..world.draw(2..4)).map(|_| self::op(world, depth, nesting + 1)))});
    let child = |op: &str| {
        let key = world.chance(0.15).then_some("children");
        json!({"op": op, "handler": "probe", "input": program(world, depth + 1), "detached": world.chance(0.2), "concurrency_key": key})
    };
    match world.draw(0..22) {
        0 => {
            json!({"op": "step", "do": {"op": "entropy"}, "usage": {"tokens": 0.1}, "work_ms": world.draw(0..40), "delay_ms": 30})
        }
        1 => json!({"op": "step", "value": 1, "attempts": 2, "fail": world.draw(0..3), "delay_ms": 30}),
        2..=5 => {
            // Its name tells the checkers how many attempts it has.
            let (attempts, interrupt_on) = (world.draw(1..4), world.chance(0.15).then(|| event_type(world)));
            let options =
                json!({"attempts": attempts, "delay_ms": 30, "timeout_ms": 120, "interrupt_on": interrupt_on});
            with(json!({"op": "echo", "name": attempts.to_string(), "url": ORIGIN}), options)
        }
        6..=8 => timed_wait(event_type(world), world.draw(0..400)),
        9 => wait(event_type(world)),
        10 => json!({"op": "take", "type": event_type(world), "limit": world.draw(1..4)}),
        11 => json!({"op": "sleep", "ms": world.draw(0..400)}),
        12 => json!({"op": "send", "run": root(world), "type": event_type(world), "payload": world.draw(0..1 << 40)}),
        13 => [publish("news", 1), json!({"op": "status", "message": "busy"}), json!({"op": "hook", "type": "a"})]
            [world.draw(0..3) as usize]
            .clone(),
        14 | 15 if depth < 2 => child("child"),
        16 if depth < 2 => child("start-child"),
        17 | 18 if nesting < 2 => several("race"),
        19 if nesting < 2 => several(["all", "repeat"][world.draw(0..2) as usize]),
        _ => json!({"op": "entropy"}),
    }
}
