//! Exports, backups and checks of the data keep to limits of their own.

use std::time::Duration;

use axum::body::Body;
use http_body_util::BodyExt;
use stepwell::internal::{Auth, router};

use crate::support::*;

/// Returns a download of which nothing has been read yet.
async fn begin(api: &Api, path: &str) -> Body {
    let (head, body) = api.open("GET", path, Body::empty()).await;
    assert_eq!(head.status, 200);
    body
}

async fn export_path(host: &Inside) -> String {
    host.deploy("small", "bench-steps-rust", json!({})).await;
    let id = host.start_handler("small", json!(1)).await;
    host.output(&id).await;
    format!("/v1/runs/{id}/export")
}

#[apply(on_each_store)]
async fn downloads_that_nobody_reads_hold_up_no_listing_and_those_past_the_limit_wait_for_them() {
    let host = Inside::rust().await;
    let path = export_path(&host).await;
    let unread = futures::future::join_all((0..16).map(|_| begin(&host, &path))).await;
    let queued = Vec::from_iter((0..20).map(|_| {
        let (api, path) = (Api::clone(&host), path.clone());
        tokio::spawn(async move { api.get(&path).await.status })
    }));
    for other in ["/v1/runs", "/v1/handlers", "/metrics", "/v1/verify"] {
        host.get(other).await.has(200);
    }
    assert!(!queued.iter().any(|export| export.is_finished()));
    drop(unread);
    for export in queued {
        assert_eq!(export.await.unwrap(), 200);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_download_past_the_limit_is_refused_in_time_and_one_that_is_read_too_slowly_breaks_off() {
    // Only SQLite makes backups.
    let host = Inside::on_sqlite(Setup::default()).await;
    let auth = Auth { client_timeout: Duration::from_millis(200), ..Auth::default() };
    let api = Api::of(router(host.host.clone(), auth));
    for (path, name, most) in [(&*export_path(&host).await, "16 exports", 16), ("/v1/backup", "2 backups", 2)] {
        let mut unread = Vec::new();
        for _ in 0..most {
            unread.push(begin(&api, path).await);
        }
        assert_mentions(api.get(path).await.refused(503, "overloaded"), &[name]);
        assert_mentions(unread.swap_remove(0).collect().await.unwrap_err(), &["too slowly"]);
        drop(begin(&api, path).await);
    }
}
