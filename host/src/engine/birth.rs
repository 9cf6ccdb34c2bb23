//! Creating runs: the checks, the first entries, and the place at a concurrency key.

use std::sync::Arc;

use super::Engine;
use super::driver::{self, Start};
use super::outbox::{Lost, Outbox};
use super::residents::Admission;
use super::session::Owner;
use super::types::{NewRun, OnBusy};
use crate::journal::entry::{Entry, RunCreated, Stamped, Stored};
use crate::journal::family;
use crate::journal::replay_start::ReplayStart;
use crate::journal::rules::Rules;
use crate::model::error::{Code, Error};
use crate::model::facts::check_budget;
use crate::model::limits::{CONCURRENCY, LABELS, check_name};
use crate::model::rows::{Concurrency, Due, Parent, RunHeader, RunKey, Status};
use crate::model::trace::SpanId;
use crate::model::writes::{Changes, Expect, RunWrite, Write};
use crate::store::CommitResult;

/// A run that is not yet written. With a concurrency key it is queued, until it is given a slot.
pub struct Birth {
    pub run: RunKey,
    pub header: RunHeader,
    pub changes: Changes,
    created: Stamped,
}

impl Birth {
    fn is_queued(&self) -> bool {
        self.header.concurrency.is_some() && self.changes.slot.is_none()
    }

    pub fn into_write(self) -> Write {
        // The key's holder may end just before this commits, so a chore must look at the queue.
        let (follow_up, now) = (self.is_queued(), self.header.created_at);
        let state = Some((Status::Pending, if follow_up { Due::Never } else { Due::At(now) }));
        let changes = Changes { state, follow_up, ..self.changes };
        Write::Run(RunWrite { run: self.run, expect: Expect::Absent(self.header), write_id: None, changes })
    }
}

impl Engine {
    pub(super) async fn conceive(
        &self,
        namespace: &str,
        new: &NewRun,
        parent: Option<Parent>,
        by: Option<String>,
    ) -> Result<Birth, Error> {
        let limit = new.concurrency_limit.unwrap_or(1);
        let header = RunHeader {
            namespace: namespace.into(),
            id: new.id.clone().unwrap_or_else(|| uuid::Uuid::now_v7().to_string()),
            handler: new.handler.clone(),
            version: self.version(namespace, &new.handler, new.version).await?.version,
            labels: new.labels.clone(),
            created_at: self.clock.now(),
            parent,
            concurrency: new.concurrency_key.clone().map(|key| Concurrency { key, limit }),
        };
        let created = RunCreated {
            handler: header.handler.clone(),
            version: header.version,
            input: new.input.clone(),
            labels: header.labels.clone(),
            budget: new.budget.clone(),
            traceparent: new.traceparent.as_deref().and_then(SpanId::parse).map(|span| span.to_string()),
            parent: header.parent.as_ref().map(|parent| parent.id.clone()),
            concurrency_key: new.concurrency_key.clone(),
            concurrency_limit: new.concurrency_key.as_ref().map(|_| limit),
            rules: Rules::CURRENT.number(),
            by,
            identity: self.draw(("identity", &header.id)),
            seed: self.draw(("seed", &header.id)),
        };
        let created = Stamped { at: header.created_at, entry: Entry::RunCreated(created) };
        Ok(Birth { run: self.new_key(header.created_at), header, changes: Changes::of(&created), created })
    }

    /// Gives false if the id, the key or the slot was taken first.
    pub(super) async fn create(self: &Arc<Self>, mut birth: Birth, on_busy: Option<OnBusy>) -> Result<bool, Error> {
        let (now, counters) =
            (birth.header.created_at, self.sight.metrics.of(&birth.header.namespace, &birth.header.handler));
        if let Some(wanted) = &birth.header.concurrency {
            let (held, first_queued) = self.store.key_use(&birth.header.namespace, &wanted.key).await?;
            match family::free_slot(wanted, &held).filter(|_| first_queued.is_none()) {
                Some(slot) => birth.changes.append(family::admit(Status::Pending, slot, now)),
                // The holder may be a run with this very id, which the caller should then find.
                None if self.store.find_run(&birth.header.namespace, &birth.header.id).await?.is_some() => {
                    return Ok(false);
                }
                None if on_busy == Some(OnBusy::Reject) => {
                    let message = format!(
                        "the concurrency key {:?} is held; try again when a run with it has ended, or queue",
                        wanted.key
                    );
                    return Err(Error::new(Code::KeyBusy, message));
                }
                None => {}
            }
        }
        // An instance that starts ahead of the commit knows only of `run.created`.
        let is_simple = !birth.is_queued() && birth.changes.received.is_empty();
        let is_created = if is_simple
            && self.is_executing()
            && !self.scheduler.has_backlog()
            && let Admission::Seated(seat) = self.residents.admit(birth.run, birth.header.handler_id())
        {
            let Birth { run, header, changes, created } = birth;
            let outbox = Outbox::for_new_run(self.committer.clone(), run, header.clone());
            outbox.add(changes);
            driver::begin(
                Owner { engine: self.clone(), run, seat, outbox: outbox.clone() },
                Start { header, beginning: ReplayStart::of(Stored { seq: 1, stamped: created })?, stored: None },
            );
            match outbox.created().await {
                Ok(()) => true,
                Err(Lost::Superseded) => false,
                Err(Lost::NotCreated(error)) => return Err(error.into()),
            }
        } else {
            let verdict = self.committer.commit(vec![birth.into_write()]).await?;
            self.scheduler.expect(now);
            verdict != CommitResult::Conflict
        };
        counters.started.inc_by(is_created.into());
        Ok(is_created)
    }
}

impl NewRun {
    pub(super) fn check(&self) -> Result<(), Error> {
        let invalid = |message: String| Error::new(Code::InvalidOption, message);
        check_name("the handler's name", &self.handler)?;
        self.id.iter().try_for_each(|id| check_name("the run's id", id))?;
        self.input.check("the input")?;
        check_budget(&self.budget)?;
        match &self.concurrency_key {
            Some(key) => check_name("the concurrency key", key)?,
            None if self.concurrency_limit.is_none() && self.on_busy.is_none() => {}
            None => return Err(invalid("`concurrency_limit` and `on_busy` need a `concurrency_key`".into())),
        }
        if let Some(limit) = self.concurrency_limit.filter(|limit| !(1..=CONCURRENCY).contains(limit)) {
            let message = format!("`concurrency_limit` is {limit}; give it 1 to {CONCURRENCY}");
            return Err(invalid(message).with_sizes(CONCURRENCY.into(), limit.into()));
        }
        if self.labels.len() > LABELS {
            let message = format!("the run has {} labels, and the limit is {LABELS}; give fewer", self.labels.len());
            return Err(invalid(message).with_sizes(LABELS as u64, self.labels.len() as u64));
        }
        self.labels.iter().try_for_each(|(name, value)| {
            check_name("a label's name", name)?;
            if name.contains('=') {
                return Err(Error::new(
                    Code::InvalidName,
                    format!("the label {name:?} has `=` in its name; remove it"),
                ));
            }
            check_name("a label's value", value)
        })
    }
}
