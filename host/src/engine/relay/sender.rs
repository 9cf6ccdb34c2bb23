//! Sends one entry, and records what came of it: in the store, in the relay's health and in the log.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Dependencies;
use super::breaker::Breaker;
use super::delivery::DeliveryError;
use super::files::Files;
use super::outage::{Era, Refusals};
use super::portion::{Item, seq_of};
use super::slack::Slack;
use super::webhook::Webhook;
use crate::engine::cluster::Duty;
use crate::engine::telemetry::ThrottledLog;
use crate::engine::types::{Destination, Relay, RelayState};
use crate::model::error::Error;
use crate::model::json::Json;
use crate::model::relay::{Advance, Cursor, SetAside, Undelivered, Verdict};
use crate::model::rows::{RunKey, RunRow};
use crate::model::time::Timestamp;
use crate::model::writes::Write;
use crate::store::StoreError;

/// The standard asks a sender to give up on a receiver that is gone. A rare probe lets a mistaken one recover.
const PAUSE_WHEN_GONE: Duration = Duration::from_secs(60 * 60);

enum Transport {
    Webhook(Webhook),
    Slack(Slack),
    Files(Files),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sent {
    /// The entry was delivered, or set aside.
    Done,
    /// The entry was refused during an outage, and is among the relay's retries.
    Held,
    /// The destination failed, and the entry is still where it was.
    Failed,
}

#[derive(Default)]
pub struct Health {
    pub breaker: Breaker,
    pub refusals: Refusals,
    /// The last failure or refusal, until a delivery succeeds.
    error: Option<String>,
    /// The store's last error, until a pass through the backlog meets none.
    store_error: Option<String>,
    has_store_failed_in_pass: bool,
}

pub struct Sender {
    name: String,
    transport: Transport,
    pub health: Mutex<Health>,
    /// Held from a decision about the doubtful entries until its commit, so that the store gets them in order.
    deciding: tokio::sync::Mutex<()>,
    errors: Mutex<ThrottledLog>,
    deps: Arc<Dependencies>,
}

impl Sender {
    pub fn new(relay: &Relay, deps: Arc<Dependencies>) -> Result<Self, String> {
        let transport = match &relay.destination {
            Destination::Webhook { url, secret } => Transport::Webhook(Webhook::new(&relay.name, url, secret)?),
            Destination::Slack { url, token } => Transport::Slack(Slack::new(url, token)?),
            Destination::Files { dir } => Transport::Files(Files::new(dir)?),
        };
        Ok(Self {
            name: relay.name.clone(),
            transport,
            health: Mutex::default(),
            deciding: tokio::sync::Mutex::default(),
            errors: Mutex::default(),
            deps,
        })
    }

    /// Returns the relay's state and its last error.
    pub fn state(&self) -> (RelayState, Option<String>) {
        let mut health = self.health.lock();
        let is_open =
            health.breaker.is_open() || health.refusals.outage().is_some_and(|outage| outage.probes.is_open());
        let error = health.error.clone().or(health.store_error.clone());
        let state = match error {
            _ if is_open => RelayState::Open,
            Some(_) => RelayState::Failing,
            None => RelayState::Healthy,
        };
        (state, error)
    }

    /// Forgets all back-off, and takes up the refusals where the store has them.
    pub fn start_afresh(&self, doubtful: Vec<SetAside>, may_be_outage: bool) {
        let refusals = Refusals::new(doubtful.len(), may_be_outage);
        let error = doubtful.into_iter().max_by_key(|entry| entry.at).map(|entry| entry.error);
        *self.health.lock() = Health { refusals, error, ..Health::default() };
        self.tell_other_hosts();
    }

    /// Sends the entry. Unless the destination fails, `advance` is then committed.
    pub async fn send(&self, row: &RunRow, item: &Item, advance: Advance) -> Result<Sent, Error> {
        let environment = &*self.deps.environment;
        let era = self.health.lock().refusals.era();
        let outcome = match (item, &self.transport) {
            (Err(unreadable), _) => Err(DeliveryError::Undeliverable(unreadable.to_string())),
            (Ok(entry), Transport::Webhook(webhook)) => webhook.deliver(environment, &row.header, entry).await,
            (Ok(entry), Transport::Slack(slack)) => slack.deliver(environment, row, entry).await,
            (Ok(_), Transport::Files(files)) => files.write(&self.deps, row).await,
        };
        let deciding = self.deciding.lock().await;
        let set_aside = |error| SetAside {
            namespace: row.header.namespace.clone(),
            run: row.header.id.clone(),
            seq: seq_of(item),
            at: environment.now(),
            error,
        };
        let is_retry = matches!(advance, Advance::Retried(_));
        let (decision, error) = self.health.lock().decide(outcome, era, is_retry, environment.now(), set_aside)?;
        if let Some(error) = &error {
            self.log(Some(row), error);
        }
        self.health.lock().error = error;
        self.tell_other_hosts();
        let Decision::Commit(undelivered, verdict) = decision else {
            return Ok(if matches!(decision, Decision::StillHeld) { Sent::Held } else { Sent::Failed });
        };
        let concerns_doubtful = verdict.is_some() || matches!(undelivered, Some(Undelivered::Doubtful(_)));
        let _deciding = concerns_doubtful.then_some(deciding);
        let sent = if matches!(undelivered, Some(Undelivered::Held(_))) { Sent::Held } else { Sent::Done };
        self.commit(row.key, Cursor { relay: self.name.clone(), advance, undelivered, verdict }).await.map(|()| sent)
    }

    /// Commits `advance` where there is nothing to send.
    pub async fn skip(&self, run: RunKey, advance: Advance) -> Result<(), Error> {
        self.commit(run, Cursor { relay: self.name.clone(), advance, undelivered: None, verdict: None }).await
    }

    pub fn report_store_error(&self, run: Option<&RunRow>, error: String) {
        self.log(run, &error);
        let mut health = self.health.lock();
        health.store_error = Some(error);
        health.has_store_failed_in_pass = true;
        drop(health);
        self.tell_other_hosts();
    }

    pub fn end_pass(&self) {
        let mut health = self.health.lock();
        if !std::mem::take(&mut health.has_store_failed_in_pass) && health.store_error.take().is_some() {
            drop(health);
            self.tell_other_hosts();
        }
    }

    fn log(&self, run: Option<&RunRow>, error: &str) {
        let header = run.map(|run| &run.header);
        let whose = header.map(|run| format!(" for the run {:?} in the namespace {:?}", run.id, run.namespace));
        let what = format!("the relay {:?} could not deliver{}", self.name, whose.unwrap_or_default());
        self.errors.lock().log(&what, error, self.deps.environment.now());
    }

    pub fn tell_other_hosts(&self) {
        self.deps.cluster.describe(Duty::Relay(&self.name), || Json::of(&self.state()).as_str().into());
    }

    /// Waits for the store if it is failing, because giving up would make the relay deliver the entry again.
    async fn commit(&self, run: RunKey, cursor: Cursor) -> Result<(), Error> {
        let storage = &self.deps.storage;
        let write = Write::MoveCursor { run, cursor };
        storage.retry(|| storage.commit(vec![write.clone()])).await.map_err(StoreError::from)?;
        Ok(())
    }
}

enum Decision {
    Commit(Option<Undelivered>, Option<Verdict>),
    StillHeld,
    TryAgain,
}

impl Health {
    /// Returns what becomes of the entry, and the error to show.
    fn decide(
        &mut self,
        outcome: Result<(), DeliveryError>,
        sent_in: Era,
        is_retry: bool,
        now: Timestamp,
        set_aside: impl Fn(String) -> SetAside,
    ) -> Result<(Decision, Option<String>), Error> {
        // A refusal too shows that the destination can be reached.
        if matches!(outcome, Ok(()) | Err(DeliveryError::Refused(_) | DeliveryError::Undeliverable(_))) {
            self.breaker.succeed();
        }
        Ok(match outcome {
            Ok(()) => (Decision::Commit(None, self.refusals.accept(sent_in)), None),
            Err(DeliveryError::Undeliverable(error)) => {
                (Decision::Commit(Some(Undelivered::SetAside(set_aside(error.clone()))), None), Some(error))
            }
            Err(DeliveryError::Refused(error)) if is_retry && self.refusals.outage().is_none() => {
                (Decision::Commit(Some(self.refusals.refuse_again(set_aside(error.clone()))), None), Some(error))
            }
            Err(DeliveryError::Refused(error)) if is_retry => (Decision::StillHeld, Some(in_outage(&error))),
            Err(DeliveryError::Refused(error)) => {
                let (undelivered, verdict) = self.refusals.refuse_new(set_aside(error.clone()));
                let error = if self.refusals.outage().is_some() { in_outage(&error) } else { error };
                (Decision::Commit(Some(undelivered), verdict), Some(error))
            }
            Err(DeliveryError::Failed(error)) => {
                self.breaker.fail(now);
                (Decision::TryAgain, Some(error))
            }
            Err(DeliveryError::Gone(mut error)) => {
                self.breaker.fail(now);
                if self.breaker.is_open() {
                    self.breaker.pause(now, PAUSE_WHEN_GONE);
                    error += ", so the relay tries only once an hour; change its `url`, or take it out and delete it";
                }
                (Decision::TryAgain, Some(error))
            }
            Err(DeliveryError::Busy(error, pause)) => {
                self.breaker.pause(now, pause);
                (Decision::TryAgain, Some(format!("{error}, and asked for a pause of {} s", pause.as_secs())))
            }
            Err(DeliveryError::Store(error)) => return Err(error),
        })
    }
}

fn in_outage(error: &str) -> String {
    format!("{error} several times in a row, so the entries are kept; check the secret, the clocks and the receiver")
}
