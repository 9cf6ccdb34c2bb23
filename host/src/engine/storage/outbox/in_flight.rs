//! The committer's side of an outbox: it takes what is waiting as one write, and then reports that write's result.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::{Checked, Lost, Outbox, State};
use crate::model::Seq;
use crate::model::rows::Due;
use crate::model::writes::{Changes, Expect, RunWrite, Write};
use crate::store::{self, Group, StoreError};

/// The part of an outbox that the committer has taken, until the commit's result is known.
pub struct InFlight {
    outbox: Arc<Outbox>,
    added: u64,
    claims: bool,
    due: Option<Due>,
    next_revision: Option<u64>,
    has_handoff: bool,
    has_others: bool,
    handoff_answer: Option<oneshot::Sender<Result<(), StoreError>>>,
    conditional_answer: Option<oneshot::Sender<store::Result<Checked>>>,
    /// A copy of the additions that came before a conditional write. They are written alone if that write conflicts.
    unconditional: Option<Changes>,
    is_finished: bool,
}

impl Outbox {
    /// Empties the outbox into a group, whose first write is the owner's own.
    pub(in crate::engine::storage) fn take(self: Arc<Self>) -> (InFlight, Group) {
        let mut state = self.state.lock();
        assert!(
            state.is_with_committer && state.lost.is_none(),
            "the committer takes only an outbox that it was given"
        );
        let conditional = state.conditional.take();
        let handoff = state.handoff.take();
        // A conflict loses a new run altogether, so a new run needs no copy.
        let unconditional =
            if conditional.is_some() && state.new_header.is_none() { state.waiting.clone() } else { None };
        let mut changes = state.waiting.take().unwrap_or_default();
        let (revision, mut group, conditional_answer) = match conditional {
            Some(conditional) => {
                changes.append(conditional.changes);
                (conditional.revision, conditional.others, Some(conditional.answer))
            }
            None => (None, Vec::new(), None),
        };
        // The owner decided any conditional write after the handoff, so the handoff's revision covers both.
        let revision = handoff.as_ref().map(|handoff| handoff.revision).or(revision);
        let (expect, next_revision) = match &state.new_header {
            Some(header) => (Expect::Absent(header.clone()), None),
            None => (Expect::Present { generation: state.generation, revision }, revision.map(|revision| revision + 1)),
        };
        state.is_self_contained &= changes.facts.is_empty()
            && changes.labels.is_empty()
            && changes.usage.is_empty()
            && changes.version.is_none()
            && group.is_empty();
        let added = state.added;
        drop(state);

        let write = RunWrite { run: self.run, expect, write_id: Some(rand::random()), changes };
        let in_flight = InFlight {
            outbox: self,
            added,
            claims: write.changes.claim,
            due: write.changes.state.map(|(_, due)| due),
            next_revision,
            has_handoff: handoff.is_some(),
            has_others: !group.is_empty(),
            handoff_answer: handoff.map(|handoff| handoff.answer),
            conditional_answer,
            unconditional,
            is_finished: false,
        };
        group.insert(0, Write::Run(write));
        (in_flight, group)
    }
}

impl InFlight {
    pub fn committed(mut self, last_seq: Seq) {
        self.finish(|state, write| {
            state.last_seq = last_seq;
            state.new_header = None;
            state.generation += u64::from(write.claims);
            state.revision = write.next_revision.unwrap_or(state.revision);
            state.synced = write.added;
            if let Some(due) = write.due {
                state.is_running = due == Due::Owned;
            }
            if let Some(answer) = write.handoff_answer.take() {
                let _ = answer.send(Ok(()));
            }
            if let Some(answer) = write.conditional_answer.take() {
                let _ = answer.send(Ok(Checked::Committed));
            }
        });
    }

    pub fn conflicted(mut self) {
        self.drop_conditional(Ok(Checked::Conflict));
    }

    fn drop_conditional(&mut self, result: store::Result<Checked>) {
        self.finish(|state, write| match write.conditional_answer.take() {
            // The store does not say which condition failed. If it was the generation, the next write conflicts too.
            Some(answer) if state.new_header.is_none() && !write.has_handoff => {
                if let Some(later) = std::mem::replace(&mut state.waiting, write.unconditional.take()) {
                    state.waiting.get_or_insert_default().append(later);
                }
                let _ = answer.send(result);
            }
            Some(_) | None => state.lose(Lost::Superseded),
        });
    }

    /// Passes a commit's error on to the sender of a handoff. The write itself stays in flight, and is tried again.
    pub fn failed(&mut self, error: &StoreError) {
        if let Some(answer) = self.handoff_answer.take() {
            let _ = answer.send(Err(error.clone()));
        }
    }

    pub fn not_created(mut self, error: StoreError) {
        self.finish(|state, _| state.lose(Lost::NotCreated(error)));
    }

    pub fn refused(mut self, error: StoreError) {
        if self.has_others { self.drop_conditional(Err(error)) } else { self.lose_to(error) }
    }

    /// Gives up a write whose fate cannot be learnt.
    pub fn lost(mut self, error: StoreError) {
        self.lose_to(error);
    }

    fn lose_to(&mut self, error: StoreError) {
        self.finish(|state, _| {
            state.lose(if state.new_header.is_some() { Lost::NotCreated(error) } else { Lost::Refused(error) });
        });
    }

    fn finish(&mut self, update: impl FnOnce(&mut State, &mut Self)) {
        self.is_finished = true;
        let outbox = self.outbox.clone();
        let mut state = outbox.state.lock();
        update(&mut state, self);
        assert!(state.synced <= state.added, "an outbox cannot have synced more than was added");
        state.is_with_committer = false;
        outbox.enqueue_if_wanted(&mut state);
        drop(state);
        outbox.changed.notify_waiters();
    }
}

/// If the committer panics, the owners of the writes that it held must not wait for ever.
impl Drop for InFlight {
    fn drop(&mut self) {
        if !self.is_finished {
            let error = StoreError::Passing("the host failed during a commit; see its log".into());
            self.failed(&error);
            self.lose_to(error);
        }
    }
}
