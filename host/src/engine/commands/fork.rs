//! Starts a run from a part of another run's journal.

use std::collections::BTreeSet;

use super::copy::{check_is_whole, overtaken};
use super::{Commands, Dependencies};
use crate::engine::types::{Caller, Fork, Run};
use crate::journal::fork;
use crate::model::error::{Code, Error};
use crate::model::limits::check_name;
use crate::model::rows::{Due, RunHeader, Status};
use crate::model::writes::Write;
use crate::store::CommitResult;

impl Commands {
    pub async fn fork(&self, caller: &Caller, source: &str, fork: Fork) -> Result<Run, Error> {
        let Fork { from, version, id, expect } = fork;
        let Dependencies { environment, storage, catalog, executor, queries, telemetry, .. } = &self.deps;
        if let Some(id) = &id {
            check_name("the fork's id", id)?;
        }
        let row = storage.find_run(&caller.namespace, source).await?;
        expect.unwrap_or_default().check(&row)?;
        if !(1..=row.last_seq).contains(&from) {
            let message = format!("the run has no entry {from}; give `from` a `seq` from 1 to {}", row.last_seq);
            return Err(Error::new(Code::InvalidRequest, message));
        }
        check_is_whole("a fork", &row)?;
        let version = version.unwrap_or(row.header.version);
        let deployed = catalog.handlers.version(&caller.namespace, &row.header.handler, Some(version)).await?;

        let id = id.unwrap_or_else(|| environment.new_run_id());
        let identity = environment.random(("identity", &id));
        let seed = environment.random(("seed", &id));
        let forked = fork::forked(source, caller.token_name.clone(), &deployed, identity, seed);

        let _turn = self.turn_to_copy().await;
        if storage.reader().find_run(&caller.namespace, &id).await?.is_some() {
            return Err(id_taken(&id));
        }
        let mut copy = self.begin_copy(&row, id.clone(), version).await?;
        copy.header = RunHeader { parent: None, concurrency: None, retry: None, ..copy.header };
        copy.copy(from, &BTreeSet::new()).await?;
        let mut write = copy.finish(forked);
        // The handler's clock begins at the source's `start_at`, so the fork must not start sooner.
        let due = copy.header.not_before().max(write.changes.at);
        write.changes.state = Some((Status::Pending, Due::At(due)));
        // After an error the fork may exist, or the store is failing. Maintenance removes what is left.
        if storage.commit(vec![Write::Run(write)]).await? == CommitResult::Conflict {
            if storage.reader().find_run(&caller.namespace, &id).await?.is_none() {
                return Err(overtaken());
            } else if copy.has_hidden_part {
                self.discard_copy(copy.run).await?;
            }
            return Err(id_taken(&id));
        }
        executor.expect_due(due);
        telemetry.counters(&caller.namespace, &row.header.handler).started.inc();
        queries.show_run(storage.find_run(&caller.namespace, &id).await?).await
    }
}

fn id_taken(id: &str) -> Error {
    Error::new(Code::RunConflict, format!("the run {id:?} exists; choose another id for the fork"))
}
