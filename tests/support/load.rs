//! Clients that keep hosts busy and record each reply. An audit compares the replies with the journals and with a mock.

use std::collections::BTreeMap;

use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::*;

const CLIENTS: usize = 8;
const EVENTS: usize = 3;
/// A client gives up on a request after this long, since a frozen host never answers.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Load {
    pub mock: Mock,
    /// The hosts, and whether clients should stop.
    now: watch::Sender<(Vec<Api>, bool)>,
    clients: Vec<JoinHandle<Vec<Told>>>,
}

pub struct Audit {
    pub runs: usize,
    pub requests: usize,
    /// The number of attempts that were interrupted by the death of their host.
    pub cut_short: usize,
}

/// What the hosts told a client about one run.
struct Told {
    id: String,
    /// The ids that the hosts returned for the events that have an idempotency key.
    receipts: Vec<Value>,
    /// The extra event has no idempotency key, so it is sent only once, even if no reply comes.
    is_extra_acknowledged: bool,
    /// The run's output, if a reply showed that the run had completed.
    output: Option<Value>,
}

struct Caller {
    now: watch::Receiver<(Vec<Api>, bool)>,
    calls: usize,
}

impl Caller {
    /// Sends one request, to the next host in rotation. Returns `None` if the request may or may not have taken effect.
    async fn once(&mut self, path: &str, body: &Value) -> Option<Value> {
        self.calls += 1;
        let host = self.now.borrow().0.iter().cycle().nth(self.calls % 6).unwrap().clone();
        match tokio::time::timeout(PATIENCE, host.try_post(path, body)).await.ok()?? {
            (200 | 201, reply) => Some(reply),
            (503, _) => None,
            refusal => panic!("{path}: {refusal:?}"),
        }
    }

    async fn insist(&mut self, path: &str, body: &Value) -> Value {
        loop {
            match self.once(path, body).await {
                Some(reply) => return reply,
                None => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        }
    }
}

async fn client(mut caller: Caller, number: usize, url: String) -> Vec<Told> {
    let echo = |attempts: u32| json!({"op": "echo", "url": url, "attempts": attempts, "delay_ms": 0});
    let waits = json!({"op": "repeat", "times": EVENTS, "ops": [wait("n"), {"op": "entropy"}]});
    let child = json!({"op": "child", "handler": "probe", "input": [step(7)]});
    let (ops, mut told) = (json!([{"op": "entropy"}, echo(1000), waits, child, echo(1), echo(1000)]), Vec::new());
    while !caller.now.borrow().1 {
        let id = format!("{number}-{}", told.len());
        let (new, events) = (json!({"handler": "probe", "id": id, "input": ops}), format!("/v1/runs/{id}/events"));
        caller.insist("/v1/runs", &new).await;

        let is_extra_acknowledged = caller.once(&events, &json!({"type": "extra"})).await.is_some();
        let mut receipts = Vec::new();
        for n in 0..EVENTS {
            let event = json!({"type": "n", "payload": n, "idempotency_key": n.to_string()});
            receipts.push(caller.insist(&events, &event).await["id"].take());
        }
        let mut run = caller.insist("/v1/runs?wait=20ms", &new).await;
        let output = (run["status"] == "completed").then(|| run["output"].take());
        told.push(Told { id, receipts, is_extra_acknowledged, output });
    }
    told
}

impl Load {
    pub async fn on(host: &Api) -> Self {
        let (mock, now) = (Mock::new().await, watch::Sender::new((vec![host.clone()], false)));
        host.deploy("probe", "probe-rust", mock.allowed()).await;
        let spawn =
            |number| tokio::spawn(client(Caller { now: now.subscribe(), calls: number }, number, mock.url("/")));
        Self { clients: (0..CLIENTS).map(spawn).collect(), mock, now }
    }

    pub fn aim_at<'a>(&self, hosts: impl IntoIterator<Item = &'a Serving>) {
        self.now.send_modify(|now| now.0 = hosts.into_iter().map(|host| Api::clone(host)).collect());
    }

    /// Waits until the runs have made this many more requests to the mock.
    pub async fn goes_on(&self, requests: usize) {
        self.mock.has_seen(self.mock.count() + requests).await;
    }

    pub async fn audit(self, host: &Api) -> Audit {
        let Self { mock, now, clients } = self;
        now.send_modify(|now| now.1 = true);
        let told: Vec<Told> = futures::future::try_join_all(clients).await.unwrap().into_iter().flatten().collect();
        for told in &told {
            host.output(&told.id).await;
        }

        let (mut requests, mut cut_short) = (BTreeMap::<_, Vec<Value>>::new(), 0);
        for seen in mock.seen() {
            let key = seen.headers["idempotency-key"].to_str().unwrap().to_owned();
            requests.entry(key).or_default().push(serde_json::from_str(&seen.body).unwrap());
        }
        for Told { id, receipts, is_extra_acknowledged, output } in &told {
            let (results, journal) = (host.output(id).await, host.journal(id).await);
            assert!(output.as_ref().is_none_or(|output| *output == results), "{id}");
            assert_eq!(
                Value::from_iter((0..EVENTS).map(|n| results[2][2 * n]["payload"].clone())),
                json!([0, 1, 2]),
                "{id}"
            );
            assert_eq!(results[3], json!([7]), "{id}");
            let of_type = |wanted: &'static str| {
                journal.iter().filter(move |entry| entry["kind"] == "event.received" && entry["type"] == wanted)
            };
            assert!(of_type("n").map(|event| json!(event["seq"].to_string())).eq(receipts.clone()), "{id}");
            assert!((usize::from(*is_extra_acknowledged)..=1).contains(&of_type("extra").count()), "{id}");

            let firsts = journal.iter().filter(|entry| entry["kind"] == "step.started" && entry["attempt"] == 1);
            for (first, (place, allowed)) in firsts.zip([(1, 1000), (4, 1), (5, 1000)]) {
                let own: Vec<_> = journal.iter().filter(|entry| entry["operation"] == first["operation"]).collect();
                let attempts = own.iter().filter(|entry| entry["kind"] == "step.started").count();
                let key = format!("{}-{}", journal[0]["identity"].as_str().unwrap(), first["operation"]);
                let bodies = requests.remove(&key).unwrap_or_default();
                assert!(bodies.len() <= attempts && attempts <= allowed && own.len() == 2 * attempts, "{id}");
                assert!(!bodies.is_empty() || results[place]["error"] == "interrupted", "{id}");
                assert!(
                    bodies.iter().all(|body| body.as_array().unwrap()[..] == results.as_array().unwrap()[..place]),
                    "{id}"
                );
                cut_short += own.iter().filter(|entry| entry["error"]["code"] == "interrupted").count();
            }
        }
        assert!(requests.is_empty(), "these requests are in no journal: {requests:?}");
        Audit { runs: 2 * told.len(), requests: mock.count(), cut_short }
    }
}
