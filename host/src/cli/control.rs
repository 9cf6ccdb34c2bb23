//! `stepwell resume` and `fork`.

use super::client::{Client, escape};
use super::settings::Settings;
use super::{describe, terminal};
use crate::api::Recorded;
use crate::engine::types::{self, Run};

#[derive(clap::Args)]
pub struct Resume {
    /// The run's id
    run: String,
    /// Why, for the journal
    #[arg(long)]
    reason: Option<String>,
}

#[derive(clap::Args)]
pub struct Fork {
    /// The source's id
    run: String,
    /// The last entry to keep, as `show` numbers them [default: all]
    #[arg(long, value_name = "SEQ")]
    from: Option<u64>,
    /// The version that the fork runs on [default: the source's]
    #[arg(long, value_name = "N")]
    version: Option<u32>,
    /// The fork's id
    #[arg(long, allow_hyphen_values = true)]
    id: Option<String>,
}

impl Resume {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        let (mut client, path) = (Client::connect(settings, None).await?, format!("/v1/runs/{}", escape(&self.run)));
        let (_, recorded): (_, Recorded) =
            client.post(&format!("{path}/resume"), &types::Resume { reason: self.reason }).await?;
        if settings.json {
            terminal::print_json(&recorded)
        } else {
            terminal::print(format_args!("Resumed {}.", self.run))
        }
        if client.own_host().is_some() {
            terminal::note(describe::no_host(settings, &client.get::<Run>(&path).await?));
        }
        client.close().await;
        Ok(())
    }
}

impl Fork {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        let (mut client, path) = (Client::connect(settings, None).await?, format!("/v1/runs/{}", escape(&self.run)));
        let from = self.from.unwrap_or(client.get::<Run>(&path).await?.entries);
        // The id is chosen here, so that a request which is sent twice makes one fork.
        let id = self.id.unwrap_or_else(|| uuid::Uuid::now_v7().to_string());
        let fork = types::Fork { from, version: self.version, id: Some(id) };
        let (_, run): (_, Run) = client.post(&format!("{path}/fork"), &fork).await?;
        if settings.json {
            terminal::print_json(&run)
        } else {
            terminal::print(&run.id)
        }
        client.own_host().inspect(|_| terminal::note(describe::no_host(settings, &run)));
        client.close().await;
        Ok(())
    }
}
