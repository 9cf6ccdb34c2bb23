//! The adapters for the AI SDK and Pydantic AI, through the handlers `test-agent-LANGUAGE`. The tests play the model.

/// Defines each test for both adapters, on every store.
macro_rules! with_each_adapter {
    ($($tests:tt)*) => { in_languages!([typescript python] $($tests)*); };
}

mod conversations;
mod durable_tools;
mod errors;
mod kills;
mod model;
mod real_model;
mod replies;
mod steps;

use model::{Model, Request};
use replies::{Answer, Vendor, calls, says};

use crate::support::*;

const DAY_MS: u64 = 24 * 60 * 60 * 1000;
const SYSTEM: &str = "system: You are terse.";
/// Each vendor, with and without streaming.
const WAYS: [(Vendor, bool); 4] =
    [(Vendor::OpenAi, true), (Vendor::OpenAi, false), (Vendor::Anthropic, true), (Vendor::Anthropic, false)];

async fn deploy_agent(host: &Api, language: &str, origins: &[&str]) {
    let settings = with_queues(json!({"edition": 2, "allow_http": origins}));
    host.deploy("agent", &format!("test-agent-{language}"), settings).await;
}

/// The test agent on a host, and the mock that it talks to.
struct Agent<'a> {
    host: &'a Inside,
    model: Model,
}

impl<'a> Agent<'a> {
    async fn on(host: &'a Inside) -> Self {
        let model = Model::new().await;
        deploy_agent(host, host.setup.language, &[&model.origin]).await;
        Self { host, model }
    }

    async fn start(&self, input: Value) -> String {
        self.host.start_handler("agent", with(input, json!({"api": self.model.origin}))).await
    }

    /// Starts a run that answers the question `Why?`.
    async fn ask(&self, vendor: Vendor, stream: bool, more: Value) -> String {
        println!("{vendor:?}, stream: {stream}");
        self.start(with(json!({"question": "Why?", "vendor": vendor, "stream": stream}), more)).await
    }

    async fn request(&self, id: &str) -> Request {
        self.model.request(self.host, id).await
    }

    async fn settled(&self, id: &str, status: &str) -> Value {
        self.model.stays_quiet(self.host.settled(id, status)).await
    }

    async fn output(&self, id: &str) -> Value {
        self.settled(id, "completed").await["output"].take()
    }

    /// Waits until the run has had `count` failures that are to be retried, and returns the last one's entry.
    async fn backs_off(&self, id: &str, count: usize) -> Value {
        let entry = self.host.entry(id, "step.retrying", count);
        self.model.stays_quiet(while_open(self.host, id, entry)).await
    }

    /// Like `backs_off`, and then lets the back-off pass.
    async fn retries(&self, id: &str, count: usize) -> Value {
        let entry = self.backs_off(id, count).await;
        self.host.clock.advance(millis(&entry["retry_at"]) - self.host.clock.millis());
        entry
    }
}

/// Awaits something that needs the run, and fails at once, with the run's error, if the run ends or is blocked first.
async fn while_open<T>(host: &Api, id: &str, outcome: impl Future<Output = T>) -> T {
    let path = format!("/v1/runs/{id}?wait=90s");
    tokio::select! {
        biased;
        value = outcome => value,
        run = host.get(&path) => panic!("the run did not get there: {}", run.text),
    }
}

/// Returns the run's open prompts, once there are `count` of them.
async fn prompts(host: &Api, id: &str, count: usize) -> Vec<Value> {
    let path = format!("/v1/inbox?run={id}");
    let listed = until("the inbox fills", async || Some(host.list(&path).await).filter(|items| items.len() == count));
    while_open(host, id, listed).await
}

async fn approve(host: &Api, id: &str, prompt: &Value, is_approved: bool) {
    host.offer(id, json!({"type": "approval", "wait": prompt["wait"], "payload": is_approved})).await.expect(201);
}

/// Waits until a chunk of that attempt, of an operation after `after`, is stored.
async fn has_emitted(host: &Api, id: &str, after: u64, attempt: u64) {
    let mut stream = host.stream(id).await;
    loop {
        let chunk = stream.until("chunk").await.pop().unwrap();
        if chunk["operation"].as_u64().unwrap() > after && chunk["attempt"] == attempt {
            return;
        }
    }
}

/// Reads an ended run's link as a page does. Returns each model call's text, and how many resets came.
async fn texts_shown(host: &Api, id: &str) -> (Vec<String>, usize) {
    let url = host.verb(id, "links", json!({})).await.expect(201)["url"].take();
    let path = format!("/links/{}", url.as_str().unwrap().rsplit_once('/').unwrap().1);
    let (mut texts, mut resets) = (std::collections::BTreeMap::<u64, String>::new(), 0);
    for event in host.stream_at(&path).await.rest().await {
        let Some(operation) = event["operation"].as_u64() else { continue };
        if event["kind"] == "chunk" {
            assert_eq!(event["name"], "model");
            *texts.entry(operation).or_default() += event["chunk"].as_str().expect("a chunk is a plain string");
        } else if event["kind"] == "reset" {
            texts.remove(&operation);
            resets += 1;
        }
    }
    (texts.into_values().collect(), resets)
}

/// Returns the journal without the run's input and output, and without the host's record of each event's arrival,
/// which repeats the entry that consumes the event.
async fn journal_text(host: &Api, id: &str) -> String {
    let mut entries = host.journal(id).await;
    entries
        .retain(|entry| !["run.created", "run.completed", "event.received"].contains(&entry["kind"].as_str().unwrap()));
    json!(entries).to_string()
}

/// Returns the usage of this many of the mock's replies.
fn usage_of(count: u64) -> Value {
    let (input, output) = (count * replies::INPUT_TOKENS, count * replies::OUTPUT_TOKENS);
    json!({"input_tokens": input as f64, "output_tokens": output as f64})
}
