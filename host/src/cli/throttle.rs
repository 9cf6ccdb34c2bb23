//! `stepwell throttle`, which sets, lists and deletes throttles.

use http::Method;

use super::client::{self, Client, escape};
use super::input;
use super::settings::Settings;
use super::terminal::{self, count};
use crate::engine::types::{List, NewThrottle};
use crate::model::error::Code;
use crate::model::throttle::{Rate, Throttle};

#[derive(clap::Subcommand)]
pub enum ThrottleCommand {
    /// Add a throttle, or replace the limits of the one with that name
    #[command(after_help = "Example: stepwell throttle set stripe --rate 25/s --concurrency 10")]
    Set(Set),
    /// List the throttles, with the attempts that wait at each
    #[command(after_help = "Example: stepwell throttle list --json")]
    List,
    /// Delete a throttle, which blocks the runs that wait at it
    #[command(after_help = "Example: stepwell throttle delete stripe")]
    Delete { name: String },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("limits").required(true).multiple(true))]
pub struct Set {
    /// The name that steps and calls give as `throttle`
    name: String,
    /// How often an attempt may start, such as 10/s, 500/m or 1/30s
    #[arg(long, value_name = "N/TIME", value_parser = input::rate, group = "limits")]
    rate: Option<Rate>,
    /// How many attempts may be open at once
    #[arg(long, value_name = "N", group = "limits")]
    concurrency: Option<u32>,
}

impl ThrottleCommand {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        match self {
            Self::Set(set) => set.execute(settings).await,
            Self::List => list(settings).await,
            Self::Delete { name } => delete(settings, &name).await,
        }
    }
}

fn path(name: &str) -> String {
    format!("/v1/throttles/{}", escape(name))
}

impl Set {
    async fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        let limits = serde_json::to_vec(&NewThrottle { rate: self.rate, concurrency: self.concurrency, expect: None })?;
        let mut client = Client::connect(settings, None).await?;
        let (_, throttle): (_, Throttle) = client.call(Method::PUT, &path(&self.name), limits.into()).await?;
        client.close().await;
        if settings.json {
            terminal::print_json(&throttle);
        } else {
            let rate = throttle.rate.map_or("no limit on its rate".into(), |rate| format!("a rate of {rate}"));
            let places = throttle.concurrency.map(|places| format!("a concurrency of {places}"));
            let places = places.unwrap_or("no limit on its concurrency".into());
            terminal::print(format_args!("The throttle {} has {rate} and {places}.", throttle.name));
        }
        Ok(())
    }
}

async fn list(settings: &Settings) -> anyhow::Result<()> {
    let throttles: List<Throttle> = client::list(settings, "/v1/throttles?", usize::MAX).await?;
    if settings.json {
        terminal::print_json(&throttles);
    } else if throttles.items.is_empty() {
        terminal::note("No throttles. Add one with `stepwell throttle set`.");
    } else {
        let rows = throttles.items.into_iter().map(|throttle| {
            let Throttle { name, rate, concurrency, waiting, running, oldest_at, .. } = throttle;
            let waited = oldest_at.map(|since| {
                let seconds = (jiff::Timestamp::now().as_millisecond() as u64).saturating_sub(since.millis()) / 1000;
                humantime::format_duration(std::time::Duration::from_secs(seconds)).to_string()
            });
            vec![
                name,
                rate.map(|rate| rate.to_string()).unwrap_or_default(),
                concurrency.map(|places| places.to_string()).unwrap_or_default(),
                running.to_string(),
                waiting.to_string(),
                waited.unwrap_or_default(),
            ]
        });
        terminal::print(terminal::table(
            &["THROTTLE", "RATE", "CONCURRENCY", "RUNNING", "WAITING", "LONGEST WAIT"],
            rows,
        ));
    }
    Ok(())
}

async fn delete(settings: &Settings, name: &str) -> anyhow::Result<()> {
    let throttles: List<Throttle> = client::list(settings, "/v1/throttles?", usize::MAX).await?;
    client::delete(settings, &path(name), name).await?;
    if let Some(throttle) = throttles.items.iter().find(|throttle| throttle.name == name && throttle.waiting > 0) {
        let filters = ["--status", "blocked", "--error-code", Code::ThrottleNotFound.as_str()];
        terminal::note(format_args!(
            "It had {}, whose runs are now blocked. To let them go on, set it again, and then:\n  {}",
            count(throttle.waiting, "waiting attempt"),
            settings.command("resume", &filters, &[])
        ));
    }
    Ok(())
}
