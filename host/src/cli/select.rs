//! Selects runs by filters, and applies a verb to each or deletes each.

use std::process::ExitCode;

use bytes::Bytes;
use http::Method;
use serde::Serialize;

use super::client::{Client, PAGE_ITEMS, escape, query};
use super::local_time;
use super::settings::Settings;
use super::terminal::{self, count};
use crate::api::Problem;
use crate::engine::types::{List, Recorded, Run};
use crate::model::error::Code;

#[derive(Clone, clap::Args)]
#[group(id = "filters")]
pub struct Filters {
    /// Only runs in this state
    #[arg(long, value_parser = ["pending", "running", "waiting", "paused", "blocked", "completed", "failed", "cancelled"])]
    pub status: Option<String>,
    /// Only runs of this handler
    #[arg(long, value_name = "NAME")]
    handler: Option<String>,
    /// Only runs on this version
    #[arg(long, value_name = "N")]
    pub version: Option<u32>,
    /// Only runs with this label; repeat it for runs that have several
    #[arg(long, value_name = "NAME=VALUE")]
    label: Vec<String>,
    /// Only runs that failed, or are blocked, with this code
    #[arg(long, value_name = "CODE")]
    error_code: Option<String>,
    /// Only the children of this run
    #[arg(long, value_name = "RUN")]
    parent: Option<String>,
    /// Only runs created at this time or later: 2h, 3d, yesterday, 2026-03-14, '2026-03-14 09:30' or RFC 3339
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only runs created before this time; a day means its start
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Only runs that ended at this time or later
    #[arg(long, value_name = "TIME")]
    ended_since: Option<String>,
    /// Only runs that ended before this time
    #[arg(long, value_name = "TIME")]
    ended_until: Option<String>,
    /// Only runs whose id starts with this text
    #[arg(long, value_name = "TEXT")]
    id_prefix: Option<String>,
    /// Only runs that have been retried
    #[arg(long, conflicts_with = "not_retried")]
    pub retried: bool,
    /// Only runs that have not been retried
    #[arg(long)]
    pub not_retried: bool,
    /// Only runs that have not ended
    #[arg(long, conflicts_with = "ended")]
    open: bool,
    /// Only runs that have completed, failed or been cancelled
    #[arg(long)]
    ended: bool,
    /// Only runs with a task that waits for a worker on this queue
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// Only runs with an attempt that waits at this throttle
    #[arg(long, value_name = "NAME")]
    throttle: Option<String>,
}

impl Filters {
    /// Returns the query string. Its times are exact, so the host's zone and the time that paging takes do not matter.
    pub fn query(self) -> anyhow::Result<String> {
        let created = local_time::range(("--since", self.since.as_deref()), ("--until", self.until.as_deref()))?;
        let ended = local_time::range(
            ("--ended-since", self.ended_since.as_deref()),
            ("--ended-until", self.ended_until.as_deref()),
        )?;
        let labels: String = self.label.into_iter().map(|label| query([("label", Some(label))])).collect();
        let others = query([
            ("status", self.status),
            ("handler", self.handler),
            ("version", self.version.map(|version| version.to_string())),
            ("error_code", self.error_code),
            ("parent", self.parent),
            ("since", created.since.map(|time| time.to_string())),
            ("until", created.until.map(|time| time.to_string())),
            ("ended_since", ended.since.map(|time| time.to_string())),
            ("ended_until", ended.until.map(|time| time.to_string())),
            ("id_prefix", self.id_prefix),
            ("retried", (self.retried || self.not_retried).then(|| self.retried.to_string())),
            ("ended", (self.ended || self.open).then(|| self.ended.to_string())),
            ("queue", self.queue),
            ("throttle", self.throttle),
        ]);
        Ok(labels + &others)
    }
}

/// One run, or all that pass some filters.
#[derive(clap::Args)]
pub struct RunSelection {
    /// The run's id
    #[arg(required_unless_present_any = ["filters", "dry_run"], conflicts_with_all = ["filters", "dry_run"])]
    pub run: Option<String>,
    /// With filters in place of a run: list the runs that they pick, and change nothing
    #[arg(long, requires = "filters")]
    dry_run: bool,
    #[command(flatten, next_help_heading = "In place of a run, all that pass these filters")]
    filters: Filters,
}

/// What a command did to each of the selected runs.
#[derive(Default, Serialize)]
struct BulkReport {
    dry_run: bool,
    /// In a dry run, this lists every run that the filters select.
    changed: Vec<String>,
    unchanged: Vec<String>,
    refused: Vec<Refusal>,
}

#[derive(Serialize)]
pub struct Refusal {
    pub run: String,
    pub code: String,
    pub detail: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}: {} ({})", self.run, self.detail, self.code)
    }
}

impl RunSelection {
    /// Posts the verb to each selected run, or deletes each run if `body` is `None`. One refusal does not stop the
    /// rest.
    pub async fn apply(self, settings: &Settings, verb: &str, body: Option<Bytes>) -> anyhow::Result<ExitCode> {
        let filters = self.filters.query()?;
        let mut client = Client::connect(settings, None).await?;
        let mut report = BulkReport { dry_run: self.dry_run, ..BulkReport::default() };
        let mut cursor = None;
        // The list goes from new to old, so runs that start meanwhile are left alone.
        loop {
            let page: List<Run> = client.page(&format!("/v1/runs?{filters}"), cursor, PAGE_ITEMS).await?;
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
                    Ok(Some(Recorded { recorded: false })) => report.unchanged.push(id),
                    Ok(_) => report.changed.push(id),
                    // The filters pick a failed run's retry by itself, if they are meant to.
                    Err(Ok(Problem { code, .. })) if code == Code::RunEnded.as_str() => report.unchanged.push(id),
                    Err(Ok(Problem { code, detail, .. })) => report.refused.push(Refusal { run: id, code, detail }),
                    Err(Err(error)) => {
                        return Err(
                            error.context(format!("stopped after {}", count(report.changed.len() as u64, "run")))
                        );
                    }
                }
            }
            cursor = page.next;
            if cursor.is_none() {
                break;
            }
        }
        client.close().await;
        report.print(settings, verb);
        Ok(if report.refused.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

impl BulkReport {
    fn print(&self, settings: &Settings, verb: &str) {
        if settings.json {
            return terminal::print_json(self);
        }
        for run in &self.changed {
            terminal::print(run);
        }
        self.refused.iter().for_each(terminal::note);
        let runs = count(self.changed.len() as u64, "run");
        let unchanged = self.unchanged.len();
        let refused = self.refused.len();
        terminal::note(match self.dry_run {
            true => format!("Without --dry-run, this would try to {verb} {runs}."),
            false => format!(
                "`{verb}` took effect on {runs}, changed nothing for {unchanged}, and was refused for {refused}."
            ),
        });
    }
}
