//! `stepwell retry`, which continues one failed run, or all that pass some filters.

use std::collections::HashSet;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use tokio::time::MissedTickBehavior;

use super::client::{Client, escape};
use super::select::{Filters, Refusal};
use super::settings::Settings;
use super::terminal::{self, count};
use super::{describe, input};
use crate::api::Problem;
use crate::engine::types::{Retry, Run};
use crate::model::error::{Code, Error};
use crate::model::rows::Status;
use crate::model::throttle::Rate;

#[derive(clap::Args)]
pub struct RetryArgs {
    /// The failed run's id
    run: Option<String>,
    /// The version to go on with; `current` also applies to children [default: the failed run's]
    #[arg(long, value_name = "N|current", value_parser = target)]
    to: Option<Target>,
    /// Let a step or a call with `attempts: 1` run again
    #[arg(long)]
    allow_repeat: bool,
    /// Also retry by itself a child that the filters pick, and that its parent does not take along
    #[arg(long, conflicts_with = "run")]
    children: bool,
    /// How fast to start the new runs, such as 10/s
    #[arg(long, value_name = "N/TIME", value_parser = input::rate)]
    rate: Option<Rate>,
    /// Say which runs would be retried and which refused, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten, next_help_heading = "In place of a run, all failed ones that pass these filters")]
    filters: Filters,
}

#[derive(Clone, Copy)]
enum Target {
    Number(u32),
    Current,
}

fn target(argument: &str) -> Result<Target, &'static str> {
    match argument {
        "current" => Ok(Target::Current),
        number => number.parse().map(Target::Number).map_err(|_| "give a version's number, or `current`"),
    }
}

/// What is kept of a listed run, whose payloads may be large.
#[derive(Deserialize)]
struct Selected {
    id: String,
    handler: String,
    parent: Option<String>,
}

#[derive(Default, Serialize)]
struct Report {
    dry_run: bool,
    retried: Vec<Retried>,
    refused: Vec<Refusal>,
}

#[derive(Serialize)]
struct Retried {
    run: String,
    /// `None` in a dry run.
    retried_as: Option<String>,
}

struct Retrier<'a> {
    client: Client<'a>,
    request: Retry,
    takes_children: bool,
    dry_run: bool,
}

impl RetryArgs {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<ExitCode> {
        let Self { run, to, allow_repeat, children, rate, dry_run, mut filters } = self;
        ensure!(
            run.is_some() || !filters.clone().query()?.is_empty(),
            "give a run's id or some filters; `--status failed` picks every failed run"
        );
        if run.is_some() {
            ensure!(filters.version.is_none(), "--version is a filter, which picks runs; to move the run, give --to N");
        } else {
            ensure!(
                filters.status.get_or_insert("failed".into()) == "failed",
                "only failed runs can be retried; leave out --status"
            );
            ensure!(
                !filters.retried,
                "a run is retried only once; leave out --retried, and its retry is picked if that has failed"
            );
            filters.not_retried = true;
        }
        let filters = filters.query()?;
        ensure!(run.is_none() || filters.is_empty(), "give either a run or filters");
        let client = Client::connect(settings, None).await?;
        let request = Retry {
            version: if let Some(Target::Number(number)) = to { Some(number) } else { None },
            latest_version: matches!(to, Some(Target::Current)),
            allow_repeat,
            expect: None,
        };
        let mut retrier = Retrier { client, request, takes_children: children, dry_run };
        let exit = match run {
            Some(id) => retrier.retry_one(settings, &id).await?,
            None => retrier.retry_all(settings, &filters, rate.filter(|_| !dry_run)).await?,
        };
        retrier.client.close().await;
        Ok(exit)
    }
}

impl Retrier<'_> {
    /// Returns `None` in a dry run.
    async fn retry(&mut self, id: &str) -> anyhow::Result<Option<Run>> {
        let path = format!("/v1/runs/{}/retry?dry_run={}", escape(id), self.dry_run);
        Ok(self.client.post(&path, &self.request).await?.1)
    }

    /// Retries no child by itself unasked: its parent may have dealt with the failure, as with a refund.
    /// `accepted` has the selected runs that this command has retried, or would retry.
    async fn retry_selected(&mut self, run: &Selected, accepted: &HashSet<String>) -> anyhow::Result<Option<String>> {
        let Some(parent) = run.parent.as_ref().filter(|_| !self.takes_children) else {
            return Ok(self.retry(&run.id).await?.map(|new| new.id));
        };
        let Run { retried_as, .. } = self.client.get(&format!("/v1/runs/{}", escape(&run.id))).await?;
        if retried_as.is_none() && !(self.dry_run && accepted.contains(parent)) {
            let message = format!(
                "it is a child of {parent:?}, and was not retried with that run; to retry it by itself, add --children"
            );
            let refusal = Problem::from(Error::new(Code::InvalidOption, message));
            return Err(Problem { code: "command-failed".into(), ..refusal }.into());
        }
        Ok(retried_as)
    }

    async fn retry_one(&mut self, settings: &Settings, id: &str) -> anyhow::Result<ExitCode> {
        let failed: Run = self.client.get(&format!("/v1/runs/{}", escape(id))).await?;
        let new = self.retry(id).await?;
        match &new {
            Some(new) if settings.json => terminal::print_json(new),
            Some(new) => terminal::print(&new.id),
            None if settings.json => terminal::print_json(&failed),
            None if failed.retried_as.is_none() => terminal::print(format_args!("{id} can be retried.")),
            None => {}
        }
        if let Some(earlier) = &failed.retried_as {
            let has_failed = new.as_ref().is_some_and(|new| new.status == Status::Failed);
            let advice = if has_failed { " That run has failed too, so retry it instead." } else { "" };
            terminal::note(format_args!("{id} was retried before, as {earlier}.{advice}"));
        }
        if let Some(new) = new.filter(|new| self.client.is_alone() && !new.status.is_ended_or_blocked()) {
            terminal::note(describe::no_host(settings, &new));
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Lists the runs before it retries any, so that a retry which fails at once is not picked again. They come oldest
    /// first, so that a parent is retried before its children, and takes them along.
    async fn select(&mut self, filters: &str) -> anyhow::Result<Vec<Selected>> {
        let mut selected = self.client.list(&format!("/v1/runs?{filters}"), usize::MAX).await?.items;
        selected.reverse();
        Ok(selected)
    }

    async fn retry_all(&mut self, settings: &Settings, filters: &str, rate: Option<Rate>) -> anyhow::Result<ExitCode> {
        let selected = self.select(filters).await?;
        let asked = selected.iter().filter(|run| run.parent.is_none() || self.takes_children);
        let is_of_one_handler = HashSet::<_>::from_iter(asked.map(|run| &run.handler)).len() <= 1;
        ensure!(
            is_of_one_handler || self.request.version.is_none(),
            "these runs are of several handlers, each with its own versions; add --handler, or give `--to current`"
        );
        let mut ticks = rate.map(|rate| tokio::time::interval(Duration::from_micros(rate.interval_us())));
        ticks.iter_mut().for_each(|ticks| ticks.set_missed_tick_behavior(MissedTickBehavior::Delay));
        let mut report = Report { dry_run: self.dry_run, ..Report::default() };
        let mut accepted = HashSet::new();
        let mut has_turn = false;
        for run in selected {
            let may_start = run.parent.is_none() || self.takes_children;
            if let Some(ticks) = ticks.as_mut().filter(|_| may_start && !has_turn) {
                ticks.tick().await;
            }
            let answer = match self.retry_selected(&run, &accepted).await.map_err(anyhow::Error::downcast::<Problem>) {
                Ok(retried_as) => Ok(Retried { run: run.id.clone(), retried_as }),
                Err(Ok(Problem { code, detail, .. })) => Err(Refusal { run: run.id.clone(), code, detail }),
                Err(Err(error)) => {
                    let done = count(report.retried.len() as u64, "run");
                    return Err(error).context(format!("stopped after {done}; repeat the command to go on"));
                }
            };
            // A refusal starts nothing, so it passes its turn on.
            has_turn = if may_start { answer.is_err() } else { has_turn };
            accepted.extend(answer.is_ok().then_some(run.id));
            report.add(settings, answer);
        }
        report.sum_up(settings, self.client.is_alone());
        Ok(if report.refused.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

impl Report {
    /// Prints each answer as it comes, so that an interrupted command has said what it did.
    fn add(&mut self, settings: &Settings, answer: Result<Retried, Refusal>) {
        match &answer {
            _ if settings.json => {}
            Ok(Retried { run, retried_as: Some(new) }) => terminal::print(format_args!("{run}  {new}")),
            Ok(Retried { run, retried_as: None }) => terminal::print(run),
            Err(refusal) => terminal::note(refusal),
        }
        match answer {
            Ok(retried) => self.retried.push(retried),
            Err(refusal) => self.refused.push(refusal),
        }
    }

    fn sum_up(&self, settings: &Settings, has_no_host: bool) {
        let (runs, refused) = (count(self.retried.len() as u64, "run"), self.refused.len());
        if settings.json {
            terminal::print_json(self);
        } else if self.dry_run {
            terminal::note(format_args!("Without --dry-run, this would retry {runs}, and be refused for {refused}."));
        } else {
            terminal::note(format_args!("Retried {runs}, and was refused for {refused}."));
        }
        if has_no_host && !self.dry_run && !self.retried.is_empty() {
            terminal::note("No host is running, so the new runs go on at the next `stepwell serve`.");
        }
    }
}
