//! `stepwell test`.

mod ask;
mod blobs;
mod judge;
mod network;
mod order;
mod player;
mod reorder;
mod runner;
mod scenario;
mod timeline;
mod webhook;
mod worker;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, ensure};
use serde::Serialize;

use self::judge::Verdict;
use self::runner::ScenarioRunner;
use self::scenario::Scenario;
use super::deploy::{Deployable, VersionFlags};
use super::settings::{Settings, engine_cache};
use super::terminal::{self, count};
use crate::engine::environment::SharedSandbox;
use crate::project::SCENARIOS;
use crate::store::sqlite::make_folder;

const INSTANCES: u32 = 256;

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
struct Outcome {
    scenario: String,
    passed: bool,
    #[serde(flatten)]
    verdict: Verdict,
}

impl Test {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<ExitCode> {
        let home = self.flags.manifest.as_deref().and_then(Path::parent).unwrap_or(&self.source);
        let files = if self.scenario.is_empty() { scenarios_of(home)? } else { self.scenario };
        let scenarios = files.iter().map(|file| Scenario::read(file)).collect::<anyhow::Result<Vec<_>>>()?;
        // The cache is shared with `stepwell run`, since compiling takes far longer than a scenario.
        make_folder(&settings.data)?;
        let sandbox =
            Arc::new(SharedSandbox::with_engine_cache(INSTANCES, settings.data.join("cache"), engine_cache())?);
        let load = async |source: &Path, flags| {
            let Deployable { name, wasm, mut deployment, .. } = Deployable::read(source, flags).await?;
            let component = tokio::task::block_in_place(|| sandbox.load(&wasm))?;
            deployment.component = component.digest.clone();
            anyhow::Ok((name, deployment, component))
        };
        let own = load(&self.source, self.flags).await?;
        let mut outcomes = Vec::new();
        for (file, scenario) in files.iter().zip(scenarios) {
            let mut handlers = vec![own.clone()];
            handlers[0].1.config.extend(scenario.config.clone());
            for other in &scenario.handlers {
                handlers.push(load(&file.with_file_name("").join(other), VersionFlags::default()).await?);
            }
            let runner = ScenarioRunner { sandbox: sandbox.clone(), scenario: Arc::new(scenario), handlers, seed: 0 };
            let verdict = tokio::task::spawn_blocking(move || judge::judge(&runner))
                .await?
                .with_context(|| format!("{} cannot be run", file.display()))?;
            let outcome =
                Outcome { scenario: file.display().to_string(), passed: verdict.problems.is_empty(), verdict };
            if !settings.json {
                terminal::print(outcome.in_words());
            }
            outcomes.push(outcome);
        }
        let passed = outcomes.iter().all(|outcome| outcome.passed);
        if settings.json {
            terminal::print_json(&serde_json::json!({ "passed": passed, "scenarios": outcomes }));
        }
        Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

impl Outcome {
    fn in_words(&self) -> String {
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

fn scenarios_of(source: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let folder = source.join(SCENARIOS);
    let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
    let shown = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let is_json = |path: &PathBuf| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"));
    let mut files: Vec<_> = shown.map(|entry| entry.path()).filter(is_json).collect();
    ensure!(
        !files.is_empty(),
        r#"there is no {}; write one like {{"input": null, "expect": {{"output": null}}}}, or name one with --scenario"#,
        folder.join("*.json").display()
    );
    files.sort();
    Ok(files)
}
