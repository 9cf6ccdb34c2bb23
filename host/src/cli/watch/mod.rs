//! `stepwell watch`, and how `run` follows its run.

mod screen;

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Duration;

use axum::body::Body;
use http_body_util::BodyExt;

use self::screen::Screen;
use super::client::{Client, escape};
use super::entry_line::Line;
use super::settings::Settings;
use super::{describe, run, terminal};
use crate::engine::types::Run;
use crate::model::json::Json;
use crate::model::rows::{Status, Wait, WaitKind};
use crate::model::task::AwaitedTask;

/// After this long without an update, the command reads the run to say what it waits for.
const QUIET_PERIOD: Duration = Duration::from_millis(100);

pub async fn execute(settings: &Settings, id: &str) -> anyhow::Result<ExitCode> {
    let mut client = Client::connect(settings, None).await?;
    let run: Run = client.get(&format!("/v1/runs/{}", escape(id))).await?;
    let run = follow(&mut client, settings, &run, true).await?;
    client.close().await;
    if !run.status.is_ended_or_blocked() {
        terminal::note(describe::no_host(settings, &run));
    }
    Ok(match settings.json {
        false => run::report(settings, &run),
        true if run.status == Status::Completed => ExitCode::SUCCESS,
        true => ExitCode::FAILURE,
    })
}

/// Shows the journal as it grows, until the run has ended or is blocked.
///
/// With `only_watches`, this also returns once no host executes the run, so that the command does not keep a host from
/// locking the data folder.
pub async fn follow(
    client: &mut Client<'_>,
    settings: &Settings,
    run: &Run,
    only_watches: bool,
) -> anyhow::Result<Run> {
    let path = format!("/v1/runs/{}", escape(&run.id));
    let mut screen = Screen::new();
    screen.say(&format!("Run {} of {}, version {}", run.id, run.handler, run.version));
    // The id of the last event, which may be a chunk, and the number of the last entry.
    let mut last_id = 0;
    let mut after = 0;
    let mut announced = Vec::new();
    let mut announced_asks = BTreeSet::new();
    let mut was_paused = false;
    let mut events = None;
    let mut is_stale = true;
    loop {
        let stream = match &mut events {
            Some(stream) => stream,
            None => events.insert(Events::new(client.stream(&format!("{path}/journal?after={last_id}")).await?)),
        };
        let next =
            if is_stale { tokio::time::timeout(QUIET_PERIOD, stream.next()).await } else { Ok(stream.next().await) };
        if let Ok(Some(ServerEvent { id, is_chunk, data })) = next {
            is_stale = true;
            last_id = id.unwrap_or(last_id);
            let line = if is_chunk { None } else { Some(Line::read(&data)?) };
            after = line.as_ref().map_or(after, |line| line.seq);
            match line {
                _ if only_watches && settings.json => terminal::print_json(&serde_json::from_str::<Json>(&data)?),
                Some(line) => screen.entry(&line),
                None => screen.chunk(&serde_json::from_str(&data)?),
            }
            continue;
        }
        screen.flush();
        let run: Run = client.get(&path).await?;
        let is_unhosted = only_watches && client.is_alone();
        if after >= run.last_seq && (run.status.is_ended_or_blocked() || is_unhosted) {
            return Ok(run);
        }
        if next.is_ok() {
            // The host is stopping, and another may take its place.
            events = None;
            tokio::time::sleep(QUIET_PERIOD).await;
        }
        // Parking writes no entry, so a run that is about to park must be read again.
        is_stale = matches!(run.status, Status::Pending | Status::Running) && !run.waiting_on.is_empty()
            || after < run.last_seq;
        let is_paused = run.status == Status::Paused;
        if is_paused && !was_paused {
            screen.say(&describe::paused(settings, &run));
        }
        was_paused = is_paused;
        if run.status == Status::Waiting {
            let fresh = run.waiting_on.iter().filter(|wait| needs_someone(wait) && !announced.contains(*wait));
            for wait in fresh {
                // A listener begins a new wait after each answer, which is no news.
                if wait.kind == WaitKind::Ask && !announced_asks.insert(wait.event_type.clone()) {
                    continue;
                }
                screen.say(&describe::wait(settings, &run, wait));
                if wait.task.is_some() && client.is_alone() && settings.database.is_none() {
                    screen.say("No worker can reach this command's own host. Press Ctrl-C, and start `stepwell serve` and then the worker.");
                }
            }
            announced = run.waiting_on;
        }
    }
}

/// Whether nothing happens until somebody sends an event or starts a worker.
fn needs_someone(wait: &Wait) -> bool {
    wait.task.as_ref().map_or(wait.event_type.is_some() && wait.kind != WaitKind::Reply, AwaitedTask::has_no_worker)
}

pub(super) struct ServerEvent {
    /// A host of release 1 gives chunks none.
    pub id: Option<u64>,
    /// Whether `data` is a chunk of live output. Otherwise it is an entry.
    pub is_chunk: bool,
    pub data: String,
}

/// The host's server-sent events, whose data is one line each.
pub(super) struct Events {
    body: Body,
    unread: Vec<u8>,
    id: Option<u64>,
    is_chunk: bool,
}

impl Events {
    pub fn new(body: Body) -> Self {
        Self { body, unread: Vec::new(), id: None, is_chunk: false }
    }

    /// Returns `None` when the stream has ended or broken.
    pub async fn next(&mut self) -> Option<ServerEvent> {
        loop {
            while let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                let line = String::from_utf8(self.unread.drain(..=end).collect()).ok()?;
                self.is_chunk |= line == "event: chunk\n";
                if let Some(id) = line.strip_prefix("id:") {
                    self.id = id.trim().parse().ok();
                } else if let Some(data) = line.strip_prefix("data:") {
                    return Some(ServerEvent {
                        id: self.id.take(),
                        is_chunk: std::mem::take(&mut self.is_chunk),
                        data: data.trim().into(),
                    });
                }
            }
            self.unread.extend(self.body.frame().await?.ok()?.into_data().unwrap_or_default());
        }
    }
}
