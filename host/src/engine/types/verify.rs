//! The findings of a check of the store.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What one call of `verify` found.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Verified {
    pub runs: u64,
    /// How many runs kept changing during the check. Their journals were checked, and their indexes were not.
    pub busy: u64,
    /// How many blobs were read, and checked against their checksums.
    #[serde(default)]
    pub blobs: u64,
    pub faults: Vec<Fault>,
    /// If there are more runs or blobs, the cursor to call again with.
    #[schema(required)]
    pub next: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Fault {
    /// The namespace of the faulty run or blob. It is `null` for a fault in the database itself or in a component.
    #[schema(required)]
    pub namespace: Option<String>,
    #[schema(required)]
    pub run: Option<String>,
    pub message: String,
}
