//! Whether a mailbox accepts an event.

use std::collections::{BTreeMap, BTreeSet};

use super::entry::{Entry, EventReceived, Stamped};
use crate::model::error::{Code, Error};
use crate::model::limits::{UNREAD_BYTES, UNREAD_EVENTS};
use crate::model::rows::{EventRow, RunRow, Status, Wait};
use crate::model::time::Timestamp;
use crate::model::writes::Changes;
use crate::model::{Operation, Seq};

/// What the store knows that bears on one offered event.
#[derive(Debug, Default)]
pub struct MailboxState {
    /// The stored event with the same idempotency key, if there is one.
    pub same_key: Option<(Seq, EventReceived)>,
    /// The open waits for the event's type, in order. The first is enough, unless the event names a wait.
    pub waits: Vec<Wait>,
    /// The unread events of that type. They are needed only if the event names a wait.
    pub unread: Vec<EventRow>,
    /// The id and status of the run's newest retry, if it has one.
    pub newest_retry: Option<(String, Status)>,
}

impl MailboxState {
    /// Assigns the unread events to the open waits, as the run will, and returns the waits that are still unanswered at
    /// `now`. `fresh` has an item for each event that is not stored yet: the wait that it names, if any.
    pub fn unanswered(&self, fresh: impl Iterator<Item = Option<Operation>>, now: Timestamp) -> BTreeSet<Operation> {
        assert!(self.unread.is_sorted_by_key(|event| event.seq), "the unread events must be in journal order");
        let waits = self.waits.iter().filter(|wait| wait.kind.consumes_an_event());
        let mut open: BTreeMap<_, _> = waits.map(|wait| (wait.operation, wait.deadline)).collect();
        let stored = self.unread.iter().map(|unread| (unread.wait, unread.accepted_at));
        for (named, at) in stored.chain(fresh.map(|named| (named, now))) {
            match named {
                Some(named) => {
                    open.remove(&named);
                }
                // The event goes to the first wait that had not timed out when it arrived.
                None => while open.pop_first().is_some_and(|(_, deadline)| deadline.is_some_and(|end| end < at)) {},
            }
        }
        open.into_iter().filter(|(_, deadline)| deadline.is_none_or(|end| now <= end)).map(|(wait, _)| wait).collect()
    }
}

#[derive(Debug, PartialEq)]
pub enum Acceptance {
    /// The event is in this commit, at `place`, counted from 1. `accepted` is false if it repeats the event that is
    /// there.
    InBatch {
        place: u64,
        accepted: bool,
    },
    Repeat(Seq),
}

/// The events that go to one run in one commit, which must expect the run's revision.
pub struct EventBatch<'a> {
    run: &'a RunRow,
    now: Timestamp,
    /// The time of acceptance, which is never before an earlier write to the run.
    at: Timestamp,
    events: Vec<EventReceived>,
    bytes: u64,
    awaited: bool,
}

impl<'a> EventBatch<'a> {
    pub fn new(run: &'a RunRow, now: Timestamp) -> Self {
        Self { run, now, at: now.max(run.updated_at), events: Vec::new(), bytes: 0, awaited: false }
    }

    pub fn offer(&mut self, event: &EventReceived, mailbox: &MailboxState) -> Result<Acceptance, Error> {
        if let Some(key) = &event.idempotency_key {
            if let Some((seq, first)) = &mailbox.same_key {
                return check_repeat(key, first, event).map(|()| Acceptance::Repeat(*seq));
            }
            let mut earlier = (1..).zip(&self.events);
            if let Some((place, first)) = earlier.find(|(_, first)| first.idempotency_key.as_ref() == Some(key)) {
                return check_repeat(key, first, event).map(|()| Acceptance::InBatch { place, accepted: false });
            }
        }
        if self.run.status.has_ended() {
            let mut message = format!("the run has ended ({}), so it takes no more events", self.run.status.as_str());
            if let Some((retry, status)) = &mailbox.newest_retry {
                let advice = if status.has_ended() { "which has ended too" } else { "so send them there" };
                message += &format!("; its newest retry is {retry:?}, {advice}");
            }
            return Err(Error::new(Code::RunEnded, message));
        }
        if let Some(wait) = event.wait
            && !self.is_unanswered(wait, event, mailbox)
        {
            let message = format!(
                "wait {wait} is over, already answered, or not for the type {:?}; read the run to see what it waits for",
                event.event_type
            );
            return Err(Error::new(Code::WaitClosed, message));
        }
        let bytes = self.bytes + event.payload.as_str().len() as u64;
        check_capacity("events", UNREAD_EVENTS, self.run.unread_events + self.events.len() as u64 + 1)?;
        check_capacity("bytes", UNREAD_BYTES, self.run.unread_bytes + bytes)?;
        self.bytes = bytes;
        self.awaited |= !mailbox.waits.is_empty();
        self.events.push(event.clone());
        Ok(Acceptance::InBatch { place: self.events.len() as u64, accepted: true })
    }

    fn is_unanswered(&self, wait: Operation, event: &EventReceived, mailbox: &MailboxState) -> bool {
        let in_batch = self.events.iter().filter(|other| other.event_type == event.event_type);
        mailbox.unanswered(in_batch.map(|other| other.wait), self.at).contains(&wait)
    }

    /// Returns `None` if no event was accepted.
    pub fn into_changes(self) -> Option<Changes> {
        let mut changes = Changes::default();
        for event in self.events {
            changes.push(&Stamped { at: self.at, entry: Entry::EventReceived(event) });
        }
        if self.awaited {
            changes.wake(self.run, self.now);
        }
        (changes.entries() > 0).then_some(changes)
    }
}

fn check_repeat(key: &str, first: &EventReceived, again: &EventReceived) -> Result<(), Error> {
    let is_alike = (&first.event_type, first.wait, first.ask) == (&again.event_type, again.wait, again.ask);
    if is_alike && first.payload.same_content(&again.payload) {
        return Ok(());
    }
    let message = format!("the key {key:?} was used for an event with other content; give each event its own key");
    Err(Error::new(Code::IdempotencyConflict, message))
}

fn check_capacity(unit: &str, limit: u64, size: u64) -> Result<(), Error> {
    if size <= limit {
        return Ok(());
    }
    let message = format!(
        "the mailbox would hold {size} unread {unit}, and the limit is {limit}; send again when the run has read some"
    );
    Err(Error::new(Code::MailboxFull, message).with_sizes(limit, size))
}
