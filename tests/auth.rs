//! Who may use the API.

use crate::support::*;

#[tokio::test]
async fn without_a_token_a_foreign_host_or_origin_is_forbidden() {
    let folder = Folder::new();
    // The public URL may be there for hooks alone, so it opens nothing else.
    let host = folder.serve(&["--public-url", "http://example.com"]).await;
    for name in ["localhost:1", "LOCALHOST", "127.0.0.1", "[::1]:7230"] {
        host.with_header("host", name).get("/v1/runs").await.expect(200);
    }
    host.with_header("origin", &host.url).get("/v1/runs").await.expect(200);
    for (header, value) in [
        ("host", "example.com"),
        ("host", "localhost.example.com"),
        ("host", "127.0.0.1.example.com"),
        ("origin", "http://example.com"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
    ] {
        host.with_header(header, value).post("/v1/runs", "{}").await.refused(403, "forbidden");
    }
}

#[tokio::test]
async fn with_a_token_what_a_proxy_passes_on_is_served() {
    for is_stored in [false, true] {
        let folder = Folder::new();
        let host = folder.serve(if is_stored { &[] } else { &["--token", "sesame"] }).await;
        let token = match is_stored {
            true => folder.run(&["token", "create", "shop", "--role", "read"]).await.ok(),
            false => "sesame".into(),
        };
        let proxied = host.with_header("host", "example.com").with_header("origin", "https://example.com");
        proxied.get("/healthz").await.expect(200);
        proxied.get("/v1/runs").await.refused(401, "unauthorized");
        proxied.with_header("authorization", &format!("Bearer {}", token.trim())).get("/v1/runs").await.expect(200);
    }
}

#[tokio::test]
async fn the_token_for_metrics_opens_nothing_else() {
    let folder = Folder::new();
    let host = folder.serve(&["--token", "sesame", "--metrics-token", "scraper"]).await;
    let with = |token: &str| host.with_header("authorization", &format!("Bearer {token}"));
    for token in ["scraper", "sesame"] {
        assert_mentions(with(token).get("/metrics").await.text, &["stepwell_instances"]);
    }
    with("other").get("/metrics").await.refused(401, "unauthorized");
    for path in ["/v1/runs", "/v1/backup", "/v1/relays"] {
        with("scraper").get(path).await.refused(401, "unauthorized");
    }
}

#[tokio::test]
async fn serve_refuses_any_other_address_without_a_token() {
    let folder = Folder::bare();
    for address in ["0.0.0.0:0", "[::]:0"] {
        folder.run(&["serve", "--listen", address]).await.fails_with(&["needs a token", "STEPWELL_TOKEN"]);
    }
    for token in ["", "pässword", "sesame\n"] {
        folder.run(&["serve", "--token", token]).await.fails_with(&["the token is empty, or has"]);
    }
}
