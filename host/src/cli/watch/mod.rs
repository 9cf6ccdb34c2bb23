//! `stepwell watch`, and how `run` follows its run.

mod screen;

use std::process::ExitCode;
use std::time::Duration;

use axum::body::Body;
use http_body_util::BodyExt;

use self::screen::Screen;
use super::client::{Client, escape};
use super::describe::{self, Line};
use super::settings::Settings;
use super::{run, terminal};
use crate::engine::types::Run;
use crate::model::json::Json;
use crate::model::rows::Status;

/// After this long without news, the run is looked at to say what it waits for.
const LULL: Duration = Duration::from_millis(100);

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
/// One who `only_watches` also returns once no host executes the run, so as not to keep the data folder from one.
pub async fn follow(
    client: &mut Client<'_>,
    settings: &Settings,
    run: &Run,
    only_watches: bool,
) -> anyhow::Result<Run> {
    let (path, mut screen) = (format!("/v1/runs/{}", escape(&run.id)), Screen::new());
    screen.say(&format!("Run {} of {}, version {}", run.id, run.handler, run.version));
    let (mut after, mut announced, mut was_paused) = (0, Vec::new(), false);
    let (mut events, mut is_stale) = (None, true);
    loop {
        let stream = match &mut events {
            Some(stream) => stream,
            None => events.insert(Events::new(client.stream(&format!("{path}/journal?after={after}")).await?)),
        };
        let next = if is_stale { tokio::time::timeout(LULL, stream.next()).await } else { Ok(stream.next().await) };
        if let Ok(Some((is_chunk, data))) = next {
            is_stale = true;
            let line = (!is_chunk).then(|| Line::read(&data)).transpose()?;
            after = line.as_ref().map_or(after, |line| line.seq);
            match line {
                _ if only_watches && settings.json => terminal::print_json(&serde_json::from_str::<Json>(&data)?),
                Some(line) => screen.entry(&line),
                None => screen.chunk(&serde_json::from_str(&data)?),
            }
            continue;
        }
        screen.rest();
        let run: Run = client.get(&path).await?;
        let is_unhosted = only_watches && client.is_alone();
        if after >= run.last_seq && (run.status.is_ended_or_blocked() || is_unhosted) {
            return Ok(run);
        }
        if next.is_ok() {
            // The host is stopping, and another may take its place.
            events = None;
            tokio::time::sleep(LULL).await;
        }
        // Parking writes no entry.
        is_stale = matches!(run.status, Status::Pending | Status::Running) && !run.waiting_on.is_empty()
            || after < run.last_seq;
        if !std::mem::replace(&mut was_paused, run.status == Status::Paused) && was_paused {
            screen.say(&describe::paused(settings, &run));
        }
        if run.status == Status::Waiting {
            let fresh = run.waiting_on.iter().filter(|wait| wait.event_type.is_some() && !announced.contains(*wait));
            fresh.for_each(|wait| screen.say(&describe::wait(settings, &run, wait)));
            announced = run.waiting_on;
        }
    }
}

/// The host's server-sent events, whose data is one line each.
struct Events {
    body: Body,
    unread: Vec<u8>,
    is_chunk: bool,
}

impl Events {
    fn new(body: Body) -> Self {
        Self { body, unread: Vec::new(), is_chunk: false }
    }

    /// Gives whether it is a chunk, and its data.
    async fn next(&mut self) -> Option<(bool, String)> {
        loop {
            while let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                let line = String::from_utf8(self.unread.drain(..=end).collect()).ok()?;
                self.is_chunk |= line == "event: chunk\n";
                if let Some(data) = line.strip_prefix("data:") {
                    return Some((std::mem::take(&mut self.is_chunk), data.trim().into()));
                }
            }
            self.unread.extend(self.body.frame().await?.ok()?.into_data().unwrap_or_default());
        }
    }
}
