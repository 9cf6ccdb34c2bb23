//! Who may call a queue, and who may work on it.

use super::*;
use crate::tokens::{ANY_TOKEN_ROUTE, OPEN_ROUTES};

const WORK_ROUTES: [&str; 7] = [
    "POST /v1/queues/{queue}/claim",
    "POST /v1/tasks/{token}/heartbeat",
    "POST /v1/tasks/{token}/complete",
    "POST /v1/tasks/{token}/fail",
    "POST /v1/tasks/answers",
    "POST /v1/blobs",
    "GET /v1/blobs/{id}",
];

/// Starts a host that requires tokens, and returns it with its owner's client.
async fn guarded(folder: &Folder) -> (Serving, Api) {
    let host = folder.serve(&["--token", "sesame"]).await;
    let owner = host.with_header("authorization", "Bearer sesame");
    allow_calls(&owner).await;
    (host, owner)
}

async fn with_new_token(folder: &Folder, host: &Api, name: &str, role: &str, namespace: &str) -> Api {
    let token = folder.run(&["token", "create", name, "--role", role, "--namespace", namespace]).await.ok();
    host.with_header("authorization", &format!("Bearer {}", token.trim()))
}

#[apply(on_each_store)]
async fn a_version_may_call_only_its_own_queues() {
    let host = Inside::rust().await;
    let ops = json!(["default", "back", "backend"].map(|queue| call("a", json!({"queue": queue}))));
    assert_eq!(errors(&host.probe(ops.clone()).await), json!(vec!["queue-denied"; 3]));
    assert_eq!(host.list("/v1/queues").await.len(), 0);

    host.deploy_probe(json!({"allow_queues": ["backend"]})).await;
    let id = host.start(ops).await;
    host.parked(&id, 3).await;
    assert_nothing_waits(&host).await;
    host.complete(&host.claim("backend", json!({})).await[0], 1).await.has(204);
    let output = host.output(&id).await;
    assert_eq!(errors(&output), json!(["queue-denied", "queue-denied", null]));
    assert_mentions(&output[1]["message"], &["back", "allow_queues"]);

    let component = host.list("/v1/handlers").await[0]["deployment"]["component"].take();
    for queue in ["", "a\nb"] {
        let deployment = json!({"component": component, "allow_queues": [queue]});
        host.post("/v1/handlers/probe/versions", deployment).await.refused(422, "invalid-name");
    }
}

#[apply(on_each_store)]
async fn a_denied_queue_and_a_workers_bug_block_the_run_and_a_resume_tries_the_call_again() {
    let host = Inside::rust().await;
    for edition in [1, 2] {
        host.deploy("mistakes", "mistakes-rust", json!({"edition": edition})).await;
        let id = host.start_handler("mistakes", json!("call")).await;
        assert_eq!(host.settled(&id, "blocked").await["error"]["code"], "queue-denied");
        host.deploy("mistakes", "mistakes-rust", with_queues(json!({"edition": edition}))).await;
        assert_eq!(host.post("/v1/handlers/mistakes/upgrade", json!({})).await.expect(200)["moved"], json!([id]));
        host.order(&id, "resume", json!({})).await;

        let buggy = host.task("task").await;
        host.tell(&buggy, "fail", json!({"code": "bug", "message": "a typo", "retryable": false})).await.has(204);
        assert_eq!(host.entry(&id, "run.blocked", 2).await["error"]["code"], "bug");
        assert_nothing_waits(&host).await;
        host.order(&id, "resume", json!({})).await;
        let mended = host.perform("task", Value::Null).await;
        assert_eq!(json!([mended["key"], mended["attempt"]]), json!([buggy["key"], 2]));
        assert_eq!(host.output(&id).await, "mended");
        assert_eq!(host.entries(&id, "step.started").await.len(), 1);
        assert_verified(&host).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_role_work_opens_the_routes_of_workers_and_no_other() {
    let folder = Folder::new();
    let (host, owner) = guarded(&folder).await;
    let worker = with_new_token(&folder, &host, "worker", "work", "default").await;
    let operator = with_new_token(&folder, &host, "operator", "operate", "default").await;
    let mut opened = Vec::new();
    for (path, operations) in owner.get("/openapi.json").await.expect(200)["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let route = format!("{method} {path}");
            let status = async |caller: &Api| caller.open(&method, &path.replace(['{', '}'], ""), ()).await.0.status;
            if WORK_ROUTES.contains(&&*route) {
                assert!(![401, 403].contains(&status(&worker).await.as_u16()) || route == WORK_ROUTES[6], "{route}");
                assert_eq!(status(&operator).await == 403, !path.contains("blobs"), "{route}");
                opened.push(route);
            } else if !OPEN_ROUTES.contains(&&*route) && route != ANY_TOKEN_ROUTE {
                assert_eq!(status(&worker).await, 403, "{route}");
            }
        }
    }
    assert_eq!(opened.len(), WORK_ROUTES.len(), "{opened:?}");

    let id = start_call(&owner, "a", json!({})).await;
    let task = worker.task("a").await;
    assert!(!worker.beat(&task).await);
    host.complete(&task, "anonymous").await.refused(401, "unauthorized");
    worker.complete(&task, 1).await.has(204);
    assert_eq!(owner.output(&id).await, json!([1]));
    assert_eq!(owner.entry(&id, "call.answered", 1).await["by"], "worker");
    assert!(!json!(owner.journal(&id).await).to_string().contains(task["token"].as_str().unwrap()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_reaches_only_the_blobs_that_it_has_written_or_been_given() {
    let folder = Folder::new();
    let (host, owner) = guarded(&folder).await;
    let ada = with_new_token(&folder, &host, "ada", "work", "default").await;
    let bob = with_new_token(&folder, &host, "bob", "work", "default").await;
    let reads = async |caller: &Api, blob: &Value| {
        let reply = caller.get(&format!("/v1/blobs/{}", blob["$blob"].as_str().unwrap())).await;
        assert!([200, 403, 404].contains(&reply.status), "{reply:?}");
        (reply.status == 200).then_some(reply.text)
    };
    let given = owner.post("/v1/blobs", "given").await.expect(201);
    let private = owner.post("/v1/blobs", "private").await.expect(201);
    let id = start_call(&owner, "a", json!({"input": {"files": [given]}})).await;
    assert_eq!(reads(&ada, &given).await, None);

    let task = ada.task("a").await;
    let written = ada.post("/v1/blobs", "written").await.expect(201);
    for (blob, text) in [(&given, Some("given")), (&written, Some("written")), (&private, None)] {
        assert_eq!(reads(&ada, blob).await.as_deref(), text);
        assert_eq!(reads(&bob, blob).await, None);
    }
    ada.complete(&task, written.clone()).await.has(204);
    assert_eq!(reads(&owner, &owner.output(&id).await[0]).await.as_deref(), Some("written"));
    assert_eq!(reads(&ada, &given).await, None);
}

#[apply(on_each_store)]
async fn each_namespace_has_its_own_queues_and_tokens() {
    let host = calling_host().await;
    let shop = host.with_header("stepwell-namespace", "shop");
    allow_calls(&shop).await;
    let id = start_call(&shop, "a", json!({})).await;
    assert_eq!(queue(&host, "default").await, Value::Null);
    assert_nothing_waits(&host).await;
    let task = shop.task("a").await;
    host.tell(&task, "heartbeat", json!({})).await.refused(404, "task-not-found");
    host.complete(&task, "foreign").await.refused(404, "task-not-found");
    host.fail(&task, "foreign").await.refused(404, "task-not-found");
    let batch = json!({"items": [{"token": task["token"], "result": "foreign"}]});
    assert!(host.post("/v1/tasks/answers", batch).await.expect(200)["items"][0]["error"].is_object());
    shop.complete(&task, "own").await.has(204);
    assert_eq!(shop.output(&id).await, json!(["own"]));
}
