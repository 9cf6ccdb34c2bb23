//! Turns entries into a store's [`Changes`]. Each index change follows from an entry, here alone.

use super::entry::{Entry, Stamped};
use super::segment;
use crate::model::Operation;
use crate::model::rows::{Changes, Due, EventRow, Status, Wait, WaitKind};
use crate::model::time::Timestamp;

impl Changes {
    /// Changes a run's state with no entry. Claims and parking are not part of its history.
    pub fn state(status: Status, due: Due, at: Timestamp) -> Self {
        Self { state: Some((status, due)), at, ..Self::default() }
    }

    pub fn of(stamped: &Stamped) -> Self {
        let mut changes = Self::default();
        changes.push(stamped);
        changes
    }

    pub fn push(&mut self, stamped: &Stamped) {
        segment::append(&mut self.segments, segment::encode(stamped));
        self.at = self.at.max(stamped.at);
        match &stamped.entry {
            Entry::RunCompleted(_) => self.end(Status::Completed),
            Entry::RunFailed(failed) => {
                self.end(Status::Failed);
                self.error = Some(failed.error.clone());
            }
            Entry::RunBlocked(blocked) => {
                self.state = Some((Status::Blocked, Due::Never));
                self.error = Some(blocked.error.clone());
            }
            Entry::RunResumed(_) => self.make_due(stamped.at),
            Entry::RunUpgraded(upgraded) => self.version = Some(upgraded.to),
            Entry::RunForked(forked) => {
                self.version = Some(forked.version);
                self.make_due(stamped.at);
            }
            Entry::StepStarted(step) if step.attempt > 1 => self.close_wait(step.operation),
            Entry::StepRetrying(step) if step.retry_at.is_some() => {
                self.open_wait(timer(step.operation, WaitKind::Retry, &step.name, step.retry_at));
            }
            Entry::WaitStarted(wait) => self.open_wait(Wait {
                event_type: Some(wait.event_type.clone()),
                prompt: wait.prompt.clone(),
                ..timer(wait.operation, WaitKind::Event, &wait.name, wait.deadline)
            }),
            Entry::SleepStarted(sleep) => {
                self.open_wait(timer(sleep.operation, WaitKind::Sleep, &sleep.name, Some(sleep.deadline)));
            }
            Entry::WaitElapsed(settled) | Entry::SleepElapsed(settled) | Entry::EventConsumed(settled) => {
                self.close_wait(settled.operation);
                for event in &settled.events {
                    self.consumed.push(event.id.parse().expect("an event's id is its sequence number"));
                    self.consumed_bytes += event.payload.as_str().len() as u64;
                }
            }
            Entry::OperationAbandoned(abandoned) => self.close_wait(abandoned.operation),
            Entry::EventReceived(event) => self.received.push(EventRow {
                seq: self.entries(),
                event_type: event.event_type.clone(),
                bytes: event.payload.as_str().len() as u64,
                accepted_at: stamped.at,
                key: event.idempotency_key.clone(),
                wait: event.wait,
                consumed: false,
            }),
            Entry::RunCreated(_)
            | Entry::StepStarted(_)
            | Entry::StepRetrying(_)
            | Entry::StepCompleted(_)
            | Entry::StepFailed(_)
            | Entry::StepExhausted(_)
            | Entry::ControlRequested(_)
            | Entry::ControlObserved(_)
            | Entry::PatchMarked(_)
            | Entry::TakeStarted(_)
            | Entry::TakeEmpty(_)
            | Entry::Log(_) => {}
        }
    }

    /// Makes this do what it did, and then what `later` does.
    pub fn append(&mut self, later: Self) {
        let Self {
            segments,
            at,
            claim,
            state,
            error,
            version,
            waits,
            close_waits,
            received,
            consumed,
            consumed_bytes,
            delete,
        } = later;
        let before = self.entries();
        self.received.extend(received.into_iter().map(|event| EventRow { seq: before + event.seq, ..event }));
        segments.into_iter().for_each(|next| segment::append(&mut self.segments, next));
        self.at = self.at.max(at);
        self.claim |= claim;
        self.state = state.or(self.state);
        self.error = error.or(self.error.take());
        self.version = version.or(self.version);
        self.waits.extend(waits);
        self.close_waits |= close_waits;
        self.consumed.extend(consumed);
        self.consumed_bytes += consumed_bytes;
        self.delete |= delete;
    }

    fn make_due(&mut self, at: Timestamp) {
        (self.state, self.error) = (Some((Status::Pending, Due::At(at))), None);
    }

    fn end(&mut self, status: Status) {
        self.state = Some((status, Due::Never));
        self.close_waits = true;
    }

    fn open_wait(&mut self, wait: Wait) {
        self.waits.insert(wait.operation, Some(wait));
    }

    fn close_wait(&mut self, operation: Operation) {
        self.waits.insert(operation, None);
    }
}

fn timer(operation: Operation, kind: WaitKind, name: &str, deadline: Option<Timestamp>) -> Wait {
    Wait { operation, kind, name: name.into(), event_type: None, prompt: None, deadline }
}
