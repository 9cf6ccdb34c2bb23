//! `stepwell send`.

use super::client::{Client, escape};
use super::settings::Settings;
use super::{describe, input, terminal};
use crate::engine::types::{NewEvent, Receipt, Run};

#[derive(clap::Args)]
pub struct Send {
    /// The run's id
    run: String,
    /// The event's type, which must match the handler's exactly
    #[arg(value_name = "TYPE")]
    event_type: String,
    /// The event's payload; - is standard input
    #[arg(value_name = "JSON|@FILE|-", default_value = "null", allow_negative_numbers = true)]
    payload: String,
    /// An idempotency key: sending it again adds nothing
    #[arg(long)]
    key: Option<String>,
    /// Answer only the wait with this operation number, and fail if that is over
    #[arg(long, value_name = "N")]
    wait: Option<u64>,
}

impl Send {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        let payload = input::json("the payload", &self.payload)?;
        let event = NewEvent { event_type: self.event_type, payload, idempotency_key: self.key, wait: self.wait };
        send(settings, Client::connect(settings, None).await?, &self.run, event).await
    }
}

pub async fn send(settings: &Settings, mut client: Client<'_>, id: &str, event: NewEvent) -> anyhow::Result<()> {
    let path = format!("/v1/runs/{}", escape(id));
    let (_, receipt): (_, Receipt) = client.post(&format!("{path}/events"), &event).await?;
    match receipt.accepted {
        _ if settings.json => terminal::print_json(&receipt),
        true => terminal::print(format_args!("Sent event {}.", receipt.id)),
        false => terminal::print(format_args!("Event {} has this key already, so nothing was added.", receipt.id)),
    }
    if client.own_host().is_some() && receipt.accepted {
        terminal::note(describe::no_host(settings, &client.get::<Run>(&path).await?));
    }
    client.close().await;
    Ok(())
}
