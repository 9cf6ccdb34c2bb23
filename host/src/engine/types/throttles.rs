//! Setting a throttle.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ExpectedThrottle;
use crate::model::throttle::Rate;

/// A throttle's limits. It needs at least one, and each applies to every key separately.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewThrottle {
    /// How often an attempt may start.
    pub rate: Option<Rate>,
    /// How many attempts may be open at once.
    pub concurrency: Option<u32>,
    /// If this is no longer so, the host changes nothing, and refuses with `changed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect: Option<ExpectedThrottle>,
}
