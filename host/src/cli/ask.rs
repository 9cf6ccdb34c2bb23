//! `stepwell ask`, which sends an event to a run and prints the handler's answer.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use http::StatusCode;
use serde::{Deserialize, Serialize};

use super::client::{Client, escape};
use super::input::{self, HumanDuration};
use super::send::Start;
use super::server::Interrupts;
use super::settings::{Hosting, Settings};
use super::{describe, terminal};
use crate::api::Problem;
use crate::engine::types::{NewAsk, Run};
use crate::model::json::Json;
use crate::model::rows::{Status, WaitKind};

/// 1 is any other failure, and 2 a mistake in the arguments.
const REFUSED: u8 = 3;
const TIME_UP: u8 = 4;
/// A proxy may close a connection that is silent for much longer.
const LONGEST_REQUEST: Duration = Duration::from_secs(20);
/// A host that is stopping ends each wait at once, and another may take its place.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Ask {
    /// The run's id
    run: String,
    /// The ask's type, which must match the handler's exactly
    #[arg(value_name = "TYPE")]
    event_type: String,
    /// The ask's payload; - is standard input
    #[arg(value_name = "JSON|@FILE|-", default_value = "null", allow_negative_numbers = true)]
    payload: String,
    /// An idempotency key: asking with it again gives the first answer [default: a new one]
    #[arg(long, allow_hyphen_values = true)]
    key: Option<String>,
    /// How long to wait for the answer
    #[arg(long, value_name = "TIME", default_value = "30s")]
    timeout: HumanDuration,
    #[command(flatten)]
    start: Start,
    #[command(flatten, next_help_heading = "When no other host holds the data folder")]
    hosting: Hosting,
}

/// The body of a 200, or of a 202, which has no reply.
#[derive(Serialize, Deserialize)]
struct Asked {
    id: String,
    #[serde(default)]
    reply: Json,
}

impl Ask {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<ExitCode> {
        let payload = input::json("the payload", &self.payload)?;
        // The key is chosen here, so that a request which is sent twice asks once.
        let key = self.key.clone().unwrap_or_else(|| uuid::Uuid::now_v7().to_string());
        let start = self.start.read()?;
        let ask = NewAsk { idempotency_key: Some(key.clone()), start, ..NewAsk::new(&self.event_type, payload) };
        let mut client = Client::connect(settings, Some(&self.hosting)).await?;
        let mut interrupts = Interrupts::catch()?;
        let again = settings.command("ask", &["--key", &key], &[&self.run, &self.event_type, &self.payload]);
        let outcome = tokio::select! {
            outcome = self.wait_for_answer(&mut client, &ask) => Some(outcome),
            () = interrupts.next() => None,
        };
        let exit = match outcome {
            Some(Ok((StatusCode::ACCEPTED, Asked { id, .. }))) => {
                if settings.json {
                    terminal::print_json(&serde_json::json!({ "id": id, "idempotency_key": key }));
                }
                let run = client.get::<Run>(&format!("/v1/runs/{}", escape(&self.run))).await;
                let cause = run.ok().and_then(|run| self.obstacle(settings, &run));
                let cause = cause.map(|cause| format!("{cause}\n\n")).unwrap_or_default();
                terminal::note(format_args!(
                    "{cause}There is no answer yet, and the ask stays open. To wait on:\n  {again}"
                ));
                Ok(ExitCode::from(TIME_UP))
            }
            Some(Ok((_, asked))) => {
                if settings.json {
                    terminal::print_json(&asked)
                } else {
                    terminal::print_json(&asked.reply)
                }
                Ok(ExitCode::SUCCESS)
            }
            Some(Err(error)) => match error.downcast_ref::<Problem>() {
                Some(refusal) if refusal.id.is_some() => Ok(report_refusal(settings, refusal)),
                Some(_) => Err(error),
                None => {
                    terminal::note(format_args!("The run may have the ask. To wait on:\n  {again}"));
                    Err(error)
                }
            },
            None => {
                terminal::note(format_args!("\nThe ask is not withdrawn. To wait on:\n  {again}"));
                Ok(ExitCode::from(130))
            }
        };
        if let Some(host) = client.own_host() {
            interrupts.stop(host).await;
        }
        client.close().await;
        exit
    }

    async fn wait_for_answer(&self, client: &mut Client<'_>, ask: &NewAsk) -> anyhow::Result<(StatusCode, Asked)> {
        let began = Instant::now();
        loop {
            let left = self.timeout.0.saturating_sub(began.elapsed());
            let wait_ms = left.min(LONGEST_REQUEST).as_micros().div_ceil(1000);
            let (status, asked) =
                client.post(&format!("/v1/runs/{}/ask?wait={wait_ms}ms", escape(&self.run)), ask).await?;
            if status != StatusCode::ACCEPTED || began.elapsed() >= self.timeout.0 {
                return Ok((status, asked));
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// Says why the run does not answer, if that is plain from its row.
    fn obstacle(&self, settings: &Settings, run: &Run) -> Option<String> {
        if let Some(error) = &run.error {
            return Some(describe::failure(settings, run, error));
        } else if run.status == Status::Paused {
            return Some(describe::paused(settings, run));
        }
        let listeners = run.waiting_on.iter().filter(|wait| wait.kind == WaitKind::Ask);
        let types = Vec::from_iter(listeners.filter_map(|wait| wait.event_type.as_ref()));
        (!types.contains(&&self.event_type)).then(|| {
            let ready = if types.is_empty() { String::new() } else { format!(" It is ready for {types:?}.") };
            format!("The run does not listen for asks of type {:?}, or is still answering one.{ready}", self.event_type)
        })
    }
}

fn report_refusal(settings: &Settings, refusal: &Problem) -> ExitCode {
    if settings.json {
        terminal::print_json(refusal);
    }
    let details = refusal.details.as_ref().map(|details| format!("\n{}", details.as_str())).unwrap_or_default();
    terminal::note(format_args!("The handler has refused ({}):\n{}{details}", refusal.code, refusal.detail));
    ExitCode::from(REFUSED)
}
