//! The process behind the helpers for `node:test`, vitest and pytest. It serves one test at a time, each on a fresh
//! simulated host whose time stands still between commands.
//!
//! The helpers ship inside this binary, so the protocol is not public. `protocol.rs` describes it.

mod commands;
mod explain;
mod protocol;
mod stubs;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use tokio::runtime::Runtime;

use self::commands::Test;
use self::protocol::{Command, Open, Peer};
use super::library::Library;
use crate::cli::deploy::VersionFlags;
use crate::cli::export::Replay;
use crate::cli::terminal;
use crate::model::json::Json;
use crate::project::MANIFEST;

/// The first argument that selects this command.
pub const DRIVE: &str = "__drive";
/// The second argument. A helper that was installed apart from the binary may speak another protocol.
const PROTOCOL: &str = "1";

struct Driver {
    peer: Arc<Peer>,
    /// It builds and replays. Each host has a runtime of its own.
    runtime: Runtime,
    library: Library,
    open: Option<Opened>,
}

struct Opened {
    source: PathBuf,
    config: BTreeMap<String, String>,
    test: Test,
}

/// Serves until the helper closes standard input, which ends the process.
pub fn execute() -> anyhow::Result<Infallible> {
    ensure!(
        std::env::args_os().nth(2).is_some_and(|protocol| protocol == PROTOCOL),
        "the test helper is from another release than this binary; use the copy that `stepwell build` puts in .build"
    );
    let peer = Arc::new(Peer::on_standard_streams());
    let mut driver = Driver { peer, runtime: Runtime::new()?, library: Library::in_user_cache()?, open: None };
    loop {
        let done = driver.peer.receive().and_then(|command| driver.perform(command));
        driver.peer.finish(done);
    }
}

impl Driver {
    fn perform(&mut self, command: Command) -> anyhow::Result<Json> {
        let ended = || anyhow!("the test has ended; await each call of its host before the test returns");
        match command {
            Command::Open(open) => self.open(*open),
            Command::Act(action) => self.open.as_mut().ok_or_else(ended)?.test.perform(&action),
            Command::Replay(file) => {
                let Opened { source, config, .. } = self.open.as_ref().ok_or_else(ended)?;
                let replay = Replay::new(file, source.clone(), Vec::from_iter(config.clone()));
                let (replayed, words) = self.runtime.block_on(replay.perform(terminal::note))?;
                ensure!(replayed.fits, words);
                Ok(Json::of(&replayed))
            }
            Command::Close(()) => Ok(Json::of(&self.open.take().ok_or_else(ended)?.test.close())),
        }
    }

    fn open(&mut self, open: Open) -> anyhow::Result<Json> {
        let Open { near, project, manifest, env, config, handlers, throttles, crash_at } = open;
        self.open = None;
        let source = project.map_or_else(|| project_around(&near), Ok)?;
        let flags = VersionFlags::choosing(manifest, env);
        let cast = self.runtime.block_on(self.library.cast((&source, &flags), &config, handlers))?;
        self.open = Some(Opened { source, config, test: Test::new(cast, self.peer.clone(), throttles, crash_at)? });
        Ok(Json::default())
    }
}

/// Returns the nearest project's folder at or above the first of these paths that has one.
fn project_around(paths: &[PathBuf]) -> anyhow::Result<PathBuf> {
    let folder = paths.iter().flat_map(|path| path.ancestors()).find(|folder| folder.join(MANIFEST).is_file());
    folder.map(Path::to_owned).with_context(|| {
        format!("neither the test's file nor the current folder is below a {MANIFEST}; give the option `project`")
    })
}
