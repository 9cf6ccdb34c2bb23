//! Tokens for the API, and what each may do.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::time::Timestamp;

/// Lets a scanner find a token that has leaked.
pub const TOKEN_PREFIX: &str = "stepwell_";
/// The name that the journal records for the token that a host was started with.
pub const HOST_TOKEN: &str = "host";

/// Each role from `read` on includes those between it and `read`. Only `admin` includes `work` and `deploy`.
///
/// The order of the roles says nothing of `work` and `deploy`: they sort below `read`, though they may do what it may
/// not. Compare rights with [`Self::includes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// Claims and answers tasks, and reaches their blobs.
    Work,
    /// Deploys, upgrades and rolls back, and has no route that reads runs or secrets.
    Deploy,
    Read,
    /// Starts runs and sends events.
    Send,
    /// Steers, moves, exports and deletes runs, and keeps schedules.
    Operate,
    /// Deploys, and keeps secrets and tokens.
    Admin,
}

impl Role {
    /// Whether this role may do all that `other` may.
    pub fn includes(self, other: Self) -> bool {
        if matches!(other, Self::Work | Self::Deploy) { self == other || self == Self::Admin } else { self >= other }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Work => "work",
            Self::Deploy => "deploy",
            Self::Read => "read",
            Self::Send => "send",
            Self::Operate => "operate",
            Self::Admin => "admin",
        }
    }
}

/// All that is kept of a token, beside the digest of its value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Token {
    pub namespace: String,
    pub name: String,
    pub role: Role,
    pub created_at: Timestamp,
    #[schema(required)]
    pub revoked_at: Option<Timestamp>,
}

/// Hashes a token's value. A value has 256 random bits, so a slow hash would add nothing.
pub fn digest_of(value: &str) -> [u8; 32] {
    Sha256::digest(value).into()
}
