//! The states that are new in format 2: how a fixture gets them, and how a test ends their runs.
//!
//! A fixture is opened at any later time. So its runs wait for nothing that expires, or for longer than anyone will test.

use super::*;

pub const EXPORTED: &str = "history-2";
/// The states that a row shows and an entry does not. `sqlite/schema-2.sql` explains the numbers.
pub const ROWS: [&str; 18] = [
    "tasks WHERE state = -1",
    "tasks WHERE state = 0",
    "tasks WHERE state = 1",
    "tasks WHERE state = 2",
    "tasks WHERE state = 3",
    "tasks WHERE state = 4",
    "tickets WHERE state = 0",
    "tickets WHERE state = 1",
    "tickets WHERE state = 2",
    "tickets WHERE state = 3",
    "set_aside WHERE doubtful = 0",
    "set_aside WHERE doubtful = 1",
    "hooks WHERE once = 1 AND closed = 0",
    "hooks WHERE once = 1 AND closed = 1",
    "waits WHERE reply IS NOT NULL",
    "runs WHERE place = 0",
    "runs WHERE id = 'overlapping-1' AND status = 'running'",
    "runs WHERE id = 'overlapping-2' AND status = 'running'",
];

const CENTURY_MS: u64 = 100 * 365 * 24 * 60 * 60 * 1000;
const ROLES: [&str; 6] = ["work", "deploy", "read", "send", "operate", "admin"];
/// It takes two of the store's pieces.
const BLOB_BYTES: usize = 600_000;

fn now_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64
}

fn in_a_while(delay_ms: u64) -> String {
    jiff::Timestamp::from_millisecond((now_ms() + delay_ms) as i64).unwrap().to_string()
}

/// The receivers of two relays. Each relay takes the messages whose topic is its name.
pub struct Relays {
    refused: Mock,
    redelivered: Mock,
}

impl Relays {
    /// Adds the relays to the folder's settings.
    pub async fn of(folder: &Folder) -> Self {
        let relays = Self { refused: Mock::new().await, redelivered: Mock::new().await };
        let mut settings = read(folder.path(), "stepwell.toml");
        for (name, Mock { origin, .. }) in [("refused", &relays.refused), ("redelivered", &relays.redelivered)] {
            settings += &format!("[[relay]]\nname = '{name}'\nkind = 'webhook'\nurl = '{origin}'\n");
            settings += &format!("secret_env = 'RELAY_SECRET'\ntopics = ['{name}']\n");
        }
        folder.write("stepwell.toml", settings);
        relays
    }

    async fn reaches(host: &Api, name: &str, backlog: u64, set_aside: u64) {
        let wanted = json!([name, backlog, set_aside]);
        let is_wanted = |relay: &Value| json!([relay["name"], relay["backlog"], relay["set_aside"]]) == wanted;
        until(&wanted.to_string(), async || host.list("/v1/relays").await.into_iter().find(is_wanted)).await;
    }

    /// One relay sets its first and last message aside. The other is to send its first again, and has yet to send its last.
    async fn fill(&self, host: &Api) {
        self.refused.script(&[(400, "no"), (200, ""), (400, "no")]);
        self.redelivered.script(&[(400, "no"), (200, "")]);
        self.redelivered.script(&[(503, "down"); 1000]);
        let ops =
            ["refused", "redelivered"].map(|topic| in_order(json!([1, 2, 3].map(|number| publish(topic, number)))));
        host.start_with(json!(ops), json!({"id": "relayed"})).await;
        Self::reaches(host, "refused", 0, 2).await;
        self.redelivered.has_seen(3).await;
        assert_eq!(host.post("/v1/relays/redelivered/redeliver", "{}").await.expect(200)["entries"], 1);
    }

    async fn finish(&self, host: &Api) {
        assert_eq!(host.post("/v1/relays/refused/redeliver", "{}").await.expect(200)["entries"], 2);
        for (name, mock) in [("refused", &self.refused), ("redelivered", &self.redelivered)] {
            Self::reaches(host, name, 0, 0).await;
            let mut sent = Vec::from_iter(mock.bodies().iter().map(|body| body["data"]["entry"]["payload"].as_u64()));
            sent.sort();
            assert_eq!(sent, [Some(1), Some(3)], "{name}");
        }
    }
}

/// The runs of one edition. In their ids and operations, `#` stands for the edition's number.
struct Edition<'a> {
    host: &'a Api,
    number: u32,
}

impl Edition<'_> {
    fn both(host: &Api) -> [Edition<'_>; 2] {
        [1, 2].map(|number| Edition { host, number })
    }

    fn own(&self, text: &str) -> String {
        text.replace('#', &self.number.to_string())
    }

    async fn start_with(&self, id: &str, ops: Value, more: Value, status: &str) {
        let run = with(json!({"handler": "edition-#", "id": id, "input": ops}), more);
        self.host.post("/v1/runs", self.own(&run.to_string())).await.has(201);
        self.host.reaches(&self.own(id), status).await;
    }

    async fn start(&self, id: &str, ops: Value) {
        self.start_with(id, ops, json!({}), "waiting").await;
    }

    /// Waits until the run is parked, with an operation of that name open.
    async fn parked(&self, id: &str, name: &str) {
        let (id, name) = (self.own(id), self.own(name));
        let open = async || {
            let waits = self.host.run(&id).await["waiting_on"].take();
            waits.as_array().unwrap().iter().find(|wait| wait["name"] == name)?["operation"].as_u64()
        };
        self.host.parked(&id, until(&format!("{id} waits for {name}"), open).await).await;
    }

    async fn pause(&self, id: &str) {
        self.order(id, "pause", json!({})).await;
        self.host.reaches(&self.own(id), "paused").await;
    }

    async fn order(&self, id: &str, verb: &str, body: Value) {
        assert!(self.host.order(&self.own(id), verb, body).await, "{id}");
    }

    async fn go(&self, id: &str) {
        self.host.send(&self.own(id), "go", 0).await;
    }

    async fn task(&self, name: &str) -> Value {
        self.host.task(&self.own(name)).await
    }

    async fn perform(&self, name: &str) {
        self.host.perform(&self.own(name), name).await;
    }

    async fn output(&self, id: &str) -> Value {
        self.host.output(&self.own(id)).await
    }

    /// Asks the run `serving`.
    async fn ask(&self, key: &str, event_type: &str, payload: Value, wait: &str) -> Reply {
        let ask = json!({"type": event_type, "payload": payload, "idempotency_key": key});
        self.host.ask_with(&self.own("serving-#"), ask, wait).await
    }

    /// Calls one of the hooks of the run `approving`, and returns the reply's status.
    async fn call_hook(&self, place: usize) -> u16 {
        let hook = self.host.entry(&self.own("approving-#"), "hook.created", place).await;
        // The run's output has this header, which would otherwise have the host's port.
        self.host.with_header("host", "localhost").post(&path_of(&hook["url"]), "yes").await.status
    }
}

fn lasting_call(task: &str, more: Value) -> Value {
    with(call(task, json!({"timeout_ms": CENTURY_MS, "heartbeat_ms": CENTURY_MS})), more)
}

fn own_child(how: &str, id: &str, ops: Value) -> Value {
    with(child(how, id, ops), json!({"handler": "edition-#"}))
}

fn state(key: &str, value: Value) -> Value {
    json!({"op": "state", "key": key, "value": value})
}

fn go() -> Value {
    with(wait("go"), json!({"name": "go"}))
}

/// Overlapping steps, blobs, chunks, labels, state and a link, in a run that a fork copies.
async fn fill_history(runs: &Edition<'_>, blob: &Value) -> Value {
    let entropy = json!({"op": "entropy"});
    let slow = |name: &str, work_ms: u64| with(named(name), json!({"work_ms": work_ms}));
    let label = |label: &str, value: Value| json!({"op": "label", "label": label, "value": value});
    let marks =
        [label("kept", json!("é")), label("gone", json!("a")), state("kept", blob.clone()), state("gone", json!(1))];
    let ops = json!([
        {"op": "put-blob", "bytes": 300, "type": "text/csv"},
        all(json!([in_order(json!([slow("slow", 200), entropy])), in_order(json!([named("quick"), entropy, named("next")]))])),
        race(json!([slow("loser", 300), in_order(json!([named("winner"), entropy]))])),
        {"op": "step", "name": "streaming", "emit": ["a", {"b": "é"}], "fail": 1, "delay_ms": 1, "size": 3000},
        in_order(json!(marks)), named("between"), label("gone", Value::Null), state("gone", Value::Null),
        {"op": "get_state", "run": "history-#"}, {"op": "link", "run": "history-#"},
        go(),
        {"op": "get-blob", "blob": blob, "range": [524_287, 524_289]},
    ]);
    runs.start_with("history-#", ops, json!({"priority": -3}), "waiting").await;
    runs.parked("history-#", "go").await;
    let id = runs.own("history-#");
    let fork = json!({"id": runs.own("fork-#"), "from": runs.host.run(&id).await["last_seq"]});
    runs.host.verb(&id, "fork", fork).await.has(201);
    runs.parked("fork-#", "go").await;
    runs.start("continued-#", json!([in_order(json!(marks)), {"op": "continue", "ops": [go()]}])).await;
    runs.host.verb(&id, "links", json!({})).await.expect(201)
}

async fn finish_history(runs: &Edition<'_>, link: &Value) {
    for id in ["history-#", "fork-#", "continued-#"] {
        runs.go(id).await;
        runs.output(id).await;
    }
    let output = runs.output("history-#").await;
    assert_eq!(output[11]["head"], "c7c8");
    assert_blob(runs.host, &output[0], 300).await;
    assert_blob(runs.host, &runs.host.state(&runs.own("continued-#")).await["kept"], BLOB_BYTES).await;

    let last_chunks = |events: Vec<Value>| {
        let chunks = events.into_iter().filter(|event| event["kind"] == "chunk" && event["attempt"] == 2);
        column(&Vec::from_iter(chunks), "chunk")
    };
    let emitted = json!(["a", {"b": "é"}]);
    assert_eq!(last_chunks(runs.host.stream(&runs.own("history-#")).await.rest().await), emitted);
    // A link whose signature is wrong gets 404.
    let mut stream = runs.host.stream_at(&path_of(&link["url"])).await;
    match stream.status {
        200 => assert_eq!(last_chunks(stream.rest().await), emitted),
        status => assert!(status == 410 && millis(&link["expires_at"]) <= now_ms(), "{status}"),
    }
}

async fn assert_blob(host: &Api, blob: &Value, bytes: usize) {
    let (_, body) = host.open("GET", &format!("/v1/blobs/{}", blob["$blob"].as_str().unwrap()), ()).await;
    assert!(axum::body::to_bytes(body, usize::MAX).await.unwrap() == content(bytes), "{blob}");
}

/// Returns the task that a worker still has.
async fn fill_calls(runs: &Edition<'_>, blob: &Value) -> Value {
    let lost = race(json!([call("lost-#", json!({})), {"op": "sleep", "ms": 50}]));
    let open = all(json!([call("unclaimed-#", json!({"input": blob})), lasting_call("claimed-#", json!({}))]));
    runs.start("calling-#", json!([call("done-#", json!({})), lost, open])).await;
    runs.host.fail(&runs.task("done-#").await, "busy").await.has(204);
    runs.perform("done-#").await;
    let claimed = runs.task("claimed-#").await;

    // A paused run consumes no answer, and offers no task.
    runs.start("answered-#", json!([all(json!([call("answered-#", json!({})), call("withheld-#", json!({}))]))])).await;
    let answered = runs.task("answered-#").await;
    runs.pause("answered-#").await;
    runs.host.complete(&answered, "early").await.has(204);
    claimed
}

async fn finish_calls(runs: &Edition<'_>, worker: &Api, claimed: &Value) {
    let unclaimed = worker.perform(&runs.own("unclaimed-#"), 1).await;
    assert_blob(runs.host, &unclaimed["input"], BLOB_BYTES).await;
    assert!(!worker.beat(claimed).await);
    worker.complete(claimed, 2).await.has(204);
    assert_eq!(runs.output("calling-#").await, json!(["done-#", {"index": 1, "result": null}, [1, 2]]));
    runs.order("answered-#", "resume", json!({})).await;
    runs.perform("withheld-#").await;
    assert_eq!(runs.output("answered-#").await, json!([["early", "withheld-#"]]));
}

/// Returns the task that holds the throttle's one place.
async fn fill_throttles(runs: &Edition<'_>) -> Value {
    runs.host.set_throttle(&runs.own("narrow-#"), json!({"concurrency": 1})).await;
    runs.host.set_throttle(&runs.own("yearly-#"), json!({"rate": {"count": 1, "per_ms": CENTURY_MS / 100}})).await;
    let narrow = json!({"throttle": "narrow-#"});
    let paced = with(named("paced"), json!({"throttle": "yearly-#"}));
    runs.start("holding-#", json!([paced, lasting_call("holding-#", narrow.clone())])).await;
    let holding = runs.task("holding-#").await;
    for (id, priority) in [("behind-#", 0), ("ahead-#", 5), ("aside-#", 0)] {
        let ops = json!([with(named("narrow"), narrow.clone())]);
        runs.start_with(id, ops, json!({"priority": priority}), "waiting").await;
    }
    runs.pause("aside-#").await;
    runs.start("queued-#", json!([call("queued-#", narrow.clone())])).await;
    // This key has a line of its own, so the call gets a grant, which no worker uses.
    runs.start("granted-#", json!([call("granted-#", with(narrow, json!({"throttle_key": "é"})))])).await;
    let unknown = json!([with(named("unknown"), json!({"throttle": "unknown-#"}))]);
    runs.start_with("unthrottled-#", unknown, json!({}), "blocked").await;
    holding
}

async fn finish_throttles(runs: &Edition<'_>, worker: &Api, holding: &Value) {
    runs.perform("granted-#").await;
    worker.complete(holding, 1).await.has(204);
    runs.order("aside-#", "resume", json!({})).await;
    runs.perform("queued-#").await;
    let mut starts = Vec::new();
    for id in ["ahead-#", "behind-#", "aside-#"] {
        assert_eq!(runs.output(id).await, json!(["narrow"]));
        starts.push(millis(&runs.host.entry(&runs.own(id), "step.started", 1).await["at"]));
    }
    assert!(starts.is_sorted(), "{starts:?}");
    runs.host.set_throttle(&runs.own("unknown-#"), json!({"concurrency": 1})).await;
    runs.order("unthrottled-#", "resume", json!({})).await;
}

/// Runs that queue for a concurrency key, and tell `tally` in which order they got it.
async fn fill_priorities(runs: &Edition<'_>) {
    runs.start("tally-#", json!([go(), go()])).await;
    runs.start_with("first-#", json!([go()]), json!({"concurrency_key": "line-#"}), "waiting").await;
    for (id, priority) in [("low-#", -1), ("high-#", 1000)] {
        let ops = json!([{"op": "send", "run": "tally-#", "type": "go", "payload": priority}]);
        runs.start_with(id, ops, json!({"concurrency_key": "line-#", "priority": priority}), "pending").await;
    }
    let later = json!({"concurrency_key": "line-#", "start_at": in_a_while(CENTURY_MS)});
    runs.start_with("later-#", json!([]), later, "pending").await;
}

async fn finish_priorities(runs: &Edition<'_>) {
    runs.go("first-#").await;
    assert_eq!(runs.output("tally-#").await, json!([{"payload": 1000}, {"payload": -1}]));
    assert_eq!(runs.host.run(&runs.own("later-#")).await["status"], "pending");
    runs.order("later-#", "cancel", json!({})).await;
}

async fn retry(runs: &Edition<'_>, id: &str) -> String {
    runs.host.verb(&runs.own(id), "retry", json!({})).await.expect(201)["id"].as_str().unwrap().into()
}

async fn fill_retries(runs: &Edition<'_>) {
    let ops = json!([
        own_child("start-child", "cut-off-#", json!([must(go())])),
        wait("ready"),
        must(own_child("child", "broken-#", json!([named("kept"), flaky("mended")]))),
        go(),
        {"op": "send", "run": "cut-off-#", "type": "go", "payload": "hello"},
        {"op": "await-child", "run": "cut-off-#"},
    ]);
    runs.start("retried-#", ops).await;
    runs.parked("cut-off-#", "go").await;
    runs.host.send(&runs.own("retried-#"), "ready", 0).await;
    runs.host.reaches(&runs.own("retried-#"), "failed").await;
    runs.host.reaches(&runs.own("cut-off-#"), "cancelled").await;
    runs.parked(&retry(runs, "retried-#").await, "go").await;
    runs.parked(runs.host.run(&runs.own("cut-off-#")).await["retried_as"].as_str().unwrap(), "go").await;
    runs.start_with("unretried-#", json!([named("kept"), flaky("mended")]), json!({}), "failed").await;

    // The body's mistake blocks the run, and a resume reopens its step.
    let mistake = must(json!({"op": "step", "usage": {"tokens": -1}}));
    runs.start_with("reopened-#", json!([mistake]), json!({}), "blocked").await;
    runs.order("reopened-#", "resume", json!({})).await;
    runs.host.entry(&runs.own("reopened-#"), "run.blocked", 2).await;
}

async fn finish_retries(runs: &Edition<'_>) {
    let new = runs.host.verb(&runs.own("retried-#"), "retry", json!({})).await.expect(200)["id"].take();
    runs.go(new.as_str().unwrap()).await;
    let output = runs.output(new.as_str().unwrap()).await;
    assert_eq!(json!([output[2], output[5]]), json!([["kept", "mended"], [{"payload": "hello"}]]));
    assert_eq!(runs.output(&retry(runs, "unretried-#").await).await, json!(["kept", "mended"]));

    runs.order("reopened-#", "resume", json!({})).await;
    runs.host.entry(&runs.own("reopened-#"), "operation.reopened", 2).await;
    runs.host.entry(&runs.own("reopened-#"), "run.blocked", 3).await;
    runs.order("reopened-#", "cancel", json!({"force": true})).await;
}

async fn fill_asks(runs: &Edition<'_>) {
    let listen = |event_type: &str, ops: Value| json!({"op": "on_ask", "type": event_type, "ops": ops});
    let ops = json!([
        wait("plain"), listen("echo", json!([state("asked", json!(true))])), listen("slow", json!([wait("answer")])),
        listen("held", json!([wait("release")])), go(), listen("unread", json!([])), wait("end"), {"op": "finish_asks"},
    ]);
    runs.start("serving-#", ops).await;
    runs.ask("dropped", "plain", json!(0), "60s").await.refused(409, "not-answered");
    runs.ask("answered", "echo", json!(1), "60s").await.has(200);
    runs.ask("refused", "echo", json!({"refuse": "no"}), "60s").await.has(422);
    runs.ask("unread", "unread", json!(2), "0s").await.has(202);

    let ask = |event_type: &str, payload: Value| json!({"op": "ask", "name": event_type, "run": "serving-#", "type": event_type, "payload": payload});
    // This run's reply arrives while it is paused.
    runs.start("replied-#", json!([ask("held", json!(3))])).await;
    runs.pause("replied-#").await;
    runs.host.send(&runs.own("serving-#"), "release", 0).await;
    runs.host.entry(&runs.own("replied-#"), "reply.received", 1).await;
    let open = with(ask("slow", json!(5)), json!({"timeout_ms": CENTURY_MS, "idempotency_key": "open"}));
    runs.start("asking-#", json!([ask("echo", json!(4)), ask("echo", json!({"refuse": "never"})), open])).await;
    runs.parked("asking-#", "slow").await;
    runs.parked("serving-#", "wait").await;
}

async fn finish_asks(runs: &Edition<'_>) {
    runs.ask("dropped", "plain", json!(0), "60s").await.refused(409, "not-answered");
    assert_eq!(runs.ask("answered", "echo", json!(1), "60s").await.expect(200)["reply"]["count"], 1);
    assert_eq!(runs.ask("refused", "echo", json!({"refuse": "no"}), "60s").await.expect(422)["code"], "no");
    assert_eq!(runs.ask("new", "echo", json!(6), "60s").await.expect(200)["reply"]["count"], 5);
    runs.go("serving-#").await;
    assert_eq!(runs.ask("unread", "unread", json!(2), "60s").await.expect(200)["reply"]["payload"], 2);
    runs.host.send(&runs.own("serving-#"), "answer", "now").await;
    let output = runs.output("asking-#").await;
    let reply = json!({"payload": 5, "count": 1, "results": [{"payload": "now"}]});
    assert_eq!(json!([output[0]["payload"], output[1]["error"], output[2]]), json!([4, "never", reply]));
    runs.order("replied-#", "resume", json!({})).await;
    assert_eq!(runs.output("replied-#").await[0]["payload"], 3);
    runs.host.send(&runs.own("serving-#"), "end", 0).await;
}

/// Four hooks for one use: one that was used, one whose wait timed out, one whose event is unread, and one that is open.
async fn fill_hooks(runs: &Edition<'_>) {
    let hook = |event_type: &str| json!({"op": "hook", "type": event_type, "once": true});
    let open = with(wait("d"), json!({"name": "open"}));
    let ops = json!([hook("a"), wait("a"), hook("b"), timed_wait("b", 1), hook("c"), hook("d"), open, wait("c")]);
    runs.start("approving-#", ops).await;
    assert_eq!([runs.call_hook(1).await, runs.call_hook(3).await], [202, 202]);
    runs.parked("approving-#", "open").await;
}

async fn finish_hooks(runs: &Edition<'_>) {
    for (place, status) in [(1, 410), (2, 410), (3, 410), (4, 202), (4, 410)] {
        assert_eq!(runs.call_hook(place).await, status, "hook {place}");
    }
    assert_eq!(runs.output("approving-#").await[7]["payload"]["body"], "yes");
}

fn webhook(runs: &Edition, ops: Value) -> String {
    let query = url::form_urlencoded::Serializer::new(String::new()).append_pair("ops", &ops.to_string()).finish();
    format!("/webhooks/{}?{query}", runs.own("door-#"))
}

/// Returns the id of a run whose caller has gone without a reply.
async fn fill_webhooks(runs: &Edition<'_>) -> Value {
    runs.host.post(&webhook(runs, json!([publish("seen", 1)])), "é").await.has(200);
    let (path, waiting) = (webhook(runs, json!([go()])), runs.own("/v1/runs?handler=door-#&status=waiting"));
    tokio::select! {
        reply = runs.host.call("PUT", &path, vec![0xff]) => panic!("{reply:?}"),
        mut run = until("the run is stored", async || runs.host.list(&waiting).await.pop()) => run["id"].take(),
    }
}

async fn finish_webhooks(runs: &Edition<'_>, id: &Value) {
    runs.go(id.as_str().unwrap()).await;
    assert_eq!(runs.output(id.as_str().unwrap()).await["body"]["request"]["body_base64"], "/w==");
    assert_eq!(runs.host.get(&webhook(runs, json!([step(1)]))).await.expect(200)["results"], json!([1]));
}

/// Leaves runs at rest in each state. Returns what `finish` needs and the store does not tell.
pub async fn fill(host: &Api, relays: &Relays, wasm: &[u8]) -> Value {
    let mut kept = json!({});
    for (name, role) in ROLES.map(|role| (role, role)).into_iter().chain([("revoked", "work")]) {
        let mut issued = host.post("/v1/tokens", json!({"name": name, "role": role})).await.expect(201);
        kept["tokens"][name] = issued["token"].take();
    }
    host.call("DELETE", "/v1/tokens/revoked", ()).await.has(204);
    let blob = host.call("POST", "/v1/blobs", content(BLOB_BYTES)).await.expect(201);
    let schedule = json!({"handler": "probe", "cron": "0 0 1 1 *", "input": [step(blob.clone())]});
    host.call("PUT", "/v1/schedules/holding", schedule.to_string()).await.has(201);
    host.post("/v1/schedules/holding/pause", "").await.has(200);
    relays.fill(host).await;

    for runs in &Edition::both(host) {
        let edition = json!({"edition": runs.number});
        deploy(host, &runs.own("edition-#"), wasm, with_queues(edition.clone())).await;
        deploy(host, &runs.own("door-#"), wasm, with(edition, json!({"webhook": true}))).await;
        kept[runs.own("edition-#")] = json!({
            "link": fill_history(runs, &blob).await,
            "claimed": fill_calls(runs, &blob).await,
            "holding": fill_throttles(runs).await,
            "webhook": fill_webhooks(runs).await,
        });
        fill_priorities(runs).await;
        fill_retries(runs).await;
        fill_asks(runs).await;
        fill_hooks(runs).await;
    }

    // This run begins in waves, and goes on in turns.
    deploy(host, "moving", wasm, json!({})).await;
    let steps = all(json!([named("a"), in_order(json!([named("b"), named("c")]))]));
    host.post("/v1/runs", json!({"handler": "moving", "id": "moved", "input": [steps, go(), steps]})).await.has(201);
    host.reaches("moved", "waiting").await;
    deploy(host, "moving", wasm, json!({"edition": 2})).await;
    assert_eq!(host.post("/v1/handlers/moving/upgrade", "{}").await.expect(200)["moved"], json!(["moved"]));
    host.reaches("moved", "waiting").await;
    kept
}

/// The host is killed in the middle of these runs, which then go on by themselves.
pub async fn start_busy_runs(host: &Api) {
    for runs in &Edition::both(host) {
        runs.start_with("soon-#", json!([step(1)]), json!({"start_at": in_a_while(BUSY_MS)}), "pending").await;
        let long = with(named("long"), json!({"emit": ["cut"], "work_ms": BUSY_MS, "delay_ms": 0}));
        let ops = json!([all(json!([long, in_order(json!([named("a"), named("b")]))]))]);
        runs.start_with("overlapping-#", ops, json!({}), "running").await;
        // In turns the chain goes on beside the long step.
        let id = runs.own("overlapping-#");
        host.entry(&id, "step.completed", if runs.number == 1 { 1 } else { 2 }).await;
        host.stream(&id).await.until("chunk").await;
    }
}

/// Gives each run what it waits for, and checks what the fixture's states lead to.
pub async fn finish(serving: &Api, relays: &Relays, kept: &Value) {
    for role in ROLES {
        assert_eq!(bearing(serving, &kept["tokens"][role]).get("/v1/whoami").await.expect(200)["role"], role);
    }
    bearing(serving, &kept["tokens"]["revoked"]).get("/v1/whoami").await.has(401);
    let (host, worker) = (admitted(serving), bearing(serving, &kept["tokens"]["work"]));
    for runs in &Edition::both(&host) {
        let kept = &kept[runs.own("edition-#")];
        finish_history(runs, &kept["link"]).await;
        finish_calls(runs, &worker, &kept["claimed"]).await;
        finish_throttles(runs, &worker, &kept["holding"]).await;
        finish_webhooks(runs, &kept["webhook"]).await;
        finish_priorities(runs).await;
        finish_retries(runs).await;
        finish_asks(runs).await;
        finish_hooks(runs).await;
    }
    host.send("moved", "go", 0).await;
    relays.finish(&host).await;
    for runs in &Edition::both(&host) {
        assert_eq!(runs.output("overlapping-#").await, json!([["long", ["a", "b"]]]));
    }
}
