//! SIGKILL at random moments under load, held against what clients were told and what the mock saw.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tokio::sync::watch;

use crate::support::*;

const CLIENTS: usize = 8;
const EVENTS: usize = 3;

/// The host, and whether clients should stop.
type Now = watch::Receiver<(Api, bool)>;

struct Told {
    id: String,
    /// The id of each event with a key.
    receipts: Vec<Value>,
    /// It has no key, so it is sent once, answered or not.
    is_extra_acknowledged: bool,
    /// If a reply showed the run completed.
    output: Option<Value>,
}

async fn insist(now: &mut Now, path: &str, body: &Value) -> Value {
    loop {
        let api = now.borrow_and_update().0.clone();
        match api.try_post(path, body).await {
            Some((200 | 201, reply)) => return reply,
            Some(refusal) => panic!("{path}: {refusal:?}"),
            None => now.changed().await.unwrap(),
        }
    }
}

async fn client(mut now: Now, number: usize, url: String) -> Vec<Told> {
    let echo = |attempts: u32| json!({"op": "echo", "url": url, "attempts": attempts, "delay_ms": 0});
    let waits = json!({"op": "repeat", "times": EVENTS, "ops": [wait("n"), {"op": "entropy"}]});
    let child = json!({"op": "child", "handler": "probe", "input": [step(7)]});
    let (ops, mut told) = (json!([{"op": "entropy"}, echo(1000), waits, child, echo(1), echo(1000)]), Vec::new());
    while !now.borrow().1 {
        let id = format!("{number}-{}", told.len());
        let (new, events) = (json!({"handler": "probe", "id": id, "input": ops}), format!("/v1/runs/{id}/events"));
        insist(&mut now, "/v1/runs", &new).await;
        let api = now.borrow().0.clone();
        let is_extra_acknowledged = api.try_post(&events, &json!({"type": "extra"})).await.is_some();
        let mut receipts = Vec::new();
        for n in 0..EVENTS {
            let event = json!({"type": "n", "payload": n, "idempotency_key": n.to_string()});
            receipts.push(insist(&mut now, &events, &event).await["id"].take());
        }
        let mut run = insist(&mut now, "/v1/runs?wait=20ms", &new).await;
        let output = (run["status"] == "completed").then(|| run["output"].take());
        told.push(Told { id, receipts, is_extra_acknowledged, output });
    }
    told
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_lost_doubled_or_reordered() {
    let (folder, mock, mut random) = (Folder::new(), Mock::new().await, SmallRng::seed_from_u64(0));
    let mut host = folder.serve(&[]).await;
    host.deploy("probe", "probe-rust", mock.allowed()).await;
    let (publish, now) = watch::channel((Api::clone(&host), false));
    let clients: Vec<_> = (0..CLIENTS).map(|number| tokio::spawn(client(now.clone(), number, mock.url("/")))).collect();
    let kills = amount("KILLS", 20);
    for kill in 1..=kills {
        mock.has_seen(mock.count() + 1).await;
        tokio::time::sleep(Duration::from_micros(random.random_range(0..60_000))).await;
        host.sigkill().await;
        assert!(folder.data().join("stepwell.db-wal").metadata().unwrap().len() < 64 * MIB as u64);
        host = folder.serve(&["--max-parked", ["0", "256"][kill as usize % 2]]).await;
        publish.send_replace((Api::clone(&host), kill == kills));
    }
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
    let verified = folder.run(&["verify", "--json"]).await.json();
    assert_eq!(verified["runs"], 2 * told.len());
    println!("{kills} kills, {} runs, {} requests, {cut_short} attempts cut short", 2 * told.len(), mock.count());
    assert!(cut_short > 0, "no kill hit an attempt");
}
