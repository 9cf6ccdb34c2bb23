//! Callers and programs that ask, programs that answer, and the checkers of invariant 21.
//!
//! Each ask has a payload of its own, which tells the probe how to answer. So the payload identifies an ask, with or without a key.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::time::Duration;

use futures::future::join_all;
use stepwell::internal::RunKey;
use stepwell::{AskAnswer, Code, Error, Host};
use tokio::time::timeout;

use super::checkers::{Checked, number, require};
use super::client::parse;
use super::front::set_state;
use super::ledger::{Ledger, Run, ends_a_copy};
use super::program::{self, program, root, traced};
use super::world::World;
use crate::support::*;

const TYPES: [&str; 2] = ["q", "r"];
/// How long a caller may take to learn of an outcome in a calm, where it has to poll.
const POLLS: Duration = Duration::from_secs(3);

/// A reply, or the code of a refusal or of the host's own error.
type Outcome = Result<Value, String>;

fn ask_type(world: &World) -> &'static str {
    TYPES[usize::from(world.chance(0.2))]
}

/// Returns an ask's `run`, `type`, `payload` and `idempotency_key`. Callers and programs often repeat each other's.
fn draw(world: &World, depth: u32) -> Value {
    let earlier = world.ledger.lock().keyed_asks.clone();
    if !earlier.is_empty() && world.chance(0.35) {
        return earlier[world.draw(0..earlier.len() as u64) as usize].clone();
    }
    let mark = format!("mark-{}", world.draw(0..1 << 60));
    let work = || match world.draw(0..8) {
        0..=2 => set_state(world),
        3..=5 => program::step(world, 150),
        6 if depth == 0 => op(world, 1),
        _ => traced(world, json!({"op": "sleep", "ms": world.draw(0..1200)})),
    };
    let ops = Vec::from_iter((0..world.draw(0..3)).map(|_| work()));
    let payload = json!({"mark": mark, "ops": ops, "refuse": world.chance(0.2).then_some("unwelcome")});
    let key = world.chance(0.7).then_some(&mark);
    let ask = json!({"run": root(world), "type": ask_type(world), "payload": payload, "idempotency_key": key});
    world.ledger.lock().keyed_asks.extend(key.map(|_| ask.clone()));
    ask
}

pub fn start(world: &World, depth: u32) -> Value {
    json!(world.chance(0.4).then(|| json!({"handler": "probe", "input": program(world, depth + 1)})))
}

pub fn op(world: &World, depth: u32) -> Value {
    let timeout_ms = world.chance(0.6).then(|| world.draw(1..600));
    let on_failure = world.chance(0.15).then(|| json!([]));
    let options =
        json!({"op": "ask", "start": start(world, depth), "timeout_ms": timeout_ms, "on_failure": on_failure});
    traced(world, with(draw(world, depth), options))
}

/// Makes most programs answer, for a while or for ever. Some read asks with a plain wait, which cannot answer.
pub fn add_listeners(world: &World, ops: &mut Vec<Value>) {
    for ask_type in TYPES {
        let place = if world.chance(0.7) { 0 } else { ops.len() };
        match world.draw(0..10) {
            0..=6 => ops.insert(place, json!({"op": "on_ask", "type": ask_type})),
            7 => ops.insert(place, traced(world, timed_wait(ask_type, world.draw(0..400)))),
            _ => {}
        }
    }
    if world.chance(0.7) {
        ops.push(traced(world, if world.chance(0.2) { wait("a") } else { timed_wait("a", world.draw(0..1000)) }));
    }
    if world.chance(0.5) {
        ops.push(json!({"op": "finish_asks"}));
    }
}

async fn send(host: &Host, ask: &Value, wait: Duration) -> Result<AskAnswer, Error> {
    let mut new = ask.clone();
    new.as_object_mut().unwrap().remove("run");
    host.ask(ask["run"].as_str().unwrap(), parse(new), wait).await
}

pub async fn ask(world: &World, host: &Host) {
    let ask = with(draw(world, 0), json!({"start": start(world, 0)}));
    let answer = send(host, &ask, Duration::from_millis(world.draw(0..3) * world.draw(0..1500))).await;
    world.ledger.lock().tell_caller(&ask, answer);
}

/// Repeats the latest asks that have a key and have arrived.
pub async fn ask_again(world: &World, hosts: &[Host]) {
    let again = async |ask: Value| {
        let host = &hosts[world.draw(0..hosts.len() as u64) as usize];
        let mut answer = pin!(send(host, &ask, 10 * POLLS));
        for _ in 0..2 {
            let is_open = world.ledger.lock().outcomes_for_caller(&ask).contains(&None);
            match timeout(POLLS, &mut answer).await {
                Ok(answer) => return world.ledger.lock().tell_caller(&ask, answer),
                Err(_) if is_open || world.ledger.lock().outcomes_for_caller(&ask).contains(&None) => {}
                Err(_) => return world.ledger.lock().violate(21, format!("a caller still waits for {ask}")),
            }
        }
    };
    let asks = {
        let ledger = world.ledger.lock();
        let arrived = ledger.keyed_asks.iter().filter(|ask| !ledger.outcomes_for_caller(ask).is_empty());
        Vec::from_iter(arrived.rev().take(6).cloned())
    };
    join_all(asks.into_iter().map(again)).await;
}

fn outcome_in(entry: &Value) -> Outcome {
    entry["error"]["code"].as_str().map_or_else(|| Ok(entry["reply"].clone()), |code| Err(code.into()))
}

fn name_of(outcome: &Outcome) -> &str {
    outcome.as_ref().map_or_else(String::as_str, |_| "reply")
}

impl Run {
    fn asks(&self) -> impl Iterator<Item = &Value> {
        self.of_kind("event.received").filter(|event| event["ask"] == true)
    }

    fn answer_to(&self, event: &Value) -> Option<&Value> {
        let id = event["seq"].to_string();
        self.of_kind("ask.answered").find(|answer| answer["event"] == id)
    }

    /// Returns `None` while the ask is open.
    fn outcome_of(&self, event: &Value) -> Option<Outcome> {
        let answered = self.answer_to(event).map(outcome_in);
        answered.or_else(|| self.has_ended().then(|| Err("run-ended".into())))
    }

    /// Whether that is what someone who waits for the event may be told now.
    fn gives(&self, event: &Value, told: &Outcome) -> bool {
        self.outcome_of(event).as_ref() == Some(told) || (name_of(told) == "expired" && self.has_lost(event))
    }
}

impl Ledger {
    /// There are several only if a run was deleted, or has forgotten the key, and the ask was then repeated.
    fn events_of_caller<'a>(&'a self, ask: &'a Value) -> impl Iterator<Item = (&'a Run, &'a Value)> {
        let runs = self.runs.values().filter(|run| ask["run"] == run.id);
        let events = runs.flat_map(|run| run.asks().map(move |event| (run, event)));
        events.filter(|(_, event)| event["payload"] == ask["payload"])
    }

    fn outcomes_for_caller(&self, ask: &Value) -> Vec<Option<Outcome>> {
        self.events_of_caller(ask).map(|(run, event)| run.outcome_of(event)).collect()
    }

    /// A handler's ask goes to the latest retry of the run that it names.
    fn events_of_asker<'a>(&'a self, sent: &'a Value) -> impl Iterator<Item = (&'a Run, &'a Value)> {
        let runs = self.runs.values().filter(|run| !run.is_hidden && sent["run"] == self.first_id(run));
        let events = runs.flat_map(|run| run.asks().map(move |event| (run, event)));
        events.filter(|(_, event)| event["idempotency_key"] == sent["idempotency_key"])
    }

    fn tell_caller(&mut self, ask: &Value, answer: Result<AskAnswer, Error>) {
        let told = match answer {
            Ok(AskAnswer { id, outcome, .. }) => {
                let event =
                    json!({"kind": "event.received", "seq": id.parse::<u64>().unwrap(), "payload": ask["payload"]});
                self.acknowledge(ask["run"].as_str().unwrap(), &event);
                let Some(outcome) = outcome else { return self.note("caller-timed-out", id) };
                outcome.map(|reply| parse(json!(reply))).map_err(|refusal| refusal.code)
            }
            Err(error) if matches!(error.code, Code::Unavailable | Code::RunNotFound) => return,
            Err(error) => Err(error.code.as_str().into()),
        };
        self.note(&format!("caller-got-{}", name_of(&told)), &ask["payload"]["mark"]);
        let refuses_new_asks = |run: &Run| {
            let mut repeats = run.asks().filter(|event| event["payload"] == ask["payload"]);
            ask["run"] == run.id && run.has_ended() && repeats.all(|event| run.has_lost(event))
        };
        let is_true = self.events_of_caller(ask).any(|(run, event)| run.gives(event, &told))
            || (name_of(&told) == "run-ended" && self.runs.values().any(refuses_new_asks));
        if !is_true {
            self.violate(21, format!("a caller got {told:?}, which is not on disk, for {ask}"));
        }
    }

    /// Called once the last `count` entries of a run have been committed.
    pub fn follow_replies(&mut self, key: RunKey, count: usize) {
        let run = &self.runs[&key];
        let new = &run.entries[run.entries.len() - count..];
        if run.is_hidden || new.iter().any(ends_a_copy) {
            return;
        }
        for reply in Vec::from_iter(new.iter().filter(|entry| entry["kind"] == "reply.received").cloned()) {
            let told = outcome_in(&reply);
            let run = &self.runs[&key];
            let sent = run.own("ask.sent").filter(|sent| sent["operation"] == reply["operation"]).last();
            let event =
                sent.and_then(|sent| self.events_of_asker(sent).find(|(asked, event)| asked.gives(event, &told)));
            match event.map(|(_, event)| event["sender"] == run.id) {
                Some(true) => self.note(&format!("asker-got-{}", name_of(&told)), &reply["seq"]),
                Some(false) => self.note("asker-shared-a-key", &reply["seq"]),
                None => self.violate(21, format!("{} got {reply}, which is not on disk", run.id)),
            }
        }
    }
}

pub fn each_ask_has_one_outcome(run: &Run) -> Checked {
    let mut by_key = BTreeMap::new();
    for event in run.own("event.received").filter(|event| !event["idempotency_key"].is_null()) {
        let Some(first) = by_key.insert(event["idempotency_key"].as_str(), number(&event["seq"])) else { continue };
        let was_forgotten =
            run.trims.iter().any(|trim| first < trim.kept_from && trim.last_seq < number(&event["seq"]));
        require!(was_forgotten, "{event} repeats the key of event {first}");
    }
    let mut being_answered = BTreeSet::new();
    for entry in &run.entries {
        let consumed = entry["events"].as_array().into_iter().flatten();
        let consumed = consumed.map(|event| event["id"].as_str().unwrap().parse::<usize>().unwrap());
        being_answered.extend(consumed.filter(|seq| run.entries[seq - 1]["ask"] == true));
        if entry["kind"] == "ask.answered" {
            let seq: usize = entry["event"].as_str().unwrap().parse().unwrap();
            require!(being_answered.remove(&seq), "{entry} is a second answer, or its ask is unread");
            let payload = &run.entries[seq - 1]["payload"];
            let is_as_ordered = match outcome_in(entry) {
                Ok(reply) => payload["refuse"].is_null() && reply["payload"] == *payload,
                Err(code) if code == "not-answered" && entry["dropped"] == true => true,
                // An operation with `on_failure` makes its own failure the refusal.
                Err(code) => payload["refuse"] == code || payload["ops"].to_string().contains("on_failure"),
            };
            require!(is_as_ordered, "{entry} is not the answer to {payload}");
        } else if entry["kind"] == "run.continued" {
            require!(being_answered.is_empty(), "it continued, and left the asks {being_answered:?} open");
        }
    }
    Ok(())
}

pub fn each_asker_gets_the_outcome(run: &Run, ledger: &Ledger) -> Checked {
    // For each pending ask: its start, and its reply if that has come.
    let mut pending: BTreeMap<u64, (&Value, Option<&Value>)> = BTreeMap::new();
    for entry in &run.entries {
        let operation = entry["operation"].as_u64().unwrap_or(0);
        match entry["kind"].as_str().unwrap() {
            "ask.sent" => drop(pending.insert(operation, (entry, None))),
            "reply.received" => {
                // A reply may cross the write that gives its ask up.
                let Some((_, reply)) = pending.get_mut(&operation) else { continue };
                require!(reply.replace(entry).is_none(), "{entry} is a second reply");
            }
            "ask.returned" => {
                let (sent, reply) = pending.remove(&operation).ok_or(format!("{entry} ends no ask"))?;
                let returned = outcome_in(entry);
                let is_late =
                    |entry: &Value| !sent["deadline"].is_null() && number(&entry["at"]) >= millis(&sent["deadline"]);
                let has_timed_out = name_of(&returned) == "timeout" && is_late(entry) && reply.is_none_or(is_late);
                let is_copied = reply.is_some_and(|reply| outcome_in(reply) == returned);
                require!(is_copied || has_timed_out, "{entry} follows {reply:?}");
            }
            "operation.abandoned" => drop(pending.remove(&operation)),
            "run.cancelling" | "run.continued" | "run.forked" | "run.retried" => pending.clear(),
            _ => {}
        }
    }
    for (sent, _) in pending.into_values().filter(|(_, reply)| reply.is_none() && !run.has_ended()) {
        let is_open = ledger.events_of_asker(sent).any(|(asked, event)| asked.outcome_of(event).is_none());
        require!(is_open, "it has not heard of the outcome of {sent}");
    }
    Ok(())
}

/// Names the rarer fates of a run's asks, so that the test can tell that the checkers had something to judge.
pub fn cases(run: &Run) -> impl Iterator<Item = String> {
    let timeouts = run.own("ask.returned").filter(|returned| returned["error"]["code"] == "timeout");
    let is_carried_over = |event: &&Value| {
        let answer = run.answer_to(event).map_or(0, |answer| number(&answer["seq"]));
        run.of_kind("run.continued").any(|at| (number(&event["seq"])..answer).contains(&number(&at["seq"])))
    };
    let dropped = run.own("ask.answered").filter_map(|answer| answer["error"]["message"].as_str());
    let cases =
        timeouts.map(|_| "asker-timed-out").chain(run.asks().filter(is_carried_over).map(|_| "ask-carried-over"));
    cases.chain(dropped.filter(|why| why.contains("continued")).map(|_| "ask-cut-by-continuing")).map(String::from)
}
