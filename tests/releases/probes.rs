//! A run that a release left waiting on its TypeScript or Python probe must finish with the same values.
//!
//! The probe returns every random number and time that it has read, and a replay computes them all again. So the
//! output shows whether the handler still draws the same bytes, in the same order, and turns them into the same values.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::value::RawValue;

use super::*;

const LANGUAGES: [&str; 2] = ["typescript", "python"];

/// Runs the system's `xz`, which packs these components 30% smaller than gzip does.
pub fn xz(flags: &[&str], file: &Path) -> Vec<u8> {
    let output = Command::new("xz").arg("--stdout").args(flags).arg(file).output().expect("xz must be installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// The database is frozen without its component, so that the repository holds the component only once.
fn set_component(folder: &Folder, wasm: &[u8]) {
    assert_eq!(folder.database().execute("UPDATE components SET wasm = ?", [wasm]).unwrap(), 1);
}

/// Returns a folder with the data that the release wrote, component included.
pub async fn thaw_runs(probes: &Path, language: &str) -> Folder {
    let (folder, _) = folder_on(StoreKind::Sqlite).await;
    unpack(probes, language, &folder.data());
    set_component(&folder, &xz(&["--decompress"], &probes.join(format!("{language}.wasm.xz"))));
    folder
}

/// Sends each run the event that it waits for, and returns the text of a JSON object with the outputs by run id.
///
/// The outputs stay text, because parsing and printing a float may change its last digit.
async fn outputs_as_text(host: &Api) -> String {
    let mut lines = Vec::new();
    for run in host.list("/v1/runs").await {
        let id = run["id"].as_str().unwrap();
        host.send(id, "go", id).await;
        host.settled(id, "completed").await;
        let reply = host.get(&format!("/v1/runs/{id}")).await;
        let fields: BTreeMap<&str, &RawValue> = serde_json::from_str(&reply.text).unwrap();
        lines.push(format!("  {id:?}: {}", fields["output"]));
    }
    format!("{{\n{}\n}}\n", lines.join(",\n"))
}

pub async fn outputs(host: &Api) -> Value {
    serde_json::from_str(&outputs_as_text(host).await).unwrap()
}

pub fn expected_outputs(probes: &Path, language: &str) -> Value {
    serde_json::from_str(&read(probes, &format!("{language}.json"))).unwrap()
}

async fn a_waiting_run_finishes_alike_on_its_released_component(language: &str) {
    for probes in releases().iter().map(|release| release.join("probes")) {
        let folder = thaw_runs(&probes, language).await;
        let host = folder.serve(&[]).await;
        assert_eq!(outputs(&admitted(&host)).await, expected_outputs(&probes, language), "{}", probes.display());
    }
}

async fn a_waiting_run_finishes_alike_after_an_upgrade_to_a_new_build(language: &str) {
    for probes in releases().iter().map(|release| release.join("probes")) {
        let (folder, expected) = (thaw_runs(&probes, language).await, expected_outputs(&probes, language));
        let serving = folder.serve(&[]).await;
        let host = admitted(&serving);
        for mut current in host.list("/v1/handlers").await {
            let (settings, handler) = (current["deployment"].take(), current["handler"].as_str().unwrap());
            host.deploy(handler, &format!("probe-{language}"), settings).await;
            let upgraded = host.post(&format!("/v1/handlers/{handler}/upgrade"), json!({})).await.expect(200);
            assert_eq!(upgraded["kept"], json!([]), "{}", probes.display());
        }
        for id in expected.as_object().unwrap().keys() {
            assert_eq!(host.run(id).await["version"], 2, "{id} did not move");
        }
        assert_eq!(outputs(&host).await, expected, "{}", probes.display());
    }
}

in_each_language!(a_waiting_run_finishes_alike_on_its_released_component: typescript, python);
in_each_language!(a_waiting_run_finishes_alike_after_an_upgrade_to_a_new_build: typescript, python);

/// Each run's id and operations. Every run stops at one wait for the event `go`.
///
/// After that wait no run reads the clock or races two steps, because those results depend on when the test runs.
fn programs() -> [(&'static str, Value); 5] {
    let [entropy, uuid, draws, clocks] = ["entropy", "uuid", "draws", "clocks"].map(|op| json!({"op": op}));
    let work = |name: &str, work_ms: u64| with(named(name), json!({"work_ms": work_ms}));
    let branch = |name: &str, work_ms: u64| in_order(json!([uuid, work(name, work_ms), entropy, uuid]));
    let go = wait("go");

    // A body's draws are real, and must not shift those of handler code.
    let drawing_body = json!({"op": "step", "first": [uuid, draws], "fail": 1, "delay_ms": 20, "value": 1});
    let before = in_order(json!([
        entropy, entropy, uuid, uuid, draws, clocks, work("a", 20), uuid, entropy, clocks,
        drawing_body, draws, entropy, {"op": "sleep", "ms": 20}, entropy, uuid, clocks,
    ]));
    let after = in_order(json!([uuid, draws, uuid, named("b"), draws, uuid]));

    let pairs = [&entropy, &uuid].map(|op| in_order(json!([op, op])));
    let racing = json!([
        all(json!(pairs)),
        race(json!([work("slow", 900), work("quick", 10), work("middle", 400)])),
        entropy,
        all(json!([branch("third", 500), branch("first", 10), branch("second", 250)])),
        race(json!([branch("loser", 600), branch("winner", 10)])),
        {"op": "map", "limit": 2, "ops": [branch("long", 500), branch("short", 10), branch("queued", 10)]},
        entropy,
        go,
        race(json!([wait("never"), in_order(json!([named("alone"), uuid]))])),
        draws,
    ]);

    // This run waits in the middle of a race, beside a branch that has finished.
    let open_race = race(json!([in_order(json!([uuid, wait("never")])), in_order(json!([entropy, go, draws]))]));
    let nested = json!([all(json!([open_race, branch("beside", 20)])), uuid]);

    // The next run asks this one, and the freeze performs its first call. It waits with a listener and its second call open.
    let serving = json!([
        {"op": "on_ask", "type": "draw", "ops": [uuid, named("answering"), draws, {"op": "state", "key": "asked", "value": true}]},
        {"op": "label", "label": "stage", "value": "open"},
        {"op": "put-blob", "bytes": 100},
        call("copy", json!({"input": "$last", "throttle": "wide", "throttle_key": 7})),
        {"op": "get-blob", "blob": "$last"},
        all(json!([in_order(json!([note(), work("long", 200), note()])), in_order(json!([named("short"), note()]))])),
        race(json!([call("never", json!({})), in_order(json!([uuid, go]))])),
        {"op": "finish_asks"},
        draws,
    ]);
    let ask = json!({"op": "ask", "run": "$serving", "type": "draw", "payload": 1});
    let asking = json!([
        uuid, ask, entropy, with(ask.clone(), json!({"payload": {"refuse": "no"}})), {"op": "get_state", "run": "$serving"},
        {"op": "link", "run": "$serving"}, {"op": "hook", "type": "go", "once": true}, clocks, go, draws,
    ]);
    let drawing = json!([before, go, after]);
    [("drawing", drawing), ("racing", racing), ("nested", nested), ("serving", serving), ("asking", asking)]
}

/// Leaves the runs of each edition waiting in a stopped host's folder.
async fn leave_runs_waiting(wasm: Vec<u8>) -> Folder {
    let (folder, _) = folder_on(StoreKind::Sqlite).await;
    let mut serving = folder.serve(&[]).await;
    let host = admitted(&serving);
    host.set_throttle("wide", json!({"concurrency": 10})).await;
    for edition in [1, 2] {
        let handler = format!("edition-{edition}");
        deploy(&host, &handler, &wasm, with_queues(json!({"edition": edition}))).await;
        for (name, ops) in programs() {
            let id = format!("{name}-{edition}");
            let run = json!({"handler": handler, "id": id, "input": ops}).to_string();
            host.post("/v1/runs", run.replace("$serving", &format!("serving-{edition}"))).await.has(201);
            if name == "serving" {
                let task = host.task("copy").await;
                host.complete(&task, task["input"].clone()).await.has(204);
            }
            until("the run waits for `go`", async || {
                let run = host.run(&id).await;
                (run["status"] == "waiting" && run["waiting_on"].to_string().contains(r#""go""#)).then_some(())
            })
            .await;
        }
    }
    Folder::signal(&serving.child, "TERM").await;
    assert!(serving.child.wait().await.unwrap().success());
    folder
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "it is for scripts/freeze-probes"]
async fn freeze() {
    let probes = root().join("tests/releases").join(std::env::var("RELEASE").unwrap()).join("probes");
    let built = PathBuf::from(std::env::var("BUILT").unwrap());
    for language in LANGUAGES {
        let wasm = built.join(language).join(".build/handler.wasm");
        let packed = xz(&["--threads=1", "--lzma2=preset=9e,dict=32MiB,pb=0"], &wasm);
        std::fs::write(probes.join(format!("{language}.wasm.xz")), packed).unwrap();

        let folder = leave_runs_waiting(std::fs::read(wasm).unwrap()).await;
        set_component(&folder, &[]);
        folder.database().execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
        let database = std::fs::read(folder.data().join("stepwell.db")).unwrap();
        pack(&probes, language, &[("stepwell.db".into(), database)]);

        let copy = thaw_runs(&probes, language).await;
        let host = copy.serve(&[]).await;
        std::fs::write(probes.join(format!("{language}.json")), outputs_as_text(&admitted(&host)).await).unwrap();
    }
}
