use crate::support::*;

async fn mock_for(host: &Inside) -> Mock {
    let mock = Mock::new().await;
    host.deploy_probe(mock.allowed()).await;
    mock
}

in_every_setup! {
    async fn a_request_is_made_once_however_often_the_handler_replays(host) {
        let mock = mock_for(&host).await;
        let id = host.start(json!([mock.step("/echo", json!({"value": {"a": "é"}, "headers": {"x-more": "yes"}})), wait("go")])).await;
        host.parked(&id, 2).await;
        host.send(&id, "go", 0).await;
        let reply = host.output(&id).await[0].take();
        assert_eq!(serde_json::from_str::<Value>(reply.as_str().unwrap()).unwrap(), json!({"a": "é"}));
        let [seen] = &mock.seen()[..] else { panic!("{:?}", mock.seen()) };
        assert_eq!((seen.headers["x-more"].to_str().unwrap(), &seen.headers["content-length"]), ("yes", &seen.body.len().into()));
    }

    async fn every_attempt_carries_the_same_key(host) {
        let mock = mock_for(&host).await;
        let output = host.probe(json!([mock.step("/status/503", json!({"attempts": 3, "delay_ms": 0})), mock.step("/", json!({}))])).await;
        assert_mentions(&output[0]["message"], &["503"]);
        let keys = Vec::from_iter(mock.seen().into_iter().map(|seen| seen.headers["idempotency-key"].clone()));
        assert!(keys.len() == 4 && keys[0] == keys[1] && keys[1] == keys[2] && keys[2] != keys[3], "{keys:?}");
    }

    async fn the_requests_of_a_wave_overlap(host) {
        let mock = mock_for(&host).await;
        let steps = Vec::from_iter((0..5).map(|value| mock.step("/together/5", json!({"value": value}))));
        assert_eq!(host.probe(json!([{"op": "all", "ops": steps}])).await, json!([["0", "1", "2", "3", "4"]]));
    }

    async fn no_number_of_requests_or_of_chunks_in_a_reply_meets_the_limit_on_resources(host) {
        let mock = mock_for(&host).await;
        let [post, drip] = ["/", "/drip"].map(|path| mock.step(path, json!({"attempts": 1})));
        let output = host.probe(json!([{"op": "repeat", "times": 600, "ops": [post]}, drip])).await;
        assert_eq!((output, mock.seen().len()), (json!([vec!["\"ok\""; 600], "x".repeat(5000)]), 601));
    }

    async fn a_large_body_goes_out_and_comes_back_whole(host) {
        let mock = mock_for(&host).await;
        let output = host.probe(json!([mock.step("/echo", json!({"size": 900_000}))])).await;
        assert_eq!(output[0], format!("\"{}\"", "x".repeat(900_000)));
    }

    async fn handler_code_cannot_make_a_request(host) {
        let mock = mock_for(&host).await;
        let id = host.start(json!([{"op": "fetch", "url": mock.url("/")}, wait("go")])).await;
        host.parked(&id, 1).await;
        host.send(&id, "go", 0).await;
        assert_mentions(&host.output(&id).await[0], &["http-denied", "inside a step"]);
        assert_eq!(mock.connections(), 0);
    }

    async fn an_origin_that_is_not_allowed_fails_at_once_with_the_flag_that_allows_it(host) {
        let (_allowed, other) = (mock_for(&host).await, Mock::new().await);
        let output = host.probe(json!([other.step("/", json!({"size": 100_000}))])).await;
        assert_mentions(&output[0], &["http-denied", &format!("--allow-http {}", other.origin)]);
        assert_eq!(other.connections(), 0);
    }

    async fn a_reply_that_is_refused_cut_or_too_large_is_an_ordinary_failure(host) {
        let mock = Mock::new().await;
        // A socket that is bound but not listening refuses, and keeps its port from others.
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let refusing = format!("http://{}", socket.local_addr().unwrap());
        host.deploy_probe(json!({"allow_http": [mock.origin, refusing]})).await;
        let urls = [refusing, mock.url("/cut"), mock.url("/flood")];
        let output = host.probe(urls.map(|url| json!({"op": "step", "url": url, "attempts": 1})).into()).await;
        assert_eq!(column(output.as_array().unwrap(), "error"), json!(["http-failed", "http-failed", "too-large"]));
        assert_mentions(&output[0], &["refused"]);
    }

    async fn a_reply_that_never_ends_times_out_and_is_closed(host) {
        let mock = mock_for(&host).await;
        let id = host.start(["/silent", "/stall"].map(|path| mock.step(path, json!({"attempts": 1, "timeout_ms": 10}))).into()).await;
        for requests in [1, 2] {
            mock.has_seen(requests).await;
            host.clock.advance(10);
        }
        assert_eq!(column(host.output(&id).await.as_array().unwrap(), "error"), json!(["timeout", "timeout"]));
        mock.has_no_open_connection().await;
    }

    async fn once_a_request_has_left_a_trap_counts_against_every_open_attempt(host) {
        let mock = mock_for(&host).await;
        let waiting = mock.step("/silent", json!({"attempts": 1}));
        let trapping = mock.step("/together/2", json!({"attempts": 1, "do": {"op": "trap"}}));
        let output = host.probe(json!([{"op": "all", "ops": [waiting, trapping]}])).await;
        assert_eq!((column(output[0].as_array().unwrap(), "error"), mock.seen().len()), (json!(["interrupted", "interrupted"]), 2));
    }

    async fn a_body_reads_a_secret_only_if_its_handler_is_a_reader(host) {
        for (name, reader) in [("ours", "probe"), ("theirs", "other")] {
            host.call("PUT", &format!("/v1/secrets/{name}"), json!({"value": "12345", "readers": [reader]}).to_string()).await.expect(204);
        }
        let output = host.probe(["ours", "theirs", "none"].map(|name| json!({"op": "step", "secret": name})).into()).await;
        assert_eq!(json!([output[0], output[1]["error"], output[2]["error"]]), json!([5, "secret-denied", "secret-denied"]));
        assert_mentions(&output[1], &["stepwell secret set theirs --reader probe"]);
    }
}
