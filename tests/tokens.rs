//! Tokens, roles, namespaces and TLS.

mod deploying;

use crate::support::*;

const ROLES: [&str; 5] = ["read", "send", "operate", "admin", "host"];

/// A route that is missing here fails the walk.
const ROUTES: [&str; 5] = [
    "GET /v1/runs, GET /v1/runs/{id}, GET /v1/runs/{id}/events, GET /v1/runs/{id}/journal, GET /v1/runs/{id}/steps, \
     GET /v1/blobs/{id}, GET /v1/queues, GET /v1/inbox, GET /v1/handlers, GET /v1/handlers/{name}/versions, GET /v1/schedules, \
     GET /v1/run-counts, GET /v1/run-history, GET /v1/throttles, GET /v1/runs/{id}/state",
    "POST /v1/runs, POST /v1/runs/{id}/events, POST /v1/blobs, POST /v1/runs/{id}/ask, POST /v1/runs/{id}/links",
    "POST /v1/runs/{id}/pause, POST /v1/runs/{id}/resume, POST /v1/runs/{id}/cancel, POST /v1/runs/{id}/fork, \
     GET /v1/runs/{id}/export, DELETE /v1/runs/{id}, POST /v1/handlers/{name}/upgrade, POST /v1/handlers/{name}/rollback, \
     PUT /v1/schedules/{name}, DELETE /v1/schedules/{name}, POST /v1/schedules/{name}/pause, POST /v1/schedules/{name}/resume, \
     POST /v1/runs/{id}/retry, PUT /v1/throttles/{name}, DELETE /v1/throttles/{name}",
    "POST /v1/components, POST /v1/handlers/{name}/versions, GET /v1/secrets, PUT /v1/secrets/{name}, \
     DELETE /v1/secrets/{name}, GET /v1/tokens, POST /v1/tokens, DELETE /v1/tokens/{name}",
    "GET /metrics, GET /v1/relays, DELETE /v1/relays/{name}, POST /v1/relays/{name}/redeliver, \
     GET /v1/backup, GET /v1/verify",
];

/// These need no token.
pub const OPEN_ROUTES: [&str; 5] = [
    "GET /healthz",
    "POST /hooks/{token}",
    "GET /links/{token}",
    "POST /webhooks/{handler}",
    "POST /webhooks/{namespace}/{handler}",
];

/// Every valid token may use this.
pub const ANY_TOKEN_ROUTE: &str = "GET /v1/whoami";

/// Only `work` and `admin` may use these.
const WORK_ROUTES: [&str; 5] = [
    "POST /v1/queues/{queue}/claim",
    "POST /v1/tasks/answers",
    "POST /v1/tasks/{token}/heartbeat",
    "POST /v1/tasks/{token}/complete",
    "POST /v1/tasks/{token}/fail",
];

/// `deploy` may use these, and no other.
const DEPLOY_ROUTES: [&str; 6] = [
    "POST /v1/components",
    "GET /v1/handlers",
    "GET /v1/handlers/{name}/versions",
    "POST /v1/handlers/{name}/versions",
    "POST /v1/handlers/{name}/upgrade",
    "POST /v1/handlers/{name}/rollback",
];

fn bearing(host: &Api, token: &str) -> Api {
    host.with_header("authorization", &format!("Bearer {}", token.trim()))
}

async fn create(folder: &Folder, name: &str, role: &str, namespace: &str) -> String {
    folder.run(&["token", "create", name, "--role", role, "--namespace", namespace]).await.ok()
}

#[tokio::test]
async fn every_route_refuses_no_token_a_weak_one_and_another_namespace_s() {
    let folder = Folder::new();
    let host = folder.serve(&["--token", "sesame"]).await;
    let shop = host.with_header("stepwell-namespace", "shop");
    let mut callers = Vec::new();
    for role in &ROLES[..4] {
        callers.push(bearing(&shop, &create(&folder, role, role, "shop").await));
    }
    callers.push(bearing(&shop, "sesame"));
    let worker = bearing(&shop, &create(&folder, "work", "work", "shop").await);
    let deployer = bearing(&shop, &create(&folder, "deploy", "deploy", "shop").await);
    let (foreign, revoked) =
        (create(&folder, "admin", "admin", "bank").await, create(&folder, "old", "admin", "shop").await);
    folder.run(&["token", "revoke", "old", "--namespace", "shop"]).await.ok();
    let mut strangers = ["Bearer sesam", "Bearer sesame2", "Basic sesame", "Bearer stepwell_00"]
        .map(|value| shop.with_header("authorization", value))
        .to_vec();
    strangers.extend([shop.clone(), bearing(&shop, &revoked), shop.with_header("stepwell-local-key", "sesame")]);

    let document = callers[0].get("/openapi.json").await.expect(200);
    for (path, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let route = format!("{} {path}", method.to_uppercase());
            let status = async |caller: &Api| {
                caller.open(&method.to_uppercase(), &path.replace(['{', '}'], ""), ()).await.0.status.as_u16()
            };
            if OPEN_ROUTES.contains(&&*route) {
                assert!([200, 404].contains(&status(&shop).await), "{route}");
                continue;
            }
            if route == ANY_TOKEN_ROUTE {
                for caller in callers.iter().chain([&worker, &deployer, &bearing(&shop, &foreign)]) {
                    assert_eq!(status(caller).await, 200);
                }
                for stranger in &strangers {
                    assert_eq!(status(stranger).await, 401);
                }
                continue;
            }
            let is_work = WORK_ROUTES.contains(&&*route);
            let listed = ROUTES.iter().position(|routes| routes.split(", ").any(|listed| listed == route));
            let needed = listed.or(is_work.then_some(3)).expect(&route);
            let named = if is_work { "work" } else { ROLES[needed] };
            assert_eq!(operation["security"][1]["token"], json!([named]), "{route}");
            assert_eq!(status(&worker).await != 403, is_work || path.starts_with("/v1/blobs"), "{route} as work");
            let is_deploy = DEPLOY_ROUTES.contains(&&*route);
            assert_eq!(status(&deployer).await != 403, is_deploy, "{route} as deploy");
            assert_eq!(operation["security"][2]["token"] == json!(["deploy"]), is_deploy, "{route}");
            for stranger in &strangers {
                assert_eq!(status(stranger).await, 401, "{route}");
            }
            assert_eq!(status(&bearing(&shop, &foreign)).await, 403, "{route}");
            for (rank, caller) in callers.iter().enumerate() {
                let status = status(caller).await;
                assert!(
                    status != 401 && status < 500 && (status == 403) == (rank < needed),
                    "{route} as {}: {status}",
                    ROLES[rank]
                );
            }
        }
    }
}

#[tokio::test]
async fn whoami_names_the_token_with_its_role_and_namespace() {
    let whoami = async |caller: &Api| caller.get("/v1/whoami").await.expect(200);
    let folder = Folder::new();
    let host = folder.serve(&[]).await;
    assert_eq!(whoami(&host).await, json!({"name": null, "role": null, "namespace": null}));
    let worker = bearing(&host, &create(&folder, "ada", "work", "shop").await);
    for caller in [worker.with_header("stepwell-namespace", "bank"), worker] {
        assert_eq!(whoami(&caller).await, json!({"name": "ada", "role": "work", "namespace": "shop"}));
    }
    host.sigkill().await;
    let host = folder.serve(&["--token", "sesame"]).await;
    assert_eq!(whoami(&bearing(&host, "sesame")).await, json!({"name": "host", "role": null, "namespace": null}));
}

#[tokio::test]
async fn after_the_first_token_one_is_always_required_and_only_its_digest_is_kept() {
    let folder = Folder::new();
    let host = folder.serve(&[]).await;
    host.get("/v1/runs").await.expect(200);
    let token = create(&folder, "ci", "read", "default").await;
    host.get("/v1/runs").await.refused(401, "unauthorized");
    folder.run(&["runs", "--url", &host.url, "--token", token.trim()]).await.ok();
    let listed = folder.run(&["token", "list"]).await.ok();
    assert!(listed.contains("ci") && !listed.contains(token.trim()));
    for file in std::fs::read_dir(folder.data()).unwrap().filter_map(|file| std::fs::read(file.unwrap().path()).ok()) {
        assert!(!String::from_utf8_lossy(&file).contains(&token[12..60]));
    }

    folder.run(&["token", "revoke", "ci"]).await.ok();
    folder.run(&["token", "revoke", "cj"]).await.fails_with(&["token-not-found"]);
    for name in ["ci", "host"] {
        folder.run(&["token", "create", name, "--role", "read"]).await.fails_with(&["token-conflict"]);
    }
    host.sigkill().await;
    let host = folder.serve(&[]).await;
    for caller in [Api::clone(&host), bearing(&host, &token)] {
        caller.get("/v1/runs").await.refused(401, "unauthorized");
    }
}

#[tokio::test]
async fn a_token_acts_in_its_own_namespace_and_the_journal_names_it() {
    let folder = Folder::new();
    let host = folder.serve(&["--token", "sesame"]).await;
    let (token, owner) = (create(&folder, "ada", "admin", "shop").await, bearing(&host, "sesame"));
    let ada = bearing(&host, &token);
    ada.deploy("probe", "probe-rust", json!({})).await;
    let id = ada.start(json!([{"op": "hook", "type": "hooked"}, wait("never")])).await;
    ada.parked(&id, 2).await;
    owner.get(&format!("/v1/runs/{id}")).await.refused(404, "run-not-found");
    ada.send(&id, "note", 1).await;
    ada.order(&id, "pause", json!({})).await;
    owner.with_header("stepwell-namespace", "shop").order(&id, "resume", json!({})).await;
    let url = ada.entry(&id, "hook.created", 1).await["url"].take();
    ada.post(url.as_str().unwrap().strip_prefix(&host.url).unwrap(), "").await.expect(202);

    let fork = ada.verb(&id, "fork", json!({"from": 1})).await.expect(201)["id"].take();
    assert_eq!(ada.entry(fork.as_str().unwrap(), "run.forked", 1).await["by"], "ada");
    let by = async |kind| column(&ada.entries(&id, kind).await, "by");
    assert_eq!(
        json!([by("run.created").await, by("event.received").await, by("control.requested").await]),
        json!([["ada"], ["ada", null], ["ada", "host"]])
    );
    assert!(!json!(ada.journal(&id).await).to_string().contains(token.trim()));
}

#[tokio::test]
async fn with_a_certificate_the_api_is_https_and_local_commands_still_work() {
    let folder = Folder::new();
    for name in ["own", "other"] {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        folder.write(&format!("{name}.crt"), made.cert.pem());
        folder.write(&format!("{name}.key"), made.signing_key.serialize_pem());
    }
    for (flags, problem) in [
        (&["--tls-cert", "own.crt"][..], "needs both"),
        (&["--tls-cert", "own.key", "--tls-key", "own.key"], "no certificate"),
        (&["--tls-cert", "own.crt", "--tls-key", "own.crt"], "private key"),
        (&["--tls-cert", "own.crt", "--tls-key", "other.key"], "must be the key of"),
    ] {
        folder.run(&[&["serve", "--listen", "127.0.0.1:0"], flags].concat()).await.fails_with(&[problem]);
    }
    let host = folder.serve(&["--tls-cert", "own.crt", "--tls-key", "own.key"]).await;
    let trusting = async |file: &str, url: &str| {
        Ran::of(folder.command(&["runs", "--url", url]).env("SSL_CERT_FILE", file).spawn().unwrap()).await
    };
    trusting("own.crt", &host.url).await.ok();
    trusting("other.crt", &host.url).await.fails_with(&["certificate"]);
    trusting("own.crt", &host.url.replace("https", "http")).await.fails_with(&["no answer"]);
    folder.run(&["runs"]).await.ok();
    let address: Value = serde_json::from_slice(&std::fs::read(folder.data().join("host.json")).unwrap()).unwrap();
    Api::at(address["url"].as_str().unwrap()).get("/v1/runs").await.refused(401, "unauthorized");
}
