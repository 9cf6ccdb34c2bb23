//! Continues a failed run as a new one, together with the children that it still needs.
//!
//! A retry first plans, which writes nothing. It then copies each journal, and makes all the new runs appear in one commit,
//! which also links the old ones to them. So of two retries of one run, only one commits.

mod children;
mod plan;

use futures::FutureExt;
use futures::future::BoxFuture;

use self::children::Fate;
use self::plan::Plan;
use super::{Dependencies, Replayer};
use crate::engine::commands::overtaken;
use crate::engine::types::{Caller, Created, Retry, Run};
use crate::journal::entry::{Entry, OpenChild, RunRetried, StepCompleted};
use crate::journal::family;
use crate::model::error::{Code, Error};
use crate::model::limits::NAME_CHARACTERS;
use crate::model::rows::{ChildChange, Parent, RetryOf, RunHeader, RunKey, RunRow, Status};
use crate::model::writes::Write;
use crate::store::{CommitResult, Group};

/// How often a retry is planned, if others keep retrying its children meanwhile.
const TRIES: usize = 3;

/// The copies of one retry, until they are committed.
#[derive(Default)]
struct Written {
    group: Group,
    hidden: Vec<RunKey>,
    handlers: Vec<String>,
}

impl Replayer {
    /// Returns the new run, or the one that an earlier call has made.
    pub async fn retry(&self, caller: &Caller, id: &str, retry: Retry) -> Result<Created<Run>, Error> {
        let Dependencies { storage, queries, .. } = &self.deps;
        // Two callers on this host then do not both do the work.
        let _lock = storage.write_lock(storage.find_run(&caller.namespace, id).await?.key).await;
        let mut is_new = false;
        for tries in 0.. {
            let row = storage.find_run(&caller.namespace, id).await?;
            retry.expect.unwrap_or_default().check(&row)?;
            if let Some(retried) = self.earlier_retry(&row).await? {
                return Ok(Created { value: queries.show_run(retried).await?, is_new });
            } else if tries == TRIES {
                break;
            }
            is_new = self.carry_out(caller, self.plan_for_caller(row, &retry).await?).await?;
        }
        Err(overtaken())
    }

    /// Fails as [`Self::retry`] would, and changes nothing.
    pub async fn check_retry(&self, caller: &Caller, id: &str, retry: Retry) -> Result<(), Error> {
        let row = self.deps.storage.find_run(&caller.namespace, id).await?;
        retry.expect.unwrap_or_default().check(&row)?;
        if self.earlier_retry(&row).await?.is_none() {
            self.plan_for_caller(row, &retry).await?;
        }
        Ok(())
    }

    async fn earlier_retry(&self, RunRow { header, retried_as, .. }: &RunRow) -> Result<Option<RunRow>, Error> {
        let Some(id) = retried_as else { return Ok(None) };
        let found = self.deps.storage.reader().find_run(&header.namespace, id).await?;
        found.map(Some).ok_or_else(|| {
            let message = format!("the run was retried as {id:?}, which has been deleted; to go on once more, fork it");
            Error::new(Code::RunNotFound, message)
        })
    }

    async fn plan_for_caller(&self, row: RunRow, retry: &Retry) -> Result<Plan, Error> {
        let remedy = match row.status {
            Status::Failed => {
                let RunHeader { namespace, id, .. } = row.header.clone();
                let plan = self.plan(row, retry.clone()).await;
                if plan.is_err() {
                    // The journal of a run that has been deleted meanwhile looks damaged.
                    self.deps.storage.find_run(&namespace, &id).await?;
                }
                return plan;
            }
            Status::Blocked | Status::Paused => "resume it instead",
            Status::Completed | Status::Cancelled => "fork it instead",
            Status::Pending | Status::Running | Status::Waiting => "wait for its end",
        };
        let message = format!("the run is {}, and only a failed run can be retried; {remedy}", row.status.as_str());
        Err(Error::new(Code::RunNotFailed, message))
    }

    /// Returns whether the retry has committed. After an error, maintenance removes what is left.
    async fn carry_out(&self, caller: &Caller, plan: Plan) -> Result<bool, Error> {
        let Dependencies { storage, commands, executor, environment, telemetry, .. } = &self.deps;
        let _turn = commands.turn_to_copy().await;
        let mut written = Written::default();
        self.write(caller, plan, None, &mut written).await?;
        if storage.commit(written.group).await? == CommitResult::Conflict {
            for run in written.hidden {
                commands.discard_copy(run).await?;
            }
            return Ok(false);
        }
        executor.expect_due(environment.now());
        for handler in &written.handlers {
            telemetry.counters(&caller.namespace, handler).started.inc();
        }
        Ok(true)
    }

    /// Copies the journals of a plan, and returns the new run's key. `parent` is the retry of the run's parent.
    fn write<'a>(
        &'a self,
        caller: &'a Caller,
        Plan { source, version, withdrawn, results, children }: Plan,
        parent: Option<Parent>,
        written: &'a mut Written,
    ) -> BoxFuture<'a, Result<RunKey, Error>> {
        let Dependencies { storage, commands, environment, .. } = &self.deps;
        async move {
            let id = id_for_retry(source.header.first_id(), &environment.new_run_id());
            let mut copy = commands.begin_copy(&source, id.clone(), version.version).await?;
            let is_child = parent.is_some();
            copy.header.parent = parent.or(copy.header.parent);
            copy.header.start_at = None;
            copy.header.retry =
                Some(RetryOf { source: source.header.id.clone(), first_id: source.header.first_id().into() });

            let (mut open, mut adopted, mut ended) = (Vec::new(), Vec::new(), Vec::new());
            for (run, detached, fate) in children {
                match fate {
                    Fate::Retried(plan) => {
                        let parent = copy.header.as_parent(copy.run);
                        open.push(OpenChild {
                            run,
                            key: self.write(caller, *plan, Some(parent), written).await?,
                            detached,
                        });
                    }
                    Fate::Adopted(key) => {
                        adopted.push(ChildChange::Adopt(key));
                        open.push(OpenChild { run, key, detached });
                    }
                    Fate::Ended(child) => ended.push(child),
                }
            }

            copy.copy(source.last_seq, &withdrawn).await?;
            let mut usage = source.usage.clone();
            for child in ended {
                copy.append(family::outcome(&child, storage.output(&child).await??, &mut usage)).await?;
            }
            for seq in results {
                let answer = storage.answer(source.key, seq).await??;
                let (operation, name, attempt) = (answer.operation, answer.name, answer.attempt);
                let result = answer.result.unwrap_or_default();
                copy.append(Entry::StepCompleted(StepCompleted { operation, name, attempt, result, ahead_of: None }))
                    .await?;
            }
            // One commit makes all the runs appear, so it must not hold the journals of thousands of children.
            if is_child {
                copy.write_piece().await?;
            }
            let mut write = copy.finish(Entry::RunRetried(RunRetried {
                source: source.header.id.clone(),
                by: caller.token_name.clone(),
                version: version.version,
                rules: version.deployment.edition,
                identity: environment.random(("identity", &id)),
                children: open,
            }));
            write.changes.children.extend(adopted);
            if copy.header.concurrency.is_some() {
                write.changes = family::queue(write.changes);
            }
            let RunRow { key: run, generation, revision, header, .. } = source;
            written.group.extend([Write::Run(write), Write::Retried { run, generation, revision, as_id: id }]);
            written.hidden.extend(copy.has_hidden_part.then_some(copy.run));
            written.handlers.push(header.handler);
            Ok(copy.run)
        }
        .boxed()
    }
}

/// A retry's id starts as the first run's does, so that a search by prefix finds both. `fresh` is a new UUID, whose last
/// group is random.
fn id_for_retry(first_id: &str, fresh: &str) -> String {
    let suffix = format!("-retry-{}", fresh.rsplit('-').next().unwrap_or(fresh));
    first_id.chars().take(NAME_CHARACTERS - suffix.len()).chain(suffix.chars()).collect()
}
