//! A version: a component, and the settings that it was deployed with.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::{Deserialize, Deserializer, Serialize};

use super::error::{Code, Error};
use super::json::{self, Json};
use super::limits::{MEMORY_MIB, check_name, check_queue_name};
use super::origin::OriginPattern;
use super::time::Timestamp;

/// The latest edition that this release knows. `docs/editions.md` lists what each changes.
pub const LATEST_EDITION: u32 = 2;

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
    /// The queues whose workers the handler may call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow_queues: Vec<String>,
    /// Whether anyone may start the handler with a request to `/webhooks/{handler}`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub webhook: bool,
    /// The most memory that an instance may have.
    #[serde(default = "default_memory_mib")]
    #[schema(minimum = 1, maximum = 4096, default = 256)]
    pub memory_mib: u32,
    /// The most processor time that a guest may use between two operations.
    #[serde(default = "default_cpu_ms")]
    #[schema(minimum = 1, default = 30_000)]
    pub cpu_ms: u32,
    /// Which behaviour the handler was written for. Edition 1 behaves as the first release did.
    #[serde(default = "default_edition")]
    #[schema(minimum = 1, default = 1)]
    pub edition: u32,
}

/// Reads a [`Deployment`] that a host has written. A newer host may have added fields, so those are ignored here, while
/// a caller's misspelt field is refused.
#[derive(Deserialize)]
#[serde(remote = "Deployment")]
struct Tolerant {
    component: String,
    #[serde(default)]
    config: BTreeMap<String, String>,
    #[serde(default)]
    allow_http: Vec<OriginPattern>,
    #[serde(default)]
    allow_queues: Vec<String>,
    #[serde(default)]
    webhook: bool,
    #[serde(default = "default_memory_mib")]
    memory_mib: u32,
    #[serde(default = "default_cpu_ms")]
    cpu_ms: u32,
    #[serde(default = "default_edition")]
    edition: u32,
}

/// A deployment as the store has it.
pub struct StoredDeployment(pub Deployment);

impl<'de> Deserialize<'de> for StoredDeployment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Tolerant::deserialize(deserializer).map(Self)
    }
}

fn default_edition() -> u32 {
    1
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
            allow_queues: Vec::new(),
            webhook: false,
            memory_mib: default_memory_mib(),
            cpu_ms: default_cpu_ms(),
            edition: default_edition(),
        }
    }

    /// Whether only a newer release can execute this deployment. Such a deployment is not damaged.
    pub(crate) fn is_too_new(&self) -> bool {
        self.edition > LATEST_EDITION
    }

    pub(crate) fn check_edition(&self) -> Result<(), Error> {
        if self.edition == 0 || self.is_too_new() {
            let message = format!(
                "this release of stepwell has no edition {}; give `edition` a value from 1 to {LATEST_EDITION}, or \
                 upgrade stepwell",
                self.edition
            );
            return Err(Error::new(Code::InvalidOption, message));
        }
        Ok(())
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.check_edition()?;
        if !(1..=MEMORY_MIB).contains(&self.memory_mib) || self.cpu_ms == 0 {
            let message = format!("give `memory_mib` a value from 1 to {MEMORY_MIB}, and `cpu_ms` one of at least 1");
            return Err(Error::new(Code::InvalidOption, message));
        }
        self.allow_queues.iter().try_for_each(|queue| check_queue_name(queue))?;
        self.config.keys().try_for_each(|key| check_name("a config key", key))?;
        // A version holds no blobs, so a handle in its config would outlive the blob.
        let checked = Json::of(&self.config).check("the config");
        checked.map_err(|error| Error { message: json::without_blob_advice(error.message), ..error })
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
    #[serde(deserialize_with = "Tolerant::deserialize")]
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
