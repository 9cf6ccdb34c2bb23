//! `stepwell relays`, which lists relays, deletes one, and has one deliver again.

use http::Method;

use super::client::{self, Client, escape};
use super::settings::Settings;
use super::terminal;
use crate::engine::types::{List, Redelivery, RelayHealth};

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
            Some(RelayCommand::Delete { name }) => client::delete(settings, &path(&name), &name).await,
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
    let relays: List<RelayHealth> = client::list(settings, "/v1/relays?", usize::MAX).await?;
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
