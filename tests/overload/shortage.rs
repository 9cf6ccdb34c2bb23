//! A host that is short of address space, memory or files blocks no run, and uses up no attempt.

use rlimit::{Resource, prlimit};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Child;

use super::snapshots::Guest;
use super::{connect, head};
use crate::support::*;

/// A real host whose limits a test can change, and whose log it can read.
struct Limited<'a> {
    api: Api,
    child: Child,
    folder: &'a Folder,
}

impl<'a> Limited<'a> {
    /// A host that starts with a limit on its address space has no pool of instances.
    async fn start(folder: &'a Folder, address_bytes: Option<u64>) -> Self {
        let mut command = folder.command(&["serve", "--json", "--listen", "127.0.0.1:0", "--max-instances", "100"]);
        command.stderr(std::fs::File::create(folder.path().join("log")).unwrap());
        // The address space that threads and their arenas take would otherwise depend on the number of cores.
        command.envs([("TOKIO_WORKER_THREADS", "2"), ("RAYON_NUM_THREADS", "2"), ("MALLOC_ARENA_MAX", "1")]);
        if let Some(bytes) = address_bytes {
            // SAFETY: the closure makes one system call, and allocates nothing.
            unsafe { command.pre_exec(move || Resource::AS.set(bytes, rlimit::INFINITY)) };
        }
        let mut child = command.spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
        let api = Api::at(serde_json::from_str::<Value>(&line).unwrap()["url"].as_str().unwrap());
        Self { api, child, folder }
    }

    /// `None` lifts the limit as far as it goes.
    fn limit(&self, resource: Resource, soft: Option<u64>) {
        let (_, hard) = resource.get().unwrap();
        prlimit(self.child.id().unwrap() as i32, resource, Some((soft.unwrap_or(hard), hard)), None).unwrap();
    }

    /// Leaves the host this much more of what the field of `/proc/PID/status` counts.
    fn leave(&self, resource: Resource, field: &str, mib: u64) {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id().unwrap())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        let used_kib: u64 = line.split_whitespace().next().unwrap().parse().unwrap();
        self.limit(resource, Some((used_kib + mib * 1024) * 1024));
    }

    fn times_logged(&self, part: &str) -> usize {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap().matches(part).count()
    }

    async fn logs(&self, part: &str) {
        until(part, async || (self.times_logged(part) > 0).then_some(())).await;
    }
}

const FOUR_GIB: Option<u64> = Some(4 << 30);

#[tokio::test(flavor = "multi_thread")]
async fn without_address_space_parked_runs_are_evicted_and_busy_ones_queue() {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    let host = Limited::start(&folder, FOUR_GIB).await;
    host.api.deploy("probe", "probe-rust", mock.allowed()).await;
    // This is room for about six instances.
    host.leave(Resource::AS, "VmSize:", 1000);
    let mut ids = Vec::new();
    for _ in 0..20 {
        ids.push(host.api.start(json!([wait("go"), mock.step("/held", json!({"attempts": 1}))])).await);
        host.api.parked(ids.last().unwrap(), 1).await;
    }
    for id in &ids {
        host.api.send(id, "go", 0).await;
    }
    mock.has_seen(1).await;
    ids.iter().for_each(|_| mock.release());
    for id in &ids {
        assert_eq!(host.api.output(id).await, json!([{"payload": 0}, "1"]));
    }
    assert_eq!(mock.count(), 20);
    // The log has at most one line a minute.
    assert!((1..5).contains(&host.times_logged("the host is short of address space")));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_host_without_a_pool_still_limits_memories_tables_and_core_instances() {
    let folder = Folder::bare();
    let host = Limited::start(&folder, FOUR_GIB).await;
    host.logs("no pool of instances").await;
    let more = |item: &str, count| {
        format!("(core module $more {item}) {}", "(core instance (instantiate $more))".repeat(count))
    };
    // The guest itself has one memory, no table and three instances.
    let cases = [
        (more("(memory 1)", 1), "10"),
        (more("(memory 1)", 2), "3 memories"),
        (more("(table 1 funcref)", 8), "10"),
        (more("(table 1 funcref)", 9), "9 tables"),
        (more("", 196), "10"),
        (more("", 197), "10"),
        (more("", 198), "trap"),
    ];
    for (text, part) in cases {
        for guest in Guest::marked_and_whole(&text) {
            assert_mentions(guest.outcome(&host.api).await, &[part]);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_memory_that_cannot_grow_within_its_limit_costs_no_attempt() {
    for (cap, resource, field, mib) in [(None, Resource::DATA, "VmData:", 64), (FOUR_GIB, Resource::AS, "VmSize:", 250)]
    {
        let folder = Folder::new();
        let host = Limited::start(&folder, cap).await;
        host.api.deploy("probe", "probe-rust", json!({"memory_mib": 128})).await;
        host.leave(resource, field, mib);
        let id = host.api.start(json!([{"op": "step", "do": "alloc", "attempts": 1}])).await;
        let retry = host.api.entry(&id, "step.retrying", 2).await;
        assert_mentions(&retry["error"], &["interrupted", "the host is short of", "ulimit"]);

        // With room, the step's one attempt gets as far as the handler's own limit.
        host.limit(resource, None);
        assert_eq!(errors(&host.api.output(&id).await), json!(["memory-limit"]));
        assert_eq!(host.api.entry(&id, "step.failed", 1).await["attempt"], 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_that_has_sent_a_request_waits_for_memory_and_does_not_send_it_again() {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    let host = Limited::start(&folder, FOUR_GIB).await;
    host.api.deploy("probe", "probe-rust", with(mock.allowed(), json!({"memory_mib": 128}))).await;
    host.leave(Resource::AS, "VmSize:", 250);
    let id = host.api.start(json!([mock.step("/", json!({"do": "alloc", "attempts": 1}))])).await;
    host.logs("the host is short of address space").await;
    host.limit(Resource::AS, None);
    assert_eq!((errors(&host.api.output(&id).await), mock.count()), (json!(["memory-limit"]), 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upgrade_that_is_short_of_memory_can_be_repeated_and_calls_no_run_damaged() {
    let folder = Folder::new();
    let host = Limited::start(&folder, None).await;
    let doing = |op: Value| json!({"memory_mib": 128, "config": {"ops": json!([op]).to_string()}});
    host.api.deploy("probe", "probe-rust", doing(wait("go"))).await;
    host.api.parked(&host.api.start(Value::Null).await, 1).await;
    host.api.deploy("probe", "probe-rust", doing(json!({"op": "alloc"}))).await;
    host.leave(Resource::DATA, "VmData:", 64);
    host.api.post("/v1/handlers/probe/upgrade", "{}").await.refused(503, "overloaded");
    host.limit(Resource::DATA, None);
    assert_eq!(host.api.upgrade(json!({})).await["kept"][0]["code"], "memory-limit");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_webhook_s_run_that_is_dropped_for_want_of_memory_gives_503() {
    let folder = Folder::new();
    let host = Limited::start(&folder, None).await;
    let ops = json!([{"op": "alloc"}]).to_string();
    let settings = json!({"webhook": true, "edition": 2, "memory_mib": 128, "config": {"ops": ops}});
    host.api.deploy("hook", "probe-rust", settings).await;
    host.leave(Resource::DATA, "VmData:", 64);
    // A request may learn first that its run has settled, or first that it is discarded.
    for _ in 0..10 {
        host.api.get("/webhooks/hook").await.has(503);
    }
    assert!(host.api.list("/v1/runs").await.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_whose_code_cannot_be_opened_waits_for_a_free_file() {
    let folder = Folder::new();
    folder.serve_probe(&[]).await.sigkill().await;
    let host = Limited::start(&folder, None).await;
    // The host will be unable to accept a connection, so this one is made first.
    let mut socket = connect(&host.api, "GET /v1/handlers HTTP/1.1\r\nhost: localhost\r\n\r\n").await;
    socket.read_u8().await.unwrap();
    host.limit(Resource::NOFILE, Some(3));
    let new = json!({"handler": "probe", "id": "short", "input": [step(1)]}).to_string();
    // A start is refused if it needs another connection to the database, and the log may name the shortage before any start.
    let mut replies = Vec::with_capacity(MIB);
    until("a start is accepted", async || {
        socket.write_all((head(new.len()) + &new).as_bytes()).await.unwrap();
        assert!(socket.read_buf(&mut replies).await.unwrap() > 0);
        String::from_utf8_lossy(&replies).contains("201 Created").then_some(())
    })
    .await;
    host.logs("the host is short of open files").await;
    host.limit(Resource::NOFILE, None);
    assert_eq!(host.api.output("short").await, json!([1]));
}
