//! `stepwell test`, and the driver through which tests in the user's own runner reach the same simulated host.

mod ask;
mod blobs;
mod crash;
pub mod driver;
#[cfg(test)]
pub mod fuzz;
mod judge;
mod library;
mod network;
mod order;
mod outside;
mod player;
mod reorder;
mod requests;
mod runner;
mod scenario;
mod stage;
mod timeline;
mod webhook;
mod worker;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, ensure};
use serde::Serialize;

use self::judge::Verdict;
use self::library::Library;
use self::runner::ScenarioRunner;
use self::scenario::Scenario;
use super::deploy::VersionFlags;
use super::settings::Settings;
use super::terminal::{self, count};
use crate::project::SCENARIOS;

#[derive(clap::Args)]
pub struct Test {
    /// A project's folder, or a component
    #[arg(value_name = "DIR|FILE.wasm", default_value = ".")]
    source: PathBuf,
    /// A scenario to run; may be repeated [default: each scenarios/*.json beside the manifest]
    #[arg(long, value_name = "FILE")]
    scenario: Vec<PathBuf>,
    #[command(flatten)]
    flags: VersionFlags,
}

#[derive(Serialize)]
pub struct Outcome {
    scenario: String,
    passed: bool,
    #[serde(flatten)]
    verdict: Verdict,
}

impl Test {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<ExitCode> {
        let home = self.flags.manifest.as_deref().and_then(Path::parent).unwrap_or(&self.source);
        let files = if self.scenario.is_empty() { scenarios_of(home) } else { self.scenario };
        ensure!(
            !files.is_empty(),
            r#"there is no {}; write one like {{"input": null, "expect": {{"output": null}}}}, or name one with --scenario"#,
            home.join(SCENARIOS).join("*.json").display()
        );
        let show = |outcome: &Outcome| {
            if !settings.json {
                terminal::print(outcome.in_words());
            }
        };
        let outcomes = run_scenarios(settings, (&self.source, &self.flags), &files, show).await?;
        let passed = outcomes.iter().all(|outcome| outcome.passed);
        if settings.json {
            terminal::print_json(&serde_json::json!({ "passed": passed, "scenarios": outcomes }));
        }
        Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// Calls `show` as each scenario ends. If the future is dropped, the work stops after the execution that is under way.
pub async fn run_scenarios(
    settings: &Settings,
    handler: (&Path, &VersionFlags),
    files: &[PathBuf],
    show: impl Fn(&Outcome),
) -> anyhow::Result<Vec<Outcome>> {
    let scenarios = files.iter().map(|file| Scenario::read(file)).collect::<anyhow::Result<Vec<_>>>()?;
    let mut library = Library::in_data_folder(settings)?;
    let audience = Arc::new(());
    let mut outcomes = Vec::new();
    for (file, scenario) in files.iter().zip(scenarios) {
        let others = scenario.handlers.iter().map(|other| file.with_file_name("").join(other));
        let cast = library.cast(handler, &scenario.config, others).await?;
        let runner = ScenarioRunner { cast, scenario: Arc::new(scenario), audience: Arc::downgrade(&audience) };
        let verdict = tokio::task::spawn_blocking(move || judge::judge(&runner))
            .await?
            .with_context(|| format!("{} cannot be run", file.display()))?;
        let outcome = Outcome { scenario: file.display().to_string(), passed: verdict.problems.is_empty(), verdict };
        show(&outcome);
        outcomes.push(outcome);
    }
    Ok(outcomes)
}

impl Outcome {
    pub fn in_words(&self) -> String {
        let Verdict { crashes, orders, problems, notes } = &self.verdict;
        let crashes = count(*crashes, "rerun");
        let headline = match (self.passed, orders) {
            (true, 0) => format!("ok      {}, and {crashes} with a crash", self.scenario),
            (true, _) => format!("ok      {}, and {crashes} with a crash and {orders} in another order", self.scenario),
            (false, _) => format!("FAILED  {}", self.scenario),
        };
        [&[headline], &problems[..], notes].concat().join("\n").replace('\n', "\n  ")
    }
}

pub fn scenarios_of(source: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(source.join(SCENARIOS)).into_iter().flatten().flatten();
    let shown = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let is_json = |path: &PathBuf| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"));
    let mut files: Vec<_> = shown.map(|entry| entry.path()).filter(is_json).collect();
    files.sort();
    files
}
