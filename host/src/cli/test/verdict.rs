//! Holds a scenario's take against what it expects, and each rerun against that take.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::network::{Canned, Wave};
use super::scenario::{Expect, Message};
use super::take::{Play, RUN, Take};
use crate::cli::describe;
use crate::cli::terminal::brief;
use crate::engine::types::Run;
use crate::journal::entry::Entry;
use crate::model::json::Json;

/// Each is a rerun, so the time grows with the square of this.
const MOST_ENTRIES: usize = 5000;
const LINES_SHOWN: usize = 20;
const ADVICE: &str = "After a crash, finished bodies do not run again. Pass on what a body finds as its result, never \
                      through memory, and have handler code depend on nothing but its input and results.";

/// Gives the number of reruns, and what was wrong.
pub fn judge(play: &Play) -> anyhow::Result<(u64, Vec<String>)> {
    let network = Arc::new(Canned::new(play.scenario.clone()));
    let first = play.take(&network, None, MOST_ENTRIES)?;
    let Some(run) = &first.run else {
        let problem = format!("it wrote {MOST_ENTRIES} entries; make it smaller, or end it sooner with `for`");
        return Ok((0, network.problem().into_iter().chain([problem]).collect()));
    };
    let mut problems: Vec<_> = network.problem().into_iter().chain(unmet(&play.scenario.expect, run, &first)).collect();
    problems.extend(first.refusals.iter().cloned());
    if !problems.is_empty() {
        let lines =
            first.entries.iter().filter_map(|(_, entry)| if let Entry::Log(line) = entry { Some(line) } else { None });
        let lines: Vec<_> = lines.map(|line| format!("log: {}", brief(&line.message))).collect();
        problems.extend_from_slice(&lines[lines.len().saturating_sub(LINES_SHOWN)..]);
        return Ok((0, problems));
    }
    let (spared, mut reruns): (Vec<_>, _) =
        (network.uncuttable().iter().map(|wave| midst_of(wave, &first)).collect(), 0);
    for ((id, entry), place) in
        first.entries.iter().zip(1..).filter(|(_, place)| !spared.iter().any(|midst| midst.contains(place)))
    {
        reruns += 1;
        let network = Arc::new(network.for_rerun());
        let rerun = play.take(&network, Some(place), 2 * MOST_ENTRIES)?;
        if let Some(difference) = network.problem().or_else(|| difference(&first, &rerun)) {
            let seq = first.entries[..place].iter().filter(|(other, _)| other == id).count();
            let whose = if id == RUN { String::new() } else { format!(" of the child {id}") };
            let problem = format!("with a crash after entry {seq}{whose} ({}), {difference}", entry.kind().as_str());
            return Ok((reruns, vec![problem, ADVICE.into()]));
        }
    }
    Ok((reruns, Vec::new()))
}

/// The entries after which some of a wave's bodies have ended, and some have not.
fn midst_of((run, attempts): &Wave, take: &Take) -> Range<usize> {
    let mut ends = take.entries.iter().zip(1..).filter_map(|((id, entry), place)| {
        let attempt = match entry {
            Entry::StepCompleted(step) => (step.operation, step.attempt),
            Entry::StepRetrying(step) => (step.operation, step.attempt),
            Entry::StepFailed(step) | Entry::StepExhausted(step) => (step.operation, step.attempt),
            _ => return None,
        };
        (id == run && attempts.contains(&attempt)).then_some(place)
    });
    ends.next().unwrap_or(0)..ends.last().unwrap_or(0)
}

fn unmet(expect: &Expect, run: &Run, take: &Take) -> Option<String> {
    let messages = take.entries.iter().filter_map(|(id, entry)| match entry {
        Entry::MessagePublished(message) if id == RUN => {
            Some(Message { topic: message.topic.clone(), payload: message.payload.clone() })
        }
        _ => None,
    });
    let unlike = |what: &str, found: &Json, wanted: Option<Json>| {
        let wanted = wanted.filter(|wanted| !found.same_content(wanted))?;
        Some(format!("expected the {what} {}\n     but it has {}", wanted.as_str(), found.as_str()))
    };
    if run.status != expect.status()
        || expect.error.as_ref().is_some_and(|code| run.error.as_ref().is_none_or(|error| error.code != *code))
    {
        let code = expect.error.as_ref().map(|code| format!(" with {code}")).unwrap_or_default();
        return Some(format!("expected it to be {}{code}, but it is {}", expect.status().as_str(), state(run)));
    }
    unlike("output", &run.output, expect.output.clone())
        .or_else(|| unlike("messages", &Json::of(&Vec::from_iter(messages)), expect.messages.as_ref().map(Json::of)))
}

fn state(run: &Run) -> String {
    match (&run.error, run.waiting_on.first()) {
        (Some(error), _) => format!("{}: {}", run.status.as_str(), describe::cause(error)),
        (None, Some(wait)) => format!("{} on {:?}", run.status.as_str(), wait.name),
        (None, None) => run.status.as_str().into(),
    }
}

fn difference(first: &Take, rerun: &Take) -> Option<String> {
    let (Some(before), Some(after)) = (&first.run, &rerun.run) else { return Some("it did not end".into()) };
    if before.status != after.status {
        return Some(format!("it is not {} but {}", before.status.as_str(), state(after)));
    }
    let (before, after) = (effects(first), effects(rerun));
    before.keys().chain(after.keys()).find_map(|key @ (id, what)| {
        let (then, now) = (before.get(key), after.get(key));
        let [then, now] = match then.zip(now) {
            Some((then, now)) if then.same_content(now) => return None,
            _ => [then, now].map(|value| value.map_or("missing".into(), |value| brief(value.as_str()))),
        };
        Some(format!("{what}{} is {now}, not {then}", if *id == RUN { String::new() } else { format!(" of {id}") }))
    })
}

/// What each run gave to the outside, or to other runs.
fn effects(take: &Take) -> BTreeMap<(&str, String), Json> {
    let mut received = BTreeMap::<_, Vec<_>>::new();
    let mut effects: BTreeMap<_, _> = take
        .entries
        .iter()
        .filter_map(|(id, entry)| {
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
                Entry::EventReceived(event) => {
                    event.sender.iter().for_each(|sender| {
                        received.entry((&**id, sender)).or_default().push((&event.event_type, &event.payload))
                    });
                    return None;
                }
                _ => return None,
            };
            Some(((&**id, what), value))
        })
        .collect();
    effects.extend(
        received
            .iter()
            .map(|((id, sender), events)| ((*id, format!("what {sender} sent to the mailbox")), Json::of(events))),
    );
    effects
}
