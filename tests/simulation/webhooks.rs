//! Requests to a webhook handler, with and without an effect, and the checkers of invariant 23.

use std::collections::BTreeMap;
use std::time::Duration;

use super::checkers::{Checked, require};
use super::front::{Front, set_state};
use super::ledger::{Ledger, Run};
use super::program::{ORIGIN, event_type, program, root, traced, with_name};
use super::world::World;
use super::{asks, streams};
use crate::support::*;

pub const HANDLER: &str = "webhook";
pub const TIMEOUT: Duration = Duration::from_secs(2);
/// The name of the sends that have a key, which may therefore send nothing.
pub const KEYED_SEND: &str = "keyed-send";

#[derive(Default)]
pub struct Webhooks {
    /// By the mark that is their body.
    requests: BTreeMap<String, Request>,
    /// The sends that a later request may repeat, as a vendor does.
    sends: Vec<Value>,
}

struct Request {
    /// The one operation that may have an effect, or `null`.
    effect: Value,
    /// Whether that is a send whose event was on disk before the request.
    is_repeat: bool,
    /// The host's own deadline is no earlier than this.
    deadline: u64,
    /// Whether the handler's reply or its failure came while the store had no run.
    has_ended_unsaved: bool,
}

fn harmless(world: &World) -> Value {
    match world.draw(0..9) {
        0..=2 => {
            let step = json!({"op": "step", "attempts": 2, "fail": world.draw(0..2), "work_ms": world.draw(0..60)});
            named_step(world, with(step, streams::options(world)))
        }
        3 => set_state(world),
        4 => json!({"op": "get_state", "run": root(world)}),
        5 => json!({"op": "link", "run": root(world)}),
        6 => json!({"op": "sleep", "ms": world.draw(0..100)}),
        7 => timed_wait("a", world.draw(0..100)),
        _ => json!({"op": "send", "run": "nobody", "type": "a"}),
    }
}

/// Unlike [`traced`], this adds no throttle, which would be an effect.
fn named_step(world: &World, step: Value) -> Value {
    with_name(world, with(step, json!({"timeout_ms": 500, "delay_ms": 0})))
}

fn effect(world: &World) -> Value {
    match world.draw(0..10) {
        0..=3 => send(world),
        4 | 5 => asks::op(world, 1),
        6 => named_step(world, json!({"op": "echo", "url": ORIGIN, "attempts": 2})),
        7 => publish("news", 1),
        8 => json!({"op": "start-child", "handler": "probe", "input": program(world, 2), "detached": true}),
        _ => traced(world, json!({"op": "sleep", "ms": TIMEOUT.as_millis() as u64 + 1})),
    }
}

fn send(world: &World) -> Value {
    let earlier = world.ledger.lock().webhooks.sends.last().cloned();
    earlier.filter(|_| world.chance(0.5)).unwrap_or_else(|| {
        let mark = format!("mark-{}", world.draw(0..1 << 60));
        let send = json!({
            "op": "send", "name": KEYED_SEND, "run": root(world), "type": event_type(world), "payload": mark,
            "idempotency_key": mark, "start": asks::start(world, 0),
        });
        world.ledger.lock().webhooks.sends.push(send.clone());
        send
    })
}

pub async fn call(world: &World, front: &Front) {
    let mark = format!("mark-{}", world.draw(0..1 << 60));
    let some_harmless = || Vec::from_iter((0..world.draw(0..3)).map(|_| harmless(world)));
    let mut ops = some_harmless();
    let place = ops.len();
    let effect = world.chance(0.6).then(|| effect(world));
    ops.extend(effect.iter().cloned().chain(some_harmless()));
    if world.chance(0.15) {
        // A trap would block a run that is stored, and a sleep can store any run whose request has queued for long.
        let may_trap = effect.is_none() && !ops.iter().any(|op| op["op"] == "sleep" || op["op"] == "wait");
        ops.push(json!({"op": if may_trap { "trap" } else { "fail" }}));
    }
    let effect = effect.unwrap_or_default();
    {
        let mut ledger = world.ledger.lock();
        let deadline = world.clock_reading().millis + TIMEOUT.as_millis() as u64;
        let request = Request { is_repeat: ledger.has_event_of(&effect), effect, deadline, has_ended_unsaved: false };
        ledger.webhooks.requests.insert(mark.clone(), request);
    }
    let query =
        url::form_urlencoded::Serializer::new(String::new()).append_pair("ops", &json!(ops).to_string()).finish();
    let (head, body) = front.request("POST", &format!("/webhooks/{HANDLER}?{query}"), &mark).await.into_parts();
    let body = serde_json::from_slice(&axum::body::to_bytes(body, usize::MAX).await.unwrap()).unwrap();
    let mut ledger = world.ledger.lock();
    match head.status.as_u16() {
        status @ (200 | 500) => {
            if let Err(how) = ledger.webhook_has_ended(&mark, (status == 200).then_some(&body), place) {
                ledger.violate(23, format!("{mark} got {status}, but {how}"));
            }
        }
        status @ (503 | 504) => ledger.note(&format!("webhook-{status}"), mark),
        status => ledger.violate(23, format!("{mark} got {status}: {body}")),
    }
}

impl Run {
    fn webhook_mark(&self) -> Option<&str> {
        self.own("run.created").next()?["input"]["body"].as_str()
    }
}

impl Ledger {
    fn has_event_of(&self, send: &Value) -> bool {
        let mut events = self.runs.values().flat_map(|run| run.of_kind("event.received"));
        send["name"] == KEYED_SEND && events.any(|event| event["idempotency_key"] == send["idempotency_key"])
    }

    /// `reply` is `None` if the handler has failed. `place` is that of the effect among its results.
    fn webhook_has_ended(&mut self, mark: &str, reply: Option<&Value>, place: usize) -> Checked {
        let how = if reply.is_some() { "replied" } else { "failed" };
        if let Some(run) = self.runs.values().find(|run| run.webhook_mark() == Some(mark)) {
            let output = run.of_kind("run.completed").next().map(|completed| &completed["output"]["body"]);
            let has_stopped = run.has_ended() || run.of_kind("run.blocked").next().is_some();
            require!(has_stopped && output == reply, "its run has the output {output:?} on disk");
            self.note(&format!("webhook-{how}-saved"), mark);
            return Ok(());
        }
        let Request { effect, is_repeat, .. } = &self.webhooks.requests[mark];
        if let Some(reply) = reply.filter(|_| !effect.is_null()) {
            let result = &reply["results"][place];
            let was_refused = !result["error"].is_null() || !result[0]["error"].is_null();
            require!(was_refused || self.has_event_of(effect), "nothing is on disk of {effect}");
        }
        let what = if *is_repeat { "webhook-repeated-unsaved".into() } else { format!("webhook-{how}-unsaved") };
        self.note(&what, mark);
        self.webhooks.requests.get_mut(mark).unwrap().has_ended_unsaved = true;
        Ok(())
    }
}

pub fn only_an_effect_stores_a_run(run: &Run, ledger: &Ledger) -> Checked {
    let Some(mark) = run.webhook_mark() else { return Ok(()) };
    let Request { effect, is_repeat, deadline, has_ended_unsaved } = &ledger.webhooks.requests[mark];
    require!(!has_ended_unsaved, "it was stored after its reply");
    let mut waits = run.of_kind("sleep.started").chain(run.of_kind("wait.started"));
    let waits_too_long = waits.any(|wait| millis(&wait["deadline"]) > *deadline);
    let mut receivers = ledger.runs.values().filter(|other| effect["run"] == other.id);
    let sends_nothing = *is_repeat && receivers.all(|other| !other.is_deleted && other.trims.is_empty());
    require!(waits_too_long || !(effect.is_null() || sends_nothing), "it is stored, and has had no effect");
    Ok(())
}
