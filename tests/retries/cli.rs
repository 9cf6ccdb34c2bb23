//! `stepwell retry`, for one run and in bulk.

use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;

#[tokio::test]
async fn a_bulk_retry_says_what_it_would_do_and_can_be_interrupted_and_repeated() {
    let folder = Folder::new();
    let host = folder.serve_probe(&[]).await;
    let undone = with(child("child", "left", json!([flaky("x")])), json!({"on_failure": [named("refund")]}));
    let parent = must(child("child", "taken", json!([flaky("x")])));
    for (id, op) in [("a", flaky("x")), ("b", flaky("x")), ("parent", parent), ("undone", undone)] {
        host.start_with(json!([op]), json!({"id": id})).await;
        host.settled(id, "failed").await;
    }
    let retry = async |flags: &[&str]| {
        folder.run(&[&["retry", "--error-code", "failed", "--since", "1h"], flags].concat()).await
    };
    let dry = retry(&["--dry-run"]).await;
    assert_eq!(dry.stdout, "a\nb\nparent\ntaken\n");
    dry.fails_with(&["undone: after", "refund", r#"left: it is a child of "undone""#, "would retry 4 runs"]);
    assert!(host.list("/v1/runs?retried=true").await.is_empty());

    let mut slow = folder.command(&["retry", "--handler", "probe", "--rate", "1/h"]).spawn().unwrap();
    let first = BufReader::new(slow.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    slow.kill().await.unwrap();
    assert_eq!(first, format!("a  {}", host.run("a").await["retried_as"].as_str().unwrap()));
    assert_eq!(host.list("/v1/runs?retried=true").await.len(), 1);

    let report: Value = serde_json::from_str(&retry(&["--json"]).await.stdout).unwrap();
    let runs = |part: &str| column(report[part].as_array().unwrap(), "run");
    assert_eq!((runs("retried"), runs("refused")), (json!(["b", "parent", "taken"]), json!(["undone", "left"])));
    for retried in report["retried"].as_array().unwrap() {
        host.output(retried["retried_as"].as_str().unwrap()).await;
    }
    assert_eq!(host.list("/v1/runs").await.len(), 10);
    retry(&["--id-prefix", "left"]).await.fails_with(&["--children"]);
    assert_mentions(retry(&["--id-prefix", "left", "--children"]).await.ok(), &["left  "]);
    assert_eq!(host.list("/v1/runs?id_prefix=left").await.len(), 2);
    folder.run(&["retry", "--dry-run"]).await.fails_with(&["--status failed"]);
    retry(&["--status", "completed"]).await.fails_with(&["only failed runs"]);
    folder.run(&["retry", "a", "--handler", "probe"]).await.fails_with(&["either a run or filters"]);
}

#[tokio::test]
async fn one_run_is_retried_with_no_host_on_a_newer_version_and_its_export_replays() {
    let folder = Folder::new();
    let probe = component("probe-rust");
    let deploy = async |last: Value| {
        let ops = format!("ops={}", json!([{"op": "id"}, named("a"), last]));
        folder.run(&["deploy", probe.to_str().unwrap(), "--name", "probe", "--config", &ops]).await.ok()
    };
    deploy(json!({"op": "fail"})).await;
    folder.run(&["run", "probe", "--id", "old", "--priority", "-2"]).await.fails_with(&["has failed"]);
    deploy(named("b")).await;
    folder.run(&["retry", "old", "--version", "2"]).await.fails_with(&["to move the run, give --to N"]);
    assert_eq!(folder.run(&["retry", "old", "--to", "2", "--dry-run"]).await.ok(), "old can be retried.\n");
    let new = folder.run(&["retry", "old", "--to", "current"]).await.ok();
    assert_eq!(folder.run(&["retry", "old"]).await.ok(), new);
    let new = new.trim();
    assert_eq!(folder.run(&["run", "probe", "--id", new]).await.json(), json!(["old", "a", "b"]));
    assert_mentions(folder.run(&["show", "old"]).await.ok(), &[&format!("It was retried as {new}")]);
    assert_mentions(folder.run(&["show", new]).await.ok(), &["Retry of old", "Priority -2", "run.retried"]);
    folder.run(&["export", new, "new.tar.gz"]).await.ok();
    assert_eq!(folder.run(&["replay", "new.tar.gz", "--json"]).await.json()["output"], json!(["old", "a", "b"]));

    folder.run(&["run", "probe", "--id", "later", "--start-at", "2h", "--detach"]).await.ok();
    assert_mentions(folder.run(&["runs", "--status", "pending"]).await.ok(), &["later", "starts at"]);
}

#[tokio::test]
async fn whatever_is_aimed_at_a_retried_run_names_its_newest_retry() {
    let folder = Folder::new();
    let host = folder.serve_probe(&[]).await;
    let first = failed(&host, json!([flaky("a"), flaky("b"), wait("go")])).await;
    let second = retry(&host, &first).await;
    host.settled(&second, "failed").await;
    let third = retry(&host, &second).await;
    host.reaches(&third, "waiting").await;
    let names_the_third = async |id: &str| {
        for verb in ["cancel", "pause", "resume"] {
            folder.run(&[verb, id]).await.fails_with(&[&third, "waiting", "run-ended"]);
            let refusal = host.post(&format!("/v1/runs/{id}/{verb}"), "{}").await.expect(409);
            assert_mentions(&refusal, &[&third, "run-ended"]);
        }
        folder.run(&["send", id, "go"]).await.fails_with(&[&third, "send them there", "run-ended"]);
    };
    let state = folder.run(&["state", &second]).await;
    assert_mentions(&state.stderr, &[&format!("stepwell state {third}")]);
    assert_eq!(state.json(), json!({}));
    names_the_third(&first).await;
    names_the_third(&second).await;
    folder.run(&["delete", &second]).await.ok();
    names_the_third(&first).await;
    assert_eq!(folder.run(&["state", &third]).await.stderr, "");
    assert_eq!(host.run(&third).await["status"], "waiting");

    let in_bulk = folder.run(&["pause", "--handler", "probe", "--json"]).await.json();
    assert_eq!(json!([in_bulk["changed"], in_bulk["unchanged"]]), json!([[third], [first]]));
    folder.run(&["cancel", &third]).await.ok();
    host.settled(&third, "cancelled").await;
    assert_mentions(folder.run(&["cancel", &first]).await.ok(), &["That changes nothing"]);
    folder.run(&["send", &first, "go"]).await.fails_with(&[&third, "has ended too"]);
}
