//! Compares a scenario's first execution with what it expects, and each rerun with that execution.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use super::network::ScriptedNetwork;
use super::player::Ending;
use super::reorder::try_other_orders;
use super::requests;
use super::runner::{Execution, ScenarioRunner};
use super::scenario::{Expect, Message, Scenario};
use super::timeline::{finished_attempts, has_changed_a_race, span_of_wave, was_upset_by_crash};
use crate::cli::describe;
use crate::cli::terminal::brief;
use crate::engine::types::Run;
use crate::journal::entry::{CallStarted, Entry, RunStopped, Stamped, ThrottleAwaited};
use crate::model::failure::code;
use crate::model::json::Json;

/// The most entries that a scenario may write. Each entry costs a rerun, so the time grows with the square of this.
pub const MOST_ENTRIES: usize = 5000;
const LINES_SHOWN: usize = 20;
pub const ADVICE: &str = "After a crash, finished bodies do not run again. Pass on what a body finds as its result, never \
                      through memory, and have handler code depend on nothing but its input and results.";

#[derive(Default, Serialize)]
pub struct Verdict {
    /// How many reruns had a crash.
    pub crashes: u64,
    /// How many reruns had their replies in another order.
    pub orders: u64,
    pub problems: Vec<String>,
    /// What could not be checked, and why.
    pub notes: Vec<String>,
}

pub fn judge(runner: &ScenarioRunner) -> anyhow::Result<Verdict> {
    let network = Arc::new(runner.network());
    let first = runner.execute(&network, None, MOST_ENTRIES)?;
    let mut verdict = Verdict { problems: problems_of(&runner.scenario, &network, &first), ..Verdict::default() };
    verdict.problems.extend(unused_throttles(&runner.scenario, &first));
    if verdict.problems.is_empty() {
        try_crashes(runner, &network, &first, &mut verdict)?;
    }
    if verdict.problems.is_empty() {
        try_other_orders(runner, &network, &mut verdict)?;
    }
    Ok(verdict)
}

/// Returns what an execution with no crash did against the scenario, followed by its last log lines.
pub fn problems_of(scenario: &Scenario, network: &ScriptedNetwork, execution: &Execution) -> Vec<String> {
    let Some(ending) = &execution.ending else {
        let problem = format!("it wrote {MOST_ENTRIES} entries; make it smaller, or end it sooner with `for`");
        return network.problem().into_iter().chain([problem]).collect();
    };
    let mut problems = Vec::from_iter(network.problem());
    let Execution { seen, digests, .. } = execution;
    problems.extend(seen.responses.iter().filter_map(|(&place, response)| {
        Some(format!("webhook {}: {}", place + 1, scenario.webhooks[place].response.unmet(response)?))
    }));
    problems.extend(scenario.asks.iter().enumerate().filter_map(|(place, ask)| {
        Some(format!("ask {} ({:?}): {}", place + 1, ask.event_type, ask.unmet(seen.answers.get(&place), digests)?))
    }));
    if let Some(expect) = &scenario.expect {
        if scenario.has_run() {
            problems.extend(unmet(expect, scenario.run_id(), ending, execution));
        }
        problems.extend(expect.requests.as_ref().and_then(|expected| requests::unmet(expected, network)));
    }
    problems.extend(seen.refusals.iter().cloned());
    if !problems.is_empty() {
        problems.extend(last_log_lines(&execution.entries));
    }
    problems
}

pub fn last_log_lines(entries: &[(String, Stamped)]) -> Vec<String> {
    let lines = entries.iter().filter_map(|(_, stamped)| {
        let Entry::Log(line) = &stamped.entry else { return None };
        Some(format!("log: {}", brief(&line.message)))
    });
    let mut lines = Vec::from_iter(lines);
    lines.split_off(lines.len().saturating_sub(LINES_SHOWN))
}

/// Returns the messages that a run has published.
pub fn messages_of(run: &str, entries: &[(String, Stamped)]) -> Vec<Message> {
    let messages = entries.iter().filter_map(|(id, Stamped { entry, .. })| {
        let Entry::MessagePublished(message) = entry else { return None };
        (id == run).then(|| Message { topic: message.topic.clone(), payload: message.payload.clone() })
    });
    messages.collect()
}

/// A mistyped name would otherwise leave the steps with no limit.
fn unused_throttles(scenario: &Scenario, execution: &Execution) -> Vec<String> {
    let mut unused = BTreeSet::from_iter(scenario.throttles.keys());
    for (_, Stamped { entry, .. }) in &execution.entries {
        if let Entry::ThrottleAwaited(ThrottleAwaited { throttle, .. })
        | Entry::CallStarted(CallStarted { throttle: Some(throttle), .. }) = entry
        {
            unused.remove(throttle);
        }
    }
    unused.into_iter().map(|name| format!("no step or call named the throttle {name:?}")).collect()
}

fn try_crashes(
    runner: &ScenarioRunner,
    network: &ScriptedNetwork,
    first: &Execution,
    verdict: &mut Verdict,
) -> anyhow::Result<()> {
    let spared: Vec<_> = network.unrepeatable_waves().iter().map(|wave| span_of_wave(wave, first)).collect();
    let checked = runner.takes_turns().then(|| Arc::new(finished_attempts(first)));
    for ((id, Stamped { entry, .. }), place) in
        first.entries.iter().zip(1..).filter(|(_, place)| !spared.iter().any(|span| span.contains(place)))
    {
        verdict.crashes += 1;
        let network = Arc::new(network.for_crash(checked.clone()));
        let rerun = runner.execute(&network, Some(place), 2 * MOST_ENTRIES)?;
        let scenario = &*runner.scenario;
        let may_be_upset = runner.takes_turns()
            || !scenario.steps.is_empty()
            || !scenario.tasks.is_empty()
            || !scenario.throttles.is_empty();
        let was_upset = may_be_upset && was_upset_by_crash(scenario, first, &rerun, place);
        let difference = if was_upset || has_changed_a_race(first, &rerun) {
            divergence(&rerun)
        } else {
            network.problem().or_else(|| difference(first, &rerun))
        };
        if let Some(difference) = difference {
            let seq = first.entries[..place].iter().filter(|(other, _)| other == id).count();
            let whose = first.other_run(id).map(|run| format!(" of {run}")).unwrap_or_default();
            let problem = format!("with a crash after entry {seq}{whose} ({}), {difference}", entry.kind().as_str());
            verdict.problems = vec![problem, ADVICE.into()];
            break;
        }
    }
    Ok(())
}

/// No order of results excuses a replay that diverges.
fn divergence(rerun: &Execution) -> Option<String> {
    rerun.entries.iter().find_map(|(id, stamped)| {
        let Entry::RunBlocked(RunStopped { error }) = &stamped.entry else { return None };
        let who = rerun.other_run(id).unwrap_or("it".into());
        (error.code == code::DIVERGED).then(|| format!("{who} is blocked: {}", describe::cause(error)))
    })
}

fn unmet(expect: &Expect, run_id: &str, ending: &Ending, execution: &Execution) -> Option<String> {
    let Some(run) = &ending.run else { return Some(format!("no webhook started the run {run_id:?}")) };
    let messages = messages_of(run_id, &execution.entries);
    let unlike = |what: &str, found: &Json, wanted: Option<Json>| {
        let found = execution.digests.in_json(found);
        let wanted = wanted.filter(|wanted| !found.same_value(wanted))?;
        Some(format!("expected the {what} {}\n     but it has {}", wanted.as_str(), found.as_str()))
    };
    if run.status != expect.status()
        || expect.error.as_ref().is_some_and(|code| run.error.as_ref().is_none_or(|error| error.code != *code))
    {
        let code = expect.error.as_ref().map(|code| format!(" with {code}")).unwrap_or_default();
        return Some(format!("expected it to be {}{code}, but it is {}", expect.status().as_str(), state(run)));
    }
    unlike("output", &run.output, expect.output.clone())
        .or_else(|| unlike("messages", &Json::of(&messages), expect.messages.as_ref().map(Json::of)))
        .or_else(|| unlike("state", &ending.state, expect.state.as_ref().map(Json::of)))
}

fn state(run: &Run) -> String {
    match (&run.error, describe::main_wait(run)) {
        (Some(error), _) => format!("{}: {}", run.status.as_str(), describe::cause(error)),
        (None, Some(wait)) => format!("{} on {:?}", run.status.as_str(), wait.name),
        (None, None) => run.status.as_str().into(),
    }
}

fn difference(first: &Execution, rerun: &Execution) -> Option<String> {
    let (Some(before), Some(after)) = (&first.ending, &rerun.ending) else { return Some("it did not end".into()) };
    if let (Some(before), Some(after)) = (&before.run, &after.run)
        && before.status != after.status
    {
        return Some(format!("it is not {} but {}", before.status.as_str(), state(after)));
    }
    for (place, now) in &rerun.seen.responses {
        if let Some(then) = first.seen.responses.get(place).filter(|&then| then != now) {
            return Some(format!(
                "the response to webhook {} is {}, not {}",
                place + 1,
                now.in_words(),
                then.in_words()
            ));
        }
    }
    let before = effects(first);
    let after = effects(rerun);
    before.keys().chain(after.keys()).find_map(|key @ (id, what)| {
        let then = before.get(key);
        let now = after.get(key);
        let [then, now] = match then.zip(now) {
            Some((then, now)) if then.same_content(now) => return None,
            _ => [then, now].map(|value| value.map_or("missing".into(), |value| brief(value.as_str()))),
        };
        let whose = first.other_run(id).map(|run| format!(" of {run}")).unwrap_or_default();
        Some(format!("{what}{whose} is {now}, not {then}"))
    })
}

/// Collects what each run passed to the outside or to other runs, by the run's id and a description.
fn effects(execution: &Execution) -> BTreeMap<(&str, String), Json> {
    let mut received = BTreeMap::<_, Vec<_>>::new();
    let mut answers = BTreeMap::<_, u64>::new();
    let mut values = BTreeMap::<_, Vec<_>>::new();
    let mut effects: BTreeMap<_, _> = execution
        .entries
        .iter()
        .filter_map(|(id, Stamped { entry, .. })| {
            let (what, value) = match entry {
                Entry::RunCreated(run) => ("the input".into(), run.input.clone()),
                Entry::RunContinued(run) => {
                    (format!("the input after operation {}", run.operations), run.input.clone())
                }
                Entry::RunCompleted(run) => ("the output".into(), run.output.clone()),
                Entry::RunFailed(run) | Entry::RunBlocked(run) => {
                    ("the failure".into(), Json::of(&(&run.error.code, &run.error.message)))
                }
                Entry::MessagePublished(sent) => {
                    (format!("the message of operation {}", sent.operation), Json::of(&(&sent.topic, &sent.payload)))
                }
                Entry::CallStarted(call) => (
                    format!("the call of operation {}", call.operation),
                    Json::of(&(&call.queue, &call.name, &call.input)),
                ),
                // An ask's id is the number of an entry, which a crash may shift.
                Entry::AskAnswered(answer) => {
                    let number = answers.entry((id, &answer.event_type)).or_default();
                    *number += 1;
                    let refusal =
                        answer.error.as_ref().map(|error| Json::of(&(&error.code, &error.message, &error.details)));
                    (
                        format!("answer {number} to {:?}", answer.event_type),
                        refusal.or(answer.reply.clone()).unwrap_or_default(),
                    )
                }
                Entry::StateSet(set) => {
                    let earlier = values.entry((id, &set.key)).or_default();
                    let value = set.value.clone().unwrap_or_default();
                    if earlier.last() == Some(&value) {
                        return None;
                    }
                    earlier.push(value.clone());
                    (format!("value {} of the state's key {:?}", earlier.len(), set.key), value)
                }
                Entry::EventReceived(event) => {
                    if let Some(sender) = &event.sender {
                        received.entry((&**id, sender)).or_default().push((&event.event_type, &event.payload));
                    }
                    return None;
                }
                Entry::RunAdmitted(_)
                | Entry::RunCancelling(_)
                | Entry::RunCancelled(_)
                | Entry::RunPaused(_)
                | Entry::RunResumed(_)
                | Entry::RunUpgraded(_)
                | Entry::RunForked(_)
                | Entry::RunRetried(_)
                | Entry::EntryWithdrawn(_)
                | Entry::ThrottleAwaited(_)
                | Entry::ThrottleLeft(_)
                | Entry::ControlRequested(_)
                | Entry::ControlObserved(_)
                | Entry::StepStarted(_)
                | Entry::StepRetrying(_)
                | Entry::StepCompleted(_)
                | Entry::StepFailed(_)
                | Entry::StepExhausted(_)
                | Entry::WaitStarted(_)
                | Entry::WaitElapsed(_)
                | Entry::TakeStarted(_)
                | Entry::TakeEmpty(_)
                | Entry::SleepStarted(_)
                | Entry::SleepElapsed(_)
                | Entry::EventConsumed(_)
                | Entry::OperationAbandoned(_)
                | Entry::OperationReopened(_)
                | Entry::PatchMarked(_)
                | Entry::OperationRefused(_)
                | Entry::ChildStarted(_)
                | Entry::ChildAwaited(_)
                | Entry::ChildEnded(_)
                | Entry::CallAnswered(_)
                | Entry::ChildReturned(_)
                | Entry::CancelSent(_)
                | Entry::EventSent(_)
                | Entry::HookCreated(_)
                | Entry::StatusReported(_)
                | Entry::ProgressReported(_)
                | Entry::UsageReported(_)
                | Entry::HookClosed(_)
                | Entry::AskSent(_)
                | Entry::ReplyReceived(_)
                | Entry::AskReturned(_)
                | Entry::StateRead(_)
                | Entry::LinkCreated(_)
                | Entry::LabelSet(_)
                | Entry::Log(_) => return None,
            };
            Some(((&**id, what), value))
        })
        .collect();
    effects.extend(received.iter().map(|((id, sender), events)| {
        (
            (*id, format!("what {} sent to the mailbox", execution.other_run(sender).unwrap_or(sender.to_string()))),
            Json::of(events),
        )
    }));
    effects.values_mut().for_each(|value| *value = execution.digests.in_json(value));
    effects
}
