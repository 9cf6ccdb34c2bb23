//! Picks runs by filters, and does one thing to each.

use std::process::ExitCode;

use bytes::Bytes;
use http::Method;
use serde::Serialize;

use super::client::{Client, escape, query};
use super::settings::Settings;
use super::terminal::{self, count};
use crate::api::Problem;
use crate::engine::types::{List, Recorded, Run};

#[derive(clap::Args)]
#[group(id = "filters")]
pub struct Filters {
    /// Only runs in this state
    #[arg(long, value_parser = ["pending", "running", "waiting", "paused", "blocked", "completed", "failed", "cancelled"])]
    status: Option<String>,
    /// Only runs of this handler
    #[arg(long, value_name = "NAME")]
    handler: Option<String>,
    /// Only runs on this version
    #[arg(long, value_name = "N")]
    version: Option<u32>,
    /// Only runs with this label
    #[arg(long, value_name = "NAME=VALUE")]
    label: Option<String>,
    /// Only runs that failed, or are blocked, with this code
    #[arg(long, value_name = "CODE")]
    error_code: Option<String>,
    /// Only the children of this run
    #[arg(long, value_name = "RUN")]
    parent: Option<String>,
}

impl Filters {
    pub fn query(self) -> String {
        query([
            ("status", self.status),
            ("handler", self.handler),
            ("version", self.version.map(|version| version.to_string())),
            ("label", self.label),
            ("error_code", self.error_code),
            ("parent", self.parent),
        ])
    }
}

/// One run, or all that pass some filters.
#[derive(clap::Args)]
pub struct Target {
    /// The run's id
    #[arg(required_unless_present_any = ["filters", "dry_run"], conflicts_with_all = ["filters", "dry_run"])]
    pub run: Option<String>,
    /// With filters in place of a run: list the runs that they pick, and change nothing
    #[arg(long, requires = "filters")]
    dry_run: bool,
    #[command(flatten, next_help_heading = "In place of a run, all that pass these filters")]
    filters: Filters,
}

#[derive(Default, Serialize)]
struct Tally {
    dry_run: bool,
    /// In a dry run, all that the filters pick.
    changed: Vec<String>,
    unchanged: Vec<String>,
    refused: Vec<Refusal>,
}

#[derive(Serialize)]
struct Refusal {
    run: String,
    code: String,
    detail: String,
}

impl Target {
    /// Posts the verb to each run, or without a body deletes it. One refusal does not stop the rest.
    pub async fn apply(self, settings: &Settings, verb: &str, body: Option<Bytes>) -> anyhow::Result<ExitCode> {
        let (mut client, filters) = (Client::connect(settings, None).await?, self.filters.query());
        let (mut tally, mut cursor) = (Tally { dry_run: self.dry_run, ..Tally::default() }, Some(String::new()));
        // The list goes from new to old, so runs that start meanwhile are left alone.
        while let Some(from) = cursor {
            let page: List<Run> = client.get(&format!("/v1/runs?{filters}limit=1000{from}")).await?;
            for Run { id, .. } in page.items {
                let path = format!("/v1/runs/{}", escape(&id));
                let answer = match &body {
                    _ if self.dry_run => Ok(None),
                    Some(body) => client
                        .call(Method::POST, &format!("{path}/{verb}"), body.clone())
                        .await
                        .map(|(_, answer)| answer),
                    None => client.call(Method::DELETE, &path, Bytes::new()).await.map(|(_, answer)| answer),
                };
                match answer.map_err(anyhow::Error::downcast::<Problem>) {
                    Ok(Some(Recorded { recorded: false })) => tally.unchanged.push(id),
                    Ok(_) => tally.changed.push(id),
                    Err(Ok(Problem { code, detail, .. })) => tally.refused.push(Refusal { run: id, code, detail }),
                    Err(Err(error)) => {
                        return Err(
                            error.context(format!("stopped after {}", count(tally.changed.len() as u64, "run")))
                        );
                    }
                }
            }
            cursor = page.next.map(|next| format!("&cursor={}", escape(&next)));
        }
        client.close().await;
        tally.print(settings, verb);
        Ok(if tally.refused.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

impl Tally {
    fn print(&self, settings: &Settings, verb: &str) {
        if settings.json {
            return terminal::print_json(self);
        }
        self.changed.iter().for_each(terminal::print);
        self.refused
            .iter()
            .for_each(|Refusal { run, code, detail }| terminal::note(format_args!("{run}: {detail} ({code})")));
        let (runs, unchanged, refused) =
            (count(self.changed.len() as u64, "run"), self.unchanged.len(), self.refused.len());
        terminal::note(match self.dry_run {
            true => format!("Without --dry-run, this would try to {verb} {runs}."),
            false => format!(
                "`{verb}` took effect on {runs}, changed nothing for {unchanged}, and was refused for {refused}."
            ),
        });
    }
}
