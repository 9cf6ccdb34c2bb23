//! The reads that feed the machine: pages to replay, unread events, and what outsiders have written.

use super::{Halt, Owner, Seen, Session};
use crate::engine::storage::PAGE_BYTES;
use crate::journal::entry::Stamped;
use crate::journal::machine::{Machine, MailRead, Proposal, ResultRead};
use crate::model::Seq;
use crate::model::json::Json;
use crate::model::rows::{EventRow, RunRow};

impl Session {
    pub(super) async fn read_page(&self) -> Result<(), Halt> {
        let storage = &self.deps().storage;
        let seen = *self.seen.lock();
        // A read from SQLite does not yield, so a long replay would otherwise keep its thread to itself.
        if seen.replayed_to > self.replay_start.seq {
            tokio::task::yield_now().await;
        }
        let page = storage.retry(|| storage.page(self.owner.run, seen.replayed_to, PAGE_BYTES)).await?;
        let entries = page.for_replay()?;
        self.seen.lock().replayed_to = page.last_seq();
        self.with_machine(|machine| machine.supply_page(entries, page.last_seq() >= seen.replay_ends));
        Ok(())
    }

    pub(super) async fn read_mail(&self, MailRead { event_type, after, limit }: MailRead) -> Result<(), Halt> {
        let storage = &self.deps().storage;
        let read = || storage.reader().unread_events(self.owner.run, &event_type, after, limit);
        let mut events = storage.retry(read).await?;
        // An answer may have come before such an event, and must be known before the machine acts on the event.
        let has_unseen = events.last().is_some_and(|event| event.seq > self.seen.lock().events_to);
        if has_unseen && self.machine.lock().awaits_a_call_answer() {
            self.seen.lock().is_stale = true;
        }
        let is_complete = events.len() < limit;
        if is_complete {
            // Events that were handed to this instance follow all the stored ones.
            let read_to = events.last().map_or(after, |event| event.seq);
            let handed = self.handed.lock();
            let handed = handed.iter().map(|(event, _)| event);
            events.extend(handed.filter(|event| event.seq > read_to && event.event_type == event_type).cloned());
        }
        self.with_machine(|machine| machine.supply_mail(&event_type, events, is_complete));
        Ok(())
    }

    /// Reads back a result that the machine had no room for.
    pub(super) async fn read_back(&self, mut read: ResultRead) -> Result<(), Halt> {
        let storage = &self.deps().storage;
        self.owner.outbox.sync().await?;
        loop {
            // A read from SQLite does not yield.
            tokio::task::coop::consume_budget().await;
            let page = storage.retry(|| storage.page(self.owner.run, read.after, 0)).await?;
            if let Some(result) = page.answer_to(&read)? {
                self.with_machine(|machine| machine.supply_result(result));
                return Ok(());
            }
            read.after = page.last_seq();
        }
    }

    /// A later answer is left for the next refresh, so that it cannot overtake an event that the machine has not seen.
    pub(super) async fn read_answers(&self, after: Seq) -> Result<(), Halt> {
        let storage = &self.deps().storage;
        if self.has_handed() {
            self.owner.outbox.sync().await?;
        }
        let to = self.seen.lock().events_to;
        let answers = storage.retry(|| storage.queues().answers(self.owner.run, after, to)).await?;
        self.with_machine(|machine| machine.supply_call_answers(&answers));
        Ok(())
    }

    pub(super) async fn read_answer(&self, seq: Seq) -> Result<(), Halt> {
        let storage = &self.deps().storage;
        let handed = self.handed_answers.lock().get(&seq).cloned();
        let answer = match handed {
            Some(answer) => answer,
            None => storage.retry(|| storage.answer(self.owner.run, seq)).await??,
        };
        let last_seq = self.owner.outbox.last_seq();
        self.with_machine(|machine| {
            machine.notice_journal_reaches(last_seq);
            machine.supply_call_answer(answer);
        });
        Ok(())
    }

    pub(super) async fn read_replies(&self, after: Seq) -> Result<(), Halt> {
        let storage = &self.deps().storage;
        let replies = storage.retry(|| storage.reader().replies(self.owner.run, after)).await?;
        self.with_machine(|machine| machine.supply_replies(&replies));
        Ok(())
    }

    fn has_handed(&self) -> bool {
        !self.handed.lock().is_empty() || !self.handed_answers.lock().is_empty()
    }

    /// Call this once the store has all that was handed to this instance.
    pub(super) fn forget_handed(&self) {
        self.handed.lock().clear();
        self.handed_answers.lock().clear();
    }

    /// Completes a proposal with the payloads, the child's outcome or the reply that it refers to.
    pub(super) async fn read_result(&self, proposal: Proposal) -> Result<Stamped, Halt> {
        let storage = &self.deps().storage;
        if let Some(seq) = proposal.outcome_at {
            let outcome = storage.retry(|| storage.child_outcome(self.owner.run, seq)).await?;
            return Ok(proposal.into_outcome(outcome?));
        }
        if let Some(seq) = proposal.reply_at {
            return Ok(proposal.into_reply(storage.retry(|| storage.reply(self.owner.run, seq)).await??));
        }
        let payloads = self.read_payloads(&proposal.events).await?;
        Ok(proposal.into_entry(payloads))
    }

    async fn read_payloads(&self, events: &[EventRow]) -> Result<Vec<Json>, Halt> {
        let storage = &self.deps().storage;
        let handed: Vec<Option<Json>> = events.iter().map(|event| self.handed_payload(event)).collect();
        let to_read = events.iter().zip(&handed).filter(|(_, payload)| payload.is_none());
        let to_read: Vec<EventRow> = to_read.map(|(event, _)| event.clone()).collect();
        let read = storage.retry(|| storage.received(self.owner.run, &to_read)).await?;
        let mut read = read?.into_iter().map(|event| event.payload);
        Ok(handed.into_iter().filter_map(|payload| payload.or_else(|| read.next())).collect())
    }

    fn handed_payload(&self, event: &EventRow) -> Option<Json> {
        let handed = self.handed.lock();
        let index = handed.binary_search_by_key(&event.seq, |(handed, _)| handed.seq).ok()?;
        Some(handed[index].1.clone())
    }

    /// Tells the machine what outsiders have written.
    pub(super) async fn refresh(&self) -> Result<(), Halt> {
        if self.unsaved_until().is_some() { Ok(()) } else { self.refresh_from_row().await.map(drop) }
    }

    /// Like [`Self::refresh`], and returns the row that it has read.
    pub(super) async fn refresh_from_row(&self) -> Result<RunRow, Halt> {
        let Owner { run, outbox, .. } = &self.owner;
        let storage = &self.deps().storage;
        let seen = *self.seen.lock();
        self.seen.lock().is_stale = true;
        // The row can be trusted only if the store has the run itself and all that was handed. A budget also needs all of
        // the run's own usage to be there.
        if outbox.is_new() || self.has_handed() || self.with_machine(|machine| machine.has_budget()) {
            outbox.sync().await?;
            self.forget_handed();
        }
        let row = self.owner.read_row().await?.ok_or(Halt::Release)?;
        if row.revision != seen.revision {
            let types = storage.retry(|| storage.reader().event_types(*run, seen.events_to)).await?;
            self.with_machine(|machine| types.iter().for_each(|event_type| machine.notice_mail(event_type)));
            self.with_machine(Machine::expect_call_answers);
            self.with_machine(Machine::expect_replies);
            self.with_machine(Machine::expect_tickets);
            if self.with_machine(|machine| machine.awaits_a_child()) {
                let children = storage.retry(|| storage.reader().ended_children(*run, seen.events_to)).await?;
                self.with_machine(|machine| children.iter().for_each(|child| machine.notice_child(child)));
            }
        }
        self.with_machine(|machine| {
            machine.advance(row.updated_at);
            machine.set_controls(row.facts.clone());
            machine.learn_usage(&row.usage);
        });
        *self.seen.lock() = Seen { revision: row.revision, events_to: row.last_seq, is_stale: false, ..seen };
        Ok(row)
    }

    pub(super) fn is_stale(&self) -> bool {
        self.seen.lock().is_stale
    }
}
