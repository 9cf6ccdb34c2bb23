use crate::support::*;

fn label(name: &str, value: impl Into<Value>) -> Value {
    json!({"op": "label", "label": name, "value": value.into()})
}

/// Returns the name and the value of each `label.set`.
async fn written(host: &Api, id: &str) -> Value {
    host.entries(id, "label.set").await.iter().map(|entry| json!([entry["name"], entry["value"]])).collect()
}

async fn found(host: &Api, filter: &str) -> Value {
    column(&host.list(&format!("/v1/runs?label={filter}")).await, "id")
}

async fn assert_sound(host: &Api) {
    assert_eq!(host.get("/v1/verify").await.expect(200)["faults"], json!([]));
}

in_every_setup! {
    async fn a_label_is_written_once_and_finds_its_run(host) {
        let first = in_order(json!([label("stage", "new"), label("customer", 42), label("shop", Value::Null)]));
        let ops = json!([first, step(1), label("stage", "paid"), wait("go"), wait("go"), label("customer", Value::Null)]);
        let request = json!({"handler": "probe", "id": "r", "input": ops, "labels": {"shop": "oslo", "kept": "yes"}});
        host.post("/v1/runs", &request).await.has(201);
        assert_eq!(host.parked("r", 2).await["labels"], json!({"customer": "42", "kept": "yes", "stage": "paid"}));
        assert_eq!(found(&host, "stage=paid").await, json!(["r"]));
        assert_eq!(json!([found(&host, "stage=new").await, found(&host, "shop=oslo").await]), json!([[], []]));
        assert_eq!(host.post("/v1/runs", &request).await.expect(200)["labels"]["stage"], "paid");

        host.send("r", "go", 0).await;
        host.parked("r", 3).await;
        host.send("r", "go", 0).await;
        assert_eq!(host.settled("r", "completed").await["labels"], json!({"kept": "yes", "stage": "paid"}));
        let expected = json!([["shop", null], ["customer", "42"], ["stage", "new"], ["stage", "paid"], ["customer", null]]);
        assert_eq!(written(&host, "r").await, expected);
        assert_sound(&host).await;
    }

    async fn a_flood_of_labels_writes_only_the_last_which_the_start_s_reply_has(host) {
        let flood = json!({"op": "repeat", "times": 200, "ops": [label("a", "1"), label("b", "1"), label("b", Value::Null)]});
        let request = json!({"handler": "probe", "input": [flood, label("a", "2"), step(1), label("a", "2")]});
        let run = host.post("/v1/runs?wait=90s", request).await.expect(201);
        assert_eq!(json!([run["status"], run["labels"]]), json!(["completed", {"a": "2"}]));
        assert_eq!(written(&host, run["id"].as_str().unwrap()).await, json!([["a", "2"]]));
    }

    async fn a_bad_label_is_refused_at_the_call(host) {
        let in_body = json!({"op": "step", "do": label("a", "1"), "attempts": 1});
        let id = host.start(json!([label("a=b", "1"), label("", Value::Null), label("a", ""), label("a", "x\n"), in_body])).await;
        let run = host.settled(&id, "completed").await;
        assert_eq!(errors(&run["output"]), json!(["invalid-name", "invalid-name", "invalid-name", "invalid-name", "in-body"]));
        assert_mentions(&run["output"][4]["message"], &["a label cannot be set inside a step body"]);
        assert_eq!(run["labels"], json!({}));
        if host.setup.language != "rust" {
            let output = host.probe(json!([label("a", 1.5), label("a", true), {"op": "step", "throttle": "t", "throttle_key": [1]}])).await;
            assert_eq!(errors(&output), json!(["invalid-option", "invalid-option", "invalid-option"]));
            assert_mentions(&output[2]["message"], &["throttle", "give a string or"]);
        }
    }

    async fn the_limit_on_labels_is_the_same_on_replay_and_after_continuing(host) {
        let labels: Value = (0..31).map(|number| (format!("l{number}"), json!("x"))).collect();
        // By the time of the last replay the run has room, which must not change the first answer.
        let second = json!([label("over", "x"), label("l0", "y"), label("l1", Value::Null), wait("go"), wait("go"), label("fits", "x")]);
        let id = host.start_with(json!([label("last", "x"), {"op": "continue", "ops": second}]), json!({"labels": labels})).await;
        for operation in [1, 2] {
            host.parked(&id, operation).await;
            host.send(&id, "go", 0).await;
        }
        let run = host.settled(&id, "completed").await;
        assert_eq!(errors(&run["output"]), json!(["invalid-option", null, null, null, null, null]));
        assert_mentions(&run["output"][0]["message"], &["over", "32"]);
        assert_eq!(written(&host, &id).await, json!([["last", "x"], ["l1", null], ["l0", "y"], ["fits", "x"]]));
        assert_eq!(run["labels"].as_object().unwrap().len(), 32);
        assert_sound(&host).await;
    }

    async fn a_fork_has_the_labels_of_the_entry_that_it_starts_from(host) {
        let ops = json!([label("stage", "new"), wait("go"), label("stage", "paid"), label("shop", Value::Null), label("late", "x")]);
        let id = host.start_with(ops, json!({"labels": {"shop": "oslo"}})).await;
        let from = host.parked(&id, 1).await["last_seq"].take();
        host.send(&id, "go", 0).await;
        host.output(&id).await;
        host.verb(&id, "fork", json!({"from": from, "id": "fork"})).await.has(201);
        assert_eq!(host.parked("fork", 1).await["labels"], json!({"shop": "oslo", "stage": "new"}));
        assert_sound(&host).await;
        host.send("fork", "go", 0).await;
        assert_eq!(host.settled("fork", "completed").await["labels"], json!({"late": "x", "stage": "paid"}));
    }

    async fn after_an_upgrade_the_labels_are_those_of_the_new_code(host) {
        let id = host.parked_on(json!([label("client", "7"), step(1), wait("go")]), 2).await;
        host.change_to(json!([label("customer", "7"), step(1), wait("go")])).await;
        host.upgrade(json!({})).await;
        host.send(&id, "go", 0).await;
        let run = host.settled(&id, "completed").await;
        assert_eq!(json!([run["version"], run["labels"]]), json!([3, {"customer": "7"}]));
        assert_sound(&host).await;
    }
}

#[apply(on_each_store)]
async fn labels_outlast_the_entries_that_set_them() {
    let retention = Some(std::time::Duration::from_secs(10));
    let host = Inside::new(Setup { retention, max_parked: 0, ..Setup::default() }).await;
    let bulk = json!({"op": "repeat", "times": 50, "ops": [{"op": "step", "size": 10_000}]});
    let second = json!([wait("go"), label("gone", Value::Null)]);
    let id = host.start(json!([label("kept", "x"), label("gone", "x"), bulk, {"op": "continue", "ops": second}])).await;
    host.parked(&id, 51).await;
    host.clock.advance(10_001);
    until("the old entries expire", async || (host.row(&id).await.kept_from > 1).then_some(())).await;
    assert_eq!(host.run(&id).await["labels"], json!({"kept": "x", "gone": "x"}));
    host.send(&id, "go", 0).await;
    assert_eq!(host.settled(&id, "completed").await["labels"], json!({"kept": "x"}));
    assert_sound(&host).await;
}

#[tokio::test]
async fn an_export_replays_with_the_same_refusal() {
    let folder = Folder::new();
    let host = folder.serve_probe(&[]).await;
    let labels: Value = (0..32).map(|number| (format!("l{number}"), json!("x"))).collect();
    let ops = json!([label("over", "x"), label("l0", Value::Null), step(1)]);
    let id = host.start_with(ops, json!({"labels": labels})).await;
    let output = host.output(&id).await;
    assert_eq!(errors(&output), json!(["invalid-option", null, null]));
    let (_, export) = host.open("GET", &format!("/v1/runs/{id}/export"), ()).await;
    folder.write("run.tar", axum::body::to_bytes(export, usize::MAX).await.unwrap());
    assert_eq!(folder.run(&["replay", "run.tar", "--json"]).await.json()["output"], output);
}
