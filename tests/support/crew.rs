//! Runs that pass blobs to workers, and workers that die, stall and answer twice, while a test kills hosts. An audit
//! compares what the workers were told with the journals.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use parking_lot::Mutex;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::*;

const WORKERS: u64 = 4;
const HEARTBEAT: Duration = Duration::from_millis(250);
/// It takes two of the store's pieces.
const LARGE_BYTES: usize = 600_000;

pub struct Crew {
    shared: Arc<Shared>,
    starter: JoinHandle<Vec<String>>,
    workers: Vec<JoinHandle<()>>,
}

#[derive(Debug, Default)]
pub struct CrewAudit {
    pub runs: usize,
    pub tasks: usize,
    pub lapses: usize,
    pub refusals: usize,
}

struct Shared {
    hosts: Targets,
    is_starting: watch::Sender<bool>,
    is_working: watch::Sender<bool>,
    random: Mutex<SmallRng>,
    tasks: Mutex<Vec<Value>>,
    /// Each task that was answered, with the result and whether that was accepted.
    answers: Mutex<Vec<(Value, Value, bool)>>,
}

/// The bytes that the probe's `put-blob` writes.
pub fn content(bytes: usize) -> Bytes {
    (0..bytes).map(|place| (place % 251) as u8).collect()
}

impl Shared {
    fn draw(&self, below: usize) -> usize {
        self.random.lock().random_range(0..below)
    }

    fn size(&self) -> usize {
        self.draw(1000) + if self.draw(10) == 0 { LARGE_BYTES } else { 1 }
    }

    async fn check_blob(&self, blob: &Value) {
        let reply = self.hosts.insist("GET", &format!("/v1/blobs/{}", blob["$blob"].as_str().unwrap()), "").await;
        assert!(reply == (200, content(blob["bytes"].as_u64().unwrap() as usize)), "{blob}: {}", reply.0);
    }

    async fn start_runs(self: Arc<Self>) -> Vec<String> {
        let patient = json!({"attempts": 1000, "delay_ms": 0});
        let mut ids = Vec::new();
        while *self.is_starting.borrow() {
            let input = json!([
                with(json!({"op": "put-blob", "bytes": self.size()}), patient.clone()),
                with(call("copy", json!({"input": "$last", "heartbeat_ms": HEARTBEAT.as_millis()})), patient.clone()),
                with(json!({"op": "get-blob", "blob": "$last"}), patient.clone()),
            ]);
            ids.push(format!("crew-{}", ids.len()));
            self.hosts
                .post("/v1/runs", json!({"handler": "caller", "id": ids.last(), "input": input}).to_string())
                .await;
            tokio::time::sleep(Duration::from_millis(40)).await;
        }
        ids
    }

    async fn work(self: Arc<Self>) {
        while *self.is_working.borrow() {
            for task in self.hosts.post("/v1/queues/default/claim?wait=200ms", "{}").await["items"].as_array().unwrap()
            {
                self.tasks.lock().push(task.clone());
                self.perform(task).await;
            }
        }
    }

    async fn perform(&self, task: &Value) {
        self.check_blob(&task["input"]).await;
        let fate = self.draw(10);
        if fate == 0 {
            // The worker dies in the middle of an upload.
            let chunks = [Ok(content(2 * LARGE_BYTES)), Err(std::io::Error::other("died"))];
            let chunks = futures::StreamExt::then(futures::stream::iter(chunks), |chunk| async move {
                tokio::time::sleep(Duration::from_millis(10)).await;
                chunk
            });
            assert!(self.hosts.once("POST", "/v1/blobs", Body::from_stream(chunks)).await.is_none());
            return;
        }
        let path = |verb: &str| format!("/v1/tasks/{}/{verb}", task["token"].as_str().unwrap());
        let result = self.hosts.post("/v1/blobs", content(self.size())).await;
        self.hosts.post(&path("heartbeat"), "{}").await;
        if fate == 1 {
            tokio::time::sleep(2 * HEARTBEAT).await;
        }
        for _ in 0..if fate == 2 { 2 } else { 1 } {
            let (status, reply) =
                self.hosts.insist("POST", &path("complete"), json!({"result": result}).to_string()).await;
            assert!([204, 409].contains(&status), "{reply:?}");
            self.answers.lock().push((task.clone(), result.clone(), status == 204));
        }
    }
}

impl Crew {
    pub async fn on(hosts: &Targets) -> Self {
        hosts.any().deploy("caller", "probe-rust", with_queues(json!({"edition": 2}))).await;
        let shared = Arc::new(Shared {
            hosts: hosts.clone(),
            is_starting: watch::Sender::new(true),
            is_working: watch::Sender::new(true),
            random: Mutex::new(SmallRng::seed_from_u64(0)),
            tasks: Mutex::default(),
            answers: Mutex::default(),
        });
        let workers = (0..WORKERS).map(|_| tokio::spawn(shared.clone().work())).collect();
        Self { starter: tokio::spawn(shared.clone().start_runs()), workers, shared }
    }

    pub async fn audit(self, host: &Api) -> CrewAudit {
        let Self { shared, starter, workers } = self;
        shared.is_starting.send_replace(false);
        let ids = starter.await.unwrap();
        for id in &ids {
            host.output(id).await;
        }
        shared.is_working.send_replace(false);
        futures::future::try_join_all(workers).await.unwrap();

        let tasks = shared.tasks.lock().clone();
        let answers = shared.answers.lock().clone();
        let attempts = BTreeSet::from_iter(tasks.iter().map(|task| (task["run"].as_str(), task["attempt"].as_u64())));
        assert_eq!(attempts.len(), tasks.len(), "an attempt was handed out twice");
        let mut audit = CrewAudit { runs: ids.len(), tasks: tasks.len(), ..CrewAudit::default() };
        for id in &ids {
            let output = host.output(id).await;
            let starts = host.entries(id, "call.started").await;
            let ends = host.entries(id, "call.answered").await;
            assert_eq!(column(&starts, "attempt"), Value::from_iter(1..=ends.len()), "{id}");
            assert_eq!(column(&starts, "attempt"), column(&ends, "attempt"), "{id}");
            let (last, lapses) = ends.split_last().unwrap();
            assert!(lapses.iter().all(|end| end["error"]["code"] == "interrupted"), "{id}");
            for task in tasks.iter().filter(|task| task["run"] == *id) {
                assert_eq!(json!([task["key"], task["input"]]), json!([starts[0]["key"], output[0]]), "{id}");
                assert!(task["attempt"].as_u64() <= last["attempt"].as_u64(), "{id}");
            }
            let own = Vec::from_iter(answers.iter().filter(|(task, ..)| task["run"] == *id));
            assert!(own.iter().any(|(.., is_accepted)| *is_accepted), "{id} has a result that nobody gave");
            for (task, result, is_accepted) in own {
                assert_eq!([*result == output[1], task["attempt"] == last["attempt"]], [*is_accepted; 2], "{id}");
                audit.refusals += usize::from(!is_accepted);
            }
            assert_eq!(output[2]["bytes"], output[1]["bytes"], "{id}");
            shared.check_blob(&output[0]).await;
            shared.check_blob(&output[1]).await;
            audit.lapses += lapses.len();
        }
        audit
    }
}
