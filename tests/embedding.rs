//! The library, as a program that embeds it sees it.

#[path = "../examples/embed/service.rs"]
mod service;

use std::time::Duration;

use stepwell::{Code, Deployment, Host, Json, NewRun, Options, Serve};
use tokio::net::TcpListener;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn the_axum_example_starts_a_run_and_answers_it_after_a_restart() {
    let (folder, wasm) = (Folder::new(), std::fs::read(component("bench-wait-rust")).unwrap());
    let open = async || {
        let host = Host::open(Options::new(folder.data())).await.unwrap();
        (Api::of(service::router(host.clone(), wasm.clone()).await.unwrap()), host)
    };
    let (api, host) = open().await;
    api.post("/jobs/1/go", "early").await.has(404);
    assert_eq!(api.call("PUT", "/jobs/1", ()).await.expect(200)["id"], "1");
    drop(api);
    host.close().await;
    let (api, _host) = open().await;
    for _ in 0..2 {
        assert_eq!(api.post("/jobs/1/go", "say \"hi\"").await.expect(200)["output"], "say \"hi\"");
    }
    api.post("/jobs/1/go", "other").await.has(409);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_embedded_host_serves_its_hooks_console_and_api_until_it_stops() {
    let (folder, socket) = (Folder::new(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (api, mut options) =
        (Api::at(&format!("http://{}", socket.local_addr().unwrap())), Options::new(folder.data()));
    options.public_url = api.url.clone();
    let host = Host::open(options).await.unwrap();
    let mut serve = Serve::default();
    serve.token = Some("sesame".into());
    let use_it = async {
        let digest = host.upload(std::fs::read(component("probe-rust")).unwrap()).await.unwrap();
        host.deploy("probe", Deployment::new(digest)).await.unwrap();
        let ops = Json::encode(&json!([{"op": "hook", "type": "paid"}, wait("paid")])).unwrap();
        let id = host.start(NewRun::new("probe", ops), Duration::ZERO).await.unwrap().value.id;
        assert_mentions(api.get("/").await.text, &["<title>Stepwell"]);
        api.get("/v1/runs").await.refused(401, "unauthorized");
        let hook = api.with_header("authorization", "Bearer sesame").entry(&id, "hook.created", 1).await;
        api.post(hook["url"].as_str().unwrap().strip_prefix(&api.url).unwrap(), "42").await.has(202);
        let output = host.get_run(&id, Duration::from_secs(90)).await.unwrap().output;
        assert_eq!(output.decode::<Value>().unwrap()[1]["payload"]["body"], "42");
        assert_eq!(output.decode::<u8>().unwrap_err().code, Code::InvalidJson);
        host.stop().await;
    };
    tokio::join!(host.serve(socket, serve), use_it).0.unwrap();
    let refusal = host.serve(TcpListener::bind("0.0.0.0:0").await.unwrap(), Serve::default()).await;
    assert_mentions(refusal.unwrap_err(), &["needs a token"]);
}

/// The runtime has one thread, so a task that still held the store could not let go of it between the two calls.
#[tokio::test]
async fn a_host_that_fails_to_open_leaves_its_folder_free() {
    let folder = Folder::new();
    let mut bad = Options::new(folder.data());
    bad.public_url = "no URL".into();
    assert_mentions(Host::open(bad).await.err().unwrap(), &["public_url"]);
    Host::open(Options::new(folder.data())).await.unwrap().close().await;
}
