//! The throttles of the simulation, and the checkers of invariants 18 and 19. They follow entries and leases, and never
//! look at a ticket.

use std::collections::BTreeMap;

use stepwell::Host;
use stepwell::internal::{LeaseChange, RunKey, TaskKey};

use super::checkers::number;
use super::client::parse;
use super::ledger::{Ledger, ends_a_copy, is_closing};
use super::world::{ClockReading, World};
use crate::support::*;

/// Each throttle's name, the time between two of its attempts, and its concurrency.
const THROTTLES: [(&str, Option<u64>, Option<usize>); 3] =
    [("paced", Some(150), None), ("narrow", None, Some(1)), ("both", Some(20), Some(2))];
/// The manual's figure.
const TOLERANCE_MS: u64 = 50;

/// A throttle and a key.
type Line = (String, String);

#[derive(Default)]
pub struct Passes {
    /// The open attempts, each with whether it is a step's.
    open: BTreeMap<(RunKey, u64), (Line, bool)>,
    starts: BTreeMap<Line, Vec<ClockReading>>,
}

pub async fn set(host: &Host) {
    for (name, per_ms, concurrency) in THROTTLES {
        let rate = per_ms.map(|per_ms| json!({"count": 1, "per_ms": per_ms}));
        host.set_throttle(name, parse(json!({"rate": rate, "concurrency": concurrency}))).await.unwrap();
    }
}

/// A seed uses one throttle, so that its attempts meet there, or else none.
pub fn options(world: &World) -> Value {
    match THROTTLES.get(world.seed as usize % 4).filter(|_| world.chance(0.6)) {
        Some((name, ..)) => json!({"throttle": name, "throttle_key": world.chance(0.2).then_some("k")}),
        None => json!({}),
    }
}

fn line_of(entry: &Value) -> Option<Line> {
    Some((entry["throttle"].as_str()?.into(), entry["throttle_key"].to_string()))
}

impl Ledger {
    /// Called once the last `count` entries of a run have been committed.
    pub fn follow_throttles(&mut self, key: RunKey, count: usize, clock: ClockReading) {
        let run = &self.runs[&key];
        let new = run.entries[run.entries.len() - count..].to_vec();
        if run.is_hidden || new.iter().any(ends_a_copy) {
            return;
        }
        for entry in new {
            let operation = entry["operation"].as_u64().unwrap_or(0);
            match entry["kind"].as_str().unwrap() {
                "step.started" if !entry["throttle"].is_null() => {
                    let awaited =
                        self.runs[&key].of_kind("throttle.awaited").rfind(|awaited| awaited["operation"] == operation);
                    self.pass(key, operation, awaited.and_then(line_of).unwrap(), true, clock);
                }
                "step.completed" | "step.failed" | "step.retrying" | "call.answered" | "operation.abandoned" => {
                    self.passes.open.remove(&(key, operation));
                }
                // The attempts that a crash has left open are then over, though the journal does not say so yet.
                "run.paused" | "run.blocked" => {
                    self.passes.open.retain(|&(run, _), &mut (_, is_step)| run != key || !is_step)
                }
                kind if kind == "run.cancelling" || is_closing(&entry) => {
                    self.passes.open.retain(|&(run, _), _| run != key)
                }
                _ => {}
            }
        }
    }

    pub fn follow_throttled_lease(
        &mut self,
        TaskKey { run, operation, attempt }: TaskKey,
        change: &LeaseChange,
        clock: ClockReading,
    ) {
        let start = self.runs[&run]
            .own("call.started")
            .find(|start| start["operation"] == operation && number(&start["attempt"]) == u64::from(attempt));
        match (change, start.and_then(line_of)) {
            (LeaseChange::Take(_), Some(line)) => self.pass(run, operation, line, false, clock),
            (LeaseChange::Return { .. }, _) => drop(self.passes.open.remove(&(run, operation))),
            _ => {}
        }
    }

    fn pass(&mut self, run: RunKey, operation: u64, line: Line, is_step: bool, clock: ClockReading) {
        let &(_, per_ms, concurrency) = THROTTLES.iter().find(|(name, ..)| *name == line.0).unwrap();
        self.passes.open.insert((run, operation), (line.clone(), is_step));
        let open = self.passes.open.values().filter(|(other, _)| *other == line).count();
        if concurrency.is_some_and(|most| open > most) {
            self.violate(18, format!("{open} attempts are open at {line:?}"));
        } else if concurrency == Some(open) {
            self.note("throttle-full", &line.0);
        }

        // A rate follows the clock, so it is judged only while that neither jumps nor stands still.
        let Some(per_ms) = per_ms.filter(|_| clock.millis == clock.highest_millis) else { return };
        let starts = self.passes.starts.entry(line.clone()).or_default();
        starts.retain(|earlier| earlier.jumps == clock.jumps);
        let slack = |(earlier, since): (&ClockReading, u64)| {
            (clock.millis - earlier.millis + TOLERANCE_MS) as i64 - (since * per_ms) as i64
        };
        let least_slack = starts.iter().rev().zip(1..).map(slack).min();
        starts.push(clock);
        match least_slack {
            // Each of two readings of the clock is rounded down.
            Some(..-1) => self.violate(19, format!("the attempts at {line:?} came too close together")),
            Some(..60) => self.note("rate-reached", &line.0),
            Some(_) | None => {}
        }
    }
}
