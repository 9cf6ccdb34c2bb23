//! `stepwell upgrade` and `rollback`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;

use super::client::{Client, escape};
use super::deploy::{Parcel, VersionFlags};
use super::settings::Settings;
use super::terminal::{self, count};
use crate::engine::types::Rollback;

use crate::engine::types::{Upgrade, Upgraded, VersionUse};
use crate::model::version::Version;

/// How many runs the report names for each difference.
const NAMED: usize = 5;

#[derive(clap::Args)]
pub struct Move {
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
pub struct GoBack {
    /// The handler's name
    handler: String,
    /// The version that new runs get [default: the one that the current one replaced]
    #[arg(long, value_name = "N")]
    to: Option<u32>,
}

impl Move {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<ExitCode> {
        let Self { mut handler, mut source, dry_run, to, runs, flags } = self;
        // A path alone stands for the handler that it would deploy. A bare name is always a handler's.
        let is_path = handler.contains('/') || handler.starts_with('.') || handler.ends_with(".wasm");
        let is_alone = dry_run && source.is_none() && is_path && Parcel::is_source(&handler);
        source = source.or(is_alone.then(|| (&handler).into()));
        let mut parcel = None;
        match source {
            Some(source) => parcel = Some(Parcel::read(&source, flags).await?),
            None => ensure!(flags == VersionFlags::default(), "a version's settings need a project or a component"),
        }
        let mut client = Client::connect(settings, None).await?;
        let mut upgrade = Upgrade { to, dry_run, runs: (!runs.is_empty()).then_some(runs), ..Upgrade::default() };
        if let Some(parcel) = parcel {
            handler = if is_alone { parcel.name.clone() } else { handler };
            upgrade.deployment = Some(parcel.upload(&mut client).await?);
        }
        let report = all(&mut client, &handler, upgrade).await?;
        client.close().await;
        if settings.json {
            terminal::print_json(&report)
        } else {
            terminal::print(in_words(&report, dry_run))
        }
        Ok(exit_code(&report))
    }
}

impl GoBack {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        let mut client = Client::connect(settings, None).await?;
        let path = format!("/v1/handlers/{}/rollback", escape(&self.handler));
        let (_, version): (_, Version) = client.post(&path, &Rollback { to: self.to }).await?;
        let behind = runs_elsewhere(&mut client, &self.handler, Some(version.version)).await?;
        client.close().await;
        if settings.json {
            terminal::print_json(&version);
        } else {
            terminal::print(format_args!("New runs of {} get version {}.", version.handler, version.version));
            tell_of_runs_behind(settings, &self.handler, behind);
        }
        Ok(())
    }
}

/// Calls until every run is done.
pub async fn all(client: &mut Client<'_>, handler: &str, mut upgrade: Upgrade) -> anyhow::Result<Upgraded> {
    if upgrade.deployment.is_none() {
        // Named, so that a deploy meanwhile does not change where the rest go.
        let current = versions(client, handler).await?.into_iter().find(|listed| listed.current);
        upgrade.to = upgrade.to.or(current.map(|current| current.version.version));
    }
    let total = runs_elsewhere(client, handler, upgrade.to).await?;
    let (path, mut whole) = (format!("/v1/handlers/{}/upgrade", escape(handler)), Upgraded::default());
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

/// How many open runs are not on that version.
pub async fn runs_elsewhere(client: &mut Client<'_>, handler: &str, version: Option<u32>) -> anyhow::Result<u64> {
    let versions = versions(client, handler).await?;
    Ok(versions.iter().filter(|other| Some(other.version.version) != version).map(|other| other.open_runs).sum())
}

pub fn tell_of_runs_behind(settings: &Settings, handler: &str, behind: u64) {
    if behind > 0 {
        let (runs, command) = (count(behind, "open run"), settings.command("upgrade", &[], &[handler]));
        terminal::print(format_args!("That leaves {runs} on other versions. Move those that fit with:\n  {command}"));
    }
}

pub fn exit_code(report: &Upgraded) -> ExitCode {
    if report.kept.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Groups the kept runs by their first difference, the most common first.
pub fn in_words(Upgraded { moved, kept, .. }: &Upgraded, dry_run: bool) -> String {
    let (moves, keeps) = if dry_run { ("Would move", "keep") } else { ("Moved", "kept") };
    let mut text = format!("{moves} {}, and {keeps} {}.", count(moved.len() as u64, "run"), kept.len());
    let mut groups = BTreeMap::<_, Vec<&str>>::new();
    kept.iter().for_each(|kept| groups.entry((&kept.code, &kept.reason)).or_default().push(&kept.run));
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, runs)| std::cmp::Reverse(runs.len()));
    for ((code, reason), runs) in groups {
        let (named, more) = (runs[..runs.len().min(NAMED)].join(", "), if runs.len() > NAMED { ", …" } else { "" });
        text += &format!("\n\n{} ({code}): {reason}\n  {named}{more}", count(runs.len() as u64, "run"));
    }
    text
}
