//! Works one relay's backlog off, going round its runs so that none holds up another.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use parking_lot::Mutex;

use super::breaker::Breaker;
use super::files::Files;
use super::slack::Slack;
use super::webhook::Webhook;
use super::{Destination, Miss, Relay, RelayState};
use crate::engine::Engine;
use crate::engine::complaints::Complaints;
use crate::engine::reader::missing;
use crate::engine::types::Entry;
use crate::engine::views::show;
use crate::journal::segment::{self, Unreadable};
use crate::model::Seq;
use crate::model::error::Error;
use crate::model::json::Json;
use crate::model::limits::KIB;
use crate::model::relay::{Cursor, RelayRow, SetAside};
use crate::model::rows::{RunKey, RunRow, Status};
use crate::model::writes::Write;

const ROUND_RUNS: usize = 256;
const TOGETHER: usize = 16;
/// What one run gets of a round.
const TURN_BYTES: usize = 64 * KIB;
const TURN_ENTRIES: usize = 32;
const FILES_REST: Duration = Duration::from_millis(50);

enum Outlet {
    Webhook(Webhook),
    Slack(Slack),
    Files(Files),
}

pub struct Courier {
    relay: Relay,
    duty: String,
    outlet: Outlet,
    breaker: Mutex<Breaker>,
    complaints: Mutex<Complaints>,
}

impl Courier {
    pub fn of_each(relays: Vec<Relay>) -> Result<Vec<Arc<Self>>, String> {
        let mut couriers: Vec<Arc<Self>> = Vec::new();
        for relay in relays {
            let name = relay.name.clone();
            if couriers.iter().any(|earlier| earlier.name() == name) {
                return Err(format!("two relays have the `name` {name:?}; give each its own"));
            }
            couriers.push(Self::new(relay).map_err(|error| format!("in the relay {name:?}, {error}"))?.into());
        }
        Ok(couriers)
    }

    fn new(relay: Relay) -> Result<Self, String> {
        relay.check()?;
        let outlet = match &relay.destination {
            Destination::Webhook { url, secret } => Outlet::Webhook(Webhook::new(url, secret)?),
            Destination::Slack { url, token } => Outlet::Slack(Slack::new(url, token)?),
            Destination::Files { dir } => Outlet::Files(Files::new(dir)?),
        };
        Ok(Self {
            duty: Self::duty(&relay.name),
            relay,
            outlet,
            breaker: Mutex::default(),
            complaints: Mutex::default(),
        })
    }

    pub fn name(&self) -> &str {
        &self.relay.name
    }

    pub fn duty(name: &str) -> String {
        format!("relay:{name}")
    }

    pub(super) fn row(&self) -> RelayRow {
        RelayRow { name: self.name().into(), every_change: !self.relay.takes_only_messages() }
    }

    pub(super) fn state(&self) -> (RelayState, Option<String>) {
        let breaker = self.breaker.lock();
        (breaker.state(), breaker.error.clone())
    }

    /// After a stop of the host it goes on until it would have to wait.
    pub(super) async fn serve(&self, engine: &Engine) {
        let news = if self.relay.takes_only_messages() { &engine.sight.messages } else { &engine.sight.changes };
        let (mut news, mut after) = (news.subscribe(), 0);
        loop {
            let (not_before, is_stopped) = (self.breaker.lock().not_before, engine.stop.is_cancelled());
            if self.must_wait(engine)
                && engine.stop.run_until_cancelled(engine.clock.sleep_until(not_before)).await.is_none()
            {
                return;
            }
            news.mark_unchanged();
            let (began, is_healthy) = (Instant::now(), self.state().0 == RelayState::Healthy);
            let backlog = engine.store.backlog(self.name(), after, if is_healthy { ROUND_RUNS } else { 1 });
            let runs = if engine.holds(&self.duty) { backlog.await } else { Ok(Vec::new()) };
            let runs = runs.map_err(|error| self.note(engine, &Err(Error::from(error).into()))).unwrap_or_default();
            match std::mem::replace(&mut after, runs.last().map_or(0, |&(run, _)| run)) {
                0 if runs.is_empty() && is_stopped => return,
                0 if runs.is_empty() => {
                    _ = engine.stop.run_until_cancelled(tokio::time::timeout(engine.poll, news.changed())).await;
                }
                _ => {}
            }
            let is_caught_up = (1..ROUND_RUNS).contains(&runs.len());
            let turns = futures::stream::iter(runs).for_each_concurrent(TOGETHER, async |(run, cursor)| {
                if let Err(error) = self.deliver_run(engine, run, cursor).await {
                    self.note(engine, &Err(error.into()));
                }
            });
            turns.await;
            // A file is written whole, so a long run that keeps changing must not take all the time.
            if matches!(self.outlet, Outlet::Files(_)) && is_caught_up {
                engine.stop.run_until_cancelled(tokio::time::sleep(began.elapsed().max(FILES_REST))).await;
            }
        }
    }

    fn must_wait(&self, engine: &Engine) -> bool {
        engine.clock.now() < self.breaker.lock().not_before
    }

    fn note(&self, engine: &Engine, outcome: &Result<(), Miss>) {
        let now = engine.clock.now();
        self.breaker.lock().note(outcome, now);
        engine.peers.iter().for_each(|peers| peers.describe(&self.duty, Json::of(&self.state()).as_str().into()));
        if let Err(Miss::Failed(error) | Miss::Refused(error)) = outcome {
            self.complaints.lock().log(&format!("the relay {:?} could not deliver", self.name()), error, now);
        }
    }

    async fn deliver_run(&self, engine: &Engine, run: RunKey, cursor: Seq) -> Result<(), Error> {
        let Some(row) = engine.store.run(run).await? else {
            return self.move_cursor(engine, run, Status::Completed, cursor, None).await;
        };
        let move_to = async |to, refusal: Option<(Seq, String)>| {
            let (namespace, id, at) = (row.header.namespace.clone(), row.header.id.clone(), engine.clock.now());
            let set_aside = refusal.map(|(seq, error)| SetAside { namespace, run: id, seq, at, error });
            self.move_cursor(engine, run, row.status, to, set_aside).await
        };
        let (entries, end) = match self.read(engine, &row, cursor).await? {
            Ok(found) => found,
            Err((unreadable, end)) => return move_to(end, Some((unreadable.seq, unreadable.to_string()))).await,
        };
        if entries.is_empty() {
            return move_to(end, None).await;
        }
        for (index, entry) in entries.iter().enumerate() {
            if self.must_wait(engine) || !engine.holds(&self.duty) {
                break;
            }
            let (client, mut to) = (engine.sandbox.client(), entries.get(index + 1).map_or(end, |next| next.seq - 1));
            let outcome = match &self.outlet {
                Outlet::Webhook(webhook) => webhook.deliver(client, &row.header, entry, engine.clock.now()).await,
                Outlet::Slack(slack) => slack.deliver(client, &row, entry).await,
                Outlet::Files(files) => {
                    to = row.last_seq;
                    files.write(engine, &row).await
                }
            };
            self.note(engine, &outcome);
            match outcome {
                Ok(()) => move_to(to, None).await?,
                Err(Miss::Refused(error)) => move_to(to, Some((entry.seq, error))).await?,
                Err(_) => break,
            }
            if to == row.last_seq {
                break;
            }
        }
        Ok(())
    }

    /// The next entries to deliver, or why they cannot be read, and how far it has looked for them.
    async fn read(
        &self,
        engine: &Engine,
        row: &RunRow,
        mut cursor: Seq,
    ) -> Result<Result<(Vec<Entry>, Seq), (Unreadable, Seq)>, Error> {
        let takes_all = self.relay.takes_every_change();
        if takes_all {
            // The file is of the whole run, so the last entry stands for all.
            cursor = row.last_seq - 1;
        }
        if cursor >= row.last_seq || !self.relay.takes_from(&row.header) {
            return Ok(Ok((Vec::new(), row.last_seq)));
        }
        let mut page = engine.page(row.key, cursor, TURN_BYTES).await?;
        // Damage costs its own segment, and none before or after it.
        let sound = page.segments.iter().take_while(|one| segment::records(one.last_seq, &one.bytes).is_ok()).count();
        page.segments.truncate(sound.max(1));
        let page_end = if page.segments.is_empty() { row.last_seq } else { page.last_seq().min(row.last_seq) };
        let found = page.records().and_then(|records| {
            let end = records.last().ok_or_else(|| missing(cursor + 1))?.seq.min(row.last_seq);
            let mut taken =
                records.iter().filter(|record| record.seq <= end && (takes_all || self.relay.takes(record)));
            let entries = taken.by_ref().take(TURN_ENTRIES).map(show).collect::<Result<_, _>>()?;
            Ok((entries, taken.next().map_or(end, |later| later.seq - 1)))
        });
        Ok(found.map_err(|unreadable| (unreadable, page_end)))
    }

    /// Waits for a failing store, since to give up would repeat the delivery.
    async fn move_cursor(
        &self,
        engine: &Engine,
        run: RunKey,
        status: Status,
        to: Seq,
        set_aside: Option<SetAside>,
    ) -> Result<(), Error> {
        let write = Write::MoveCursor { run, cursor: Cursor { relay: self.name().into(), to, status, set_aside } };
        let moved = engine.patiently(|| engine.committer.commit(vec![write.clone()])).await;
        moved.map(drop).map_err(|_| crate::store::StoreError("the host has stopped".into()).into())
    }
}
