//! Finds, by dry replays, the entries of a failed run that its retry withdraws.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::children::Fate;
use crate::engine::commands::check_is_whole;
use crate::engine::replay::dry_replay::{Divergence, reason};
use crate::engine::replay::{DryReplayResult, Replayer};
use crate::engine::storage::PAGE_BYTES;
use crate::engine::types::Retry;
use crate::journal::entry::{Entry, Stored};
use crate::journal::machine::Unfinished;
use crate::journal::retry::{Aftermath, Survey};
use crate::model::Seq;
use crate::model::error::{Code, Error};
use crate::model::failure::Failure;
use crate::model::rows::{RunRow, Status};
use crate::model::version::Version;

pub struct Plan {
    pub source: RunRow,
    pub version: Arc<Version>,
    pub withdrawn: BTreeSet<Seq>,
    /// The entries with results that workers gave, and that the handler has yet to receive.
    pub results: Vec<Seq>,
    /// The children whose outcome is not in the copy, each with its id and whether it is detached.
    pub children: Vec<(String, bool, Fate)>,
}

impl Replayer {
    /// `source` has failed, or is a child that was cancelled.
    pub(super) fn plan(&self, source: RunRow, retry: Retry) -> BoxFuture<'_, Result<Plan, Error>> {
        async move {
            check_is_whole("a retry", &source)?;
            let (header, own) = (&source.header, self.version_of(&source).await?);
            let number = retry.version.or((!retry.latest_version).then_some(own.version));
            let version = self.deps.catalog.handlers.version(&header.namespace, &header.handler, number).await?;
            let mut survey = Survey::new(&source);
            self.read_entries(&source, 0, |stored| survey.add(stored)).await?;
            // Only the code that wrote the journal can show what it did because of a failure.
            let (mut withdrawn, mut unfinished) = self.choose(&source, &own, &survey).await?;
            if version.version != own.version {
                let promised = unfinished.at_most_once;
                unfinished = self.without(&source, &version, &withdrawn).await?.map_err(|why| unfit(&version, why))?;
                unfinished
                    .at_most_once
                    .extend(promised.into_iter().filter(|(step, _)| unfinished.steps.contains(step)));
            }
            if let Some(failure) = unfinished.failure.take().filter(|_| source.status == Status::Failed) {
                let message = format!(
                    "on version {} the run would fail again at once, with {:?}, since the handler's own code has failed \
                     it; deploy a fix and retry with `latest_version` (--to current), or fork the run",
                    version.version, failure.code
                );
                return Err(Error::new(Code::VersionUnfit, message));
            }
            let repeated = unfinished.at_most_once.iter().find(|(step, _)| !survey.unread_results.contains_key(step));
            if let Some((_, name)) = repeated.filter(|_| !retry.allow_repeat) {
                let message = format!(
                    "{name:?} has `attempts: 1`, and its attempt may have had its effect; check that it has not, and \
                     retry with `allow_repeat` (--allow-repeat)"
                );
                return Err(Error::new(Code::AtMostOnce, message));
            }
            withdrawn.extend(unfinished.steps.iter().filter_map(|step| survey.abandonments.get(step)));
            let mut results =
                Vec::from_iter(unfinished.steps.iter().filter_map(|step| survey.unread_results.get(step).copied()));
            results.sort_unstable();
            let mut children = Vec::new();
            for (id, child) in survey.children {
                // An outcome that the handler has received stands.
                if child.returned.iter().all(|seq| withdrawn.contains(seq)) {
                    let is_awaited = unfinished.awaited_children.contains(&id);
                    if let Some(fate) = self.fate(header, &id, &child, is_awaited, &retry).await? {
                        withdrawn.extend(child.ended.map(|(seq, _)| seq));
                        children.push((id, child.detached, fate));
                    }
                }
            }
            Ok(Plan { source, version, withdrawn, results, children })
        }
        .boxed()
    }

    /// Returns the first of the survey's proposals that the rest of the journal does not depend on. Operations that only
    /// waited because of a failure are withdrawn with it.
    async fn choose(
        &self,
        row: &RunRow,
        own: &Arc<Version>,
        survey: &Survey,
    ) -> Result<(BTreeSet<Seq>, Unfinished), Error> {
        let mut proposals = survey.proposals();
        let mut withdrawn = proposals.pop().expect("there is always a proposal");
        for wider in proposals {
            if let Ok(unfinished) = self.without(row, own, &wider).await? {
                return Ok((wider, unfinished));
            }
        }
        loop {
            let failure = match self.without(row, own, &withdrawn).await? {
                Ok(unfinished) => return Ok((withdrawn, unfinished)),
                Err(failure) => failure,
            };
            let follows_a_failure = |found: &Divergence| withdrawn.first().is_some_and(|&first| first < found.seq);
            let Some(Divergence { seq, operation, .. }) = Divergence::of(&failure).filter(follows_a_failure) else {
                return Err(unfit(own, failure));
            };
            let mut aftermath = Aftermath::new(operation);
            self.read_entries(row, seq - 1, |stored| aftermath.add(stored)).await?;
            if let Some(acts) = aftermath.acts() {
                let message = format!(
                    "after {}, the handler went on with {acts}, so continuing could do harm; to choose an entry to go on \
                     from, use `stepwell fork --from`",
                    survey.cause()
                );
                return Err(Error::new(Code::ActedAfterFailure, message));
            }
            // Each round withdraws the entry that diverged, so the loop ends.
            withdrawn.append(&mut aftermath.waits);
        }
    }

    /// Replays the journal without those entries. The inner error says why the version does not fit what is left.
    async fn without(
        &self,
        row: &RunRow,
        version: &Arc<Version>,
        withdrawn: &BTreeSet<Seq>,
    ) -> Result<Result<Unfinished, Failure>, Error> {
        version.deployment.check_edition()?;
        let program =
            self.deps.catalog.components.program(&row.header.namespace, &version.deployment.component).await?;
        let (result, unfinished) = self.dry_replay(row, version, &program, Some(withdrawn.clone())).await?;
        Ok(match result {
            DryReplayResult::Ends(ref end) if let Entry::RunFailed(failed) = &end.entry => {
                Ok(Unfinished { failure: Some(failed.error.clone()), ..unfinished })
            }
            DryReplayResult::Continues | DryReplayResult::Ends(_) => Ok(unfinished),
            DryReplayResult::Unfit(failure)
                if let Some(code) =
                    [Code::Damaged, Code::TooNew].into_iter().find(|code| failure.code == code.as_str()) =>
            {
                return Err(Error::new(code, failure.message));
            }
            DryReplayResult::Repairable(failure) | DryReplayResult::Unfit(failure) => Err(failure),
        })
    }

    async fn read_entries(&self, row: &RunRow, mut after: Seq, mut take: impl FnMut(&Stored)) -> Result<(), Error> {
        while after < row.last_seq {
            let page = self.deps.storage.page_up_to(row.key, after, row.last_seq, PAGE_BYTES).await??;
            for record in self.deps.storage.records(row.key, &page).await?? {
                record.decode()?.iter().for_each(&mut take);
            }
            after = page.last_seq();
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }
}

fn unfit(version: &Version, failure: Failure) -> Error {
    let reason = reason(&failure);
    let message = format!(
        "version {} does not fit the run's journal: {reason}; retry on a version that does, or fork the run",
        version.version
    );
    Error::new(Code::VersionUnfit, message)
}
