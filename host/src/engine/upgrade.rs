//! Moves open runs to another version, each only after a replay has shown that it fits.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures::{StreamExt, future};
use serde::Deserialize;

use super::paging::pair_in_cursor;
use super::proof::{Finding, Trial};
use super::reader::PAGE_BYTES;
use super::types::{Kept, Upgrade, Upgraded};
use super::{Engine, Host};
use crate::journal::entry::{Entry, RunUpgraded, Stamped};
use crate::model::Operation;
use crate::model::error::{Code, Error};
use crate::model::failure::{Failure, code};
use crate::model::rows::{Due, RunKey, RunRow};
use crate::model::version::Version;
use crate::model::writes::Changes;
use crate::sandbox::Program;

/// How many proofs may have an instance at once.
pub const PROOFS: u32 = 4;
const CALL_RUNS: usize = 1000;
/// After this long a call takes up no more runs, so that slow proofs still show progress.
const CALL_TIME: Duration = Duration::from_secs(20);
/// Runs that are taken up together, and so share commits.
const TOGETHER: usize = 32;
/// How often a run whose journal grew during its proof is tried.
const TRIES: usize = 3;

struct Target {
    version: Arc<Version>,
    program: Arc<Program>,
    dry_run: bool,
    by: Option<String>,
}

enum Fate {
    Moved(String),
    Kept(Kept),
    /// It has ended, or is on that version already.
    Passed,
}

impl Host {
    /// Replays open runs against a version, and moves those that fit. Call it again until `next` is `None`.
    pub async fn upgrade(&self, handler: &str, upgrade: Upgrade) -> Result<Upgraded, Error> {
        let target = self.target(handler, &upgrade).await?;
        let runs = self.candidates(handler, &upgrade, target.version.version).await?;
        let (began, mut report, mut done) = (Instant::now(), Upgraded::default(), 0);
        let taken_up = futures::stream::iter(runs.iter().copied().take(CALL_RUNS))
            .take_while(|_| future::ready(began.elapsed() < CALL_TIME));
        let mut fates = taken_up.map(|(_, run)| self.engine.move_run(run, &target)).buffered(TOGETHER).boxed();
        while let Some(fate) = fates.next().await {
            match fate? {
                Fate::Moved(id) => report.moved.push(id),
                Fate::Kept(kept) => report.kept.push(kept),
                Fate::Passed => {}
            }
            done += 1;
        }
        report.next =
            runs[..done].last().filter(|_| done < runs.len()).map(|(version, run)| format!("{version}.{run}"));
        Ok(report)
    }

    async fn target(&self, handler: &str, upgrade: &Upgrade) -> Result<Target, Error> {
        let mut version = self.engine.version(&self.namespace, handler, upgrade.to).await?;
        if let Some(deployment) = upgrade.deployment.clone() {
            if !upgrade.dry_run || upgrade.to.is_some() {
                return Err(invalid("`deployment` needs `dry_run`, and no `to`; runs move only to deployed versions"));
            }
            self.check_deployment(&deployment).await?;
            // No run is on version 0, so all are tried.
            version = Arc::new(Version { version: 0, deployment, ..Version::clone(&version) });
        }
        let program = self.engine.stored_program(&self.namespace, &version.deployment.component).await?;
        Ok(Target { version, program, dry_run: upgrade.dry_run, by: self.caller.clone() })
    }

    /// Each run with its place in the order of the cursor, and one more than a call takes, if there is one.
    async fn candidates(&self, handler: &str, upgrade: &Upgrade, to: u32) -> Result<Vec<(u32, RunKey)>, Error> {
        let (version, run) = pair_in_cursor(upgrade.cursor.as_deref())?;
        let after = (version.try_into().unwrap_or(u32::MAX), run);
        let Some(ids) = &upgrade.runs else {
            return Ok(self.engine.store.open_runs(&self.namespace, handler, after, to, CALL_RUNS + 1).await?);
        };
        if ids.len() > CALL_RUNS {
            let message = format!("`runs` has {} ids, and the limit is {CALL_RUNS}; call again for more", ids.len());
            return Err(invalid(message).with_sizes(CALL_RUNS as u64, ids.len() as u64));
        }
        let mut runs = std::collections::BTreeSet::new();
        for id in ids {
            let RunRow { key, header, .. } = self.find(id).await?;
            if header.handler != handler {
                return Err(invalid(format!("the run {id:?} is one of {:?}; upgrade that handler", header.handler)));
            }
            runs.insert((0, key));
        }
        Ok(runs.into_iter().filter(|&run| run > after).collect())
    }
}

impl Engine {
    async fn move_run(self: &Arc<Self>, run: RunKey, target: &Target) -> Result<Fate, Error> {
        let (to, mut tries) = (target.version.version, 0);
        loop {
            let is_movable = |row: &RunRow| !row.status.has_ended() && row.header.version != to;
            let Some(row) = self.store.run(run).await?.filter(is_movable) else { return Ok(Fate::Passed) };
            if let Finding::Unfit(failure) = self.prove(&row, target).await? {
                return Ok(kept(row, failure));
            }
            if target.dry_run {
                return Ok(Fate::Moved(row.header.id));
            }
            // An owner may hold entries that the proof has not seen, and a claim would cut its attempts short.
            if row.due == Due::Owned || tries == TRIES {
                let message = "the run is executing, so its journal is still growing; upgrade again when it waits";
                return Ok(kept(row, Failure::permanent(code::BUSY, message)));
            }
            let entry = Entry::RunUpgraded(RunUpgraded { from: row.header.version, to, by: target.by.clone() });
            let upgraded = Changes::of(&Stamped { at: self.clock.now().max(row.updated_at), entry });
            // The claim supersedes an instance of the old code that is parked, or is just waking.
            if self.amend(&row, Changes { claim: true, ..upgraded }).await? {
                return Ok(Fate::Moved(row.header.id));
            }
            tries += 1;
        }
    }

    async fn prove(self: &Arc<Self>, row: &RunRow, target: &Target) -> Result<Finding, Error> {
        let (engine, run, outage) = (self.clone(), row.key, Arc::new(OnceLock::<Error>::new()));
        let noted = outage.clone();
        let trial = Trial {
            namespace: row.header.namespace.clone(),
            id: row.header.id.clone(),
            version: target.version.clone(),
            pages: Box::new(move |after| {
                let engine = engine.clone();
                let outage = noted.clone();
                Box::pin(async move {
                    engine
                        .page(run, after, PAGE_BYTES)
                        .await
                        .map_err(|error| outage.get_or_init(|| error.into()).clone())
                })
            }),
            replay_from: row.replay_from,
            last_seq: row.last_seq,
            now: self.clock.now(),
            printer: None,
        };
        let _place = self.proofs.acquire().await;
        // One journal that cannot be read must not hold up the other runs.
        let unreadable = |error: Error| Finding::Unfit(Failure::permanent(code::DAMAGED, error.message));
        let found = self.stop.run_until_cancelled(trial.run(&self.sandbox, &target.program)).await;
        let found = found.ok_or_else(|| Error::new(Code::Unavailable, "the host is stopping; upgrade again"))?;
        outage.get().map_or_else(|| Ok(found.unwrap_or_else(unreadable)), |outage| Err(outage.clone()))
    }
}

fn kept(row: RunRow, Failure { code, message, details, .. }: Failure) -> Fate {
    #[derive(Deserialize)]
    struct Divergence {
        operation: Operation,
        difference: String,
    }
    let reason = match details.as_ref().and_then(|details| serde_json::from_str(details.as_str()).ok()) {
        Some(Divergence { operation, difference }) => format!("at operation {operation} {difference}"),
        None => message,
    };
    Fate::Kept(Kept { run: row.header.id, code, reason, details })
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidRequest, message)
}
