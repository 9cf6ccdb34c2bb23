//! Sends events. The events that reach one run at about the same time are decided together, and share one commit.

use std::sync::Arc;

use super::start::Creation;
use super::{Commands, Dependencies};
use crate::engine::execution::Handed;
use crate::engine::prepare::PreparedEvents;
use crate::engine::storage::WriteLock;
use crate::engine::types::{Caller, ExpectedRun, NewAsk, NewEvent, NewRun, Receipt};
use crate::journal::accept::Acceptance;
use crate::journal::entry::{Entry, EventReceived, Stamped};
use crate::model::Seq;
use crate::model::error::{Code, Error};
use crate::model::limits::check_name;
use crate::model::rows::RunKey;

/// An event that is on disk.
#[derive(Clone, Copy)]
pub(super) struct Sent {
    seq: Seq,
    /// False if an earlier event had the same idempotency key.
    accepted: bool,
}

impl Commands {
    /// Returns once the event is on disk.
    pub async fn send(self: &Arc<Self>, caller: &Caller, id: &str, event: NewEvent) -> Result<Receipt, Error> {
        let NewEvent { event_type, payload, idempotency_key, wait, start, expect } = event;
        if expect.is_some() && start.is_some() {
            let message = "`expect` is about a run that exists, and `start` may create one; leave one of them out";
            return Err(Error::new(Code::InvalidRequest, message));
        }
        // Events share a commit, in which each may change the status that the next would find.
        if expect.is_some_and(|expect| expect.status.is_some()) {
            let message = "an event cannot have `expect.status`; leave it out, and give `wait` to answer only one wait";
            return Err(Error::new(Code::InvalidRequest, message));
        }
        let event = EventReceived { event_type, payload, idempotency_key, wait, ..EventReceived::default() };
        let (_, Sent { seq, accepted }) = self.send_or_start(caller, id, event, start, expect).await?;
        Ok(Receipt { id: seq.to_string(), accepted })
    }

    /// Returns once the ask is on disk, with its run and its event.
    pub async fn send_ask(self: &Arc<Self>, caller: &Caller, id: &str, ask: NewAsk) -> Result<(RunKey, Seq), Error> {
        let NewAsk { event_type, payload, idempotency_key, start } = ask;
        let event = EventReceived { event_type, payload, idempotency_key, ask: true, ..EventReceived::default() };
        self.send_or_start(caller, id, event, start, None).await.map(|(run, sent)| (run, sent.seq))
    }

    async fn send_or_start(
        self: &Arc<Self>,
        caller: &Caller,
        id: &str,
        event: EventReceived,
        start: Option<Box<NewRun>>,
        expect: Option<ExpectedRun>,
    ) -> Result<(RunKey, Sent), Error> {
        check_name("the event type", &event.event_type)?;
        if let Some(key) = &event.idempotency_key {
            check_name("the idempotency key", key)?;
        }
        event.payload.check("the payload")?;
        let event = EventReceived { by: caller.token_name.clone(), ..event };
        if let Some(new) = start
            && let Some(started) = self.start_with_event(caller, id, *new, &event).await?
        {
            return Ok(started);
        }
        let row = self.deps.storage.find_run(&caller.namespace, id).await?;
        // From here on the event goes by the run's key, which no later run with the same id has.
        expect.unwrap_or_default().check(&row)?;
        Ok((row.key, self.enqueue(row.key, event).await?))
    }

    /// Creates the run with the event in its mailbox. If the run already exists, it does nothing.
    async fn start_with_event(
        &self,
        caller: &Caller,
        id: &str,
        mut new: NewRun,
        event: &EventReceived,
    ) -> Result<Option<(RunKey, Sent)>, Error> {
        let Dependencies { storage, preparer, telemetry, .. } = &self.deps;
        if new.id.replace(id.into()).is_some_and(|other| other != id) || event.wait.is_some() {
            let message = "with `start`, leave out `start.id` and `wait`: the run is the one that the event is sent to";
            return Err(Error::new(Code::InvalidRequest, message));
        }
        new.check()?;
        while storage.reader().find_run(&caller.namespace, id).await?.is_none() {
            let mut write = preparer.prepare_run(&caller.namespace, &new, None, caller.token_name.clone()).await?;
            write.changes.push(&Stamped { at: write.header.created_at, entry: Entry::EventReceived(event.clone()) });
            let run = write.run;
            let sent = Sent { seq: write.changes.entries(), accepted: true };
            if self.create(write, new.on_busy).await? == Creation::Created {
                telemetry.counters(&caller.namespace, &new.handler).events.inc();
                return Ok(Some((run, sent)));
            }
        }
        Ok(None)
    }

    /// Adds an event to the run's queue, and waits for its receipt.
    pub(super) async fn enqueue(self: &Arc<Self>, run: RunKey, event: EventReceived) -> Result<Sent, Error> {
        let commands = self.clone();
        let deliver = move |events: Vec<_>, mut lock| async move { commands.deliver(run, &events, &mut lock).await };
        self.send_queues.submit(&self.deps.storage, run, event, deliver).await
    }

    /// Returns a receipt or a refusal for each event.
    async fn deliver(
        &self,
        run: RunKey,
        events: &[EventReceived],
        lock: &mut WriteLock,
    ) -> Result<Vec<Result<Sent, Error>>, Error> {
        let Dependencies { storage, preparer, executor, telemetry, .. } = &self.deps;
        // `before` is the entry that the accepted events follow.
        let (decisions, before) = loop {
            let row = storage.reader().run(run).await?;
            let row = row.ok_or_else(|| Error::new(Code::RunNotFound, "the run was just deleted"))?;
            let PreparedEvents { decisions, changes } = preparer.prepare_events(&row, events).await?;
            let Some(changes) = changes else { break (decisions, row.last_seq) };
            let count = changes.entries();
            let accepted = events
                .iter()
                .zip(&decisions)
                .filter(|(_, decision)| matches!(decision, Ok(Acceptance::InBatch { accepted: true, .. })));
            let payloads = accepted.map(|(event, _)| event.payload.clone());
            let Some(before) = executor.deliver(&row, changes, || Handed::Events(payloads.collect())).await? else {
                lock.lost_race();
                continue;
            };
            telemetry.counters(&row.header.namespace, &row.header.handler).events.inc_by(count);
            break (decisions, before);
        };
        let receipt = |acceptance| match acceptance {
            Acceptance::InBatch { place, accepted } => Sent { seq: before + place, accepted },
            Acceptance::Repeat(seq) => Sent { seq, accepted: false },
        };
        Ok(decisions.into_iter().map(|decision| decision.map(receipt)).collect())
    }
}
