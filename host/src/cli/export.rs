//! `stepwell export`, which writes a run to a file, and `stepwell replay`, which replays that file with no host.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

use http::HeaderMap;
use serde::Serialize;

use super::client::{Client, escape};
use super::deploy::{Deployable, VersionFlags};
use super::settings::Settings;
use super::{download, input, terminal};
use crate::engine::replay::{DryReplayResult, Export};
use crate::journal::entry::Entry;
use crate::model::failure::Failure;
use crate::model::json::Json;

#[derive(clap::Args)]
pub struct ExportArgs {
    /// The run's id
    run: String,
    /// The file to write
    file: PathBuf,
    /// Leave out the blobs that the journal names; a replay does not need them
    #[arg(long)]
    no_blobs: bool,
}

#[derive(clap::Args)]
pub struct Replay {
    /// A file that `export` wrote
    file: PathBuf,
    /// Other code to replay the journal on, with the export's settings
    #[arg(long, value_name = "DIR|FILE.wasm")]
    with: Option<PathBuf>,
    /// A setting in place of the export's; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = input::pair)]
    config: Vec<(String, String)>,
}

#[derive(Default, Serialize)]
pub struct Replayed {
    run: String,
    entries: u64,
    pub fits: bool,
    /// The output, if the code returned one.
    output: Option<Json>,
    /// Why the code does not fit, or the failure that it returned.
    error: Option<Failure>,
}

impl ExportArgs {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        let mut client = Client::connect(settings, None).await?;
        let query = if self.no_blobs { "?blobs=false" } else { "" };
        let body = client.get_with(&format!("/v1/runs/{}/export{query}", escape(&self.run)), HeaderMap::new()).await?;
        let name = self.file.to_string_lossy();
        download::save(body, &self.file).await.with_context(|| format!("cannot write {name}"))?;
        client.close().await;
        if settings.json {
            terminal::print_json(&serde_json::json!({ "run": self.run, "file": name }));
        } else if download::is_device(&self.file) {
            // The export itself may have gone to standard output.
            terminal::note(format_args!("Exported {}.", self.run));
        } else {
            let command = terminal::shell_words(&["stepwell", "replay", &name]);
            terminal::print(format_args!("Exported {}. Replay it on any machine with:\n  {command}", self.run));
        }
        Ok(())
    }
}

impl Replay {
    pub fn new(file: PathBuf, with: PathBuf, config: Vec<(String, String)>) -> Self {
        Self { file, with: Some(with), config }
    }

    pub async fn execute(self, settings: &Settings) -> anyhow::Result<ExitCode> {
        let (replayed, words) = self.perform(if settings.json { terminal::note } else { terminal::print }).await?;
        terminal::note(words);
        if settings.json {
            terminal::print_json(&replayed);
        }
        Ok(if replayed.fits { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// Returns the result, and the same in words. `show` gets the lines that the handler logs.
    pub async fn perform(self, show: fn(String)) -> anyhow::Result<(Replayed, String)> {
        let name = self.file.display();
        let file = std::fs::File::open(&self.file).with_context(|| format!("cannot read {name}"))?;
        let mut export = Export::read(file)
            .map_err(|cause| anyhow::anyhow!("{name} cannot be replayed: {cause:#}; export the run again"))?;
        if let Some(source) = &self.with {
            let Deployable { wasm, deployment, .. } = Deployable::read(source, VersionFlags::default()).await?;
            export.component = wasm;
            // Only a project states an edition.
            if source.is_dir() {
                export.run.version.deployment.edition = deployment.edition;
            }
        }
        export.run.version.deployment.config.extend(self.config);
        let mut replayed =
            Replayed { run: export.run.id.clone(), entries: export.entries(), fits: true, ..Default::default() };
        let recorded = export.last_entry();
        let has_ended = recorded.as_ref().is_some_and(Entry::is_closing);
        let verdict = match export.replay(super::settings::engine_cache(), Box::new(move |_, line| show(line))).await? {
            DryReplayResult::Continues if has_ended => "The run ended there, but this code would go on.".into(),
            DryReplayResult::Continues => "The run would go on from there.".into(),
            DryReplayResult::Ends(closing) => {
                let differs = if has_ended && !is_same_end(recorded, &closing.entry) { ", unlike the run" } else { "" };
                match closing.entry {
                    Entry::RunFailed(failed) => {
                        format!("It fails with {}{differs}.", replayed.error.insert(failed.error).code)
                    }
                    Entry::RunCompleted(completed) => {
                        format!(
                            "It returns {}{differs}.",
                            terminal::brief(replayed.output.insert(completed.output).as_str())
                        )
                    }
                    _ => "It ends there.".into(),
                }
            }
            DryReplayResult::Repairable(failure) => {
                let cause = super::describe::cause(replayed.error.insert(failure));
                format!("It returns a failure from the journal, whose operation a resume would try again: {cause}")
            }
            DryReplayResult::Unfit(failure) => {
                replayed.fits = false;
                super::describe::cause(replayed.error.insert(failure))
            }
        };
        let fit = if replayed.fits { "fits" } else { "does not fit" };
        let words = format!("The code {fit} the {} entries of {}. {verdict}", replayed.entries, replayed.run);
        Ok((replayed, words))
    }
}

fn is_same_end(recorded: Option<Entry>, replayed: &Entry) -> bool {
    match (&recorded, replayed) {
        (Some(Entry::RunCompleted(ours)), Entry::RunCompleted(theirs)) => ours.output.same_content(&theirs.output),
        (Some(Entry::RunFailed(ours)), Entry::RunFailed(theirs)) => ours.error.code == theirs.error.code,
        (Some(Entry::RunCancelled(_)), Entry::RunCancelled(_)) => true,
        _ => false,
    }
}
