//! Reads the `[[relay]]` tables of `stepwell.toml`, and implements `stepwell relays`.

use std::path::PathBuf;

use anyhow::{Context, bail};
use http::Method;
use serde::Deserialize;

use super::client::{Client, escape};
use super::settings::Settings;
use super::{inspect, terminal};
use crate::engine::types::{Destination, List, Redelivery, Relay, RelayHealth};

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

#[derive(clap::Args)]
pub struct Relays {
    #[command(subcommand)]
    subcommand: Option<RelayCommand>,
}

#[derive(clap::Subcommand)]
enum RelayCommand {
    /// Forget a relay that is no longer in stepwell.toml, with all that it has not delivered
    #[command(after_help = "Example: stepwell relays delete billing")]
    Delete { name: String },
    /// Deliver again what a relay has set aside
    #[command(after_help = "Example: stepwell relays redeliver billing")]
    Redeliver { name: String },
}

impl Relays {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        let path = |name: &str| format!("/v1/relays/{}", escape(name));
        match self.subcommand {
            Some(RelayCommand::Delete { name }) => inspect::delete(settings, &path(&name), &name).await,
            Some(RelayCommand::Redeliver { name }) => redeliver(settings, &format!("{}/redeliver", path(&name))).await,
            None => list(settings).await,
        }
    }
}

async fn redeliver(settings: &Settings, path: &str) -> anyhow::Result<()> {
    let mut client = Client::connect(settings, None).await?;
    let (_, redelivery): (_, Redelivery) = client.call(Method::POST, path, "{}".into()).await?;
    match redelivery.entries {
        _ if settings.json => terminal::print_json(&redelivery),
        0 => terminal::print("Nothing was set aside."),
        1 => terminal::print("1 entry is back in the relay's backlog."),
        entries => terminal::print(format_args!("{entries} entries are back in the relay's backlog.")),
    }
    if client.is_alone() && redelivery.entries > 0 {
        terminal::note("No host is running. The relay delivers while `stepwell serve` does.");
    }
    client.close().await;
    Ok(())
}

async fn list(settings: &Settings) -> anyhow::Result<()> {
    let relays: List<RelayHealth> = inspect::list(settings, "/v1/relays?", usize::MAX).await?;
    if settings.json {
        terminal::print_json(&relays);
    } else if relays.items.is_empty() {
        terminal::note("No relays. Add a [[relay]] to stepwell.toml, and start `stepwell serve`.");
    } else {
        let rows = relays.items.iter().map(|relay| {
            let state = format!("{:?}", relay.state).to_lowercase();
            let error = relay.error.clone().unwrap_or_default();
            vec![relay.name.clone(), state, relay.backlog.to_string(), relay.set_aside.to_string(), error]
        });
        terminal::print(terminal::table(&["RELAY", "STATE", "BACKLOG", "SET ASIDE", "ERROR"], rows));
        for relay in relays.items.iter().filter(|relay| relay.set_aside > 0) {
            for aside in &relay.latest_set_aside {
                let (seq, run, error) = (aside.seq, &aside.run, &aside.error);
                terminal::print(format_args!("{} set entry {seq} of {run} aside: {error}", relay.name));
            }
            let command = settings.command("relays redeliver", &[], &[&relay.name]);
            terminal::note(format_args!("To deliver those entries again, run: {command}"));
        }
    }
    Ok(())
}
