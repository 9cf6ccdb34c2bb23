//! The sizing rule of `docs/operating.md`: what runs cost the host beyond their `memory_mib`.
//!
//! Each load runs twice. The first host is as it is shipped, and its peak is compared with the rule. The second has the
//! rule as a hard cap, so it aborts if it ever asks for more.

use std::process::Stdio;

use http_body_util::BodyExt;
use rlimit::{Resource, prlimit};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use crate::support::*;

const KIB: usize = 1024;
/// What the host's allocator and database keep once they have been busy, whatever the number of runs.
const SHARED_BYTES: usize = 64 * MIB;
const INSTANCE_BYTES: usize = 16 * MIB;

fn pending_bytes(operations: usize, text_bytes: usize) -> usize {
    operations * (KIB + 3 * text_bytes)
}

fn request_bytes(requests: usize, body_bytes: usize) -> usize {
    requests * (512 * KIB + body_bytes)
}

/// A real host whose memory is watched.
struct Measured {
    api: Api,
    child: Child,
    is_capped: bool,
    _folder: Folder,
}

impl Measured {
    async fn start(is_capped: bool) -> Self {
        let folder = Folder::new();
        // Every wake-up is a replay, so the rule is also tried on replay.
        let mut command = folder.command(&["serve", "--json", "--listen", "127.0.0.1:0", "--max-parked", "0"]);
        if is_capped {
            // The allocator would commit a gibibyte ahead, and the cap would not see what it hands out from that.
            command.env("MIMALLOC_ARENA_EAGER_COMMIT", "0");
        }
        let mut child = command.env("STEPWELL_LOG", "warn").stderr(Stdio::inherit()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
        let api = Api::at(serde_json::from_str::<Value>(&line).unwrap()["url"].as_str().unwrap());
        Self { api, child, is_capped, _folder: folder }
    }

    async fn stays_within(&self, name: &str, allowed: usize, load: impl Future<Output = ()>) {
        let process = self.child.id().unwrap();
        let before = status_bytes(process, "VmRSS");
        // This resets the peak, which compiling may have set.
        std::fs::write(format!("/proc/{process}/clear_refs"), "5").unwrap();
        if self.is_capped {
            let cap = (status_bytes(process, "VmData") + allowed) as u64;
            prlimit(process as i32, Resource::DATA, Some((cap, cap)), None).unwrap();
        }
        load.await;
        let grown = status_bytes(process, "VmHWM").saturating_sub(before);
        println!("{name}: the host grew by {} MiB, and {} are allowed", grown / MIB, allowed / MIB);
        assert!(grown <= allowed);
    }
}

/// Runs of the handler `mistakes` that are all in memory at once.
struct Load {
    case: &'static str,
    count: usize,
    runs: usize,
    memory_mib: usize,
    /// What the rule allows each run for its operations and requests.
    more_bytes: usize,
    /// The path that it calls.
    path: String,
    status: &'static str,
}

impl Load {
    fn new(case: &'static str, count: usize, runs: usize, memory_mib: usize, more_bytes: usize) -> Self {
        Self { case, count, runs, memory_mib, more_bytes, path: String::new(), status: "completed" }
    }

    async fn stays_within_the_rule(&self) {
        let allowed = SHARED_BYTES + self.runs * (self.memory_mib * MIB + INSTANCE_BYTES + self.more_bytes);
        for is_capped in [false, true] {
            let measured = Measured::start(is_capped).await;
            let host = &measured.api;
            let mock = Mock::new().await;
            let config = json!({"count": self.count.to_string(), "url": mock.url(&self.path)});
            let settings = with(mock.allowed(), json!({"memory_mib": self.memory_mib, "config": config}));
            host.deploy("mistakes", "mistakes-rust", with(settings.clone(), json!({"cpu_ms": 300_000}))).await;
            host.output(&host.start_handler("mistakes", json!("none")).await).await;
            measured.stays_within(self.case, allowed, self.run(host, settings)).await;
        }
    }

    async fn run(&self, host: &Api, settings: Value) {
        let start = |_| host.start_handler("mistakes", json!(format!("hold-{}", self.case)));
        let ids = futures::future::join_all((0..self.runs).map(start)).await;
        if self.status == "completed" {
            for id in &ids {
                until("the run waits for `go`", async || {
                    let run = host.run(id).await;
                    assert_eq!(run["error"], Value::Null);
                    tokio::time::sleep(std::time::Duration::from_millis(50)).await;
                    (run["status"] == "waiting" && run["waiting_on"][0]["type"] == "go").then_some(())
                })
                .await;
            }
            host.deploy("mistakes", "mistakes-rust", with(settings, json!({"cpu_ms": 300_001}))).await;
            let upgraded = host.post("/v1/handlers/mistakes/upgrade", json!({})).await.expect(200);
            assert_eq!(upgraded["kept"], json!([]));
            for id in &ids {
                host.send(id, "go", 0).await;
            }
        }
        for id in &ids {
            let run = host.settled(id, self.status).await;
            assert!(self.status == "completed" || run["error"]["code"] == "invalid-option", "{run}");
        }
    }
}

fn status_bytes(process: u32, field: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() * KIB
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wave_s_results() {
    Load::new("results", 100, 1, 8, 0).stays_within_the_rule().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn many_reads_of_a_large_state() {
    let measured = Measured::start(false).await;
    let host = &measured.api;
    host.deploy("probe", "probe-rust", json!({"memory_mib": 16})).await;
    let set = |key| json!({"op": "state", "key": key, "value": "x".repeat(240 * KIB)});
    let source = host.start(json!(["a", "b", "c"].map(set))).await;
    host.output(&source).await;
    let race = json!({"op": "race", "ops": vec![json!({"op": "get_state", "run": source}); 200]});
    let load = async {
        let output = host.probe(json!([race])).await;
        assert!(output[0]["result"] == host.state(&source).await);
    };
    measured.stays_within("reads of state", SHARED_BYTES + 16 * MIB + INSTANCE_BYTES, load).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fingerprint_far_past_the_limit() {
    // The call's own text is copied once.
    let load = Load::new("fingerprint", 4_000_000, 1, 96, 8 * MIB);
    Load { status: "blocked", ..load }.stays_within_the_rule().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "scripts/test-long runs this test, which takes each limit on a run to its end"]
async fn runs_at_their_limits() {
    let loads = [
        Load::new("results", 256, 2, 8, 0),
        Load::new("results", 12, 16, 8, 0),
        Load::new("messages", 31, 3, 72, pending_bytes(31, MIB)),
        Load::new("prompts", 31, 3, 100, pending_bytes(31, MIB)),
        Load::new("sleeps", 50_000, 2, 32, pending_bytes(50_000, 3)),
        Load::new("names", 49_999, 1, 160, pending_bytes(50_000, 2 * KIB)),
        Load { path: "/together/189".into(), ..Load::new("requests", 63, 3, 80, request_bytes(63, MIB)) },
        Load { path: "/flood".into(), ..Load::new("replies", 256, 1, 32, request_bytes(256, 0)) },
    ];
    for load in loads {
        load.stays_within_the_rule().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "scripts/test-long runs this test, which copies 400 MiB of journal many times"]
async fn forks_downloads_reads_and_deletes_of_a_journal_larger_than_the_cap() {
    let measured = Measured::start(true).await;
    let host = &measured.api;
    host.deploy("quirks", "quirks-rust", json!({"memory_mib": 16})).await;
    let id = host.start_handler("quirks", json!("journals-400-mib")).await;
    let fork = json!({"from": host.settled(&id, "completed").await["last_seq"]});
    let fork_and_delete = async |_| {
        let forked = host.verb(&id, "fork", fork.clone()).await.expect(201);
        let fork_id = forked["id"].as_str().unwrap();
        host.settled(fork_id, "completed").await;
        host.call("DELETE", &format!("/v1/runs/{fork_id}"), "").await.has(204);
    };
    let download = async |path: String| {
        let (head, mut body) = host.open("GET", &path, "").await;
        assert_eq!(head.status, 200, "{path}");
        while let Some(frame) = body.frame().await {
            frame.unwrap();
        }
    };
    let of_run = ["export", "journal?limit=1000", "steps?limit=1000"].map(|part| format!("/v1/runs/{id}/{part}"));
    let paths = of_run.into_iter().chain(["/v1/backup".into(), "/v1/verify".into()]);
    let load = async {
        futures::future::join_all((0..6).map(fork_and_delete)).await;
        futures::future::join_all(paths.map(download)).await;
    };
    measured.stays_within("large journals", SHARED_BYTES + 6 * (16 * MIB + INSTANCE_BYTES), load).await;
}
