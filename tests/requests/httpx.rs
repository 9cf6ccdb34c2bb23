//! The Python SDK's transport for httpx.

use super::content::{bomb, compress};
use super::site::{Site, bodies, run_case};
use crate::support::*;

parked_and_evicted! {
    in python;

    async fn httpx_gets_its_own_errors_and_they_are_failures_too(host) {
        let mock = Mock::new().await;
        // A socket that is bound but not listening refuses, and keeps its port from others.
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let refusing = format!("http://{}", socket.local_addr().unwrap());
        let requests = json!([
            {"url": refusing},
            {"url": mock.url("/cut")},
            {"url": mock.url("/silent"), "timeout": 0.01},
            {"url": mock.url("/stall"), "timeout": 0.2},
            {"url": mock.url("/").replace("127.0.0.1", "localhost")},
        ]);
        let old = run_case(&host, "with-httpx", json!({"allow_http": [refusing]}), json!([requests[0]])).await;
        assert_eq!(json!([old[0]["error"], old[0]["kind"]]), json!(["http-failed", null]));
        let results = run_case(&host, "with-httpx", json!({"edition": 2, "allow_http": [mock.origin, refusing]}), requests).await;
        assert_eq!(column(results.as_array().unwrap(), "kind"), json!(["ConnectError", "ReadError", "ReadTimeout", "ReadTimeout", null]), "{results}");
        assert_eq!(errors(&results), json!(["http-failed", "http-failed", "http-failed", "http-failed", "http-denied"]));
    }

    async fn in_edition_1_httpx_has_no_timeout_and_its_raw_bytes_stay_raw(host) {
        let site = Site::new().await;
        let packed = compress("gzip", b"abc").await;
        let gzip = site.page(200, &[("content-encoding", "gzip")], &packed);
        let brotli = site.page(200, &[("content-encoding", "br")], compress("br", b"abc").await);
        let mut requests = vec![json!({"url": gzip}), json!({"url": brotli}), json!({"url": gzip, "read": "raw"})];
        let settings = |edition: u32| json!({"edition": edition, "allow_http": [site.origin]});

        let impatient = Vec::from_iter(requests.iter().map(|request| with(request.clone(), json!({"timeout": 0}))));
        assert_eq!(bodies(&run_case(&host, "with-httpx", settings(1), json!(impatient)).await), json!(["abc", "abc", packed]));

        let zstd = json!([{"url": site.page(200, &[("content-encoding", "zstd")], "as it came")}]);
        assert_eq!(bodies(&run_case(&host, "with-httpx", settings(1), zstd).await), json!(["as it came"]));

        requests.extend([json!({"url": site.redirect(302, &gzip)}), json!({"url": bomb(&site).await})]);
        let results = run_case(&host, "with-httpx", settings(2), json!(requests)).await;
        assert_eq!(bodies(&results), json!(["abc", "abc", b"abc", "moved", null]), "{results}");
        assert_eq!(results[4]["error"], "too-large");
    }
}
