//! Plays the outside's part in a scenario: it starts the run, and sends the webhooks, events and asks at their times.
//!
//! A player outlives each host. After a crash it starts from the top, and nothing that it repeats has a second effect.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use parking_lot::Mutex;

use super::ask::Outcome;
use super::blobs::{BlobDigests, Uploads};
use super::scenario::Scenario;
use super::stage::{Called, DAY, Live, PATIENCE_DAYS, RUN, START, TICK};
use super::webhook::Received;
use crate::engine::Host;
use crate::engine::environment::Environment;
use crate::engine::types::{NewAsk, NewEvent, NewRun, Run};
use crate::model::error::{Code, Error};
use crate::model::json::Json;
use crate::model::time::Timestamp;

pub struct Player {
    pub scenario: Arc<Scenario>,
    /// The name of the handler under test.
    pub handler: String,
    pub uploads: Arc<Uploads>,
    pub digests: Arc<BlobDigests>,
    pub seen: Mutex<Seen>,
}

/// What the outside has seen of an execution. Asks and webhooks are keyed by their places in the scenario's lists.
#[derive(Default)]
pub struct Seen {
    pub refusals: BTreeSet<String>,
    /// It lacks the asks that are still open.
    pub answers: BTreeMap<usize, Outcome>,
    /// It lacks a response that was lost in a crash.
    pub responses: BTreeMap<usize, Received>,
    /// Whether a crash cut a request off before its run was stored, so that it was sent again.
    pub has_resent: bool,
}

/// The scenario's run at the end.
pub struct Ending {
    /// `None` if the scenario names no run, or if its webhooks did not start that.
    pub run: Option<Run>,
    pub state: Json,
}

/// An item of one of the scenario's lists, by its place there. Of those that are due together, the least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cue {
    Webhook(usize),
    Event(usize),
    Ask(usize),
}

/// Merges the three lists. No two cues share a time, and time moves only when the host is idle.
fn timetable(Scenario { webhooks, events, asks, .. }: &Scenario) -> Vec<(Timestamp, Cue)> {
    let mut due = Vec::new();
    let mut add = |delays: Vec<Duration>, cue: fn(usize) -> Cue| {
        let mut offset = Duration::ZERO;
        for (place, delay) in delays.into_iter().enumerate() {
            offset += delay;
            due.push((offset, cue(place)));
        }
    };
    add(webhooks.iter().map(|webhook| webhook.after.0).collect(), Cue::Webhook);
    add(events.iter().map(|event| event.after.0).collect(), Cue::Event);
    add(asks.iter().map(|ask| ask.after.0).collect(), Cue::Ask);
    due.sort();
    let mut time = START;
    let mut previous = Duration::ZERO;
    let timed = due.into_iter().map(|(offset, cue)| {
        let delay = offset - std::mem::replace(&mut previous, offset);
        time = time.plus_millis(delay.max(TICK).as_millis() as u64);
        (time, cue)
    });
    timed.collect()
}

impl Player {
    /// Returns when the scenario ends.
    pub async fn play(&self, live: &Live) -> anyhow::Result<Ending> {
        let Live { host, environment, .. } = live;
        let scenario = &*self.scenario;
        let clock = environment.clock();
        if scenario.webhooks.is_empty() {
            let new = NewRun::new(&self.handler, self.resolve(host, &scenario.input).await?);
            host.start(NewRun { id: Some(RUN.into()), ..new }, Duration::ZERO).await?;
        }
        let timetable = timetable(scenario);
        let messages = async {
            for &(time, cue) in &timetable {
                clock.sleep_until(time).await;
                match cue {
                    Cue::Event(place) => self.send(host, place).await?,
                    Cue::Ask(place) => self.ask(host, place).await?,
                    Cue::Webhook(_) => {}
                }
            }
            anyhow::Ok(())
        };
        let requests = timetable.iter().map(async |&(time, cue)| {
            let Cue::Webhook(place) = cue else { return Ok(()) };
            clock.sleep_until(time).await;
            self.call_webhook(live, place).await
        });
        futures::future::try_join(messages, try_join_all(requests)).await?;

        let length = scenario.length.map_or(PATIENCE_DAYS * DAY, |length| length.0);
        let end = timetable.last().map_or(START, |&(time, _)| time).plus_millis(length.as_millis() as u64);
        if scenario.webhooks.is_empty() {
            host.get_run(RUN, end.since(clock.now())).await?;
        } else {
            clock.sleep_until(end).await;
        }
        tokio::time::sleep(TICK).await;
        for place in 0..scenario.asks.len() {
            self.ask(host, place).await?;
        }
        match host.get_run(scenario.run_id(), Duration::ZERO).await {
            Err(Error { code: Code::RunNotFound, .. }) => Ok(Ending { run: None, state: Json::default() }),
            run => Ok(Ending { run: Some(run?), state: Json::of(&host.state(scenario.run_id()).await?) }),
        }
    }

    async fn resolve(&self, host: &Host, value: &Json) -> anyhow::Result<Json> {
        self.uploads.resolve(host, &self.scenario.blobs, value).await
    }

    async fn send(&self, host: &Host, place: usize) -> anyhow::Result<()> {
        let event = &self.scenario.events[place];
        let number = place + 1;
        let new = NewEvent::new(&event.event_type, self.resolve(host, &event.payload).await?);
        let sent =
            host.send(self.scenario.run_id(), NewEvent { idempotency_key: Some(number.to_string()), ..new }).await;
        let when = match sent {
            Ok(_) => return Ok(()),
            Err(Error { code: Code::RunEnded, .. }) => "after the run's end",
            Err(Error { code: Code::RunNotFound, .. }) => "before the run's start",
            Err(error) => return Err(error.into()),
        };
        self.seen.lock().refusals.insert(format!("event {number} came {when}"));
        Ok(())
    }

    /// Sends an ask unless the run has it already, and notes its outcome if it has one by now.
    async fn ask(&self, host: &Host, place: usize) -> anyhow::Result<()> {
        if self.seen.lock().answers.contains_key(&place) {
            return Ok(());
        }
        let ask = &self.scenario.asks[place];
        let new = NewAsk::new(&ask.event_type, self.resolve(host, &ask.payload).await?);
        let new = NewAsk { idempotency_key: Some(format!("ask-{}", place + 1)), ..new };
        let outcome = match host.ask(self.scenario.run_id(), new, Duration::ZERO).await {
            Err(error @ Error { code: Code::RunEnded | Code::NotAnswered | Code::RunNotFound, .. }) => {
                Some(Err(error.into()))
            }
            answer => answer?.outcome,
        };
        self.seen.lock().answers.extend(outcome.map(|outcome| (place, outcome)));
        Ok(())
    }

    async fn call_webhook(&self, live: &Live, place: usize) -> anyhow::Result<()> {
        if self.seen.lock().responses.contains_key(&place) {
            return Ok(());
        }
        let request = self.scenario.webhooks[place].request()?;
        if let Called::Answered { result, was_resent } = live.call_webhook(place, &self.handler, request).await? {
            let seen = &mut *self.seen.lock();
            seen.has_resent |= was_resent;
            seen.responses.insert(place, Received::new(result, &self.digests));
        }
        Ok(())
    }
}
