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
async fn once_a_token_is_set_every_route_but_health_and_hooks_needs_it() {
    let folder = Folder::new();
    let host = folder.serve(&["--token", "sesame"]).await;
    let document = host.with_header("authorization", "bearer sesame").get("/openapi.json").await.expect(200);
    let strangers = ["Bearer sesam", "Bearer sesame2", "Basic sesame", "sesame"]
        .map(|value| host.with_header("authorization", value));
    for (path, operations) in document["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys() {
            for caller in strangers.iter().chain([&*host, &host.with_header("stepwell-local-key", "sesame")]) {
                let reply = caller.call(&method.to_uppercase(), &path.replace(['{', '}'], ""), ()).await;
                let wanted = match &**path {
                    "/healthz" => 200,
                    "/hooks/{token}" => 404,
                    _ => 401,
                };
                assert_eq!(reply.status, wanted, "{method} {path}");
            }
        }
    }
}

#[tokio::test]
async fn serve_refuses_any_other_address_without_a_token() {
    let folder = Folder::bare();
    for address in ["0.0.0.0:0", "[::]:0"] {
        folder.run(&["serve", "--listen", address]).await.fails_with(&["needs a token", "STEPWELL_TOKEN"]);
    }
    folder.run(&["serve", "--token", ""]).await.fails_with(&["the token is empty"]);
}
