//! The fields of the entries that are about a run as a whole.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::Operation;
use crate::model::facts::Usage;
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::rows::RunKey;
use crate::model::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunCreated {
    pub handler: String,
    pub version: u32,
    pub input: Json,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub budget: Usage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tracestate: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub concurrency_key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub concurrency_limit: Option<u32>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub priority: i32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_at: Option<Timestamp>,
    /// The name of the token that started it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    pub rules: u32,
    /// Random, so that no other run has it, even after a restore. Step keys derive from it.
    #[serde(with = "hex")]
    pub identity: [u8; 16],
    /// Seeds the random numbers of handler code. The API never shows it.
    #[serde(with = "hex")]
    pub seed: [u8; 32],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunCompleted {
    pub output: Json,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunStopped {
    pub error: Failure,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunResumed {
    /// The whole budget, if the resume changed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<Usage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunPaused {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// Every operation that is pending here fails with `error`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunCancelling {
    pub error: Failure,
    pub deadline: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunCancelled {
    pub cleaned_up: bool,
    pub error: Failure,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Json>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunUpgraded {
    pub from: u32,
    pub to: u32,
    /// The rules from this entry on, if the upgrade changes the run's edition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rules: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
}

/// The entries before this one are a copy of the source's journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunForked {
    pub source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    pub version: u32,
    /// The rules from this entry on. It is absent from the forks of release 1, which had only one edition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rules: Option<u32>,
    /// From this entry on, `identity` and `seed` replace those of the source.
    #[serde(with = "hex")]
    pub identity: [u8; 16],
    #[serde(with = "hex")]
    pub seed: [u8; 32],
}

/// The entries before this one are a copy of the journal of a run that has failed, with some of them withdrawn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunRetried {
    pub source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    pub version: u32,
    pub rules: u32,
    /// Gives the keys of the steps that have made no attempt yet.
    #[serde(with = "hex")]
    pub identity: [u8; 16],
    /// The children whose outcome is still to come.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<OpenChild>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenChild {
    /// The id by which the handler knows the child. `key` is that of its latest retry.
    pub run: String,
    pub key: RunKey,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub detached: bool,
}

/// Stands in a retry's journal for an entry of its source that no longer counts, so that the others keep their numbers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EntryWithdrawn {
    /// The kind of that entry.
    pub of: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operation: Option<Operation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Control {
    pub verb: Verb,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Where the run was when it observed the verb.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub point: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub force: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grace_ms: Option<u64>,
    /// The name of the token that asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Pause,
    Resume,
    Cancel,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LabelSet {
    pub name: String,
    /// It is absent if the label is removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// How many results the handler had received.
    pub turn: u64,
}

impl LabelSet {
    pub fn apply_to(&self, labels: &mut BTreeMap<String, String>) {
        match &self.value {
            Some(value) => labels.insert(self.name.clone(), value.clone()),
            None => labels.remove(&self.name),
        };
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StateSet {
    pub key: String,
    /// It is absent if the key is removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Json>,
    /// How many results the handler had received.
    pub turn: u64,
}

impl StateSet {
    pub fn apply_to(&self, state: &mut BTreeMap<String, Json>) {
        match &self.value {
            Some(value) => state.insert(self.key.clone(), value.clone()),
            None => state.remove(&self.key),
        };
    }
}

/// The run holds its concurrency key from here on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunAdmitted {
    pub slot: u32,
}

/// Replay starts at this entry, so it repeats all that replay needs from `run.created`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunContinued {
    pub version: u32,
    pub input: Json,
    /// How many operations were begun before. Their numbers never start over.
    pub operations: Operation,
    /// How many hooks the run has. Release 1 did not count them.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub hooks: u64,
    /// The run's labels at this point. Release 1 did not record them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The run's state at this point. This entry holds its blobs once the earlier entries have expired.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub state: BTreeMap<String, Json>,
    /// For each event type, the hooks for one use that no wait has closed yet.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub once_hooks: BTreeMap<String, BTreeSet<Operation>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tracestate: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    pub rules: u32,
    #[serde(with = "hex")]
    pub identity: [u8; 16],
    #[serde(with = "hex")]
    pub seed: [u8; 32],
}

fn is_zero<T: Default + PartialEq>(number: &T) -> bool {
    *number == T::default()
}
