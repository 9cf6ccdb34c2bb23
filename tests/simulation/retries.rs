//! Retries of failed runs, and the checker of invariant 20.

use std::collections::BTreeSet;

use stepwell::{Code, Error, Host};

use super::checkers::{Checked, number, require, unread};
use super::client::parse;
use super::ledger::{Ledger, Run};
use super::program::options_of;
use super::world::World;
use crate::support::*;

pub async fn retry_one(world: &World, host: &Host) -> Result<(), Error> {
    let is_failed = |run: &&Run| run.entries.last().is_some_and(|last| last["kind"] == "run.failed");
    let failed = Vec::from_iter(world.ledger.lock().runs.values().filter(is_failed).map(|run| run.id.clone()));
    if failed.is_empty() {
        return Ok(());
    }
    let id = &failed[world.draw(0..failed.len() as u64) as usize];
    let allow_repeat = world.chance(0.6);
    world.ledger.lock().allows_repeats |= allow_repeat;
    let version = world.chance(0.3).then(|| world.draw(1..3));
    let retried = host.retry(id, parse(json!({"version": version, "allow_repeat": allow_repeat}))).await;
    let mut ledger = world.ledger.lock();
    match retried {
        Ok(new) => ledger.acknowledge(&new.value.id, &json!({"kind": "run.retried", "source": id})),
        // Both versions do the same.
        Err(error) if error.code == Code::VersionUnfit && !error.message.contains("would fail again") => {
            ledger.violate(5, format!("{id} does not replay: {error}"))
        }
        Err(error) => ledger.note(error.code.as_str(), id),
    }
    Ok(())
}

impl Ledger {
    pub fn source_of(&self, retry: &Run) -> Option<&Run> {
        self.runs.values().find(|source| source.retried_as.as_ref() == Some(&retry.id))
    }

    /// Returns a run and the runs that it continues, the latest first.
    pub fn lineage<'a>(&'a self, run: &'a Run) -> impl Iterator<Item = &'a Run> {
        std::iter::successors(Some(run), |run| self.source_of(run))
    }

    /// The id by which handlers know the run.
    pub fn first_id<'a>(&'a self, run: &'a Run) -> &'a str {
        &self.lineage(run).last().unwrap().id
    }
}

/// The operation and the key of each request and task of a run's own.
fn keys(run: &Run) -> impl Iterator<Item = (u64, &str)> {
    let tasks = run.own("call.started").map(|start| (number(&start["operation"]), start["key"].as_str().unwrap()));
    run.requests.iter().map(|request| (request.operation, &*request.key)).chain(tasks)
}

pub fn a_retry_loses_nothing_and_repeats_nothing(run: &Run, ledger: &Ledger) -> Checked {
    let Some(marker) = run.own("run.retried").next() else { return Ok(()) };
    let source = ledger.source_of(run).ok_or("no run was retried as this one")?;
    let copy = &run.entries[..number(&marker["seq"]) as usize];
    for (old, new) in source.entries[..source.entries.len() - 1].iter().zip(copy) {
        require!(old == new || (new["kind"] == "entry.withdrawn" && new["of"] == old["kind"]), "{old} became {new}");
        let was_an_act =
            ["step.started", "step.completed", "call.started", "message.published", "child.started", "event.sent"];
        require!(old == new || !was_an_act.iter().any(|&kind| old["kind"] == kind), "{old} was withdrawn");
        let undo = || copy.iter().find(|entry| entry["topic"] == "undo" && entry["payload"] == old["name"]);
        require!(old == new || old["kind"] != "step.failed" || undo().is_none(), "it goes on after {:?}", undo());
    }
    let (before, after) = (unread(&source.entries)?, unread(copy)?);
    let has_lost_its_wait = |event: &Value| {
        let is_named = |entry: &Value| entry["kind"] == "wait.started" && entry["operation"] == event["wait"];
        !event["wait"].is_null() && event["hook"].is_null() && !copy.iter().any(is_named)
    };
    require!(
        before.iter().all(|(seq, event)| after.contains_key(seq) || has_lost_its_wait(event)),
        "it lacks an unread event"
    );
    require!(!after.values().any(|event| has_lost_its_wait(event)), "it has the answer to a withdrawn wait");

    let starts = |run: &'_ Run| Vec::from_iter(run.of_kind("step.started").chain(run.of_kind("call.started")).cloned());
    let begun = BTreeSet::from_iter(starts(source).iter().map(|start| number(&start["operation"])));
    for (operation, key) in keys(run) {
        for (other, earlier) in ledger.lineage(source).flat_map(keys) {
            require!(
                (other == operation) == (earlier == key),
                "operation {operation} has the key {key}, and had {earlier}"
            );
        }
    }
    let has_answered = |operation: u64| {
        source.own("call.answered").any(|answer| answer["operation"] == operation && answer["error"].is_null())
    };
    for start in run.own("step.started").chain(run.own("call.started")) {
        let operation = number(&start["operation"]);
        let is_spent =
            begun.contains(&operation) && number(&start["attempt"]) > 1 && options_of(start)["attempts"] == 1;
        require!(!is_spent || ledger.allows_repeats, "a step of one attempt was repeated unasked: {start}");
        require!(!has_answered(operation), "a call that had its result was made again: {start}");
    }
    Ok(())
}
