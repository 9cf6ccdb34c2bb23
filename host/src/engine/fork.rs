//! Starting a run from a part of another's journal.

use super::Host;
use super::reader::{PAGE_BYTES, missing};
use super::types::{Fork, Run};
use crate::journal::entry::{Entry, RunForked, Stamped};
use crate::model::error::{Code, Error};
use crate::model::limits::check_name;
use crate::model::rows::RunHeader;
use crate::model::writes::{Changes, Expect, RunWrite, Write};
use crate::store::CommitResult;

impl Host {
    /// Starts a run that has the source's journal up to an entry, and goes its own way from there.
    pub async fn fork(&self, source: &str, Fork { from, version, id }: Fork) -> Result<Run, Error> {
        id.iter().try_for_each(|id| check_name("the fork's id", id))?;
        let (engine, row) = (&self.engine, self.find(source).await?);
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
        engine.version(&self.namespace, &row.header.handler, Some(version)).await?;

        let (mut changes, mut after) = (Changes::default(), 0);
        while after < from {
            let page = engine.page(row.key, after, PAGE_BYTES).await?;
            let records = page.records()?;
            records.iter().take_while(|record| record.seq <= from).try_for_each(|record| changes.copy(record))?;
            after = records.last().ok_or_else(|| missing(after + 1))?.seq;
            tokio::task::yield_now().await;
        }
        let now = engine.clock.now();
        let id = id.unwrap_or_else(|| uuid::Uuid::now_v7().to_string());
        let (identity, seed) = (engine.draw(("identity", &id)), engine.draw(("seed", &id)));
        let forked = RunForked { source: source.into(), by: self.caller.clone(), version, identity, seed };
        changes.push(&Stamped { at: now.max(changes.at), entry: Entry::RunForked(forked) });

        let expect = Expect::Absent(RunHeader {
            id: id.clone(),
            version,
            created_at: now,
            parent: None,
            concurrency: None,
            ..row.header
        });
        let write = Write::Run(RunWrite { run: engine.new_key(now), expect, write_id: None, changes });
        if engine.committer.commit(vec![write]).await? == CommitResult::Conflict {
            return Err(Error::new(
                Code::RunConflict,
                format!("the run {id:?} exists; choose another id for the fork"),
            ));
        }
        engine.scheduler.expect(now);
        engine.view(self.find(&id).await?).await
    }
}
