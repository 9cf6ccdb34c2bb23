//! Routes that back up and verify the whole store.

use axum::Json;
use axum::response::IntoResponse;

use super::download;
use super::extract::{Query, Scoped};
use crate::engine::types::{Paging, Verified};
use crate::model::error::Error;

/// Returns one file with all namespaces, for `stepwell restore`.
#[utoipa::path(get, path = "/v1/backup",
    responses((status = 200, description = "The file", body = [u8], content_type = "application/vnd.sqlite3")))]
pub async fn backup(Scoped(host): Scoped) -> Result<impl IntoResponse, Error> {
    Ok(download(host.backup().await?, "application/vnd.sqlite3"))
}

/// Checks a page of runs against their journals, or, after the runs, a page of blobs. The first page also checks the database and the components.
#[utoipa::path(get, path = "/v1/verify", params(Paging),
    responses((status = 200, description = "What it found", body = Verified)))]
pub async fn verify(Scoped(host): Scoped, Query(paging): Query<Paging>) -> Result<Json<Verified>, Error> {
    host.verify(paging).await.map(Json)
}
