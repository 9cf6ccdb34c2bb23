//! Starts a run from a part of another run's journal.

use super::{Commands, Dependencies};
use crate::engine::storage::{PAGE_BYTES, missing};
use crate::engine::types::{Caller, Fork, Run};
use crate::journal::entry::Stamped;
use crate::journal::fork;
use crate::model::error::{Code, Error};
use crate::model::limits::check_name;
use crate::model::rows::RunHeader;
use crate::model::writes::{Changes, Expect, RunWrite, Write};
use crate::store::CommitResult;

impl Commands {
    pub async fn fork(&self, caller: &Caller, source: &str, Fork { from, version, id }: Fork) -> Result<Run, Error> {
        let Dependencies { environment, storage, catalog, preparer, executor, queries, .. } = &self.deps;
        if let Some(id) = &id {
            check_name("the fork's id", id)?;
        }
        let row = storage.find_run(&caller.namespace, source).await?;
        if !(1..=row.last_seq).contains(&from) {
            let message = format!("the run has no entry {from}; give `from` a `seq` from 1 to {}", row.last_seq);
            return Err(Error::new(Code::InvalidRequest, message));
        }
        if row.kept_from > 1 {
            let message = format!(
                "a fork copies the journal from its start, and entries before {} have expired; start a new run",
                row.kept_from
            );
            return Err(Error::new(Code::Expired, message));
        }
        let version = version.unwrap_or(row.header.version);
        let deployed = catalog.handlers.version(&caller.namespace, &row.header.handler, Some(version)).await?;

        let mut changes = Changes::default();
        let mut after = 0;
        while after < from {
            let page = storage.page(row.key, after, PAGE_BYTES).await?;
            let records = page.records()?;
            for record in records.iter().take_while(|record| record.seq <= from) {
                changes.copy(record)?;
            }
            after = records.last().ok_or_else(|| missing(after + 1))?.seq;
            tokio::task::yield_now().await;
        }
        let now = environment.now();
        let id = id.unwrap_or_else(|| environment.new_run_id());
        let identity = environment.random(("identity", &id));
        let seed = environment.random(("seed", &id));
        let forked = fork::forked(source, caller.token_name.clone(), &deployed, identity, seed);
        changes.push(&Stamped { at: now.max(changes.at), entry: forked });

        let expect = Expect::Absent(RunHeader {
            id: id.clone(),
            version,
            created_at: now,
            parent: None,
            concurrency: None,
            ..row.header
        });
        let write = Write::Run(RunWrite { run: preparer.new_key(now), expect, write_id: None, changes });
        if storage.commit(vec![write]).await? == CommitResult::Conflict {
            return Err(Error::new(
                Code::RunConflict,
                format!("the run {id:?} exists; choose another id for the fork"),
            ));
        }
        executor.expect_due(now);
        queries.show_run(storage.find_run(&caller.namespace, &id).await?).await
    }
}
