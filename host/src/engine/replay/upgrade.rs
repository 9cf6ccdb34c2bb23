//! Moves open runs to another version, each only after a dry replay has shown that the version fits its journal.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, future};

use super::Replayer;
use super::dry_replay::{DryReplayResult, reason};
use crate::engine::commands::Amended;
use crate::engine::types::{Caller, Kept, Upgrade, Upgraded, pair_in_cursor};
use crate::journal::entry::{Entry, RunUpgraded, Stamped};
use crate::journal::rules::Rules;
use crate::model::error::{Code, Error};
use crate::model::failure::{Failure, code};
use crate::model::rows::{Due, RunKey, RunRow, Status};
use crate::model::version::Version;
use crate::model::writes::Changes;
use crate::sandbox::Program;

const RUNS_PER_CALL: usize = 1000;
/// After this long a call starts on no more runs, so that a caller sees progress even if replays are slow.
const CALL_TIME: Duration = Duration::from_secs(20);
/// The runs that are moved at the same time share commits.
const RUNS_AT_ONCE: usize = 32;
/// How often a run is tried, if its journal keeps growing during its dry replay.
const TRIES: usize = 3;
/// How long a run that is executing gets to end its open attempts, and how often it is looked at meanwhile.
const HOLD_TIME: Duration = Duration::from_secs(20);
const HOLD_POLL: Duration = Duration::from_millis(50);

struct Target {
    version: Arc<Version>,
    program: Arc<Program>,
    dry_run: bool,
    by: Option<String>,
}

enum Move {
    Moved(String),
    Kept(Kept),
    /// The run has ended, or is on that version already.
    Skipped,
}

/// The run is executing, so it cannot be moved now.
struct Busy(Box<RunRow>);

impl Replayer {
    pub async fn upgrade(&self, caller: &Caller, handler: &str, upgrade: Upgrade) -> Result<Upgraded, Error> {
        let target = self.target(caller, handler, &upgrade).await?;
        let runs = self.candidates(&caller.namespace, handler, &upgrade, target.version.version).await?;
        let began = Instant::now();
        let mut report = Upgraded::default();
        let mut done = 0;
        let in_time = futures::stream::iter(runs.iter().copied().take(RUNS_PER_CALL))
            .take_while(|_| future::ready(began.elapsed() < CALL_TIME));
        let mut moves = in_time.map(|(_, run)| self.move_run(run, &target)).buffered(RUNS_AT_ONCE).boxed();
        while let Some(result) = moves.next().await {
            match result? {
                Move::Moved(id) => report.moved.push(id),
                Move::Kept(kept) => report.kept.push(kept),
                Move::Skipped => {}
            }
            done += 1;
        }
        report.next =
            runs[..done].last().filter(|_| done < runs.len()).map(|(version, run)| format!("{version}.{run}"));
        Ok(report)
    }

    async fn target(&self, caller: &Caller, handler: &str, upgrade: &Upgrade) -> Result<Target, Error> {
        let handlers = &self.deps.catalog.handlers;
        if let Some(expect) = upgrade.expect {
            expect.check(handler, handlers.version(&caller.namespace, handler, None).await?.version)?;
        }
        // A deploy just after the check must not become the target.
        let to = upgrade.to.or(upgrade.expect.map(|expect| expect.version));
        let mut version = handlers.version(&caller.namespace, handler, to).await?;
        if let Some(deployment) = upgrade.deployment.clone() {
            if !upgrade.dry_run || upgrade.to.is_some() {
                return Err(invalid("`deployment` needs `dry_run`, and no `to`; runs move only to deployed versions"));
            }
            self.deps.catalog.components.check_deployment(&caller.namespace, &deployment).await?;
            // No run is on version 0, so every run is tried.
            version = Arc::new(Version { version: 0, deployment, ..Version::clone(&version) });
        }
        version.deployment.check_edition()?;
        let program = self.deps.catalog.components.program(&caller.namespace, &version.deployment.component).await?;
        Ok(Target { version, program, dry_run: upgrade.dry_run, by: caller.token_name.clone() })
    }

    /// Returns the runs to try, each as its cursor. It returns one more than a call takes, to show that more follow.
    async fn candidates(
        &self,
        namespace: &str,
        handler: &str,
        upgrade: &Upgrade,
        to: u32,
    ) -> Result<Vec<(u32, RunKey)>, Error> {
        let (version, run) = pair_in_cursor(upgrade.cursor.as_deref())?;
        let after = (version.try_into().unwrap_or(u32::MAX), run);
        let Some(ids) = &upgrade.runs else {
            return Ok(self.deps.storage.reader().open_runs(namespace, handler, after, to, RUNS_PER_CALL + 1).await?);
        };
        if ids.len() > RUNS_PER_CALL {
            let message =
                format!("`runs` has {} ids, and the limit is {RUNS_PER_CALL}; call again for more", ids.len());
            return Err(invalid(message).with_sizes(RUNS_PER_CALL as u64, ids.len() as u64));
        }
        let mut runs = std::collections::BTreeSet::new();
        for id in ids {
            let RunRow { key, header, .. } = self.deps.storage.find_run(namespace, id).await?;
            if header.handler != handler {
                return Err(invalid(format!("the run {id:?} is one of {:?}; upgrade that handler", header.handler)));
            }
            runs.insert((0, key));
        }
        Ok(runs.into_iter().filter(|&run| run > after).collect())
    }

    async fn move_run(&self, run: RunKey, target: &Target) -> Result<Move, Error> {
        let row = match self.try_to_move(run, target, false).await? {
            Ok(moved) => return Ok(moved),
            Err(Busy(row)) => row,
        };
        // Where bodies take turns, a run may never be without an open attempt. The new version fits it so far, so it is
        // worth holding up.
        if Rules::from_number(self.version_of(&row).await?.deployment.edition) >= Some(Rules::V2) {
            let moved = tokio::select! {
                biased;
                never = self.keep_holding(run) => match never {},
                moved = self.move_at_rest(run, target) => moved?,
            };
            if let Ok(moved) = moved {
                return Ok(moved);
            }
        }
        let message = "the run is executing, so its journal is still growing; upgrade again when it waits, or pause it, \
                       upgrade it and resume it";
        Ok(kept(*row, Failure::permanent(code::BUSY, message)))
    }

    async fn keep_holding(&self, run: RunKey) -> Infallible {
        loop {
            self.deps.executor.hold_back(run);
            tokio::time::sleep(4 * HOLD_POLL).await;
        }
    }

    async fn move_at_rest(&self, run: RunKey, target: &Target) -> Result<Result<Move, Busy>, Error> {
        let deadline = self.deps.environment.now().plus_millis(HOLD_TIME.as_millis() as u64);
        loop {
            tokio::time::sleep(HOLD_POLL).await;
            let Some(row) = self.deps.storage.reader().run(run).await? else { return Ok(Ok(Move::Skipped)) };
            let tried =
                if row.due == Due::Owned { Err(Busy(row.into())) } else { self.try_to_move(run, target, true).await? };
            if tried.is_ok() || self.deps.environment.now() >= deadline || self.deps.tasks.is_stopping() {
                return Ok(tried);
            }
        }
    }

    async fn try_to_move(&self, run: RunKey, target: &Target, is_held: bool) -> Result<Result<Move, Busy>, Error> {
        let to = target.version.version;
        let mut tries = 0;
        loop {
            let is_movable = |row: &RunRow| !row.status.has_ended() && row.header.version != to;
            let Some(row) = self.deps.storage.reader().run(run).await?.filter(is_movable) else {
                return Ok(Ok(Move::Skipped));
            };
            match self.dry_replay(&row, &target.version, &target.program, None).await?.0 {
                DryReplayResult::Continues | DryReplayResult::Ends(_) => {}
                // Only running the operation again can show whether the new code mends it.
                DryReplayResult::Repairable(_) if row.status == Status::Blocked => {}
                DryReplayResult::Repairable(failure) | DryReplayResult::Unfit(failure) => {
                    return Ok(Ok(kept(row, failure)));
                }
            }
            if target.dry_run {
                return Ok(Ok(Move::Moved(row.header.id)));
            }
            // An owner may hold entries that the dry replay has not seen, and a claim would cut its attempts short.
            if row.due == Due::Owned || tries == TRIES {
                return Ok(Err(Busy(row.into())));
            }
            let from = self.version_of(&row).await?;
            let rules = Some(target.version.deployment.edition).filter(|&edition| edition != from.deployment.edition);
            let entry = Entry::RunUpgraded(RunUpgraded { from: from.version, to, rules, by: target.by.clone() });
            let at = self.deps.environment.now().max(row.updated_at);
            let mut upgraded = Changes::of(&Stamped { at, entry });
            // A run that was held has parked until the hold would end, and need not wait that long. One that waits at a
            // throttle may now name another.
            if row.status == Status::Waiting
                && (is_held || !self.deps.storage.throttles().tickets(run, 0, 1).await?.is_empty())
            {
                upgraded.state = Some((Status::Pending, Due::At(at)));
            }
            // The claim supersedes an instance of the old code that is parked, or is just waking.
            if self.deps.commands.amend(&row, Changes { claim: true, ..upgraded }).await? == Amended::Committed {
                return Ok(Ok(Move::Moved(row.header.id)));
            }
            tries += 1;
        }
    }
}

fn kept(row: RunRow, failure: Failure) -> Move {
    Move::Kept(Kept { run: row.header.id, reason: reason(&failure), code: failure.code, details: failure.details })
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidRequest, message)
}
