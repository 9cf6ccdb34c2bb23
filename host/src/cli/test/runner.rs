//! Executes a scenario once on a simulated host, with or without a crash.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use anyhow::ensure;
use parking_lot::Mutex;

use super::blobs::{BlobDigests, Uploads};
use super::network::ScriptedNetwork;
use super::order::Order;
use super::player::{Ending, Player, Seen};
use super::scenario::Scenario;
use super::stage::{Cast, Fate, RUN, Stage};
use crate::journal::entry::{Entry, Stamped};
use crate::journal::rules::Rules;
use crate::store::sqlite::Sqlite;

#[derive(Clone)]
pub struct ScenarioRunner {
    pub cast: Cast,
    pub scenario: Arc<Scenario>,
    /// It is dead once nobody waits for the verdict.
    pub audience: Weak<()>,
}

pub struct Execution {
    /// `None` if the execution reached its limit of entries.
    pub ending: Option<Ending>,
    /// The entries of all runs, each with its run's id, in the order of their commits.
    pub entries: Vec<(String, Stamped)>,
    /// The id of the run that each of the scenario's webhooks started, stored or not, by its place in their list.
    pub webhook_runs: BTreeMap<usize, String>,
    pub seen: Seen,
    pub digests: Arc<BlobDigests>,
}

impl Execution {
    /// Returns the words that name a run, unless it is the one that the scenario starts.
    pub fn other_run(&self, id: &str) -> Option<String> {
        if let Some((place, _)) = self.webhook_runs.iter().find(|(_, run)| *run == id) {
            return Some(format!("the run of webhook {}", place + 1));
        }
        let is_child = self.entries.iter().any(|(run, stamped)| {
            run == id && matches!(&stamped.entry, Entry::RunCreated(created) if created.parent.is_some())
        });
        (id != RUN).then(|| format!("the {} {id}", if is_child { "child" } else { "run" }))
    }
}

impl ScenarioRunner {
    /// Whether the handler under test gets each result while other bodies go on.
    pub fn takes_turns(&self) -> bool {
        Rules::from_number(self.cast.handlers[0].deployment.edition) != Some(Rules::V1)
    }

    /// Returns the network for a first execution.
    pub fn network(&self) -> ScriptedNetwork {
        ScriptedNetwork::new(self.scenario.clone(), Order::default(), self.takes_turns())
    }

    /// Executes the scenario, with a crash after `crash_at` entries if that is set. It stops once there are `most`
    /// entries.
    pub fn execute(
        &self,
        network: &Arc<ScriptedNetwork>,
        crash_at: Option<usize>,
        most: usize,
    ) -> anyhow::Result<Execution> {
        ensure!(self.audience.strong_count() > 0, "the scenario was called off");
        let store = Arc::new(Sqlite::in_memory()?);
        let digests = Arc::new(BlobDigests::new(store.clone()));
        let uploads = Arc::<Uploads>::default();
        network.note_start(digests.clone(), uploads.clone());
        let player = Player {
            scenario: self.scenario.clone(),
            handler: self.cast.handlers[0].name.clone(),
            uploads,
            digests: digests.clone(),
            seen: Mutex::default(),
        };
        let mut stage = Stage::new(self.cast.clone(), store, network.clone(), Fate { crash_at, most });
        let ending = stage.perform(async |live| player.play(live).await)?;
        let entries = std::mem::take(&mut *stage.record.entries.lock());
        let webhook_runs = stage.record.webhook_runs.lock().clone();
        Ok(Execution { ending, entries, webhook_runs, seen: player.seen.into_inner(), digests })
    }
}
