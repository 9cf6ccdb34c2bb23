//! Sending events. Those that reach one run together are decided together, in one commit.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, oneshot};

use super::registry::Handle;
use super::types::{NewEvent, NewRun, Receipt};
use super::{Engine, Host};
use crate::journal::accept::{Acceptance, EventBatch, MailboxState};
use crate::journal::entry::{Entry, EventReceived, Stamped};
use crate::model::error::{Code, Error};
use crate::model::json::Json;
use crate::model::limits::{PENDING_OPERATIONS, check_name};
use crate::model::rows::{RunKey, RunRow, Status};
use crate::model::writes::Changes;
use crate::store;

type Answer = oneshot::Sender<Result<Receipt, Error>>;

/// Where one run's senders queue. It only saves conflicts: the run's revision keeps things right.
#[derive(Default)]
pub struct Desk {
    queue: Mutex<Vec<(EventReceived, Answer)>>,
    turn: Arc<tokio::sync::Mutex<()>>,
    is_giving_way: AtomicBool,
}

/// While this is held, no sender on this host writes to the run.
pub struct Turn {
    _guard: OwnedMutexGuard<()>,
    desk: Handle<Desk>,
}

/// Accepted events, for a parked owner to write with what its handler makes of them. That saves a sync.
pub struct Parcel {
    /// As the sender saw it.
    pub row: RunRow,
    pub changes: Changes,
    /// Those of `changes.received`.
    pub payloads: Vec<Json>,
    pub answer: oneshot::Sender<store::Result<()>>,
}

impl Host {
    /// Puts an event in a run's mailbox, and returns once that is on disk.
    pub async fn send(&self, id: &str, event: NewEvent) -> Result<Receipt, Error> {
        let NewEvent { event_type, payload, idempotency_key, wait, start } = event;
        check_name("the event type", &event_type)?;
        idempotency_key.iter().try_for_each(|key| check_name("the idempotency key", key))?;
        payload.check("the payload")?;
        let event = EventReceived { event_type, payload, idempotency_key, wait, sender: None, by: self.caller.clone() };
        if let Some(new) = start
            && let Some(receipt) = self.start_with(id, *new, &event).await?
        {
            return Ok(receipt);
        }
        self.engine.post(self.find(id).await?.key, event).await
    }

    /// Creates the run with the event in its mailbox. Gives `None` if the run exists.
    async fn start_with(&self, id: &str, mut new: NewRun, event: &EventReceived) -> Result<Option<Receipt>, Error> {
        if new.id.replace(id.into()).is_some_and(|other| other != id) || event.wait.is_some() {
            let message = "with `start`, leave out `start.id` and `wait`: the run is the one that the event is sent to";
            return Err(Error::new(Code::InvalidRequest, message));
        }
        new.check()?;
        while self.engine.store.find_run(&self.namespace, id).await?.is_none() {
            let mut birth = self.engine.conceive(&self.namespace, &new, None, self.caller.clone()).await?;
            birth.changes.push(&Stamped { at: birth.header.created_at, entry: Entry::EventReceived(event.clone()) });
            let receipt = Receipt { id: birth.changes.entries().to_string(), accepted: true };
            if self.engine.create(birth, new.on_busy).await? {
                self.engine.sight.metrics.of(&self.namespace, &new.handler).events.inc();
                return Ok(Some(receipt));
            }
        }
        Ok(None)
    }
}

impl Engine {
    pub(super) async fn post(self: &Arc<Self>, run: RunKey, event: EventReceived) -> Result<Receipt, Error> {
        let (answer, answered) = oneshot::channel();
        let desk = self.desks.hold(run);
        let is_first = {
            let mut queue = desk.queue.lock();
            queue.push((event, answer));
            queue.len() == 1
        };
        if is_first {
            // A task of its own, so that a sender who hangs up takes nobody else's event along.
            self.tasks.spawn(self.clone().serve_desk(run, desk));
        }
        answered.await.unwrap_or_else(|_| Err(Error::new(Code::Unavailable, "the host has stopped; send again")))
    }

    pub(super) async fn take_turn(&self, run: RunKey) -> Turn {
        let desk = self.desks.hold(run);
        Turn { _guard: desk.turn.clone().lock_owned().await, desk }
    }

    /// Holds this host's senders back, so that another host can get a write in.
    pub(super) async fn give_way(&self, run: RunKey, time: Duration) {
        let desk = self.desks.hold(run);
        if !desk.is_giving_way.swap(true, SeqCst) {
            let _turn = desk.turn.lock().await;
            tokio::time::sleep(time).await;
            desk.is_giving_way.store(false, SeqCst);
        }
    }

    async fn serve_desk(self: Arc<Self>, run: RunKey, _queued_at: Handle<Desk>) {
        let turn = self.take_turn(run).await;
        let (events, answers): (Vec<_>, Vec<_>) = std::mem::take(&mut *turn.desk.queue.lock()).into_iter().unzip();
        let receipts = loop {
            match self.accept(run, &events).await {
                Ok(Some(receipts)) => break receipts,
                Ok(None) => {}
                Err(error) => break vec![Err(error); events.len()],
            }
        };
        answers.into_iter().zip(receipts).for_each(|(answer, receipt)| drop(answer.send(receipt)));
    }

    /// Gives `None` if another write came between the reads and the commit.
    async fn accept(
        self: &Arc<Self>,
        run: RunKey,
        events: &[EventReceived],
    ) -> Result<Option<Vec<Result<Receipt, Error>>>, Error> {
        let row =
            self.store.run(run).await?.ok_or_else(|| Error::new(Code::RunNotFound, "the run was just deleted"))?;
        let (verdicts, changes) = self.offer(&row, events).await?;
        let mut end = 0;
        if let Some(changes) = changes {
            let (is_due, added) = (changes.state.is_some(), changes.entries());
            let is_new = |verdict: &Result<_, _>| matches!(verdict, Ok(Acceptance::InBatch { accepted: true, .. }));
            let payloads = events
                .iter()
                .zip(&verdicts)
                .filter(|(_, verdict)| is_new(verdict))
                .map(|(event, _)| event.payload.clone());
            if is_due && self.hand_over(&row, &changes, payloads).await? {
                end = row.last_seq;
                self.sight.metrics.of(&row.header.namespace, &row.header.handler).events.inc_by(added);
            } else {
                match self.committer.commit(vec![row.write_if_unchanged(changes)]).await? {
                    store::CommitResult::Committed(ends) => end = ends[0] - added,
                    store::CommitResult::Conflict => return Ok(None),
                }
                self.tell_of_events(&row, added, is_due);
            }
        }
        let receipt = |verdict| match verdict {
            Acceptance::InBatch { place, accepted } => Receipt { id: (end + place).to_string(), accepted },
            Acceptance::Repeat(seq) => Receipt { id: seq.to_string(), accepted: false },
        };
        Ok(Some(verdicts.into_iter().map(|verdict| verdict.map(receipt)).collect()))
    }

    /// Gives false unless the run's owner has written them.
    async fn hand_over(
        &self,
        row: &RunRow,
        changes: &Changes,
        payloads: impl Iterator<Item = Json>,
    ) -> Result<bool, Error> {
        let (answer, answered) = oneshot::channel();
        self.residents.hand(row.key, || Parcel {
            row: row.clone(),
            changes: changes.clone(),
            payloads: payloads.collect(),
            answer,
        });
        Ok(answered.await.ok().transpose()?.is_some())
    }

    /// The changes must expect the run's revision.
    pub(super) async fn offer(
        &self,
        row: &RunRow,
        events: &[EventReceived],
    ) -> Result<(Vec<Result<Acceptance, Error>>, Option<Changes>), Error> {
        let (mut batch, mut verdicts) = (EventBatch::new(row, self.clock.now()), Vec::new());
        for event in events {
            verdicts.push(batch.offer(event, &self.known(row, event).await?));
        }
        Ok((verdicts, batch.into_changes()))
    }

    pub(super) fn tell_of_events(self: &Arc<Self>, row: &RunRow, count: u64, is_due: bool) {
        self.sight.metrics.of(&row.header.namespace, &row.header.handler).events.inc_by(count);
        if !self.residents.poke(row.key) && is_due && self.is_first_for(row.key, row.host) {
            self.wake(row.key, row.header.handler_id());
        }
    }

    async fn known(&self, row: &RunRow, event: &EventReceived) -> Result<MailboxState, Error> {
        let (mut known, event_type) = (MailboxState::default(), &*event.event_type);
        if let Some(key) = &event.idempotency_key
            && let Some(first) = self.store.event_with_key(row.key, key).await?
        {
            known.same_key = Some((first.seq, self.received(row.key, &[first]).await??.remove(0)));
            return Ok(known);
        }
        if event.wait.is_some() {
            return self.waits_and_events(row, event_type).await;
        } else if row.status == Status::Waiting {
            known.waits = self.store.waits(row.key, Some(event_type), 1).await?;
        }
        Ok(known)
    }

    pub(super) async fn waits_and_events(&self, row: &RunRow, event_type: &str) -> Result<MailboxState, Error> {
        Ok(MailboxState {
            same_key: None,
            waits: self.store.waits(row.key, Some(event_type), PENDING_OPERATIONS).await?,
            unread: self.store.unread_events(row.key, event_type, 0, row.unread_events as usize).await?,
        })
    }
}
