//! Starts a run from a part of another run's journal.
//!
//! A long journal is copied in pieces, into a run that stays hidden until the last piece gives it its name. So a fork
//! appears whole or not at all, and neither memory nor any commit grows with the journal.

use super::{Commands, Dependencies};
use crate::engine::storage::{PAGE_BYTES, PIECE_BYTES, missing};
use crate::engine::types::{Caller, Fork, Run};
use crate::journal::entry::{Entry, Stamped};
use crate::journal::fork;
use crate::model::Seq;
use crate::model::error::{Code, Error};
use crate::model::limits::check_name;
use crate::model::rows::{HIDDEN, RunHeader, RunKey};
use crate::model::writes::{Changes, Expect, RunWrite, Write};
use crate::store::CommitResult;

/// Further forks wait for their turn.
pub const FORKS_AT_ONCE: usize = 4;

/// A fork that is being written.
struct NewFork {
    run: RunKey,
    header: RunHeader,
    /// Whether a piece has been sent to the store.
    has_hidden_part: bool,
}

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

        let id = id.unwrap_or_else(|| environment.new_run_id());
        let identity = environment.random(("identity", &id));
        let seed = environment.random(("seed", &id));
        let forked = fork::forked(source, caller.token_name.clone(), &deployed, identity, seed);

        let _permit = self.fork_permits.acquire().await;
        if storage.reader().find_run(&caller.namespace, &id).await?.is_some() {
            return Err(id_taken(&id));
        }
        let created_at = environment.now();
        // The copied entries change these labels as they changed the source's.
        let labels = storage.replay_start(row.key, 1).await??.labels;
        let header =
            RunHeader { id: id.clone(), version, labels, created_at, parent: None, concurrency: None, ..row.header };
        let mut new = NewFork { run: preparer.new_key(created_at), header, has_hidden_part: false };
        if let Err(error) = self.copy(row.key, from, forked, &mut new).await {
            // After any other error the fork may exist, or the store is failing. Maintenance removes what is left.
            if new.has_hidden_part && error.code == Code::RunConflict {
                storage.delete_in_pieces(new.run, 0, 0, environment.now()).await?;
            }
            return Err(error);
        }
        executor.expect_due(created_at);
        queries.show_run(storage.find_run(&caller.namespace, &id).await?).await
    }

    /// Writes the source's entries up to `last`, and then `forked`.
    async fn copy(&self, source: RunKey, last: Seq, forked: Entry, new: &mut NewFork) -> Result<(), Error> {
        let Dependencies { environment, storage, .. } = &self.deps;
        let mut changes = Changes::default();
        let mut after = 0;
        while after < last {
            if changes.bytes() >= PIECE_BYTES {
                // The time shows maintenance that the fork is still being copied.
                let at = changes.at.max(environment.now());
                let piece = std::mem::replace(&mut changes, Changes { at, ..Changes::default() });
                let piece = piece.into_piece_of_fork(&new.header.namespace);
                self.write_piece(new, Changes { at, ..piece }).await?;
            }
            let page = storage.page(source, after, PAGE_BYTES).await?;
            let records = page.records()?;
            for record in records.iter().take_while(|record| record.seq <= last) {
                changes.copy(record)?;
            }
            after = records.last().ok_or_else(|| missing(after + 1))?.seq;
            tokio::task::yield_now().await;
        }
        changes.push(&Stamped { at: environment.now().max(changes.at).max(new.header.created_at), entry: forked });
        let RunHeader { namespace, id, .. } = new.header.clone();
        let expect = if new.has_hidden_part {
            Expect::Hidden { generation: 0, namespace, id }
        } else {
            Expect::Absent(new.header.clone())
        };
        match storage.commit(vec![Write::Run(RunWrite { run: new.run, expect, write_id: None, changes })]).await? {
            CommitResult::Committed(_) => Ok(()),
            CommitResult::Conflict
                if storage.reader().find_run(&new.header.namespace, &new.header.id).await?.is_some() =>
            {
                Err(id_taken(&new.header.id))
            }
            CommitResult::Conflict => Err(overtaken()),
        }
    }

    async fn write_piece(&self, new: &mut NewFork, changes: Changes) -> Result<(), Error> {
        let expect = if std::mem::replace(&mut new.has_hidden_part, true) {
            Expect::Present { generation: 0, revision: None }
        } else {
            Expect::Absent(RunHeader { namespace: HIDDEN.into(), id: new.run.to_string(), ..new.header.clone() })
        };
        let write = Write::Run(RunWrite { run: new.run, expect, write_id: None, changes });
        match self.deps.storage.commit(vec![write]).await? {
            CommitResult::Committed(_) => Ok(()),
            CommitResult::Conflict => Err(overtaken()),
        }
    }
}

fn id_taken(id: &str) -> Error {
    Error::new(Code::RunConflict, format!("the run {id:?} exists; choose another id for the fork"))
}

/// The copy stalled for so long that maintenance removed it, or another host drew the same key.
fn overtaken() -> Error {
    Error::new(Code::Unavailable, "the copy of the journal was interrupted, and nothing of it was kept; fork again")
}
