//! How runs affect each other: a child's outcome, and slots at a concurrency key.

use super::entry::{ChildEnded, Entry, RunAdmitted, Stamped};
use crate::model::facts::{self, Usage};
use crate::model::failure::{Failure, code};
use crate::model::json::Json;
use crate::model::limits::CHILD_DEPTH;
use crate::model::rows::{Concurrency, Due, RunHeader, RunKey, RunRow, Status};
use crate::model::time::Timestamp;
use crate::model::writes::{Changes, QueuePlace};

/// Checks that a child may start. `ancestors` are its open ancestors, nearest first.
pub fn check_child(child: &RunHeader, is_detached: bool, ancestors: &[RunHeader]) -> Result<(), Failure> {
    if child.parent.as_ref().is_some_and(|parent| parent.depth > CHILD_DEPTH) {
        let message = format!("children may be nested {CHILD_DEPTH} deep; for a chain of runs, continue as new");
        return Err(Failure::permanent(code::RESOURCE_LIMIT, message));
    }
    // A detached child outlives its parent, so it can queue until the parent's end frees the key.
    if is_detached { Ok(()) } else { check_key(child, ancestors) }
}

/// Checks that a run may wait for a child that has no slot yet. `ancestors` are the child's open ancestors.
pub fn check_key(child: &RunHeader, ancestors: &[RunHeader]) -> Result<(), Failure> {
    let Some(Concurrency { key, limit }) = &child.concurrency else { return Ok(()) };
    let holders = ancestors.iter().flat_map(|ancestor| &ancestor.concurrency).filter(|held| held.key == *key);
    if holders.count() >= *limit as usize {
        let message = format!(
            "the child's own ancestors fill the concurrency key {key:?}, so it would never start; give it another"
        );
        return Err(Failure::permanent(code::DEADLOCK, message));
    }
    Ok(())
}

/// Returns the entry that tells a parent of an ended child, and adds the child's usage to the parent's `sums`.
pub fn outcome(child: &RunRow, output: Option<Json>, sums: &mut Usage) -> Entry {
    assert!(child.status.has_ended(), "only an ended child has an outcome");
    let run = child.header.first_id().to_owned();
    let mut usage = Usage::new();
    for (metric, &amount) in &child.usage {
        let metric = facts::within_limit(sums, metric.clone());
        facts::add(sums, &metric, amount);
        facts::add(&mut usage, &metric, amount);
    }
    let error = child.error.clone().map(|error| {
        if child.status == Status::Cancelled {
            // With the code `cancelled`, the parent could not tell the child's cancel from its own.
            Failure::permanent(code::CHILD_CANCELLED, format!("in the child {run:?}, {}", error.message))
        } else {
            Failure { retryable: false, ..error }
        }
    });
    Entry::ChildEnded(ChildEnded { run, status: child.status, output, error, usage })
}

/// Returns a slot for the first run in a key's queue, if fewer slots are `held` than that run's limit.
pub fn free_slot(wanted: &Concurrency, held: &[u32]) -> Option<u32> {
    assert!(held.is_sorted(), "the held slots must be in order");
    (0..wanted.limit).find(|slot| held.binary_search(slot).is_err()).filter(|_| held.len() < wanted.limit as usize)
}

/// Gives a queued run its slot. A run that was paused in the queue takes the slot, and stays paused.
pub fn admit(status: Status, slot: u32, at: Timestamp) -> Changes {
    let admitted = Changes::of(&Stamped { at, entry: Entry::RunAdmitted(RunAdmitted { slot }) });
    Changes { state: (status == Status::Pending).then_some((status, Due::At(at))), ..admitted }
}

/// Has a pending run wait in the queue of its concurrency key. The key's holder may end just before this commits, so a
/// chore must look at the queue afterwards.
pub fn queue(changes: Changes) -> Changes {
    Changes { state: Some((Status::Pending, Due::Never)), follow_up: true, ..changes }
}

/// Queues a run whose start has come. `place` is a new key, which puts the run behind those that are queued already.
pub fn queue_at_start(place: RunKey, at: Timestamp) -> Changes {
    queue(Changes { place: Some(QueuePlace::As(place)), at, ..Changes::default() })
}
