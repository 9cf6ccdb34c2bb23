//! The verbs: pause, resume and cancel.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ExpectedRun;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Pause {
    /// The reason, which the journal records.
    pub reason: Option<String>,
    /// If this is no longer so, the host changes nothing, and refuses with `changed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect: Option<ExpectedRun>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Resume {
    /// The reason, which the journal records.
    pub reason: Option<String>,
    /// Replaces these metrics of the run's budget.
    pub budget: BTreeMap<String, f64>,
    /// If this is no longer so, the host changes nothing, and refuses with `changed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect: Option<ExpectedRun>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Cancel {
    /// The reason, which the journal records and the handler receives.
    pub reason: Option<String>,
    /// Ends the run at once, with no clean-up.
    pub force: bool,
    /// How long clean-up may take. By default five minutes.
    pub grace_ms: Option<u64>,
    /// If this is no longer so, the host changes nothing, and refuses with `changed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect: Option<ExpectedRun>,
}

/// The result of a pause, resume or cancel.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Recorded {
    /// False if the verb was a repeat, or the run had already ended.
    pub recorded: bool,
}

/// A verb that is recorded, and has yet to take its full effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RequestedVerb {
    Pause,
    Cancel,
}
