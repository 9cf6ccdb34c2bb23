//! Clients of runs in edition 2, with overlapping and throttled steps, chunks, asks, state, webhooks and retries. An
//! audit compares what the clients were told with the journals and with a mock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use http_body_util::BodyExt;
use tokio::task::JoinHandle;

use crate::support::*;

const CLIENTS: usize = 10;
const PLACES: i32 = 3;
const CHUNKS: [&str; 4] = ["a", "b", "c", "d"];

pub struct Visitors {
    shared: Arc<Shared>,
    clients: Vec<JoinHandle<Vec<Visit>>>,
}

#[derive(Debug, Default)]
pub struct VisitorsAudit {
    pub runs: usize,
    pub cut_short: usize,
    /// The runs in which a chain of steps went on beside a longer step.
    pub overlaps: usize,
    pub throttled_attempts: usize,
    pub answers: usize,
    pub chunks: usize,
    pub webhook_runs: usize,
    pub retries: usize,
}

struct Shared {
    hosts: Targets,
    mock: Mock,
    is_over: AtomicBool,
    visits: AtomicUsize,
}

/// What the hosts told a client about one account, and about one run that fails.
struct Visit {
    id: String,
    /// The status and the body of each ask's reply.
    answers: Vec<(u16, Value)>,
    /// The chunks that a reader got, which resumed after each broken connection.
    chunks: Vec<Value>,
    /// The run that took the failed one's place. A crash can spare the run its failure.
    retry: Option<String>,
}

fn chunks_in(events: Vec<Value>) -> Vec<Value> {
    events.into_iter().filter(|event| event["kind"] == "chunk").collect()
}

impl Shared {
    /// A step that requests the path `name`, which no other step has. The mock thus counts each step's requests.
    fn step(&self, name: String, more: Value) -> Value {
        self.mock.step(&format!("/{name}"), with(json!({"name": name, "attempts": 1000, "delay_ms": 0}), more))
    }

    fn account(&self, id: &str) -> Value {
        let step = |name: &str, more: Value| self.step(format!("{id}/{name}"), more);
        let throttled = |name: &str| step(name, json!({"throttle": "narrow", "work_ms": 2}));
        let long = in_order(json!([step("long", json!({"emit": CHUNKS, "work_ms": 30})), note()]));
        let chain =
            in_order(json!([step("first", json!({})), note(), throttled("second"), note(), throttled("third")]));
        json!([
            {"op": "on_ask", "type": "add"},
            all(json!([long, chain])),
            // Its request has the notes, and so shows the order in which that instance got the results.
            step("echo", json!({"op": "echo"})),
            wait("end"),
            {"op": "finish_asks"},
        ])
    }

    /// The answer to each ask makes a step and sets the state. The second then refuses.
    fn ask(&self, id: &str, number: usize) -> Value {
        let ops = [
            self.step(format!("{id}/ask-{number}"), json!({})),
            json!({"op": "state", "key": "last", "value": number}),
        ];
        let payload = json!({"ops": ops, "refuse": (number == 2).then_some("no")});
        json!({"type": "add", "payload": payload, "idempotency_key": number.to_string()})
    }

    /// Repeats the request while its reply is that it has no outcome yet.
    async fn outcome(&self, method: &str, path: &str, body: String) -> (u16, Value) {
        loop {
            let (status, reply) = self.hosts.insist(method, path, body.clone()).await;
            if ![202, 504].contains(&status) {
                return (status, serde_json::from_slice(&reply).unwrap());
            }
        }
    }

    async fn get(&self, path: &str) -> Value {
        let (status, reply) = self.outcome("GET", path, String::new()).await;
        assert_eq!(status, 200, "{path}: {reply}");
        reply
    }

    async fn end_of(&self, id: &str) -> Value {
        loop {
            let run = self.get(&format!("/v1/runs/{id}?wait=30s")).await;
            assert_ne!(run["status"], "blocked", "{run}");
            if run["ended_at"].is_string() {
                return run;
            }
        }
    }

    async fn talk(&self, id: &str) -> Vec<(u16, Value)> {
        let mut answers = Vec::new();
        for number in [1, 2] {
            answers.push(self.outcome("POST", &format!("/v1/runs/{id}/ask"), self.ask(id, number).to_string()).await);
            assert_eq!(self.get(&format!("/v1/runs/{id}/state")).await["last"], number, "{id}");
        }
        assert_eq!(json!([answers[0].1["reply"]["count"], answers[1].1["code"]]), json!([1, "no"]), "{id}");

        // A vendor repeats its request, and each repeat is a new run.
        let paid = json!({"op": "send", "run": id, "type": "paid", "idempotency_key": "paid"});
        let ops = json!([paid, with(self.ask(id, 3), json!({"op": "ask", "run": id})), {"op": "get_state", "run": id}]);
        let query = url::form_urlencoded::Serializer::new(String::new()).append_pair("ops", &ops.to_string()).finish();
        for _ in 0..2 {
            let results = self.get(&format!("/webhooks/door?{query}")).await["results"].take();
            assert_eq!(json!([results[0], results[1]["count"], results[2]]), json!([null, 3, {"last": 3}]), "{id}");
        }
        let end = json!({"type": "end", "idempotency_key": "end"});
        self.hosts.post(&format!("/v1/runs/{id}/events"), end.to_string()).await;
        answers
    }

    /// Reads the run's link to its end, as a browser does.
    async fn read(&self, id: &str) -> Vec<Value> {
        let link = self.hosts.post(&format!("/v1/runs/{id}/links"), "{}").await;
        let path = url::Url::parse(link["url"].as_str().unwrap()).unwrap().path().to_owned();
        let (mut events, mut after) = (Vec::<Value>::new(), String::new());
        while !events.last().is_some_and(|event| event["status"] == "completed") {
            let mut text = Vec::new();
            match self.hosts.any().try_open("GET", &format!("{path}{after}"), ()).await {
                Some((200, mut body)) => {
                    while let Some(Ok(frame)) = body.frame().await {
                        text.extend(frame.into_data().unwrap());
                    }
                }
                Some((204, _)) => break,
                Some((503, _)) | None => tokio::time::sleep(Duration::from_millis(5)).await,
                Some((status, _)) => panic!("the link of {id} got {status}"),
            }
            let text = String::from_utf8(text).unwrap();
            // A kill may cut the last event short.
            for line in text.rsplit_once("\n\n").map_or("", |(whole, _)| whole).lines() {
                if let Some(id) = line.strip_prefix("id: ") {
                    after = format!("?after={id}");
                }
                events.extend(line.strip_prefix("data: ").map(|data| serde_json::from_str::<Value>(data).unwrap()));
            }
        }
        chunks_in(events)
    }

    async fn fail_and_retry(&self, id: &str) -> Option<String> {
        let step = |name: &str| self.step(format!("{id}/{name}"), json!({}));
        let inner = json!([step("inside"), with(flaky("flaky"), json!({"attempts": 1000, "delay_ms": 0}))]);
        let child = must(with(child("child", &format!("{id}-child"), inner), json!({"handler": "visited"})));
        let input = json!([step("before"), child, step("after")]);
        self.hosts.post("/v1/runs", json!({"handler": "visited", "id": id, "input": input}).to_string()).await;
        if self.end_of(id).await["status"] == "completed" {
            return None;
        }
        let path = format!("/v1/runs/{id}/retry");
        let (first, second) = tokio::join!(self.hosts.post(&path, "{}"), self.hosts.post(&path, "{}"));
        assert_eq!(first["id"], second["id"], "{id}");
        first["id"].as_str().map(String::from)
    }

    async fn visit(self: Arc<Self>, client: usize) -> Vec<Visit> {
        let mut visits = Vec::new();
        while !self.is_over.load(SeqCst) {
            let id = format!("visit-{client}-{}", visits.len());
            let run = json!({"handler": "visited", "id": id, "input": self.account(&id)});
            self.hosts.post("/v1/runs", run.to_string()).await;
            let failing = format!("{id}-failing");
            let (answers, chunks, retry) = tokio::join!(self.talk(&id), self.read(&id), self.fail_and_retry(&failing));
            visits.push(Visit { id, answers, chunks, retry });
            self.visits.fetch_add(1, SeqCst);
        }
        visits
    }
}

fn of_kind<'a>(journal: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    journal.iter().filter(move |entry| entry["kind"] == kind)
}

/// The key and the body of each request, by the name of its step.
type Requests = BTreeMap<String, Vec<(String, Value)>>;

/// Checks that each step has ended once, and has made at most one request in each attempt, all with one key.
fn check_steps(journal: &[Value], requests: &mut Requests, audit: &mut VisitorsAudit) {
    for end in of_kind(journal, "step.completed").filter(|end| end["name"] != "flaky") {
        let name = end["name"].as_str().unwrap();
        let own = requests.remove(name).unwrap_or_else(|| panic!("{name} has made no request, or has ended twice"));
        let attempts = of_kind(journal, "step.started").filter(|start| start["name"] == name).count();
        assert!(own.len() <= attempts && end["attempt"] == attempts, "{name}");
        assert_eq!(BTreeSet::from_iter(own.iter().map(|(key, _)| key)).len(), 1, "{name}");
        audit.cut_short += attempts - 1;
    }
}

impl Visitors {
    pub async fn on(hosts: &Targets) -> Self {
        let (host, mock) = (hosts.any(), Mock::new().await);
        host.deploy("visited", "probe-rust", with(mock.allowed(), json!({"edition": 2}))).await;
        host.deploy("door", "probe-rust", json!({"edition": 2, "webhook": true})).await;
        host.set_throttle("narrow", json!({"concurrency": PLACES})).await;
        let shared = Arc::new(Shared { hosts: hosts.clone(), mock, is_over: false.into(), visits: 0.into() });
        Self { clients: (0..CLIENTS).map(|client| tokio::spawn(shared.clone().visit(client))).collect(), shared }
    }

    /// Waits until about half of the clients have finished another visit.
    pub async fn go_on(&self) {
        let wanted = self.shared.visits.load(SeqCst) + CLIENTS / 2;
        until("the visitors go on", async || (self.shared.visits.load(SeqCst) >= wanted).then_some(())).await;
    }

    pub async fn audit(self, host: &Api) -> VisitorsAudit {
        let Self { shared, clients } = self;
        shared.is_over.store(true, SeqCst);
        let visits = Vec::from_iter(futures::future::try_join_all(clients).await.unwrap().into_iter().flatten());
        let doors = host.list("/v1/runs?handler=door").await;
        let retries = visits.iter().filter_map(|visit| visit.retry.as_deref());
        for id in doors.iter().map(|run| run["id"].as_str().unwrap()).chain(retries) {
            host.output(id).await;
        }
        let mut requests = Requests::new();
        for seen in shared.mock.seen() {
            let request = (seen.headers["idempotency-key"].to_str().unwrap().into(), seen.body.parse().unwrap());
            requests.entry(seen.target[1..].into()).or_default().push(request);
        }

        let mut audit = VisitorsAudit { runs: doors.len(), webhook_runs: doors.len(), ..VisitorsAudit::default() };
        assert!(audit.webhook_runs >= visits.len(), "a request had an effect, and left no run");
        // The times at which a place at the throttle was taken or freed.
        let mut places = Vec::new();
        for Visit { id, answers, chunks, retry } in &visits {
            let (output, journal) = (host.output(id).await, host.journal(id).await);
            assert_eq!(notes(&output).len(), 3, "{id}");
            assert!(requests[&format!("{id}/echo")].iter().all(|(_, body)| notes(body) == notes(&output)), "{id}");
            check_steps(&journal, &mut requests, &mut audit);
            let find =
                |kind, name| of_kind(&journal, kind).find(|entry| entry["name"] == format!("{id}/{name}")).unwrap();
            let long = find("step.completed", "long");
            audit.overlaps += usize::from(find("throttle.awaited", "second")["seq"].as_u64() < long["seq"].as_u64());

            for start in of_kind(&journal, "step.started").filter(|start| start["throttle"] == "narrow") {
                let later = &journal[start["seq"].as_u64().unwrap() as usize..];
                let left = of_kind(later, "throttle.left").find(|left| left["operation"] == start["operation"]);
                places.extend([(millis(&start["at"]), 1), (millis(&left.unwrap()["at"]), -1)]);
            }

            let events = Value::from_iter(of_kind(&journal, "event.received").map(|event| event["type"].clone()));
            assert_eq!(events, json!(["add", "add", "paid", "add", "end"]), "{id}");
            assert_eq!(of_kind(&journal, "ask.answered").count(), 3, "{id}");
            for (answer, number) in answers.iter().zip(1..) {
                let again = host.ask_with(id, shared.ask(id, number), "60s").await;
                assert_eq!((again.status, again.json()), *answer, "{id}");
            }
            audit.answers += 3;

            assert_eq!(*chunks, chunks_in(host.stream(id).await.rest().await), "{id}");
            let last = Vec::from_iter(chunks.iter().filter(|chunk| chunk["attempt"] == long["attempt"]).cloned());
            assert_eq!(column(&last, "chunk"), json!(CHUNKS), "{id}");
            audit.chunks += chunks.len();

            let (failing, child) = (format!("{id}-failing"), format!("{id}-failing-child"));
            assert_eq!(host.run(&failing).await["retried_as"], json!(retry), "{id}");
            let retried_child = host.run(&child).await["retried_as"].as_str().map(String::from);
            let (parent, child) = (retry.as_ref().unwrap_or(&failing), retried_child.unwrap_or(child));
            assert_eq!(host.output(parent).await[1][1], "flaky", "{id}");
            for id in [parent, &child] {
                check_steps(&host.journal(id).await, &mut requests, &mut audit);
            }
            audit.retries += usize::from(retry.is_some());
            audit.runs += if retry.is_some() { 5 } else { 3 };
        }
        assert!(requests.is_empty(), "these requests are in no journal: {requests:?}");

        places.sort();
        let mut taken = 0;
        for (at, change) in &places {
            taken += change;
            assert!(taken <= PLACES, "{taken} attempts were open at {at}");
        }
        audit.throttled_attempts = places.len() / 2;
        let throttle = host.list("/v1/throttles").await.remove(0);
        assert_eq!(json!([throttle["running"], throttle["waiting"]]), json!([0, 0]), "a place has leaked");
        audit
    }
}
