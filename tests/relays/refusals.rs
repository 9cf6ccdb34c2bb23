//! Refusals, outages and redelivery, against a receiver that checks signatures.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;

use super::*;

#[derive(Default)]
struct Received {
    /// The secret that the receiver expects.
    secret: &'static str,
    /// Whether it refuses the messages whose payload starts with "bad".
    is_strict: bool,
    requests: usize,
    taken: Vec<Value>,
    delay: tokio::sync::watch::Sender<Delay>,
}

/// Which answers the receiver holds back.
#[derive(Default, PartialEq)]
enum Delay {
    #[default]
    None,
    AllUntilSlowArrives,
    OnlySlow,
}

struct Receiver {
    url: String,
    state: Arc<Mutex<Received>>,
}

async fn receive(State(state): State<Arc<Mutex<Received>>>, headers: HeaderMap, body: String) -> StatusCode {
    let delay = state.lock().delay.clone();
    let is_slow = body.contains(r#""slow""#);
    if is_slow {
        delay.send_replace(Delay::OnlySlow);
    }
    let may_answer = |delay: &Delay| *delay == Delay::None || (*delay == Delay::OnlySlow && !is_slow);
    delay.subscribe().wait_for(may_answer).await.unwrap();
    let mut state = state.lock();
    state.requests += 1;
    let expected = signature(state.secret, &headers, &body);
    let payload = serde_json::from_str::<Value>(&body).unwrap()["data"]["entry"]["payload"].take();
    let is_signed = headers["webhook-signature"].to_str().unwrap().split(' ').any(|given| given == expected);
    if !is_signed || (state.is_strict && payload.as_str().is_some_and(|text| text.starts_with("bad"))) {
        return StatusCode::BAD_REQUEST;
    }
    state.taken.push(payload);
    StatusCode::OK
}

impl Receiver {
    async fn new() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(Received { secret: "right", is_strict: true, ..Received::default() }));
        tokio::spawn(
            axum::serve(listener, axum::Router::new().fallback(receive).with_state(state.clone())).into_future(),
        );
        Self { url, state }
    }

    fn setup(&self, secrets: &[&str]) -> Setup {
        let secrets = Vec::from_iter(secrets.iter().map(|secret| BASE64_STANDARD.encode(secret))).join(" ");
        let relays = vec![Relay::new("hook", Destination::webhook(&self.url, secrets))];
        Setup { relays, poll_period: Some(Duration::from_millis(50)), ..Setup::default() }
    }

    fn taken(&self) -> Value {
        json!(self.state.lock().taken)
    }
}

fn messages<T: Into<Value>>(payloads: impl IntoIterator<Item = T>) -> Value {
    payloads.into_iter().map(|payload| publish("t", payload)).collect()
}

/// Moves the clock on until the relay's health is as wanted.
async fn in_time(host: &Inside, is_reached: impl Fn(&Value) -> bool) -> Value {
    until("the relay gets there", async || {
        let relay = host.list("/v1/relays").await.pop().filter(&is_reached);
        host.clock.advance(if relay.is_none() { 500 } else { 0 });
        relay
    })
    .await
}

async fn redeliver(host: &Api) -> Value {
    host.post("/v1/relays/hook/redeliver", json!({})).await.expect(200)["entries"].take()
}

#[apply(on_each_store)]
async fn nothing_is_lost_to_a_wrong_secret_even_under_retention() {
    let receiver = Receiver::new().await;
    let host = Inside::new(Setup { retention: Some(Duration::from_secs(1)), ..receiver.setup(&["wrong"]) }).await;
    for number in 0..20 {
        host.probe(messages([number])).await;
    }
    until("all are held", async || (host.numbers("SELECT count(*) FROM relay_retries").await == [20]).then_some(()))
        .await;
    let relay = in_time(&host, |relay| relay["state"] == "open").await;
    assert_eq!((&relay["backlog"], &relay["set_aside"]), (&json!(20), &json!(0)));
    assert_mentions(&relay["error"], &["400", "check the secret"]);
    let canary = host.start(json!([])).await;
    host.output(&canary).await;
    host.clock.advance(1000);
    until("the canary expires", async || (host.get(&format!("/v1/runs/{canary}")).await.status == 404).then_some(()))
        .await;
    host.host.stop().await;

    let mended = host.beside_as(receiver.setup(&["right"])).await;
    let relay = caught_up(&mended).await;
    assert_eq!((&relay["state"], &relay["set_aside"]), (&json!("healthy"), &json!(0)));
    let mut taken = receiver.state.lock().taken.clone();
    taken.sort_by_key(Value::as_u64);
    assert_eq!(json!(taken), Value::from_iter(0..20));
}

#[apply(on_each_store)]
async fn a_run_s_messages_keep_their_order_through_an_outage_that_the_receiver_ends() {
    let receiver = Receiver::new().await;
    let host = Inside::new(receiver.setup(&["new"])).await;
    let id = host.start(json!([{"op": "all", "ops": messages(0..40)}, wait("go"), publish("t", 40)])).await;
    in_time(&host, |relay| relay["state"] == "open").await;
    until("all are held", async || (host.numbers("SELECT count(*) FROM relay_retries").await == [40]).then_some(()))
        .await;
    receiver.state.lock().secret = "new";
    host.send(&id, "go", 0).await;
    host.output(&id).await;
    caught_up(&host).await;
    assert_eq!(receiver.taken(), Value::from_iter(0..41));
}

#[apply(on_each_store)]
async fn refusals_count_towards_an_outage_across_restarts() {
    let receiver = Receiver::new().await;
    let first = Inside::new(receiver.setup(&["wrong"])).await;
    first.probe(messages([0, 1])).await;
    assert_eq!(caught_up(&first).await["set_aside"], 2);
    first.host.stop().await;
    let second = first.beside(true).await;
    health(&second, |relay| relay["state"] == "failing").await;
    second.probe(messages([2])).await;
    health(&second, |relay| relay["set_aside"] == 0).await;
    receiver.state.lock().secret = "wrong";
    in_time(&second, |relay| relay["backlog"] == 0).await;
    assert_eq!(receiver.state.lock().taken.len(), 3);
}

#[apply(on_each_store)]
async fn a_late_answer_from_before_an_outage_condemns_no_message() {
    let receiver = Receiver::new().await;
    let first = Inside::new(receiver.setup(&["right"])).await;
    first.host.stop().await;
    let idle = first.beside_as(Setup::default()).await;
    for payload in ["slow", "bad 1", "bad 2", "bad 3"] {
        idle.probe(messages([payload])).await;
    }
    let delay = receiver.state.lock().delay.clone();
    delay.send_replace(Delay::AllUntilSlowArrives);
    let host = first.beside(true).await;
    let are_held = async |count| (host.numbers("SELECT count(*) FROM relay_retries").await == [count]).then_some(());
    until("three are held", async || are_held(3).await).await;
    delay.send_replace(Delay::None);
    assert_eq!(caught_up(&host).await["set_aside"], 3);

    host.probe(messages(["bad 4", "bad 5", "bad 6"])).await;
    until("all are held", async || are_held(6).await).await;
    receiver.state.lock().is_strict = false;
    assert_eq!(in_time(&host, |relay| relay["backlog"] == 0).await["set_aside"], 0);
    assert_eq!(receiver.state.lock().taken.len(), 7);
}

#[apply(on_each_store)]
async fn a_row_of_bad_messages_blocks_nothing_and_ends_up_set_aside() {
    let receiver = Receiver::new().await;
    let host = Inside::new(receiver.setup(&["right"])).await;
    host.probe(messages(["bad"; 40].into_iter().chain(["good"]))).await;
    let relay = in_time(&host, |relay| relay["backlog"] == 0).await;
    assert_eq!((&relay["set_aside"], receiver.taken()), (&json!(40), json!(["good"])));
    assert!(receiver.state.lock().requests < 100);

    // The clock now stands still, so this outage lasts until another run's message is accepted.
    host.probe(messages(["bad"; 3])).await;
    health(&host, |relay| relay["error"].as_str().is_some_and(|error| error.contains("in a row"))).await;
    host.probe(messages(["other"])).await;
    assert_eq!((&caught_up(&host).await["set_aside"], receiver.taken()), (&json!(43), json!(["good", "other"])));
}

#[apply(on_each_store)]
async fn a_refusal_shows_everywhere_and_any_host_can_have_it_delivered_again() {
    let receiver = Receiver::new().await;
    let host = Inside::new(receiver.setup(&["right"])).await;
    host.probe(messages(["bad 1", "good", "bad 2"])).await;
    let relay = caught_up(&host).await;
    assert_eq!(
        json!([relay["state"], relay["error"], relay["set_aside"]]),
        json!(["failing", "it answered 400 Bad Request", 2])
    );
    assert_mentions(
        host.host.metrics().await,
        &[r#"relay_failing{relay="hook"} 1"#, r#"relay_set_aside{relay="hook"} 2"#],
    );

    assert_eq!(redeliver(&host).await, 2);
    assert_eq!(caught_up(&host).await["set_aside"], 2);
    receiver.state.lock().is_strict = false;
    let other = host.beside_as(Setup { execute: false, ..Setup::default() }).await;
    assert_eq!(redeliver(&other).await, 2);
    let relay = caught_up(&host).await;
    assert_eq!(
        json!([relay["state"], relay["set_aside"], receiver.taken()]),
        json!(["healthy", 0, ["good", "bad 1", "bad 2"]])
    );
    assert_eq!(redeliver(&other).await, 0);
    other.post("/v1/relays/none/redeliver", "").await.refused(404, "relay-not-found");
    other.post("/v1/relays/hook/redeliver", json!({"run": "a"})).await.refused(400, "invalid-request");
}

#[apply(on_each_store)]
async fn a_redelivery_moves_every_page_and_metrics_stop_counting() {
    let first = Inside::new(Receiver::new().await.setup(&["right"])).await;
    first.host.stop().await;
    let host = first.beside_as(Setup::default()).await;
    let fill = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2500)
                INSERT INTO set_aside (relay, run, seq, refusal) SELECT 'hook', i, 2, ";
    host.numbers(&format!("{fill} {} FROM n", blob("{}"))).await;
    assert_eq!(host.stored.relay_totals("hook", 10).await.unwrap().set_aside, 10);
    assert_eq!(redeliver(&host).await, 2500);
    let totals = host.stored.relay_totals("hook", usize::MAX).await.unwrap();
    assert_eq!((totals.runs, totals.set_aside), (2500, 0));
    assert_eq!(host.stored.relay_totals("hook", 10).await.unwrap().runs, 10);
}

#[apply(on_each_store)]
async fn what_was_set_aside_goes_with_its_entry() {
    let receiver = Receiver::new().await;
    let host = Inside::new(Setup { retention: Some(Duration::from_secs(1)), ..receiver.setup(&["right"]) }).await;
    let start = async |rest: Value| {
        let id =
            host.start(json!([publish("t", "bad"), publish("t", "good"), {"op": "step", "size": 10_000}, rest])).await;
        until("it rests", async || {
            host.run(&id).await["status"].as_str().filter(|status| ["waiting", "completed"].contains(status)).map(drop)
        })
        .await;
        caught_up(&host).await;
        id
    };
    let deleted = start(step(1)).await;
    start(step(1)).await;
    start(json!({"op": "continue", "ops": [wait("never")]})).await;
    let open = start(wait("never")).await;
    assert_eq!(caught_up(&host).await["set_aside"], 4);
    host.call("DELETE", &format!("/v1/runs/{deleted}"), ()).await.expect(204);
    assert_eq!(caught_up(&host).await["set_aside"], 3);
    host.clock.advance(1000);
    assert_eq!(health(&host, |relay| relay["set_aside"] == 1).await["latest_set_aside"][0]["run"], open);
}

#[apply(on_each_store)]
async fn a_secret_is_rotated_by_signing_with_both() {
    let receiver = Receiver::new().await;
    let host = Inside::new(receiver.setup(&["new", "right"])).await;
    for secret in ["right", "new"] {
        receiver.state.lock().secret = secret;
        host.probe(messages([secret])).await;
        caught_up(&host).await;
    }
    assert_eq!(receiver.taken(), json!(["right", "new"]));
}

#[apply(on_each_store)]
async fn a_receiver_that_is_gone_is_left_alone_until_a_redelivery() {
    let mock = Mock::new().await;
    mock.script(&[(410, ""); 5]);
    let host = relaying_to(webhook(&mock)).await;
    host.probe(messages([1])).await;
    let began = host.clock.millis();
    assert_mentions(&in_time(&host, |relay| relay["state"] == "open").await["error"], &["410", "once an hour"]);
    let sleeps_an_hour =
        || (began..=host.clock.millis()).step_by(500).any(|at| host.clock.has_alarm_at(at + 3_600_000));
    until("it sleeps", async || sleeps_an_hour().then_some(())).await;
    redeliver(&host).await;
    assert_eq!((&caught_up(&host).await["state"], mock.count()), (&json!("healthy"), 6));
}

#[apply(on_each_store)]
async fn a_pause_may_be_asked_for_with_a_date() {
    let mock = Mock::new().await;
    mock.script(&[(429, "Fri, 01 Jan 9999 00:00:00 GMT")]);
    let host = relaying_to(webhook(&mock)).await;
    host.probe(messages([1])).await;
    assert_mentions(&health(&host, |relay| relay["state"] == "failing").await["error"], &["429", "3600 s"]);
    host.clock.advance(3_600_000);
    caught_up(&host).await;
}

#[apply(on_each_store)]
async fn a_slack_channel_that_is_refused_holds_up_no_other() {
    let mock = Mock::new().await;
    let host = relaying_to(Relay::new("slack", Destination::slack(mock.url("/"), "xoxb-1"))).await;
    let say = async |channel: &str, count: usize| {
        let id = host.start_with(messages(vec!["hi"; count]), json!({"labels": {"slack_channel": channel}})).await;
        host.output(&id).await;
    };
    // The clock stands still, so any back-off would last for ever.
    mock.script(&[(200, r#"{"ok": false, "error": "messages_tab_disabled"}"#); 6]);
    say("BAD", 6).await;
    assert_eq!(caught_up(&host).await["set_aside"], 6);
    let unknown = (200, r#"{"ok": false, "error": "invented_next_year"}"#);
    mock.script(&[unknown, unknown, unknown, (200, r#"{"ok": true}"#), unknown, unknown, unknown]);
    say("NEW", 3).await;
    mock.has_seen(9).await;
    health(&host, |relay| relay["error"].as_str().is_some_and(|error| error.contains("in a row"))).await;
    say("GOOD", 1).await;
    assert_eq!((&caught_up(&host).await["set_aside"], &mock.bodies()[9]["channel"]), (&json!(9), &json!("GOOD")));
}

#[apply(on_each_store)]
async fn a_run_that_cannot_be_decoded_holds_up_no_other() {
    let receiver = Receiver::new().await;
    let first = Inside::new(receiver.setup(&["right"])).await;
    first.host.stop().await;
    let idle = first.beside_as(Setup::default()).await;
    for id in ["hurt", "sound"] {
        idle.output(&idle.start_with(messages([id]), json!({"id": id})).await).await;
    }
    idle.numbers("UPDATE runs SET status = 'unheard-of' WHERE id = 'hurt'").await;
    let host = first.beside(true).await;
    let relay = health(&host, |relay| relay["backlog"] == 1 && relay["state"] == "failing").await;
    assert_mentions(&relay["error"], &["the run with the key", "unheard-of"]);
    host.probe(messages(["later"])).await;
    health(&host, |relay| relay["backlog"] == 1).await;
    idle.numbers("UPDATE runs SET status = 'completed' WHERE id = 'hurt'").await;
    health(&host, |relay| relay["backlog"] == 0 && relay["state"] == "healthy").await;
    assert_eq!(receiver.taken(), json!(["sound", "later", "hurt"]));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_command_line_shows_what_is_set_aside_and_queues_it_with_no_host_running() {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    folder.copy("probe-rust", "probe");
    let table = format!("[[relay]]\nname = 'r'\nkind = 'webhook'\nsecret_env = 'KEY'\nurl = '{}'", mock.url("/in"));
    folder.write("stepwell.toml", table);
    let run = async |input: Value| {
        let mut command = folder.command(&["run", "probe.wasm", "--input", &input.to_string()]);
        Ran::of(command.env("KEY", SECRET).env("STEPWELL_LOG", "warn").spawn().unwrap()).await
    };
    mock.script(&[(422, "")]);
    assert_mentions(run(messages([1])).await.stderr, &["less than 24 bytes", "could not deliver for the run"]);
    let listed = folder.run(&["relays"]).await;
    assert_mentions(listed.stdout + &listed.stderr, &["aside: it answered 422", "stepwell relays redeliver r"]);
    assert_eq!(folder.run(&["relays", "redeliver", "r", "--json"]).await.json(), json!({"entries": 1}));
    run(json!([])).await.ok();
    assert_eq!(payloads(&mock), json!([1, 1]));
}
