//! `handler.toml`, which holds a project's name, its language and the settings that it is deployed with.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use super::Language;
use crate::model::origin::OriginPattern;
use crate::model::version::LATEST_EDITION;

pub const MANIFEST: &str = "handler.toml";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub name: String,
    pub language: Language,
    pub edition: Option<u32>,
    pub entry: Option<PathBuf>,
    #[serde(default)]
    pub allow_http: Vec<OriginPattern>,
    #[serde(default)]
    pub allow_queues: Vec<String>,
    /// The locales that a TypeScript handler's `Intl` has besides the default ones.
    pub locales: Option<Vec<String>>,
    pub memory_mib: Option<u32>,
    pub cpu_ms: Option<u32>,
    #[serde(default)]
    pub config: BTreeMap<String, String>,
}

impl Manifest {
    /// Returns the manifest of a new project.
    pub(super) fn text_for(name: &str, language: Language) -> String {
        let name = toml::Value::from(name);
        let language = serde_json::json!(language);
        format!(
            r#"name = {name}
language = {language}
edition = {LATEST_EDITION}

# The origins that steps may call, such as "https://api.example.com".
allow_http = []

# The queues whose workers the handler may call, such as "default".
allow_queues = []

# The most memory for a run, and the most processor time between two operations.
memory_mib = 256
cpu_ms = 30000

# Settings that the handler reads. Each value is a string.
[config]
"#
        )
    }
}
