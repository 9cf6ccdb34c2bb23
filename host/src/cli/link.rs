//! `stepwell link`, which makes a URL at which a browser can read a run's chunks and status.

use super::client::{Client, escape};
use super::settings::Settings;
use super::{input, terminal};
use crate::engine::types::{Link, NewLink};

#[derive(clap::Args)]
pub struct LinkArgs {
    /// The run's id
    run: String,
    /// For how long the link works, up to a day [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = input::millis)]
    ttl: Option<u64>,
}

impl LinkArgs {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        let mut client = Client::connect(settings, None).await?;
        let path = format!("/v1/runs/{}/links", escape(&self.run));
        let (_, mut link): (_, Link) = client.post(&path, &NewLink { ttl_ms: self.ttl }).await?;
        // This command's own host listens nowhere, and any host of the same store can serve the link.
        if client.own_host().is_some()
            && let Some((_, token)) = link.url.rsplit_once('/')
        {
            link.url = format!("{}/links/{token}", settings.public_url());
        }
        if settings.json {
            terminal::print_json(&link);
        } else {
            terminal::print(&link.url);
            terminal::note(format_args!(
                "Whoever has it can read the run's chunks and status until {}.",
                link.expires_at
            ));
        }
        if client.is_alone() {
            terminal::note("No host is running, so the link works after the next `stepwell serve`.");
        }
        client.close().await;
        Ok(())
    }
}
