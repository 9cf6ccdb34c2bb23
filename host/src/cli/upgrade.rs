//! `stepwell upgrade`, which moves open runs to another version, and `stepwell rollback`, which changes the version of
//! new runs.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;

use super::client::{Client, escape};
use super::deploy::{Deployable, VersionFlags};
use super::settings::Settings;
use super::terminal::{self, count};
use crate::engine::types::Rollback;

use crate::engine::types::{Upgrade, Upgraded, VersionUse};
use crate::model::version::Version;

/// How many runs the report names for each difference.
const NAMED: usize = 5;

#[derive(clap::Args)]
pub struct UpgradeArgs {
    /// The handler's name
    handler: String,
    /// For a dry run: a project or component that is not deployed
    #[arg(value_name = "DIR|FILE.wasm", requires = "dry_run", conflicts_with = "to")]
    source: Option<PathBuf>,
    /// Say what would happen, and move nothing
    #[arg(long)]
    dry_run: bool,
    /// The version to move to [default: the current one]
    #[arg(long, value_name = "N")]
    to: Option<u32>,
    /// Only this run; may be repeated
    #[arg(long = "run", value_name = "RUN", allow_hyphen_values = true)]
    runs: Vec<String>,
    #[command(flatten, next_help_heading = "For code that is not deployed")]
    flags: VersionFlags,
}

#[derive(clap::Args)]
pub struct RollbackArgs {
    /// The handler's name
    handler: String,
    /// The version that new runs get [default: the one that the current one replaced]
    #[arg(long, value_name = "N")]
    to: Option<u32>,
}

impl UpgradeArgs {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<ExitCode> {
        let Self { mut handler, mut source, dry_run, to, runs, flags } = self;
        // A path in place of the handler's name stands for the handler that it would deploy. A bare name always means a
        // deployed handler.
        let is_path = handler.contains('/') || handler.starts_with('.') || handler.ends_with(".wasm");
        let is_only_source = dry_run && source.is_none() && is_path && Deployable::is_source(&handler);
        source = source.or(is_only_source.then(|| (&handler).into()));
        let mut deployable = None;
        match source {
            Some(source) => deployable = Some(Deployable::read(&source, flags).await?),
            None => ensure!(flags == VersionFlags::default(), "a version's settings need a project or a component"),
        }
        let mut client = Client::connect(settings, None).await?;
        let mut upgrade = Upgrade { to, dry_run, runs: (!runs.is_empty()).then_some(runs), ..Upgrade::default() };
        if let Some(deployable) = deployable {
            handler = if is_only_source { deployable.name.clone() } else { handler };
            upgrade.deployment = Some(deployable.upload(&mut client).await?);
        }
        let report = all(&mut client, &handler, upgrade).await?;
        client.close().await;
        if settings.json {
            terminal::print_json(&report)
        } else {
            terminal::print(summary(&report, dry_run))
        }
        Ok(exit_code(&report))
    }
}

impl RollbackArgs {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        let mut client = Client::connect(settings, None).await?;
        let path = format!("/v1/handlers/{}/rollback", escape(&self.handler));
        let (_, version): (_, Version) = client.post(&path, &Rollback { to: self.to, expect: None }).await?;
        let behind = count_runs_behind(&mut client, &self.handler, Some(version.version)).await?;
        client.close().await;
        if settings.json {
            terminal::print_json(&version);
        } else {
            terminal::print(format_args!("New runs of {} get version {}.", version.handler, version.version));
            print_runs_behind(settings, &self.handler, behind);
        }
        Ok(())
    }
}

/// Calls the upgrade route page by page, until it has covered every run.
pub async fn all(client: &mut Client<'_>, handler: &str, mut upgrade: Upgrade) -> anyhow::Result<Upgraded> {
    if upgrade.deployment.is_none() {
        // Fix the target version now, so that a concurrent deploy does not change where the remaining runs go.
        let current = versions(client, handler).await?.into_iter().find(|listed| listed.current);
        upgrade.to = upgrade.to.or(current.map(|current| current.version.version));
    }
    let total = count_runs_behind(client, handler, upgrade.to).await?;
    let path = format!("/v1/handlers/{}/upgrade", escape(handler));
    let mut whole = Upgraded::default();
    loop {
        let (_, Upgraded { moved, kept, next }) = client.post(&path, &upgrade).await?;
        whole.moved.extend(moved);
        whole.kept.extend(kept);
        if next.is_none() {
            return Ok(whole);
        }
        upgrade.cursor = next;
        terminal::note(format_args!("Replayed {} of {total} runs.", whole.moved.len() + whole.kept.len()));
    }
}

pub async fn versions(client: &mut Client<'_>, handler: &str) -> anyhow::Result<Vec<VersionUse>> {
    Ok(client.list(&format!("/v1/handlers/{}/versions?", escape(handler)), usize::MAX).await?.items)
}

/// Counts the handler's open runs that are not on `version`.
pub async fn count_runs_behind(client: &mut Client<'_>, handler: &str, version: Option<u32>) -> anyhow::Result<u64> {
    let versions = versions(client, handler).await?;
    Ok(versions.iter().filter(|other| Some(other.version.version) != version).map(|other| other.open_runs).sum())
}

pub fn print_runs_behind(settings: &Settings, handler: &str, behind: u64) {
    if behind > 0 {
        let runs = count(behind, "open run");
        let command = settings.command("upgrade", &[], &[handler]);
        terminal::print(format_args!("That leaves {runs} on other versions. Move those that fit with:\n  {command}"));
    }
}

pub fn exit_code(report: &Upgraded) -> ExitCode {
    if report.kept.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Describes an upgrade. The kept runs are grouped by their first difference, with the most common first.
pub fn summary(Upgraded { moved, kept, .. }: &Upgraded, dry_run: bool) -> String {
    let (moves, keeps) = if dry_run { ("Would move", "keep") } else { ("Moved", "kept") };
    let mut text = format!("{moves} {}, and {keeps} {}.", count(moved.len() as u64, "run"), kept.len());
    let mut groups = BTreeMap::<_, Vec<&str>>::new();
    for kept in kept {
        groups.entry((&kept.code, &kept.reason)).or_default().push(&kept.run);
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, runs)| std::cmp::Reverse(runs.len()));
    for ((code, reason), runs) in groups {
        text += &format!("\n\n{} ({code}): {reason}", count(runs.len() as u64, "run"));
        // A token with the role `deploy` gets no ids.
        if !runs[0].is_empty() {
            let more = if runs.len() > NAMED { ", …" } else { "" };
            text += &format!("\n  {}{more}", runs[..runs.len().min(NAMED)].join(", "));
        }
    }
    text
}
