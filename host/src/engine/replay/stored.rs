//! Dry replay of a run that is in the store.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use futures::FutureExt;

use super::Replayer;
use super::dry_replay::{DryReplay, DryReplayResult};
use crate::engine::storage::PAGE_BYTES;
use crate::journal::machine::Unfinished;
use crate::model::Seq;
use crate::model::error::{Code, Error};
use crate::model::failure::{Failure, code};
use crate::model::rows::RunRow;
use crate::model::version::Version;
use crate::sandbox::Program;

impl Replayer {
    pub(super) async fn version_of(&self, RunRow { header, .. }: &RunRow) -> Result<Arc<Version>, Error> {
        self.deps.catalog.handlers.version(&header.namespace, &header.handler, Some(header.version)).await
    }

    pub(super) async fn dry_replay(
        &self,
        row: &RunRow,
        version: &Arc<Version>,
        program: &Program,
        withdrawn: Option<BTreeSet<Seq>>,
    ) -> Result<(DryReplayResult, Unfinished), Error> {
        let run = row.key;
        let storage = self.deps.storage.clone();
        // A storage error fails the whole call, while a damaged journal concerns only its own run. This tells them apart.
        let outage = Arc::new(OnceLock::<Error>::new());
        let noted = outage.clone();
        let read_page = move |after| {
            let storage = storage.clone();
            let outage = noted.clone();
            async move {
                let page = storage.page(run, after, PAGE_BYTES).await;
                page.map_err(|error| outage.get_or_init(|| error.into()).clone())
            }
            .boxed()
        };
        let replay = DryReplay {
            namespace: row.header.namespace.clone(),
            id: row.header.first_id().into(),
            version: version.clone(),
            pages: Box::new(read_page),
            replay_from: row.replay_from,
            last_seq: row.last_seq,
            now: self.deps.environment.now(),
            printer: None,
            withdrawn,
        };
        let _permit = self.dry_replay_permits.acquire().await;
        let result = self.deps.tasks.until_stopping(replay.run(self.deps.environment.sandbox(), program)).await;
        let result = result.ok_or_else(|| Error::new(Code::Unavailable, "the host is stopping; try again"))?;
        if let Some(outage) = outage.get() {
            return Err(outage.clone());
        }
        let failure = match result {
            Ok(replayed) => return Ok(replayed),
            // A shortage says nothing about the run, and the caller should try again.
            Err(error) if error.code == Code::Overloaded => return Err(error),
            Err(error) if error.code == Code::TooNew => error.into(),
            Err(error) => Failure::permanent(code::DAMAGED, error.message),
        };
        Ok((DryReplayResult::Unfit(failure), Unfinished::default()))
    }
}
