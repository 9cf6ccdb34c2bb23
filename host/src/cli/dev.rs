//! `stepwell dev`: a host that builds, deploys and tests a project whenever it is saved.

use std::convert::Infallible;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::{Duration, Instant};

use super::client::Client;
use super::deploy::{self, Deployable, VersionFlags};
use super::project::Fingerprint;
use super::serve::Serve;
use super::settings::{Settings, engine_cache};
use super::{terminal, test};

/// The project is polled for changes, which works on every file system and with every editor's way of saving. The pause
/// between two checks is this many times as long as a check, within [`POLL_PAUSE`], so that polling costs little.
const PAUSE_PER_CHECK: u32 = 20;
const POLL_PAUSE: RangeInclusive<Duration> = Duration::from_millis(25)..=Duration::from_millis(200);
/// A build starts once the files have stayed the same for this long, since an editor may save in several steps.
const SETTLE: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
pub struct Dev {
    /// A project's folder
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
    #[command(flatten)]
    flags: VersionFlags,
    #[command(flatten)]
    serve: Serve,
}

impl Dev {
    pub async fn execute(mut self, settings: &Settings) -> anyhow::Result<()> {
        self.flags.open_project(&self.folder)?;
        anyhow::ensure!(settings.url.is_none(), "`dev` is a host of its own; leave out --url and STEPWELL_URL");
        // Every wake-up is then a replay, so a handler that cannot replay fails here, not in production.
        self.serve.hosting.max_parked.get_or_insert(0);
        self.serve.engine_cache = engine_cache();
        self.serve.execute(settings, keep_deployed(&self.folder, &self.flags, settings)).await
    }
}

async fn keep_deployed(folder: &Path, flags: &VersionFlags, settings: &Settings) -> Infallible {
    let scenarios =
        || Vec::from_iter(test::scenarios_of(folder).into_iter().map(|file| (std::fs::read(&file).ok(), file)));
    let snapshot = || (Fingerprint::of(folder), scenarios());
    let mut announced = None;
    let mut seen = snapshot();
    loop {
        let deployed = deploy(folder, flags, settings, &mut announced).await;
        if let Err(error) = &deployed {
            announced = None;
            terminal::fail(settings.json, error);
            terminal::note("Still serving what was deployed before. Save again to rebuild.");
        }
        // A save does not wait for the scenarios of the one before.
        let mut change = pin!(next_change(seen, snapshot));
        seen = tokio::select! {
            biased;
            changed = &mut change => changed,
            () = run_scenarios(folder, flags, settings), if deployed.is_ok() => change.await,
        };
    }
}

/// The results go to standard error, since programs read what `--json` prints line by line.
async fn run_scenarios(folder: &Path, flags: &VersionFlags, settings: &Settings) {
    let files = test::scenarios_of(folder);
    let show = |outcome: &test::Outcome| terminal::note(outcome.in_words());
    if !files.is_empty()
        && let Err(error) = test::run_scenarios(settings, (folder, flags), &files, show).await
    {
        terminal::fail(false, &error);
    }
}

/// Returns the first value of `check` that differs from `seen`, and that a second check confirms. A file that never
/// stops changing delays this only for the longest pause.
async fn next_change<T: PartialEq>(seen: T, check: impl Fn() -> T) -> T {
    let mut latest = loop {
        let began = Instant::now();
        let found = check();
        if found != seen {
            break found;
        }
        tokio::time::sleep((began.elapsed() * PAUSE_PER_CHECK).clamp(*POLL_PAUSE.start(), *POLL_PAUSE.end())).await;
    };
    let changed_at = Instant::now();
    loop {
        tokio::time::sleep(SETTLE).await;
        if std::mem::replace(&mut latest, check()) == latest || changed_at.elapsed() > *POLL_PAUSE.end() {
            return latest;
        }
    }
}

async fn deploy(
    folder: &Path,
    flags: &VersionFlags,
    settings: &Settings,
    announced: &mut Option<u32>,
) -> anyhow::Result<()> {
    let began = Instant::now();
    let deployable = Deployable::read(folder, flags.clone()).await?;
    let mut client = Client::connect(settings, None).await?;
    let deployed = deployable.deploy(&mut client).await;
    // With a database the client has a host of its own, whose connections would outlive it.
    client.close().await;
    let deployed = deployed?;
    if announced.replace(deployed.value.version) == Some(deployed.value.version) && !deployed.is_new {
        return Ok(());
    }
    if settings.json {
        terminal::print_json(&deployed.value);
    } else {
        // If the folder has the handler's name, `run` takes the name for the folder, which has the same effect.
        let command = settings.command("run", &[], &[&deployed.value.handler]);
        let advice = deploy::webhook_address(settings, settings.namespace.as_deref(), &deployed.value)
            .unwrap_or_else(|| format!("In another terminal here:\n  {command}"));
        let summary = deploy::summary(&deployed);
        let seconds = began.elapsed().as_secs_f32();
        terminal::note(format_args!("{summary} That took {seconds:.1} s. {advice}"));
    }
    Ok(())
}
