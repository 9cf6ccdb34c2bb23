//! `stepwell send`, which sends an event to a run.

use super::client::{Client, escape};
use super::settings::Settings;
use super::{describe, input, terminal};
use crate::engine::types::{NewEvent, NewRun, Receipt, Run};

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
    #[arg(long, value_name = "N", conflicts_with = "start")]
    wait: Option<u64>,
    #[command(flatten)]
    start: Start,
}

/// The flags with which `send` and `ask` start their run.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Start {
    /// If there is no such run, start one of this handler, with the event in its mailbox
    #[arg(long, value_name = "HANDLER")]
    start: Option<String>,
    /// That run's input [default: null]
    #[arg(long, value_name = "JSON|@FILE|-", requires = "start", allow_hyphen_values = true)]
    input: Option<String>,
}

impl Start {
    pub fn read(&self) -> anyhow::Result<Option<Box<NewRun>>> {
        let input = self.input.as_ref().map(|argument| input::json("the input", argument)).transpose()?;
        Ok(self.start.as_ref().map(|handler| NewRun::new(handler, input.unwrap_or_default()).into()))
    }
}

impl Send {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        let payload = input::json("the payload", &self.payload)?;
        let start = self.start.read()?;
        let event = NewEvent {
            event_type: self.event_type,
            payload,
            idempotency_key: self.key,
            wait: self.wait,
            start,
            expect: None,
        };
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
    if client.is_alone() && receipt.accepted {
        terminal::note(describe::no_host(settings, &client.get::<Run>(&path).await?));
    }
    client.close().await;
    Ok(())
}
