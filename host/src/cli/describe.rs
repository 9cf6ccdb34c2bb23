//! Puts runs, their waits and their failures into words.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde_json::value::RawValue;

use super::settings::Settings;
use super::terminal::brief;
use crate::engine::types::Run;
use crate::journal::step_summary::Step;
use crate::model::error::Code;
use crate::model::facts::over_budget;
use crate::model::facts::{Progress, Usage};
use crate::model::failure::{Failure, code};
use crate::model::json::Json;
use crate::model::rows::{Status, Wait, WaitKind};
use crate::model::task::AwaitedTask;
use crate::model::throttle::AwaitedThrottle;

/// Returns the wait that says most about a run. A listener for asks is there all the time, so it comes last.
pub fn main_wait(run: &Run) -> Option<&Wait> {
    run.waiting_on.iter().min_by_key(|wait| wait.kind == WaitKind::Ask)
}

pub fn wait(settings: &Settings, run: &Run, wait: &Wait) -> String {
    let until = wait.deadline.map(|deadline| format!(" until {deadline}")).unwrap_or_default();
    if let Some(AwaitedThrottle { name, key, since }) = &wait.throttle {
        let key = key.as_ref().map(|key| format!(" with the key {key:?}")).unwrap_or_default();
        return format!("{:?} has waited for its turn at the throttle {name:?}{key} since {since}.", wait.name);
    } else if wait.kind == WaitKind::Throttle {
        return format!("{:?} is about to wait for its turn at a throttle.", wait.name);
    } else if wait.kind == WaitKind::Call {
        return call(wait);
    } else if wait.kind == WaitKind::Reply {
        return format!("Waiting for another run's reply to the ask {:?}{until}.", wait.name);
    } else if let (WaitKind::Ask, Some(event_type)) = (wait.kind, &wait.event_type) {
        let ask = settings.command("ask", &[], &[&run.id, event_type, "{}"]);
        return format!("Ready to answer asks of type {event_type:?}. Ask it, with your payload for {{}}:\n  {ask}");
    }
    let Some(event_type) = wait.event_type.as_ref().filter(|_| wait.kind == WaitKind::Event) else {
        let doing = if wait.kind == WaitKind::Retry { "Waiting to retry the step" } else { "Sleeping in" };
        return format!("{doing} {:?}{until}.", wait.name);
    };
    let prompt =
        wait.prompt.as_ref().map(|prompt| format!(" It asks: {}\n", brief(&prompt.words()))).unwrap_or(" ".into());
    // A plain event goes to the first wait of its type, so a later one must be named.
    let is_behind =
        run.waiting_on.iter().any(|other| other.operation < wait.operation && other.event_type == wait.event_type);
    let number = wait.operation.to_string();
    let flags = if is_behind { &["--wait", &number][..] } else { &[] };
    let send = |payload| settings.command("send", flags, &[&run.id, event_type, payload]);
    let answer = match wait.prompt.as_ref().map(|prompt| yes_and_no(prompt).map(send)) {
        Some([yes, no]) => format!("Answer it with one of these, or give other JSON:\n  {yes}\n  {no}"),
        None => format!("Answer it, with your payload for {{}}:\n  {}", send("{}")),
    };
    format!("Waiting for an event of type {event_type:?}{until}.{prompt}{answer}")
}

fn call(Wait { name, task, .. }: &Wait) -> String {
    match task {
        Some(task @ AwaitedTask { queue, .. }) if task.has_no_worker() => format!(
            "Waiting for a worker: none on the queue {queue:?} takes the task {name:?}. The run goes on when you start one."
        ),
        Some(AwaitedTask { queue, claimed: false, .. }) => {
            format!("Waiting for a worker on the queue {queue:?} to claim the task {name:?}.")
        }
        Some(AwaitedTask { worker: Some(worker), .. }) => {
            format!("Waiting for the worker {worker:?} to answer the task {name:?}.")
        }
        Some(AwaitedTask { worker: None, .. }) | None => format!("Waiting for a worker to answer the task {name:?}."),
    }
}

/// Returns the payloads of the console's two buttons. A prompt that is an object can choose them.
pub fn yes_and_no(prompt: &Json) -> [&str; 2] {
    let chosen: BTreeMap<String, &RawValue> = serde_json::from_str(prompt.as_str()).unwrap_or_default();
    [("yes", "true"), ("no", "false")].map(|(key, plain)| chosen.get(key).map_or(plain, |payload| payload.get()))
}

pub fn failure(settings: &Settings, run: &Run, error: &Failure) -> String {
    if run.status == Status::Cancelled {
        let clean_up = if run.cleaned_up == Some(true) { "finished" } else { "did not finish" };
        return format!("The run has ended, and its clean-up {clean_up} {}", cause(error));
    } else if let Some(retry) = &run.retried_as {
        return format!("The run has failed {}\n\nIt was retried as {retry}.", cause(error));
    } else if run.status.has_ended() {
        return format!("The run has failed {}", cause(error));
    }
    let resume = settings.command("resume", &[], &[&run.id]);
    let mut repair =
        format!("Deploy a fix, and then:\n  {}", settings.command("upgrade", &["--run", &run.id], &[&run.handler]));
    if [code::EXHAUSTED, code::CRASH_LOOP, Code::ThrottleNotFound.as_str()].contains(&&*error.code) {
        repair = "Mend the cause, and then:".into();
    }
    format!("The run is blocked, with its journal and mailbox intact {}\n\n{repair}\n  {resume}", cause(error))
}

pub fn is_delayed(run: &Run) -> bool {
    run.status == Status::Pending && run.start_at.is_some_and(|start| SystemTime::from(start) > SystemTime::now())
}

pub fn later_start(run: &Run) -> Option<String> {
    run.start_at.filter(|_| is_delayed(run)).map(|start| format!("The run starts at {start}."))
}

pub fn paused(settings: &Settings, run: &Run) -> String {
    let reason = run.pause_reason.as_ref().map(|reason| format!(": {}", brief(reason))).unwrap_or_default();
    let raise = |(metric, used, _)| ["--budget".into(), format!("{metric}={}", used * 2.0)];
    let flags: Vec<String> = over_budget(&run.usage, &run.budget).flat_map(raise).collect();
    let resume = settings.command("resume", &flags.iter().map(String::as_str).collect::<Vec<_>>(), &[&run.id]);
    format!("The run is paused{reason}. To go on:\n  {resume}")
}

pub fn share(current: Option<u64>, total: Option<u64>) -> Option<String> {
    current.map(|current| total.map_or(current.to_string(), |total| format!("{current} of {total}")))
}

pub fn progress(Progress { stage, current, total }: &Progress) -> String {
    share(*current, *total).map_or(stage.clone(), |share| format!("{stage}, {share}"))
}

pub fn amounts(usage: &Usage) -> String {
    usage.iter().map(|(metric, amount)| format!("{metric}={amount}")).collect::<Vec<_>>().join(" ")
}

pub fn step(step: &Step) -> Vec<String> {
    let result = match &step.error {
        Some(error) => format!("{}: {}", error.code, error.message),
        None => step.ended_at.map(|_| step.result.as_str().into()).unwrap_or_default(),
    };
    let ended = step.ended_at.map(|time| time.to_string()).unwrap_or_default();
    vec![
        step.name.clone(),
        step.started_at.to_string(),
        ended,
        step.attempts.to_string(),
        amounts(&step.usage),
        brief(&result),
    ]
}

pub fn cause(error: &Failure) -> String {
    let stack = error.stack.as_ref().map(|stack| format!("\n{stack}")).unwrap_or_default();
    format!("({}):\n{}{stack}", error.code, error.message)
}

pub fn pick_up(settings: &Settings, run: &Run) -> String {
    settings.command("run", &["--id", &run.id], &[&run.handler])
}

pub fn no_host(settings: &Settings, run: &Run) -> String {
    format!(
        "No host is running, so the run goes on at the next `stepwell serve`, or with:\n  {}",
        pick_up(settings, run)
    )
}
