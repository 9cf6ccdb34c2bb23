//! Random calls. Whatever is acknowledged must be in the ledger at that very moment.

use std::sync::Arc;
use std::time::Duration;

use stepwell::*;

use super::program::{event_type, program, root};
use super::world::World;
use super::{blobs, retries};
use crate::support::{Value, json};

pub fn parse<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_str(&value.to_string()).unwrap()
}

pub async fn act(world: Arc<World>, host: Host) {
    let known = world.ledger.lock().ids();
    let id = if known.is_empty() || world.chance(0.5) {
        root(&world)
    } else {
        known[world.draw(0..known.len() as u64) as usize].clone()
    };
    let mark = format!("mark-{}", world.draw(0..1 << 60));
    let acknowledged = |what: Value| world.ledger.lock().acknowledge(&id, &what);
    let verb = |recorded: bool| recorded.then(|| acknowledged(json!({"kind": "control.requested", "reason": mark})));
    let _ = match if known.contains(&id) { world.draw(1..29) } else { 0 } {
        0 => start(&world, &host, &id).await,
        1..=13 => send(&world, &host, &id, &mark).await,
        14 | 15 => host.pause(&id, parse(json!({"reason": mark}))).await.map(|answer| verb(answer.recorded)).map(drop),
        16..=18 => host.resume(&id, parse(json!({"reason": mark}))).await.map(|answer| verb(answer.recorded)).map(drop),
        19 => {
            let cancel = json!({"reason": mark, "force": world.chance(0.2), "grace_ms": world.draw(0..800)});
            host.cancel(&id, parse(cancel)).await.map(|answer| verb(answer.recorded)).map(drop)
        }
        20 | 21 => upgrade(&world, &host).await,
        22 => host.fork(&id, parse(json!({"from": world.draw(1..12), "id": mark}))).await.map(|_| {
            world.ledger.lock().acknowledge(&mark, &json!({"kind": "run.forked"}));
        }),
        23..=27 => retries::retry_one(&world, &host).await,
        _ => host.delete(&id).await,
    };
    let gauges = host.metrics().await;
    let count = |state: &str| {
        let line =
            gauges.lines().find_map(|line| line.strip_prefix(&format!("stepwell_instances{{state=\"{state}\"}} ")));
        line.unwrap().parse::<u32>().unwrap()
    };
    if count("parked") > world.options.max_parked || count("parked") + count("executing") > world.options.max_instances
    {
        world.ledger.lock().violate(10, "too many runs are in memory");
    }
}

async fn start(world: &World, host: &Host, id: &str) -> Result<(), Error> {
    let key = world.chance(0.2).then_some("roots");
    let version = if world.chance(0.4) { 1 } else { 2 };
    let start_at = world.chance(0.1).then(|| Timestamp::from_millis(world.clock_reading().millis + world.draw(0..800)));
    let new = parse(json!({
        "handler": "probe", "id": id, "input": program(world, 0), "version": version, "concurrency_key": key,
        "priority": world.draw(0..3) as i32 - 1, "start_at": start_at,
    }));
    let run = host.start(new, Duration::from_millis(world.draw(0..2) * 500)).await?.value;
    let mut ledger = world.ledger.lock();
    ledger.acknowledge(id, &json!({"kind": "run.created"}));
    if run.status == Status::Completed {
        ledger.acknowledge(id, &json!({"kind": "run.completed", "output": parse::<Value>(json!(run.output))}));
    }
    Ok(())
}

/// With a key it is sent until it is acknowledged, and sometimes again after that.
async fn send(world: &World, host: &Host, id: &str, mark: &str) -> Result<(), Error> {
    let payload = if world.chance(0.1) { json!([mark, blobs::upload(world, host).await]) } else { json!(mark) };
    let mut event: NewEvent = parse(json!({"type": event_type(world), "payload": payload}));
    event.idempotency_key = world.chance(0.6).then(|| mark.into());
    if world.chance(0.2)
        && let Some(wait) =
            host.get_run(id, Duration::ZERO).await?.waiting_on.into_iter().find(|wait| wait.kind == WaitKind::Event)
    {
        (event.event_type, event.wait) = (wait.event_type.unwrap(), Some(wait.operation));
    }
    loop {
        let sent = host.send(id, event.clone()).await;
        if let Ok(receipt) = &sent {
            let seq: u64 = receipt.id.parse().unwrap();
            world.ledger.lock().acknowledge(id, &json!({"kind": "event.received", "seq": seq, "payload": payload}));
        }
        let is_unknown = sent.as_ref().is_err_and(|error| error.code == Code::Unavailable);
        // Retention forgets keys.
        if event.idempotency_key.is_none() || world.options.retention.is_some() || !(is_unknown || world.chance(0.2)) {
            return sent.map(drop);
        }
        world.pause(1.0, 50).await;
    }
}

/// Both versions do the same, so each dry replay of a committed prefix must fit.
async fn upgrade(world: &World, host: &Host) -> Result<(), Error> {
    let to = world.draw(1..3);
    let upgraded = host.upgrade("probe", parse(json!({"to": to}))).await?;
    let mut ledger = world.ledger.lock();
    upgraded.moved.iter().for_each(|id| ledger.acknowledge(id, &json!({"kind": "run.upgraded", "to": to})));
    for kept in upgraded.kept.iter().filter(|kept| !["busy", "damaged"].contains(&&*kept.code)) {
        ledger.violate(5, format!("{} does not replay: {}", kept.run, kept.reason));
    }
    Ok(())
}
