//! API tokens, and the key for secrets.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::token::{Role, Token};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewToken {
    /// The name that the journal records. A name can be used only once in a namespace.
    pub name: String,
    pub role: Role,
}

impl NewToken {
    pub fn new(name: impl Into<String>, role: Role) -> Self {
        Self { name: name.into(), role }
    }
}

/// A new token, with its value. This type has no `Debug`, so that the value cannot end up in a log.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct IssuedToken {
    #[serde(flatten)]
    pub token: Token,
    /// The value that callers send. The host keeps only a digest, so it never returns the value again.
    #[serde(rename = "token")]
    pub value: String,
}

/// Where the key for secrets comes from.
#[derive(Clone)]
#[non_exhaustive]
pub enum SecretKey {
    Bytes([u8; 32]),
    /// A file of 64 hex digits that only its owner can read. The host creates it when the first secret is set.
    File(PathBuf),
}

impl std::fmt::Debug for SecretKey {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("SecretKey")
    }
}
