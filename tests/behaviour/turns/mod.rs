//! From edition 2 on, handler code and bodies take turns, so that no step waits for another.

mod attribution;
mod faults;
mod holding_back;
mod overlap;
mod sides;
mod stopping;

use crate::support::*;

/// Deploys the probe in edition 2, and returns a mock that it may call.
async fn edition_2(host: &Inside) -> Mock {
    let mock = Mock::new().await;
    host.deploy_probe(with(mock.allowed(), json!({"edition": 2}))).await;
    mock
}

fn print(text: &str) -> Value {
    json!({"op": "print", "text": text})
}

fn entropy() -> Value {
    json!({"op": "entropy"})
}

/// Waits for the first entry of this kind and name.
async fn entry_of(host: &Api, id: &str, kind: &str, name: &str) -> Value {
    let find = async || host.entries(id, kind).await.into_iter().find(|entry| entry["name"] == name);
    until(&format!("{kind} of {name}"), find).await
}

/// Returns the step and the number of each attempt that has started, such as `"slow 1"`.
async fn starts(host: &Api, id: &str) -> Vec<String> {
    let entries = host.entries(id, "step.started").await;
    entries.iter().map(|entry| format!("{} {}", entry["name"].as_str().unwrap(), entry["attempt"])).collect()
}
