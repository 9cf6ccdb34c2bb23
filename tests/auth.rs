//! Who may use the API.

use crate::support::*;

#[tokio::test]
async fn on_loopback_a_foreign_host_or_origin_is_forbidden() {
    let folder = Folder::new();
    let host = folder.serve(&[]).await;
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
async fn serve_refuses_any_other_address_without_a_token() {
    let folder = Folder::bare();
    for address in ["0.0.0.0:0", "[::]:0"] {
        folder.run(&["serve", "--listen", address]).await.fails_with(&["needs a token", "STEPWELL_TOKEN"]);
    }
    for token in ["", "pässword", "sesame\n"] {
        folder.run(&["serve", "--token", token]).await.fails_with(&["the token is empty, or has"]);
    }
}
