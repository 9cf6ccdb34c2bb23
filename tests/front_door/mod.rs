//! What an application's users reach without a service in between: webhook handlers, asks, state, hooks and links.

mod askers;
mod asks;
mod chunks;
mod hosts;
mod links;
mod once;
mod state;
mod strangers;
mod webhooks;

use std::time::Duration;

use crate::support::*;

const RETENTION_MS: u64 = 10_000;

fn with_retention() -> Setup {
    Setup { retention: Some(Duration::from_millis(RETENTION_MS)), ..Setup::default() }
}

/// Lets the period of retention pass, and waits until the run's first entries are gone.
async fn trim(host: &Inside, id: &str) {
    host.clock.advance(RETENTION_MS);
    until("the run is trimmed", async || (host.row(id).await.kept_from > 1).then_some(())).await;
}

fn on_ask(event_type: &str, ops: Value) -> Value {
    json!({"op": "on_ask", "type": event_type, "ops": ops})
}

/// The operations of a run that answers asks of the type `q` until it gets the event `end`.
fn answering(ops: Value) -> Value {
    json!([on_ask("q", ops), wait("end")])
}

fn ask(run: &str, more: Value) -> Value {
    with(json!({"op": "ask", "run": run, "type": "q", "payload": 1}), more)
}

fn set_state(key: &str, value: impl Into<Value>) -> Value {
    json!({"op": "state", "key": key, "value": value.into()})
}

fn emit(chunks: Value) -> Value {
    json!({"op": "step", "emit": chunks})
}

fn continue_with(ops: Value) -> Value {
    json!({"op": "continue", "ops": ops})
}

/// The path of a URL that a host has given.
fn path_of(url: &Value) -> String {
    url.as_str().unwrap().parse::<http::Uri>().unwrap().path().into()
}

async fn link_to(host: &Api, id: &str) -> String {
    path_of(&host.verb(id, "links", json!({})).await.expect(201)["url"])
}

/// The path at which the probe `hook` does these operations.
fn webhook(ops: Value) -> String {
    let query = url::form_urlencoded::Serializer::new(String::new()).append_pair("ops", &ops.to_string()).finish();
    format!("/webhooks/hook?{query}")
}

async fn deploy_webhook(host: &Api, settings: Value) {
    host.deploy("hook", "probe-rust", with(settings, json!({"webhook": true, "edition": 2}))).await;
}

/// Gives each event of a stream in a few words, and leaves the statuses out.
fn briefly(events: &[Value]) -> Vec<String> {
    let brief = |event: &Value| match event["kind"].as_str().unwrap() {
        "chunk" => Some(format!("{} {}", event["attempt"], event["chunk"].as_str().unwrap())),
        "reset" => Some(format!("reset {}", event["attempt"])),
        "hole" => Some(format!("hole {}", event["cause"].as_str().unwrap())),
        _ => None,
    };
    events.iter().filter_map(brief).collect()
}
