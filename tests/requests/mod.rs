//! Outbound HTTP in the host: the gate, the address guard, TLS and pooling. All of it on loopback.

mod closing;
mod content;
mod httpx;
mod proxying;
mod redirects;
mod site;
#[cfg(target_os = "linux")]
mod sockets;

use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

#[apply(on_each_store)]
async fn no_request_leaves_before_its_attempt_and_all_earlier_entries_are_on_disk() {
    let (host, mock) = (Inside::rust().await, Mock::new().await);
    host.deploy_probe(mock.allowed()).await;
    let outsider = host.beside(false).await;
    let id = host.start(json!([wait("go"), step("pure"), mock.step("/silent", json!({"attempts": 1}))])).await;
    host.parked(&id, 1).await;
    let held = host.store.hold(|write| {
        write.changes.segments.iter().any(|s| String::from_utf8_lossy(&s.bytes).contains(r#""operation":3"#))
    });
    host.send_ahead(&id, "go", 0).await;
    let held = held.await;

    // A whole run on a host whose commits go through gives a leak all the time that it would need.
    let (free, witness) = (Inside::rust().await, Mock::new().await);
    free.deploy_probe(witness.allowed()).await;
    free.probe(json!([witness.step("/", json!({}))])).await;
    assert_eq!(mock.connections(), 0);

    // Failed commits keep the gate shut too.
    host.store.fail(&[Fault::BeforeCommit; 2]);
    drop(held);
    mock.has_seen(1).await;
    let journal = outsider.journal(&id).await;
    assert_eq!(column(&journal[4..], "kind"), json!(["step.started", "step.completed", "step.started"]));
}

#[tokio::test]
async fn one_attempt_is_at_most_once_across_sigkill_and_a_retry_has_the_same_key() {
    let (folder, once, twice) = (Folder::new(), Mock::new().await, Mock::new().await);
    let host = folder.serve(&[]).await;
    host.deploy("probe", "probe-rust", json!({"allow_http": [once.origin, twice.origin]})).await;
    let steps = [once.step("/silent", json!({"attempts": 1})), twice.step("/together/2", json!({"delay_ms": 0}))];
    let id = host.start(json!([{"op": "all", "ops": steps}])).await;
    tokio::join!(once.has_seen(1), twice.has_seen(1));
    host.sigkill().await;
    let output = folder.serve(&[]).await.output(&id).await;
    assert_eq!((json!([output[0][0]["error"], output[0][1]]), once.seen().len()), (json!(["interrupted", "1"]), 1));
    let [first, second] = &twice.seen()[..] else { panic!("{:?}", twice.seen()) };
    assert_eq!(first.headers["idempotency-key"], second.headers["idempotency-key"]);
}

#[apply(on_each_store)]
async fn a_wildcard_never_reaches_loopback_however_it_is_spelled_or_pooled() {
    let (host, mock) = (Inside::rust().await, Mock::new().await);
    let step = |name: &str| json!({"op": "step", "url": format!("http://{name}:{}/", mock.port)});
    host.deploy_probe(json!({"allow_http": ["*", format!("http://localhost:{}", mock.port)]})).await;
    assert_eq!(host.probe(json!([step("localhost")])).await, json!(["\"ok\""]));
    for pattern in ["*".into(), format!("http://*:{}", mock.port)] {
        host.deploy_probe(json!({"allow_http": [pattern]})).await;
        let names = ["localhost", "127.0.0.1", "2130706433", "0x7f.1", "[::1]", "[::ffff:127.0.0.1]"];
        for result in host.probe(names.map(step).into()).await.as_array().unwrap() {
            assert_mentions(result, &["http-denied", "a wildcard never reaches", "--allow-http"]);
        }
    }
    assert_eq!((mock.connections(), mock.seen().len()), (1, 1));
}

#[apply(on_each_store)]
async fn runs_share_connections_and_edition_1_follows_no_redirect() {
    let (host, mock) = (Inside::rust().await, Mock::new().await);
    host.deploy_probe(mock.allowed()).await;
    for _ in 0..10 {
        assert_eq!(host.probe(json!([mock.step("/status/307", json!({"attempts": 1}))])).await[0]["error"], "http-307");
        host.probe(json!([mock.step("/", json!({}))])).await;
    }
    assert!(mock.seen().len() == 20 && mock.connections() < 15, "{}", mock.connections());
}

#[tokio::test]
async fn https_trusts_the_authority_that_a_setting_adds_and_only_for_its_name() {
    let (folder, (mock, authority)) = (Folder::new(), Mock::with_tls().await);
    folder.copy("probe-rust", "probe");
    folder.write("ca.pem", format!("# Ours\n{authority}").replace('\n', "\r\n"));
    let call = async |origin: &str, flags: &[&str]| {
        let input = json!([{"op": "step", "url": format!("{origin}/echo"), "value": 7, "attempts": 1}]).to_string();
        folder.run(&[&["run", "probe.wasm", "--allow-http", origin, "--input", &input], flags].concat()).await
    };
    assert_mentions(call(&mock.origin, &[]).await.ok(), &["http-failed", "UnknownIssuer", "--ca-file"]);
    assert_mentions(
        call(&mock.origin.replace("localhost", "127.0.0.1"), &["--ca-file", "ca.pem"]).await.ok(),
        &["not valid for name"],
    );
    assert!(mock.seen().is_empty());
    assert_eq!(call(&mock.origin, &["--ca-file", "ca.pem"]).await.json(), json!(["7"]));
    call(&mock.origin, &["--ca-file", "probe.wasm"]).await.fails_with(&["PEM", "probe.wasm"]);
}

/// Serves with these variables, and leaves the host's log in the child's `stderr`.
async fn serve(folder: &Folder, flags: &[&str], variables: &[(&str, &str)]) -> (Api, tokio::process::Child) {
    let mut command = folder.command(&[&["serve", "--json", "--listen", "127.0.0.1:0"], flags].concat());
    let mut child = command.envs(variables.iter().copied()).spawn().unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    (Api::at(serde_json::from_str::<Value>(&line).unwrap()["url"].as_str().unwrap()), child)
}

async fn quirk_at(host: &Inside, case: &str, mock: &Mock, path: &str) -> String {
    host.quirk(case, json!({"allow_http": [mock.origin], "config": {"url": mock.url(path)}})).await
}

in_every_setup! {
    async fn a_reply_streams_and_is_aborted_when_its_wave_ends(host) {
        let mock = Mock::new().await;
        let id = quirk_at(&host, "first-chunk", &mock, "/stall").await;
        host.parked(&id, 2).await;
        mock.has_no_open_connection().await;
        host.send(&id, "go", 0).await;
        assert_eq!(host.output(&id).await, "first");
    }

    async fn a_request_names_the_host_unless_it_names_itself(host) {
        let site = site::Site::new().await;
        let url = site.page(200, &[], "ok");
        site::exchanges(&host, 1, &[&site], json!([{"url": url}, {"url": url, "headers": {"User-Agent": "mine", "Accept": "a/b"}}])).await;
        let [plain, named] = &site.seen()[..] else { panic!("{:?}", site.seen()) };
        assert_eq!(plain.headers()["user-agent"], concat!("stepwell/", env!("CARGO_PKG_VERSION")));
        assert_eq!([&named.headers()["user-agent"], &named.headers()["accept"]], ["mine", "a/b"]);
        let accept = if host.setup.language == "typescript" { "accept " } else { "" };
        let mut names = Vec::from_iter(plain.headers().keys().map(|name| name.as_str()));
        names.sort_unstable();
        assert_eq!(names.join(" "), format!("{accept}host user-agent"));
    }

    async fn the_sdk_s_client_turns_a_status_into_the_right_retry(host) {
        let mock = Mock::new().await;
        assert_eq!(host.output(&quirk_at(&host, "get-json", &mock, "/").await).await, "ok");
        let refused = host.settled(&quirk_at(&host, "get-json", &mock, "/status/404").await, "failed").await;
        assert_eq!((&refused["error"]["code"], mock.seen().len()), (&json!("http-404"), 2));
        for (path, delay_ms) in [
            ("/status/500", 1000..=1200),
            ("/status/429/120", 120_000..=120_000),
            ("/status/429/61.5", 61_500..=61_500),
            ("/status/429/soon", 1000..=1200),
            ("/status/429/-5", 1000..=1200),
            ("/status/429/1.2.3", 1000..=1200),
            ("/status/429/1e9", 1000..=1200),
            ("/status/429/1.5", 1500..=1500),
            ("/status/429/99999999999999999999999", 86_400_000..=86_400_000),
            ("/status/503/Friday,_15-Jan-27_09:00:00_GMT", 3_600_000..=3_600_000),
            ("/status/503/Fri_Jan_15_09:00:00_2027", 3_600_000..=3_600_000),
            ("/status/503/Fri,_15_Jan_2027_09:00:00_GMT", 3_600_000..=3_600_000),
        ] {
            let run = host.parked(&quirk_at(&host, "get-json", &mock, path).await, 1).await;
            assert!(delay_ms.contains(&(millis(&run["waiting_on"][0]["deadline"]) - host.clock.millis())), "{path}");
        }
    }
}

#[apply(on_each_store)]
async fn open_requests_and_their_bodies_are_capped() {
    let (host, mock) = (Inside::rust().await, Mock::new().await);
    let error =
        host.settled(&quirk_at(&host, "hoard-requests", &mock, "/silent").await, "failed").await["error"].take();
    assert_mentions(error, &["resource-limit", "256 open requests"]);
    mock.has_no_open_connection().await;
    host.deploy_probe(mock.allowed()).await;
    assert_mentions(host.probe(json!([mock.step("/", json!({"size": 32 * MIB}))])).await, &["too-large", "33554432"]);
}
