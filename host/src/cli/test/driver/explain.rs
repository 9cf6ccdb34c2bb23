//! Puts into words why a test's run has not done what the test wanted.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::cli::describe;
use crate::cli::terminal::brief;
use crate::cli::test::judge::ADVICE;
use crate::engine::Host;
use crate::engine::types::Run;
use crate::journal::entry::{Entry, Stamped};
use crate::model::error::Error;
use crate::model::failure::{Failure, code};
use crate::model::rows::{Status, Wait, WaitKind};

/// The most runs, and the most waits of one run, that a message describes.
const SHOWN: usize = 10;

pub fn stop(id: &str, status: Status, error: &Failure) -> String {
    let verb = if status == Status::Failed { "has" } else { "is" };
    format!("The run {id:?} {verb} {} {}", status.as_str(), describe::cause(error))
}

/// Says what a run waits for, and what the children that it awaits wait for.
pub async fn stuck(host: &Host, id: &str) -> Result<String, Error> {
    let mut ids = vec![id.to_owned()];
    let mut lines = Vec::new();
    while let Some(id) = ids.get(lines.len()).filter(|_| lines.len() < SHOWN) {
        let run = host.get_run(id, Duration::ZERO).await?;
        lines.push(state(&run));
        ids.extend(run.waiting_on.into_iter().filter_map(|wait| wait.child));
    }
    Ok(lines.join("\n"))
}

fn state(Run { id, status, error, pause_reason, waiting_on, .. }: &Run) -> String {
    if let Some(error) = error {
        return stop(id, *status, error);
    } else if *status == Status::Paused || waiting_on.is_empty() {
        let reason = pause_reason.as_ref().map(|reason| format!(": {}", brief(reason))).unwrap_or_default();
        return format!("The run {id:?} is {}{reason}.", status.as_str());
    }
    let mut lines = vec![format!("The run {id:?} waits for:")];
    lines.extend(waiting_on.iter().take(SHOWN).map(awaited));
    lines.extend((waiting_on.len() > SHOWN).then(|| "and more".into()));
    lines.join("\n  ")
}

fn awaited(Wait { kind, name, event_type, child, prompt, deadline, .. }: &Wait) -> String {
    let event_type = event_type.as_deref().unwrap_or_default();
    let what = match kind {
        WaitKind::Event => format!("an event of type {event_type:?}"),
        WaitKind::Ask => format!("an ask of type {event_type:?}"),
        WaitKind::Sleep => format!("the end of the sleep {name:?}"),
        WaitKind::Retry => format!("the next attempt of {name:?}"),
        WaitKind::Child => format!("the child {:?}", child.as_deref().unwrap_or(name)),
        WaitKind::Call => format!("a worker's answer to the task {name:?}"),
        WaitKind::Throttle => format!("the turn of {name:?} at its throttle"),
        WaitKind::Reply => format!("another run's reply to the ask {name:?}"),
    };
    let until = deadline.map(|deadline| format!(", until {deadline}")).unwrap_or_default();
    let prompt = prompt.as_ref().map(|prompt| format!(", and asks: {}", brief(&prompt.words()))).unwrap_or_default();
    format!("{what}{until}{prompt}")
}

/// Describes the runs that have failed or are blocked, whose cause an assertion on a status would not show.
pub fn stopped_runs(entries: &[(String, Stamped)]) -> Vec<String> {
    let mut stopped = BTreeMap::new();
    for (id, Stamped { entry, .. }) in entries {
        if let Entry::RunFailed(failed) = entry {
            stopped.insert(id, (Status::Failed, &failed.error));
        } else if let Entry::RunBlocked(blocked) = entry {
            stopped.insert(id, (Status::Blocked, &blocked.error));
        } else if let Entry::RunResumed(_) = entry {
            stopped.remove(id);
        }
    }
    stopped.into_iter().take(SHOWN).map(|(id, (status, error))| stop(id, status, error)).collect()
}

/// A replay that diverges is a fault of the handler, whatever the test has asserted.
pub fn divergence(entries: &[(String, Stamped)]) -> Option<String> {
    entries.iter().find_map(|(id, stamped)| {
        let Entry::RunBlocked(blocked) = &stamped.entry else { return None };
        (blocked.error.code == code::DIVERGED).then(|| stop(id, Status::Blocked, &blocked.error))
    })
}

/// Describes the crash that came after `place` entries.
pub fn crash(entries: &[(String, Stamped)], place: usize) -> Option<String> {
    let (id, Stamped { entry, .. }) = entries.get(place.checked_sub(1)?)?;
    let seq = entries[..place].iter().filter(|(other, _)| other == id).count();
    let step = if let Entry::StepCompleted(step) = entry { format!(", of {:?}", step.name) } else { String::new() };
    let kind = entry.kind().as_str();
    Some(format!(
        "The test passes with no crash, but fails with one after entry {seq} of the run {id:?} ({kind}{step}). {ADVICE}"
    ))
}
