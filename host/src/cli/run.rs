//! `stepwell run`, which starts a run and follows it. Given a project or a component, it deploys that first.

use std::path::Path;
use std::process::ExitCode;

use anyhow::ensure;

use super::client::{Client, escape};
use super::deploy::{self, Deployable, VersionFlags};
use super::describe;
use super::server::Interrupts;
use super::settings::{Hosting, Settings};
use super::{input, local_time, redeploy, terminal, watch};
use crate::api::Problem;
use crate::engine::types::{NewRun, OnBusy, Run};
use crate::model::json::Json;
use crate::model::limits::check_name;
use crate::model::rows::Status;

#[derive(clap::Args)]
pub struct RunArgs {
    /// A deployed handler, or a project or component to deploy first
    #[arg(value_name = "HANDLER|DIR|FILE.wasm")]
    target: String,
    /// The run's input; - is standard input [default: null]
    #[arg(long, value_name = "JSON|@FILE|-", allow_hyphen_values = true)]
    input: Option<String>,
    /// The run's id. If that run exists, it is followed, not started again
    #[arg(long, allow_hyphen_values = true)]
    id: Option<String>,
    /// A label to find the run by; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = input::pair)]
    label: Vec<(String, String)>,
    /// Pause the run once it has used more of a metric; may be repeated
    #[arg(long, value_name = "METRIC=NUMBER", value_parser = input::amount)]
    budget: Vec<(String, f64)>,
    /// Queue behind the other open runs that have this key
    #[arg(long, value_name = "KEY")]
    concurrency_key: Option<String>,
    /// How many open runs may hold the key [default: 1]
    #[arg(long, value_name = "N", requires = "concurrency_key")]
    concurrency_limit: Option<u32>,
    /// What to do if the key is full [default: queue]
    #[arg(long, value_name = "queue|reject", requires = "concurrency_key", value_parser = input::word::<OnBusy>)]
    on_busy: Option<OnBusy>,
    /// From -1000 to 1000; a run with a higher one goes first wherever it queues
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    priority: i32,
    /// Start it later: 2h, 'tomorrow 09:00', 2026-03-14 or RFC 3339
    #[arg(long, value_name = "TIME")]
    start_at: Option<String>,
    /// Print the run's id, and do not follow it
    #[arg(long)]
    detach: bool,
    #[command(flatten, next_help_heading = "When deploying")]
    flags: VersionFlags,
    #[command(flatten, next_help_heading = "When no other host holds the data folder")]
    hosting: Hosting,
}

impl RunArgs {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<ExitCode> {
        let input = self.input.map(|argument| input::json("the input", &argument)).transpose()?;
        if let Some(id) = &self.id {
            check_name("the run's id", id).map_err(Problem::from)?;
        }
        let start_at = self.start_at.map(|text| local_time::future("--start-at", &text)).transpose()?;
        let mut deployable = None;
        if Deployable::is_source(&self.target) {
            deployable = Some(Deployable::read(Path::new(&self.target), self.flags).await?);
        } else {
            ensure!(
                self.flags == VersionFlags::default(),
                "a version's settings need a project or a component; use `stepwell deploy`"
            );
        }
        let mut client = Client::connect(settings, (!self.detach).then_some(&self.hosting)).await?;
        let mut interrupts = Interrupts::catch()?;
        // The id is chosen here, so that a request which is sent twice starts one run.
        let id = self.id.unwrap_or_else(|| uuid::Uuid::now_v7().to_string());
        let mut started = None;
        let work = async {
            let mut handler = self.target;
            if let Some(deployable) = deployable {
                // On a developer's own host, the top-level settings are the usual choice.
                if settings.url.is_some() {
                    deployable.note_unused_environments();
                }
                let has_manifest = deployable.has_manifest;
                let deployed = deployable.deploy(&mut client).await?;
                if deployed.is_new {
                    terminal::note(deploy::summary(&deployed));
                }
                redeploy::warn_of_dropped_settings(&mut client, &deployed, has_manifest).await;
                handler = deployed.value.handler;
            }
            let mut new = NewRun {
                handler,
                id: Some(id.clone()),
                labels: self.label.into_iter().collect(),
                budget: self.budget.into_iter().collect(),
                concurrency_key: self.concurrency_key,
                concurrency_limit: self.concurrency_limit,
                on_busy: self.on_busy,
                priority: self.priority,
                start_at,
                ..NewRun::default()
            };
            // If no input is given and a run has this id, reuse that run's input, so that the request finds the run.
            new.input = match input {
                Some(input) => input,
                None => match client.get::<Run>(&format!("/v1/runs/{}", escape(&id))).await {
                    Err(error) if error.downcast_ref().is_some_and(|problem: &Problem| problem.status == 404) => {
                        Json::default()
                    }
                    known => known?.input,
                },
            };
            let run = started.insert(client.post::<Run>("/v1/runs", &new).await?.1);
            if let Some(start) = describe::later_start(run).filter(|_| !settings.json) {
                terminal::note(start);
            }
            if self.detach { Ok(run.clone()) } else { watch::follow(&mut client, settings, run, false).await }
        };
        let ended = tokio::select! {
            ended = work => Some(ended),
            () = interrupts.next() => None,
        };
        let is_hosted_here = client.is_alone();
        let exit = match ended {
            Some(Ok(run)) if self.detach => {
                if settings.json {
                    terminal::print_json(&run)
                } else {
                    terminal::print(&run.id)
                }
                if is_hosted_here && !run.status.is_ended_or_blocked() {
                    terminal::note(describe::no_host(settings, &run));
                }
                Ok(ExitCode::SUCCESS)
            }
            Some(ended) => {
                if let (Err(_), Some(run)) = (&ended, &started) {
                    terminal::note(format_args!(
                        "The run is on disk. Pick it up with:\n  {}",
                        describe::pick_up(settings, run)
                    ));
                }
                ended.map(|run| report(settings, &run))
            }
            None => {
                if let Some(run) = &started {
                    terminal::note(format_args!(
                        "\nThe run is intact. Pick it up with:\n  {}",
                        describe::pick_up(settings, run)
                    ));
                }
                Ok(ExitCode::from(130))
            }
        };
        if let Some(host) = client.own_host() {
            interrupts.stop(host).await;
        }
        client.close().await;
        exit
    }
}

pub fn report(settings: &Settings, run: &Run) -> ExitCode {
    if settings.json {
        terminal::print_json(run);
    } else if run.status == Status::Completed {
        terminal::print_json(&run.output);
    }
    if let Some(error) = &run.error {
        terminal::note(describe::failure(settings, run, error));
    }
    if run.status == Status::Completed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
