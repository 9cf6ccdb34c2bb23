//! What the tests share.

mod api;
mod clock;
mod inside;
mod load;
mod mock;
mod mutate;
mod postgres;
mod process;
mod proxy;
mod sse;
mod store;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use api::{Api, Reply};
pub use inside::{Inside, Setup};
pub use load::{Audit, Load};
pub use mock::Mock;
pub use mutate::mutations;
pub use postgres::{Server, is_on_postgres, query};
pub use process::{Folder, Ran, Serving};
pub use proxy::Proxy;
pub use serde_json::{Value, json};
pub use store::Fault;

pub const MIB: usize = 1 << 20;

/// Defines each test once for every way of running a handler.
macro_rules! in_every_setup {
    ($(async fn $name:ident($host:ident) $body:block)*) => {$(
        mod $name {
            use super::*;
            async fn test($host: Inside) $body
            in_every_setup!(@cases
                rust_parked "rust" 100, rust_evicted "rust" 0,
                typescript_parked "typescript" 100, typescript_evicted "typescript" 0,
                python_parked "python" 100, python_evicted "python" 0
            );
        }
    )*};
    (@cases $($case:ident $language:literal $max_parked:literal),*) => {$(
        #[tokio::test(flavor = "multi_thread")]
        async fn $case() {
            test(Inside::new(Setup { language: $language, max_parked: $max_parked, ..Setup::default() }).await).await;
        }
    )*};
}

/// Like `in_every_setup`, for one language: Rust, unless the tests follow `in "LANGUAGE";`.
macro_rules! parked_and_evicted {
    (in $language:literal; $(async fn $name:ident($host:ident) $body:block)*) => {$(
        mod $name {
            use super::*;
            async fn test($host: Inside) $body
            in_every_setup!(@cases parked $language 100, evicted $language 0);
        }
    )*};
    ($($tests:tt)*) => { parked_and_evicted!(in "rust"; $($tests)*); };
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn component(name: &str) -> PathBuf {
    let path = root().join(format!("target/handlers/{name}.wasm"));
    assert!(path.exists(), "{} is missing; run scripts/build-handlers", path.display());
    path
}

/// Polls until `check` gives something. The limit only turns a hang into a failure.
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

/// One field of each item.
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

/// The code of each result that is a failure.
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

/// A number that a script may set, to do more than the quick default.
pub fn amount(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}

/// Compiled code that all tests share.
pub fn shared_cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled")
}
