//! `handler.toml`, which holds a project's name, its language and the settings that it is deployed with.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};
use serde::Deserialize;

use super::Language;
use crate::model::origin::OriginPattern;
use crate::model::version::{Deployment, LATEST_EDITION};

pub const MANIFEST: &str = "handler.toml";
/// The one key of the config whose value a TypeScript build reads.
pub(super) const NODE_ENV: &str = "NODE_ENV";

const DEFAULT_SETTINGS: &str = r#"
# The origins that steps may call, such as "https://api.example.com".
allow_http = []

# The queues whose workers the handler may call, such as "default".
allow_queues = []

# Whether anyone may start the handler with a request to /webhooks/NAME.
webhook = false

# The most memory for a run, and the most processor time between two operations.
memory_mib = 256
cpu_ms = 30000

# Settings that the handler reads. Each value is a string.
[config]
"#;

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
    #[serde(default)]
    pub webhook: bool,
    /// The locales that a TypeScript handler's `Intl` has besides the default ones.
    pub locales: Option<Vec<String>>,
    pub memory_mib: Option<u32>,
    pub cpu_ms: Option<u32>,
    #[serde(default)]
    pub config: BTreeMap<String, String>,
    #[serde(default, rename = "env")]
    environments: BTreeMap<String, Overrides>,
}

/// One `[env.NAME]`. It holds nothing that a build depends on, so one component serves every environment.
#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a table such as [env.staging]; settings that the handler reads go in [config]"
)]
struct Overrides {
    allow_http: Option<Vec<OriginPattern>>,
    allow_queues: Option<Vec<String>>,
    #[serde(default)]
    config: BTreeMap<String, String>,
}

impl Manifest {
    /// Refuses settings that do not suit the language. `path` names the file in errors.
    pub fn check(&self, path: &Path) -> anyhow::Result<()> {
        let is_typescript = self.language == Language::Typescript;
        ensure!(
            self.locales.is_none() || is_typescript,
            "`locales` is only for TypeScript, where it adds data to `Intl`; remove it from {}",
            path.display()
        );
        for (name, overrides) in &self.environments {
            ensure!(
                !(is_typescript && overrides.config.contains_key(NODE_ENV)),
                "the environment {name:?} in {} sets {NODE_ENV}, which packages read during the build, and every \
                 environment gets the same build; set it in [config], and tell environments apart by another key",
                path.display()
            );
        }
        Ok(())
    }

    /// Returns the settings of that environment, or with `None` those at the top level. They name no component yet.
    pub fn deployment(&self, environment: Option<&str>) -> anyhow::Result<Deployment> {
        let overrides = environment.map(|name| self.overrides(name)).transpose()?;
        let mut config = self.config.clone();
        config.extend(overrides.iter().flat_map(|overrides| overrides.config.clone()));
        let allow_http = overrides.and_then(|overrides| overrides.allow_http.as_ref()).unwrap_or(&self.allow_http);
        let allow_queues =
            overrides.and_then(|overrides| overrides.allow_queues.as_ref()).unwrap_or(&self.allow_queues);
        let default = Deployment::new("");
        Ok(Deployment {
            config,
            allow_http: allow_http.clone(),
            allow_queues: allow_queues.clone(),
            webhook: self.webhook,
            memory_mib: self.memory_mib.unwrap_or(default.memory_mib),
            cpu_ms: self.cpu_ms.unwrap_or(default.cpu_ms),
            edition: self.edition.unwrap_or(default.edition),
            ..default
        })
    }

    fn overrides(&self, name: &str) -> anyhow::Result<&Overrides> {
        self.environments.get(name).ok_or_else(|| match self.environment_names() {
            Some(known) => anyhow!("the manifest has no environment {name:?}; give --env one of {known}"),
            None => {
                anyhow!("the manifest has no environments; leave out --env, or add a table [env.NAME] for {name:?}")
            }
        })
    }

    /// Lists the environments for a message, if there are any.
    pub fn environment_names(&self) -> Option<String> {
        let names = Vec::from_iter(self.environments.keys().map(|name| format!("{name:?}")));
        (!names.is_empty()).then(|| names.join(", "))
    }

    /// Returns the keys that the config has in any environment.
    pub(super) fn config_keys(&self) -> BTreeSet<&String> {
        let overridden = self.environments.values().flat_map(|overrides| overrides.config.keys());
        self.config.keys().chain(overridden).collect()
    }

    /// Returns the manifest of a new project.
    pub(super) fn text_for(name: &str, language: Language, settings: Option<&str>) -> String {
        let name = toml::Value::from(name);
        let language = serde_json::json!(language);
        let settings = settings.unwrap_or(DEFAULT_SETTINGS).trim_start();
        format!("name = {name}\nlanguage = {language}\nedition = {LATEST_EDITION}\n\n{settings}")
    }
}
