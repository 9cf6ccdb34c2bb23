//! Starting, awaiting and deleting runs.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::watch;

use super::driver::{self, Start};
use super::outbox::{Lost, Outbox};
use super::residents::Admission;
use super::session::Owner;
use super::types::{Created, NewRun, Run};
use super::{Engine, Host};
use crate::journal::beginning::Beginning;
use crate::journal::entry::{Entry, RULES, RunCreated, Stamped, Stored};
use crate::model::error::{Code, Error};
use crate::model::facts::check_budget;
use crate::model::limits::{LABELS, check_name};
use crate::model::rows::{Changes, Due, Expect, RunHeader, RunKey, RunRow, Status, Write};
use crate::model::time::Timestamp;
use crate::model::trace::SpanId;
use crate::store::Verdict;

/// Tells those who wait for a run of the entry that ended or blocked it.
#[derive(Default)]
pub struct Watchers(watch::Sender<Option<Stored>>);

impl Host {
    /// Starts a run, or finds the one that has its id. Then waits, as [`Self::run`] does.
    pub async fn start(&self, new: NewRun, wait: Duration) -> Result<Created<Run>, Error> {
        check(&new)?;
        let engine = &self.engine;
        loop {
            if let Some(id) = &new.id
                && let Some(row) = engine.store.find_run(&self.namespace, id).await?
            {
                if row.header.handler != new.handler
                    || !engine.beginning(row.key).await??.input.same_content(&new.input)
                {
                    let message = format!("the run {id:?} exists with another handler or input; choose another id");
                    return Err(Error::new(Code::RunConflict, message));
                }
                return Ok(Created { value: self.run(id, wait).await?, is_new: false });
            }
            let header = RunHeader {
                namespace: self.namespace.to_string(),
                id: new.id.clone().unwrap_or_else(|| uuid::Uuid::now_v7().to_string()),
                handler: new.handler.clone(),
                version: engine.version(&self.namespace, &new.handler, new.version).await?.version,
                labels: new.labels.clone(),
                created_at: engine.clock.now(),
            };
            let run = engine.new_key(header.created_at);
            let watchers = engine.watchers.hold(run);
            let mut watch = watchers.0.subscribe();
            if !self.create(run, header.clone(), &new).await? {
                continue;
            }
            engine.sight.metrics.of(&header.handler).started.inc();
            let value = match engine.settled(&mut watch, wait).await {
                // The common case needs no read.
                Some(Stored { seq, stamped: Stamped { at, entry: Entry::RunCompleted(completed) } }) => Run {
                    output: completed.output,
                    ended_at: Some(at),
                    ..Run::of(header, Status::Completed, new.input, seq)
                },
                _ => engine.view(self.find(&header.id).await?).await?,
            };
            return Ok(Created { value, is_new: true });
        }
    }

    /// Gives false if the id or key is taken.
    async fn create(&self, run: RunKey, header: RunHeader, new: &NewRun) -> Result<bool, Error> {
        let engine = &self.engine;
        let created = RunCreated {
            handler: header.handler.clone(),
            version: header.version,
            input: new.input.clone(),
            labels: header.labels.clone(),
            budget: new.budget.clone(),
            traceparent: new.traceparent.as_deref().and_then(SpanId::parse).map(|span| span.to_string()),
            rules: RULES,
            identity: rand::random(),
            seed: rand::random(),
        };
        let now = header.created_at;
        let stamped = Stamped { at: now, entry: Entry::RunCreated(created) };
        let mut changes = Changes::of(&stamped);
        if engine.is_executing()
            && !engine.scheduler.has_backlog()
            && let Admission::Seated(seat) = engine.residents.admit(run)
        {
            let outbox = Outbox::for_new_run(engine.committer.clone(), run, header.clone());
            outbox.add(changes);
            driver::begin(
                Owner { engine: engine.clone(), run, seat, outbox: outbox.clone() },
                Start { header, beginning: Beginning::of(Stored { seq: 1, stamped })?, stored: None },
            );
            return match outbox.created().await {
                Ok(()) => Ok(true),
                Err(Lost::Superseded) => Ok(false),
                Err(Lost::NotCreated(error)) => Err(error.into()),
            };
        }
        changes.append(Changes::state(Status::Pending, Due::At(now), now));
        let verdict =
            engine.committer.commit(vec![Write { run, expect: Expect::Absent(header), token: None, changes }]).await?;
        engine.scheduler.expect(now);
        Ok(verdict != Verdict::Conflict)
    }

    /// Gives a run once it has ended or is blocked, or else after `wait`.
    pub async fn run(&self, id: &str, wait: Duration) -> Result<Run, Error> {
        let mut row = self.find(id).await?;
        if !row.status.is_settled() && !wait.is_zero() {
            let watchers = self.engine.watchers.hold(row.key);
            let mut watch = watchers.0.subscribe();
            // It may have ended before the subscription.
            row = self.find(id).await?;
            if !row.status.is_settled() {
                self.engine.settled(&mut watch, wait).await;
                row = self.find(id).await?;
            }
        }
        self.engine.view(row).await
    }

    /// Deletes a run that has ended, with its journal and its events.
    pub async fn delete(&self, id: &str) -> Result<(), Error> {
        loop {
            let row = self.find(id).await?;
            if !row.status.has_ended() {
                let message =
                    format!("the run {id:?} is {}; only a run that has ended can be deleted", row.status.as_str());
                return Err(Error::new(Code::RunNotEnded, message));
            }
            let expect = Expect::Present { generation: row.generation, revision: Some(row.revision) };
            let write =
                Write { run: row.key, expect, token: None, changes: Changes { delete: true, ..Changes::default() } };
            if self.engine.committer.commit(vec![write]).await? != Verdict::Conflict {
                return Ok(());
            }
        }
    }

    pub(super) async fn find(&self, id: &str) -> Result<RunRow, Error> {
        check_name("the run's id", id)?;
        self.engine.store.find_run(&self.namespace, id).await?.ok_or_else(|| {
            let message =
                format!("there is no run {id:?} in the namespace {:?}; `stepwell runs` lists them", self.namespace);
            Error::new(Code::RunNotFound, message)
        })
    }
}

impl Engine {
    /// Without `last`, they read the run.
    pub(super) fn tell_watchers(&self, run: RunKey, last: Option<Stored>) {
        if let Some(watchers) = self.watchers.peek(run) {
            watchers.0.send_replace(last);
        }
    }

    /// Keys follow the time, so that they order runs by age without a counter in the store.
    pub(super) fn new_key(&self, now: Timestamp) -> RunKey {
        self.last_key.fetch_max(now.millis() << 10, Relaxed);
        self.last_key.fetch_add(1, Relaxed) + 1
    }

    async fn settled(&self, watch: &mut watch::Receiver<Option<Stored>>, wait: Duration) -> Option<Stored> {
        if wait.is_zero() {
            return None;
        }
        tokio::select! {
            biased;
            _ = watch.changed() => {}
            () = self.stop.cancelled() => return None,
            () = tokio::time::sleep(wait) => return None,
        }
        watch.borrow().clone()
    }
}

fn check(new: &NewRun) -> Result<(), Error> {
    check_name("the handler's name", &new.handler)?;
    new.id.iter().try_for_each(|id| check_name("the run's id", id))?;
    new.input.check("the input")?;
    check_budget(&new.budget)?;
    if new.labels.len() > LABELS {
        let message = format!("the run has {} labels, and the limit is {LABELS}; give fewer", new.labels.len());
        return Err(Error::new(Code::InvalidOption, message).with_sizes(LABELS as u64, new.labels.len() as u64));
    }
    new.labels.iter().try_for_each(|(name, value)| {
        check_name("a label's name", name)?;
        if name.contains('=') {
            return Err(Error::new(Code::InvalidName, format!("the label {name:?} has `=` in its name; remove it")));
        }
        check_name("a label's value", value)
    })
}
