//! Reads the `[[relay]]` tables of `stepwell.toml`.

use std::path::PathBuf;

use anyhow::{Context, bail};
use serde::Deserialize;

use crate::engine::types::{Destination, Relay};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RelayTable {
    name: String,
    kind: RelayKind,
    handlers: Option<Vec<String>>,
    topics: Option<Vec<String>>,
    kinds: Option<Vec<String>>,
    url: Option<String>,
    secret_env: Option<String>,
    token_env: Option<String>,
    dir: Option<PathBuf>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum RelayKind {
    Webhook,
    Slack,
    Files,
}

impl RelayTable {
    pub fn resolve(&self) -> anyhow::Result<Relay> {
        self.relay().with_context(|| format!("in the relay {:?}", self.name))
    }

    fn relay(&self) -> anyhow::Result<Relay> {
        let own: &[&str] = match self.kind {
            RelayKind::Webhook => &["url", "secret_env"],
            RelayKind::Slack => &["url", "token_env"],
            RelayKind::Files => &["dir"],
        };
        let given = [
            ("url", self.url.is_some()),
            ("secret_env", self.secret_env.is_some()),
            ("token_env", self.token_env.is_some()),
            ("dir", self.dir.is_some()),
        ];
        if let Some((key, _)) = given.iter().find(|(key, is_given)| *is_given && !own.contains(key)) {
            bail!("`{key}` is not a key of this `kind`, which has `{}`", own.join("` and `"));
        }
        let destination = match self.kind {
            RelayKind::Webhook => Destination::Webhook {
                url: self.url.clone().context("`url` is missing")?,
                secret: credential("secret_env", &self.secret_env)?,
            },
            RelayKind::Slack => Destination::Slack {
                url: self.url.clone().unwrap_or("https://slack.com/api".into()),
                token: credential("token_env", &self.token_env)?,
            },
            RelayKind::Files => Destination::Files { dir: self.dir.clone().context("`dir` is missing")? },
        };
        let filter = |key: &str, names: &Option<Vec<String>>| match names {
            Some(names) if names.is_empty() => bail!("`{key}` is empty; name some, or leave it out"),
            names => Ok(names.clone().unwrap_or_default()),
        };
        Ok(Relay {
            handlers: filter("handlers", &self.handlers)?,
            topics: filter("topics", &self.topics)?,
            kinds: filter("kinds", &self.kinds)?,
            ..Relay::new(&self.name, destination)
        })
    }
}

fn credential(key: &str, variable: &Option<String>) -> anyhow::Result<String> {
    let variable = variable.as_deref().with_context(|| format!("`{key}` is missing"))?;
    // Show the value only if it looks like a variable's name. A user may have written the credential itself there, and
    // that must not reach a log.
    let is_name = variable.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
    let shown = if is_name { variable } else { "it" };
    let value = std::env::var(variable).ok().filter(|value| !value.trim().is_empty());
    value.with_context(|| format!("`{key}` must name an environment variable, and {shown} is not set"))
}
