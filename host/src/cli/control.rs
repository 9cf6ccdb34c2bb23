//! `stepwell pause`, `resume`, `cancel`, `delete` and `fork`: the commands that act on existing runs.

use std::process::ExitCode;

use super::client::{self, Client, escape};
use super::select::RunSelection;
use super::settings::Settings;
use super::{describe, input, terminal};
use crate::api::Problem;
use crate::engine::types::{self, Recorded, Run};
use crate::model::error::Code;
use crate::model::facts::overspent;
use crate::model::rows::Status;

#[derive(clap::Args)]
pub struct Resume {
    /// Why, for the journal
    #[arg(long)]
    reason: Option<String>,
    /// Replace a metric of the run's budget; may be repeated
    #[arg(long, value_name = "METRIC=NUMBER", value_parser = input::amount)]
    budget: Vec<(String, f64)>,
    #[command(flatten)]
    target: RunSelection,
}

#[derive(clap::Args)]
pub struct Pause {
    /// Why, for the journal
    #[arg(long)]
    reason: Option<String>,
    #[command(flatten)]
    target: RunSelection,
}

#[derive(clap::Args)]
pub struct Cancel {
    /// Why, for the journal and the handler
    #[arg(long)]
    reason: Option<String>,
    /// End it at once, with no clean-up
    #[arg(long)]
    force: bool,
    /// How long clean-up may take [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = input::millis, conflicts_with = "force")]
    grace: Option<u64>,
    #[command(flatten)]
    target: RunSelection,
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

impl Pause {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<ExitCode> {
        let pause = types::Pause { reason: self.reason, expect: None };
        apply_verb(settings, self.target, "pause", &pause, |run| match run.status {
            Status::Paused => format!("Paused {}.", run.id),
            _ => format!("{} pauses when its open steps have ended.", run.id),
        })
        .await
    }
}

impl Resume {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<ExitCode> {
        let resume = types::Resume { reason: self.reason, budget: self.budget.into_iter().collect(), expect: None };
        apply_verb(settings, self.target, "resume", &resume, |run| match overspent(&run.usage, &run.budget) {
            Some(over) if !run.status.has_ended() => {
                format!("Resumed {}, but {over}. Raise that with --budget.", run.id)
            }
            _ => format!("Resumed {}.", run.id),
        })
        .await
    }
}

impl Cancel {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<ExitCode> {
        let cancel = types::Cancel { reason: self.reason, force: self.force, grace_ms: self.grace, expect: None };
        apply_verb(settings, self.target, "cancel", &cancel, |run| match run.status {
            Status::Cancelled => format!("Cancelled {}.", run.id),
            _ => format!("{} is cancelled once it has cleaned up.", run.id),
        })
        .await
    }
}

/// Applies a verb to the selected runs. For a single run, `outcome` words the message that is printed.
async fn apply_verb(
    settings: &Settings,
    target: RunSelection,
    verb: &str,
    body: &impl serde::Serialize,
    outcome: fn(&Run) -> String,
) -> anyhow::Result<ExitCode> {
    let Some(id) = &target.run else {
        return target.apply(settings, verb, Some(serde_json::to_vec(body)?.into())).await;
    };
    let mut client = Client::connect(settings, None).await?;
    let path = format!("/v1/runs/{}", escape(id));
    let (_, answer): (_, Recorded) = client.post(&format!("{path}/{verb}"), body).await?;
    let run: Run = client.get(&path).await?;
    match answer.recorded {
        _ if settings.json => terminal::print_json(&answer),
        true => terminal::print(outcome(&run)),
        false => terminal::print(format_args!("That changes nothing for {id}, which is {}.", run.status.as_str())),
    }
    if client.is_alone() && run.status == Status::Pending {
        terminal::note(describe::no_host(settings, &run));
    }
    client.close().await;
    Ok(ExitCode::SUCCESS)
}

pub async fn delete(settings: &Settings, target: RunSelection) -> anyhow::Result<ExitCode> {
    let Some(id) = &target.run else { return target.apply(settings, "delete", None).await };
    client::delete(settings, &format!("/v1/runs/{}", escape(id)), id).await.map(|()| ExitCode::SUCCESS)
}

impl Fork {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        let mut client = Client::connect(settings, None).await?;
        let path = format!("/v1/runs/{}", escape(&self.run));
        let from = self.from.unwrap_or(client.get::<Run>(&path).await?.last_seq);
        // The id is chosen here, so that a request which is sent twice makes one fork.
        let id = self.id.clone().unwrap_or_else(|| uuid::Uuid::now_v7().to_string());
        let fork = types::Fork { version: self.version, id: Some(id.clone()), ..types::Fork::new(from) };
        let is_repeat = |problem: &Problem| self.id.is_none() && problem.code == Code::RunConflict.as_str();
        let run: Run = match client.post(&format!("{path}/fork"), &fork).await {
            Err(error) if error.downcast_ref().is_some_and(is_repeat) => {
                client.get(&format!("/v1/runs/{}", escape(&id))).await?
            }
            made => made?.1,
        };
        if settings.json {
            terminal::print_json(&run)
        } else {
            terminal::print(&run.id)
        }
        if client.is_alone() {
            terminal::note(describe::no_host(settings, &run));
        }
        client.close().await;
        Ok(())
    }
}
