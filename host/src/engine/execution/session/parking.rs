//! Parking: the run waits in the store, and its instance stays in memory so that it can wake without a replay.

use super::{Halt, Owner, Seen, Session};
use crate::engine::execution::residents::{EventHandoff, Handed, Unparked, Woken};
use crate::engine::storage::{Checked, Handoff, WriteLock};
use crate::journal::claim::{claim, is_due};
use crate::journal::control;
use crate::journal::machine::Machine;
use crate::model::rows::{Due, EventRow, Status};
use crate::model::task::AnswerRow;
use crate::model::time::Timestamp;
use crate::model::writes::Changes;

/// A bare sleep of at most this length does not park, because parking and waking cost two commits.
const BRIEF_SLEEP_MS: u64 = 1000;

impl Session {
    /// Waits until the run is due, and claims it again. It returns at once if the commit that parks the run conflicts.
    pub(super) async fn park(&self, until: Option<Timestamp>, lock: &mut Option<WriteLock>) -> Result<(), Halt> {
        let Owner { executor, run, resident, outbox } = &self.owner;
        // A brief wait is no reason to store the run.
        if let Some(time) = until.filter(|&time| Some(time) <= self.unsaved_until()) {
            self.deps().environment.clock().sleep_until(time).await;
            return Ok(());
        }
        let waiting = Changes::state(Status::Waiting, until.map_or(Due::Never, Due::At), self.time());
        if self.commit_checked(waiting, lock).await? == Checked::Conflict {
            return Ok(());
        }
        self.forget_handed();
        if let Some(time) = until {
            executor.expect_due(time);
        }
        // A suspect that stayed in memory would keep the lock that the other suspects need.
        if self.owner.computes_alone() {
            return Err(Halt::Release);
        }
        executor.residents.park(*run);
        executor.dispatcher.room_freed();
        let needs_new_owner = loop {
            if resident.idle().await == Woken::Evicted {
                return Err(Halt::Release);
            }
            if let Some(handoff) = resident.take_handoff() {
                if (handoff.row.generation, handoff.row.revision) == (outbox.generation(), self.seen.lock().revision) {
                    self.accept_handoff(handoff);
                    return Ok(());
                }
                // The sender decided on another state of the run than this instance knows, so it must write the events
                // itself.
                drop(handoff);
                executor.residents.park(*run);
            }
            let row = self.refresh_from_row().await?;
            let is_superseded = row.generation != outbox.generation();
            let now = self.deps().environment.now();
            if is_superseded || is_due(&row, now) {
                // The supervisor's timer for the end of clean-up has not fired if the clock has jumped.
                break is_superseded || control::expired(&row, now).is_some();
            }
        };
        if needs_new_owner || !executor.is_executing() || executor.residents.unpark(*run) == Unparked::Refused {
            // This owner has taken the mark that would have woken the run again after it leaves.
            executor.mark_changed(*run);
            return Err(Halt::Release);
        }
        outbox.add(claim(self.time()));
        Ok(())
    }

    /// Does a bare sleep in handler code. Such a sleep has no result that could fail, so a cancel just ends it.
    pub(super) async fn sleep(&self, time: Timestamp) -> Result<(), Halt> {
        let mut lock = None;
        while self.time() < time && !self.with_machine(|machine| machine.is_cancelled()) {
            self.with_machine(Machine::write_state_and_answers);
            if self.machine.lock().has_open_attempts() {
                // The run cannot park. If the attempts time out first, the supervisor drops the instance.
                tokio::select! {
                    biased;
                    () = self.deps().environment.clock().sleep_until(time) => {}
                    () = self.owner.resident.changed() => {}
                }
                if self.owner.resident.take_changed() {
                    let _wait = self.brief_waits.begin();
                    self.refresh().await?;
                }
            } else if time <= self.time().plus_millis(BRIEF_SLEEP_MS) {
                lock = None;
                self.owner.stop_computing().await?;
                self.deps().environment.clock().sleep_until(time).await;
                self.owner.start_computing().await?;
            } else if let Some(changes) = self.with_machine(|machine| machine.pause()) {
                self.pause(changes, &mut lock).await?;
            } else {
                self.park(Some(time), &mut lock).await?;
            }
        }
        Ok(())
    }

    /// Lets the machine read an outsider's events or answers at once, and puts them in the outbox together with a claim.
    fn accept_handoff(&self, EventHandoff { row, mut changes, handed, answer }: EventHandoff) {
        let mut answers = Vec::new();
        match handed {
            Handed::Events(payloads) => {
                assert_eq!(payloads.len(), changes.received.len(), "each handed event comes with its payload");
                let placed =
                    changes.received.iter().map(|event| EventRow { seq: row.last_seq + event.seq, ..event.clone() });
                *self.handed.lock() = placed.zip(payloads).collect();
            }
            Handed::Answers(entries) => {
                for (entry, seq) in entries.into_iter().zip(row.last_seq + 1..) {
                    answers.push(AnswerRow { operation: entry.operation, attempt: entry.attempt, seq, at: changes.at });
                    self.handed_answers.lock().insert(seq, entry);
                }
            }
        }
        let seen = *self.seen.lock();
        *self.seen.lock() = Seen { revision: row.revision + 1, events_to: row.last_seq + changes.entries(), ..seen };
        self.with_machine(|machine| {
            machine.advance(changes.at);
            machine.notice_call_answers(&answers);
            for event in &changes.received {
                machine.notice_mail(&event.event_type);
            }
        });
        changes.append(claim(self.time()));
        self.owner.outbox.add_handoff(Handoff { revision: row.revision, answer }, changes);
    }
}
