//! The examples, against their mocks.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::support::*;

/// A server in `examples/mocks`, which prints a line for each request.
struct Served {
    origin: String,
    lines: Lines<BufReader<ChildStdout>>,
    _process: Child,
}

impl Served {
    async fn start(name: &str) -> Self {
        let mut command = Command::new("python3");
        command.arg(root().join(format!("examples/mocks/{name}.py"))).arg("0");
        let mut process = command.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let origin = lines.next_line().await.unwrap().unwrap().rsplit(' ').next().unwrap().into();
        Self { origin, lines, _process: process }
    }

    async fn line(&mut self) -> String {
        self.lines.next_line().await.unwrap().unwrap()
    }
}

#[apply(on_each_store)]
async fn the_agent_streams_from_the_model_and_calls_its_tool() {
    let (host, mut model) = (Inside::rust().await, Served::start("model").await);
    let key = json!({"value": "open-sesame", "origins": [model.origin]});
    host.call("PUT", "/v1/secrets/model-key", key.to_string()).await.expect(204);
    let agent = "agent-typescript";
    let config = json!({"api": format!("{}/v1", model.origin), "model": "mock"});
    host.deploy(agent, agent, json!({"edition": 2, "allow_http": [model.origin], "config": config})).await;
    let id = host.start_handler(agent, json!("Will it rain in Tromsø?")).await;
    assert_eq!(host.output(&id).await, "The tool said: Sunny in Tromsø");
    assert_eq!(column(&host.entries(&id, "step.completed").await, "name"), json!(["model", "forecast", "model"]));
    assert_mentions(model.line().await + &model.line().await, &["Will it rain", "\"tool_call_id\": \"call_1\""]);
}

#[apply(on_each_store)]
async fn a_waiting_trial_moves_to_the_second_version() {
    let host = Inside::rust().await;
    host.deploy("trial", "trial-v1", json!({})).await;
    let old = host.start_handler("trial", json!("ada")).await;
    host.parked(&old, 2).await;
    host.deploy("trial", "trial-v2", json!({})).await;
    assert_eq!(host.post("/v1/handlers/trial/upgrade", "").await.expect(200)["moved"], json!([old]));
    let new = host.start_handler("trial", json!("bo")).await;
    for (id, account) in [(old, "account of ada"), (new, "account of bo, with credit")] {
        host.send(&id, "paid", 900).await;
        assert_eq!(host.output(&id).await, format!("{account}: receipt for 900 cents"));
    }
}

#[apply(on_each_store)]
async fn a_cancelled_order_is_refunded() {
    let (host, shop) = (Inside::rust().await, Served::start("shop").await);
    let key = json!({"value": "open-sesame", "origins": [shop.origin]});
    host.call("PUT", "/v1/secrets/shop-key", key.to_string()).await.expect(204);
    host.deploy("order", "order", json!({"allow_http": [shop.origin], "config": {"shop": shop.origin}})).await;
    let id = host.start_handler("order", json!({"item": "lamp", "cents": 5})).await;
    host.parked(&id, 2).await;
    host.order(&id, "cancel", json!({})).await;
    assert_eq!(host.settled(&id, "cancelled").await["output"], "charge: lamp for 5 cents; refund: lamp for 5 cents");
}

#[apply(on_each_store)]
async fn the_chat_agent_streams_asks_keeps_its_budget_and_replies_in_slack() {
    let (model, mut slack) = (Served::start("model").await, Served::start("slack").await);
    let destination = stepwell::Destination::slack(format!("{}/api", slack.origin), "open-sesame");
    let host =
        Inside::new(Setup { relays: vec![stepwell::Relay::new("slack", destination)], ..Setup::default() }).await;
    let key = json!({"value": "open-sesame", "origins": [model.origin]});
    host.call("PUT", "/v1/secrets/model-key", key.to_string()).await.expect(204);
    let config = json!({"api": format!("{}/v1", model.origin), "model": "mock"});
    host.deploy("chat", "chat", json!({"edition": 2, "allow_http": [model.origin], "config": config})).await;
    let new = json!({"handler": "chat", "id": "a", "budget": {"output_tokens": 5}, "labels": {"slack_channel": "C1"}});
    host.post("/v1/runs", new).await.expect(201);
    let mut stream = host.stream("a").await;
    host.send("a", "message", "Take me to Oslo").await;
    let question = until("it asks", async || host.list("/v1/inbox").await.pop()).await;
    assert_mentions(&question["prompt"], &["Book a trip to Oslo?"]);
    host.offer("a", json!({"type": "approval", "wait": question["wait"], "payload": true})).await.expect(201);
    let streamed: String = stream.until("run.paused").await.iter().filter_map(|seen| seen["chunk"].as_str()).collect();
    assert_eq!(streamed, "The tool said: Booked a trip to Oslo");
    host.order("a", "resume", json!({"budget": {"output_tokens": 1000}})).await;
    assert_eq!(slack.line().await, format!("C1 - {streamed:?}"));
}

#[apply(on_each_store)]
async fn an_import_fans_out_and_outlives_a_batch_that_fails() {
    let host = Inside::rust().await;
    host.deploy("import", "import", json!({})).await;
    let run =
        host.settled(&host.start_handler("import", json!({"rows": 950, "unreadable": [250]})).await, "completed").await;
    assert_eq!(run["output"], json!({"imported": 850, "failures": ["row 250 cannot be read"]}));
    assert_eq!(json!([run["usage"], run["progress"]["current"]]), json!([{"rows": 850.0}, 10]));
}

/// `console/tests/billing.test.mjs` covers the webhooks and the page.
#[apply(on_each_store)]
async fn a_subscription_keeps_its_state_and_answers_asks_after_it_has_continued_as_new() {
    let (host, stripe) = (Inside::rust().await, Served::start("stripe_api").await);
    let at_stripe = Api::at(&stripe.origin).with_header("authorization", "Bearer open-sesame");
    at_stripe.post("/v1/subscriptions", "customer=cus_ada&items[0][price]=price_basic").await.has(200);
    let key = json!({"value": "open-sesame", "origins": [stripe.origin]});
    host.call("PUT", "/v1/secrets/stripe-key", key.to_string()).await.expect(204);
    host.deploy("billing", "billing", json!({"allow_http": [stripe.origin], "config": {"api": stripe.origin}})).await;
    let id = host.start_handler("billing", json!("cus_ada")).await;
    for _ in 0..100 {
        host.send(&id, "stripe", "customer.subscription.updated").await;
    }
    host.entry(&id, "run.continued", 1).await;
    let plan = async || host.get(&format!("/v1/runs/{id}/state")).await.expect(200)["subscription"]["plan"].take();
    assert_eq!(plan().await, "basic");
    let answer = host.post(&format!("/v1/runs/{id}/ask"), json!({"type": "change-plan", "payload": "pro"})).await;
    assert_eq!(answer.expect(200)["reply"], json!({"plan": "pro"}));
    assert_eq!(plan().await, "pro");
}
