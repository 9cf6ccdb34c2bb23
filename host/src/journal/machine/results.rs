//! The results that are in the journal, and that the handler has not received yet.
//!
//! The results of many bodies or reads of state may wait here together, and be far larger than the guest's memory. Past
//! a small budget the machine keeps only a result's place in the journal, and has it read back when its turn comes.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashlink::LinkedHashMap;

use super::{Machine, Next};
use crate::journal::entry::{Entry, Stored};
use crate::model::limits::{KIB, PAYLOAD_BYTES};
use crate::model::time::Timestamp;
use crate::model::work::{Delivery, Outcome, Work};
use crate::model::{Operation, Seq};

/// The most bytes of results that stay in memory. It has room for any one result, so a step that runs alone is never
/// read back.
pub(super) const HELD_BYTES: u64 = 2 * PAYLOAD_BYTES as u64;
/// A result up to this size always stays in memory, since a read would cost more than it saves.
const SMALL_BYTES: u64 = KIB as u64;

/// Asks for the first `step.completed`, `step.failed` or `state.read` of that operation that follows the entry `after`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ResultRead {
    pub operation: Operation,
    pub after: Seq,
}

impl ResultRead {
    /// Whether `entry` is the one that is asked for.
    pub fn is_answered_by(&self, entry: &Entry) -> bool {
        queued_outcome(entry).is_some_and(|(operation, _)| operation == self.operation)
    }
}

#[derive(Debug, Default)]
pub(super) struct Results {
    /// Oldest first.
    queue: LinkedHashMap<Operation, Held>,
    bytes: u64,
    /// The next result that is queued follows this entry.
    journal_reaches: Seq,
    /// The last result that was read back. Results are delivered in the journal's order, so the others follow it.
    read_back_to: Seq,
    /// The failures that a retry has withdrawn, each with the result that was queued just before it.
    withdrawn: BTreeMap<Operation, Option<Operation>>,
}

#[derive(Debug)]
struct Held {
    at: Timestamp,
    place: Place,
    /// What it counts towards [`HELD_BYTES`].
    bytes: u64,
    is_replayed: bool,
    is_call: bool,
}

#[derive(Debug)]
enum Place {
    /// It is shared because a cancel gives one failure to every pending operation.
    Memory(Arc<Outcome>),
    Journal {
        after: Seq,
    },
}

impl Results {
    /// `start` is the entry that replay starts from. Earlier entries may have expired.
    pub fn after(start: Seq) -> Self {
        Self { journal_reaches: start, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Returns the oldest result's operation and time.
    pub fn first(&self) -> Option<(Operation, Timestamp)> {
        self.queue.front().map(|(&operation, held)| (operation, held.at))
    }

    /// Whether a result that the live run delivered just ahead of that step's comes before all that are here.
    pub fn starts_at(&self, step: Operation) -> bool {
        match self.withdrawn.get(&step) {
            Some(before) => before.is_none_or(|before| !self.queue.contains_key(&before)),
            None => self.first().is_some_and(|(oldest, _)| oldest == step),
        }
    }

    pub fn keep_place_of_withdrawn(&mut self, step: Operation) {
        self.withdrawn.insert(step, self.queue.back().map(|(&before, _)| before));
    }

    pub fn forget_withdrawn(&mut self) {
        self.withdrawn.clear();
    }

    /// Says that replay has ended, so the results that are here came from the journal.
    pub fn mark_replayed(&mut self) {
        for held in self.queue.values_mut() {
            held.is_replayed = true;
        }
    }

    pub fn is_first_replayed(&self) -> bool {
        self.queue.front().is_some_and(|(_, held)| held.is_replayed)
    }

    pub fn push(&mut self, operation: Operation, outcome: Arc<Outcome>, at: Timestamp) {
        self.queue.insert(
            operation,
            Held { at, place: Place::Memory(outcome), bytes: 0, is_replayed: false, is_call: false },
        );
    }

    pub fn mark_call(&mut self, operation: Operation) {
        self.queue.get_mut(&operation).expect("the result has just been queued").is_call = true;
    }

    /// A call's result is written only when nothing became ready before its answer, so nothing may overtake it.
    pub fn is_first_a_call(&self) -> bool {
        self.queue.front().is_some_and(|(_, held)| held.is_call)
    }

    pub fn journal_reaches(&self) -> Seq {
        self.journal_reaches
    }

    /// Puts the result of a call that overtakes others first. Any other result counts towards the budget, and if it does
    /// not fit, only its place in the journal is kept.
    pub fn place(&mut self, operation: Operation, ahead_of: Option<Operation>, bytes: u64) {
        if ahead_of.is_some() {
            self.queue.to_front(&operation);
            return;
        }
        let Some(held) = self.queue.get_mut(&operation).filter(|_| bytes > SMALL_BYTES) else { return };
        if self.bytes + bytes > HELD_BYTES {
            held.place = Place::Journal { after: self.journal_reaches };
        } else {
            held.bytes = bytes;
            self.bytes += bytes;
        }
    }

    pub fn remove(&mut self, operation: Operation) {
        self.bytes -= self.queue.remove(&operation).map_or(0, |held| held.bytes);
    }

    pub fn clear(&mut self) {
        self.queue.clear();
        self.bytes = 0;
    }
}

impl Machine {
    /// Tells the machine that the journal has this entry. The nearer that is to the journal's end, the less is searched
    /// when a later result is read back.
    pub fn notice_journal_reaches(&mut self, seq: Seq) {
        self.ended.journal_reaches = self.ended.journal_reaches.max(seq);
    }

    /// Answers [`Next::NeedResult`].
    pub fn supply_result(&mut self, Stored { seq, stamped }: Stored) {
        let (operation, outcome) = queued_outcome(&stamped.entry).expect("the entry must be a result that was queued");
        let held = self.ended.queue.get_mut(&operation).expect("the machine must have asked for the result");
        held.place = Place::Memory(outcome.into());
        self.ended.read_back_to = seq;
    }

    /// Delivers the oldest result, or asks for it to be read back.
    pub(super) fn deliver_step(&mut self) -> Option<Next> {
        let (&operation, Held { at, place, .. }) = self.ended.queue.front()?;
        let (outcome, at) = match place {
            Place::Memory(outcome) => (outcome.clone(), *at),
            Place::Journal { after } => {
                return Some(Next::NeedResult(ResultRead { operation, after: self.ended.read_back_to.max(*after) }));
            }
        };
        self.ended.remove(operation);
        Some(Next::Work(Work::Finished(self.start_turn(Delivery::new(operation, Arc::unwrap_or_clone(outcome), at)))))
    }
}

/// Returns the result in an entry, for the kinds whose results may be large and so count towards the budget.
fn queued_outcome(entry: &Entry) -> Option<(Operation, Outcome)> {
    if let Entry::StepCompleted(step) = entry {
        Some((step.operation, Outcome::Value(step.result.clone())))
    } else if let Entry::StepFailed(step) = entry {
        Some((step.operation, Outcome::Failed(step.error.clone())))
    } else if let Entry::StateRead(read) = entry {
        Some((read.operation, Outcome::Value(read.state.clone())))
    } else {
        None
    }
}
