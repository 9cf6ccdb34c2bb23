//! The hosts, mocks and helpers that the tests share.

mod api;
#[macro_use]
mod cases;
mod clock;
mod crew;
mod inside;
mod load;
mod mock;
mod mutate;
mod process;
mod proxy;
mod redis;
mod server;
mod sse;
mod store;
mod targets;
mod work;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use self::redis::{ask_redis, connect_to_redis, redis_key};
pub use api::{Api, Reply};
pub use cases::{StoreKind, database_for_case};
pub use crew::{Crew, content};
pub use inside::{Inside, Setup};
pub use load::{Audit, Load};
pub use macro_rules_attribute::apply;
pub use mock::Mock;
pub use mutate::mutations;
pub use process::{Folder, Ran, Serving};
pub use proxy::Proxy;
pub use serde_json::{Value, json};
pub use server::{Server, query};
pub use store::Fault;
pub use targets::Targets;
pub use work::{call, with_queues};

pub const MIB: usize = 1 << 20;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn component(name: &str) -> PathBuf {
    let path = root().join(format!("target/handlers/{name}.wasm"));
    assert!(path.exists(), "{} is missing; run scripts/build-handlers", path.display());
    path
}

/// Polls until `check` returns a value. The time limit is there only to turn a hang into a failure.
pub async fn until<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = check().await {
            return value;
        }
        assert!(began.elapsed() < Duration::from_secs(90), "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

/// Returns an array with one field of each item.
pub fn column(items: &[Value], field: &str) -> Value {
    items.iter().map(|item| item[field].clone()).collect()
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

pub fn millis(time: &Value) -> u64 {
    serde_json::from_value::<stepwell::Timestamp>(time.clone()).unwrap().millis()
}

pub fn wait(event_type: &str) -> Value {
    json!({"op": "wait", "type": event_type})
}

pub fn timed_wait(event_type: &str, timeout_ms: u64) -> Value {
    json!({"op": "wait", "type": event_type, "timeout_ms": timeout_ms})
}

pub fn publish(topic: &str, payload: impl Into<Value>) -> Value {
    json!({"op": "publish", "topic": topic, "payload": payload.into()})
}

/// `how` is `child` or `start-child`.
pub fn child(how: &str, id: &str, ops: Value) -> Value {
    json!({"op": how, "handler": "probe", "id": id, "input": ops})
}

/// Adds keys to an operation.
pub fn with(mut op: Value, more: Value) -> Value {
    op.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    op
}

/// Returns the error code of each result, with `null` for a result that is not a failure.
pub fn errors(results: &Value) -> Value {
    column(results.as_array().unwrap(), "error")
}

pub fn step(value: impl Into<Value>) -> Value {
    json!({"op": "step", "value": value.into()})
}

/// A step whose value is its name.
pub fn named(name: &str) -> Value {
    json!({"op": "step", "name": name, "value": name})
}

/// Makes the run fail if this operation does.
pub fn must(op: Value) -> Value {
    with(op, json!({"on_failure": []}))
}

/// A step that fails the run at its first attempt, and succeeds at its second.
pub fn flaky(name: &str) -> Value {
    must(with(named(name), json!({"fail": 1, "permanent": true})))
}

pub fn all(ops: Value) -> Value {
    json!({"op": "all", "ops": ops})
}

pub fn race(ops: Value) -> Value {
    json!({"op": "race", "ops": ops})
}

/// Makes one operation of several, such as a branch of `all` or `race`.
pub fn in_order(ops: Value) -> Value {
    json!({"op": "repeat", "times": 1, "ops": ops})
}

pub fn note() -> Value {
    json!({"op": "note"})
}

/// Returns the lines that `note` has added to an output or a log.
pub fn notes(lines: &Value) -> Vec<&str> {
    lines.as_array().unwrap().iter().filter_map(Value::as_str).filter(|line| line.starts_with("note ")).collect()
}

/// Reads a count from an environment variable, which a script sets to make a test run for longer.
pub fn amount(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}

/// The folder of compiled code that the tests' hosts share, so that each component is compiled once.
pub fn shared_cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled")
}
