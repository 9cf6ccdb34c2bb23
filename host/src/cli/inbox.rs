//! `stepwell inbox`, which lists the open waits that have a prompt, and answers them.

use super::client::{self, Client, escape, query};
use super::describe::yes_and_no;
use super::settings::Settings;
use super::terminal::{self, brief};
use super::{input, send};
use crate::api::Problem;
use crate::engine::types::{List, NewEvent, Question};
use crate::model::error::{Code, Error};

#[derive(clap::Args)]
pub struct Inbox {
    #[command(subcommand)]
    subcommand: Option<InboxCommand>,
    /// Only waits for this type of event
    #[arg(long = "type", value_name = "TYPE")]
    event_type: Option<String>,
    /// Only waits of this handler's runs
    #[arg(long, value_name = "NAME")]
    handler: Option<String>,
    /// The most waits to list
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
}

#[derive(clap::Subcommand)]
enum InboxCommand {
    /// Answer one wait; fails if that is over or already answered
    #[command(after_help = "Example: stepwell inbox answer order-1 2 true")]
    Answer {
        /// The run's id
        run: String,
        /// The wait's number, as the list gives it
        wait: u64,
        /// The event's payload; - is standard input
        #[arg(value_name = "JSON|@FILE|-", allow_negative_numbers = true)]
        payload: String,
    },
}

impl Inbox {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        if let Some(InboxCommand::Answer { run, wait, payload }) = self.subcommand {
            return answer(settings, &run, wait, &payload).await;
        }
        let query = query([("type", self.event_type), ("handler", self.handler)]);
        let inbox: List<Question> = client::list(settings, &format!("/v1/inbox?{query}"), self.limit as usize).await?;
        match inbox.items.first() {
            _ if settings.json => terminal::print_json(&inbox),
            None => terminal::note("No run is asking anything."),
            Some(first) => {
                let rows = inbox.items.iter().map(|asked| {
                    let deadline = asked.deadline.map(|deadline| deadline.to_string()).unwrap_or_default();
                    let prompt = brief(&asked.prompt.words());
                    vec![asked.run.clone(), asked.wait.to_string(), asked.event_type.clone(), deadline, prompt]
                });
                terminal::print(terminal::table(&["RUN", "WAIT", "TYPE", "UNTIL", "PROMPT"], rows));
                if inbox.next.is_some() {
                    terminal::note("There are more. Raise --limit to list them.");
                }
                let [yes, no] = yes_and_no(&first.prompt).map(|payload| {
                    settings.command("inbox answer", &[], &[&first.run, &first.wait.to_string(), payload])
                });
                terminal::note(format_args!(
                    "\nAnswer the first with one of these, or give other JSON:\n  {yes}\n  {no}"
                ));
            }
        }
        Ok(())
    }
}

async fn answer(settings: &Settings, id: &str, wait: u64, payload: &str) -> anyhow::Result<()> {
    let payload = input::json("the payload", payload)?;
    let mut client = Client::connect(settings, None).await?;
    let asked: List<Question> = client.list(&format!("/v1/inbox?run={}&", escape(id)), usize::MAX).await?;
    let question = asked.items.into_iter().find(|question| question.wait == wait).ok_or_else(|| {
        let message =
            format!("wait {wait} of {id:?} is not open, or is already answered; `stepwell inbox` lists the open ones");
        Problem::from(Error::new(Code::WaitClosed, message))
    })?;
    send::send(settings, client, id, NewEvent { wait: Some(wait), ..NewEvent::new(question.event_type, payload) }).await
}
