//! Versions, upgrades and rollbacks.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ExpectedHandler;
use crate::model::json::Json;
use crate::model::version::{Deployment, Version};

/// A version, and how it is being used.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct VersionUse {
    #[serde(flatten)]
    pub version: Version,
    /// Whether new runs get this version.
    pub current: bool,
    pub open_runs: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Upgrade {
    /// The version to move to. By default the current one.
    pub to: Option<u32>,
    /// Only these runs, at most 1,000. By default every open run. The role `deploy` may not give it.
    pub runs: Option<Vec<String>>,
    /// Reports what would happen, and moves no run.
    pub dry_run: bool,
    /// For a dry run: code that is not deployed, in place of `to`.
    pub deployment: Option<Deployment>,
    /// The `next` of the previous call.
    pub cursor: Option<String>,
    /// If this is no longer so, the host changes nothing, and refuses with `changed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect: Option<ExpectedHandler>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Rollback {
    /// By default the version that the current one replaced.
    pub to: Option<u32>,
    /// If this is no longer so, the host changes nothing, and refuses with `changed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect: Option<ExpectedHandler>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Upgraded {
    /// The runs' ids. For a token with the role `deploy`, each is empty.
    pub moved: Vec<String>,
    pub kept: Vec<Kept>,
    /// If there are more runs, the cursor to call again with.
    #[schema(required)]
    pub next: Option<String>,
}

/// A run that an upgrade left where it was. A token with the role `deploy` learns only its `code`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Kept {
    pub run: String,
    /// `diverged`, `busy`, or the code of the fault that the new version hit.
    pub code: String,
    /// The first difference, in words that are the same for all runs with that difference.
    pub reason: String,
    /// For a divergence: `seq`, `operation`, `journal` and `handler`.
    #[schema(required)]
    pub details: Option<Json>,
}
