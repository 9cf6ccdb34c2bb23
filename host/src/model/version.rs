//! A version: a component, and the settings that it was deployed with.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::{Deserialize, Serialize};

use super::error::{Code, Error};
use super::json::Json;
use super::limits::{MEMORY_MIB, check_name};
use super::origin::OriginPattern;
use super::time::Timestamp;

/// What a deploy states. A version's settings never change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Deployment {
    /// The digest of an uploaded component.
    pub component: String,
    /// What the handler reads with `config`.
    #[serde(default)]
    pub config: BTreeMap<String, String>,
    /// The origins that step bodies may call.
    #[serde(default)]
    pub allow_http: Vec<OriginPattern>,
    /// The most memory that an instance may have.
    #[serde(default = "default_memory_mib")]
    #[schema(minimum = 1, maximum = 4096, default = 256)]
    pub memory_mib: u32,
    /// The most processor time that a guest may use between two operations.
    #[serde(default = "default_cpu_ms")]
    #[schema(minimum = 1, default = 30_000)]
    pub cpu_ms: u32,
}

fn default_memory_mib() -> u32 {
    256
}

fn default_cpu_ms() -> u32 {
    30_000
}

impl Deployment {
    pub fn new(component: impl Into<String>) -> Self {
        Self {
            component: component.into(),
            config: BTreeMap::new(),
            allow_http: Vec::new(),
            memory_mib: default_memory_mib(),
            cpu_ms: default_cpu_ms(),
        }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if !(1..=MEMORY_MIB).contains(&self.memory_mib) || self.cpu_ms == 0 {
            let message = format!("give `memory_mib` a value from 1 to {MEMORY_MIB}, and `cpu_ms` one of at least 1");
            return Err(Error::new(Code::InvalidOption, message));
        }
        self.config.keys().try_for_each(|key| check_name("a config key", key))?;
        Json::of(&self.config).check("the config")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Version {
    pub handler: String,
    pub version: u32,
    /// The version that was current until this one was deployed. A rollback goes there.
    #[schema(required)]
    pub previous: Option<u32>,
    pub created_at: Timestamp,
    pub deployment: Deployment,
}

/// Identifies a handler where the host divides memory and CPU time fairly. It is a hash, and two handlers that collide
/// merely get one share between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HandlerId(pub u64);

impl HandlerId {
    pub fn of(namespace: &str, handler: &str) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::new().hash_one((namespace, handler)))
    }
}
