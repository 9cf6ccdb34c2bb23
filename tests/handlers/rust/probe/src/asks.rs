//! Sending to other runs, asking them, and answering their asks.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stepwell_sdk::{Ask, Call, Context, Failure, Result, Start};

use crate::{Json, Op, Probe};

/// The flag that `wake` sets.
pub const WOKEN: &str = "woken by an answer";

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct NewRun {
    handler: String,
    input: Json,
    labels: BTreeMap<String, String>,
    budget: BTreeMap<String, f64>,
    concurrency_key: Option<String>,
    concurrency_limit: Option<u32>,
    priority: Option<i32>,
}

/// What a payload that is an object may tell its answer.
#[derive(Default, Deserialize)]
struct Orders {
    ops: Option<Vec<Op>>,
    refuse: Option<String>,
}

#[derive(Serialize)]
struct Reply {
    payload: Json,
    count: u32,
    results: Vec<Json>,
}

pub fn send(ctx: Context, name: &str, op: &Op) -> Call<()> {
    let mut send = ctx.send_event(&op.run, &op.event_type, &op.payload).name(name);
    send = op.start.iter().map(start).fold(send, Call::start);
    op.idempotency_key.iter().fold(send, Call::idempotency_key)
}

pub fn ask(ctx: Context, name: &str, op: &Op) -> Ask<Json> {
    let mut ask = ctx.ask(&op.run, &op.event_type, &op.payload).name(name);
    ask = op.start.iter().map(start).fold(ask, Ask::start);
    ask = op.timeout_ms.map(Duration::from_millis).into_iter().fold(ask, Ask::timeout);
    op.idempotency_key.iter().fold(ask, Ask::idempotency_key)
}

fn start(run: &NewRun) -> Start {
    let mut start = Start::new(&run.handler, &run.input);
    start = run.labels.iter().fold(start, |start, (name, value)| start.label(name, value));
    start = run.budget.iter().fold(start, |start, (metric, &most)| start.budget(metric, most));
    start = run.concurrency_key.iter().fold(start, Start::concurrency_key);
    start = run.concurrency_limit.into_iter().fold(start, Start::concurrency_limit);
    run.priority.into_iter().fold(start, Start::priority)
}

pub fn listen(probe: &'static Probe, op: Op) -> Result<()> {
    let mut count = 0;
    probe.ctx.on_ask(op.event_type.clone(), async move |payload: Json| {
        count += 1;
        let orders =
            if payload.get().starts_with('{') { serde_json::from_str(payload.get())? } else { Orders::default() };
        let mut results = Vec::new();
        for inner in orders.ops.as_ref().unwrap_or(&op.ops.list) {
            results.push(probe.run(inner).await?);
        }
        if op.wake {
            probe.set_flag(WOKEN);
        }
        if op.bug {
            return Err(Failure::permanent("bug", "the answer was told to have a bug"));
        }
        match orders.refuse.as_ref().or(op.refuse.as_ref()) {
            Some(code) => Err(Failure::permanent(code, "refused")),
            None => Ok(Reply { payload, count, results }),
        }
    })
}
