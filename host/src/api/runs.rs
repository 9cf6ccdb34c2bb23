//! Routes for runs.

use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Json};

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};

use super::extract::{Object, Path, Query, Scoped, WaitQuery};
use super::memory_budget::Reservation;
use super::search::Filter;
use super::{created_or_found, download, join_trace};
use crate::engine::types::{Fork, List, NewRun, Paging, Retry, Run, RunFilter};
use crate::model::error::Error;

/// Starts a run.
#[utoipa::path(post, path = "/v1/runs", operation_id = "start_run", params(WaitQuery), request_body = NewRun,
    responses(
        (status = 201, description = "A new run", body = Run),
        (status = 200, description = "The run that has this id", body = Run),
    ))]
pub async fn start(
    Scoped(host): Scoped,
    Query(query): Query<WaitQuery>,
    headers: HeaderMap,
    Extension(reservation): Extension<Arc<Reservation>>,
    Object(mut new): Object<NewRun>,
) -> Result<(StatusCode, Json<Run>), Error> {
    join_trace(&mut new, &headers);
    let wait = query.duration()?;
    if reservation.is_counted() && !wait.is_zero() {
        // Once the input is on disk, release its part of the memory budget, so that a long wait does not hold it.
        let (id, is_new) = host.start(new, Duration::ZERO).await.map(|run| (run.value.id, run.is_new))?;
        reservation.release();
        return Ok((created_or_found(is_new), Json(host.get_run(&id, wait).await?)));
    }
    let run = host.start(new, wait).await?;
    Ok((created_or_found(run.is_new), Json(run.value)))
}

/// Lists runs.
#[utoipa::path(get, path = "/v1/runs", operation_id = "list_runs", params(RunFilter, Paging),
    responses((status = 200, description = "Newest first", body = List<Run>)))]
pub async fn list(
    Scoped(host): Scoped,
    Filter(filter): Filter,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Run>>, Error> {
    host.runs(filter, paging).await.map(Json)
}

/// Returns a run.
#[utoipa::path(get, path = "/v1/runs/{id}", operation_id = "get_run", params(("id" = String, Path), WaitQuery),
    responses((status = 200, description = "The run", body = Run)))]
pub async fn get(
    Scoped(host): Scoped,
    Path(id): Path<String>,
    Query(query): Query<WaitQuery>,
) -> Result<Json<Run>, Error> {
    host.get_run(&id, query.duration()?).await.map(Json)
}

/// Deletes a run that has ended, with its journal and events.
#[utoipa::path(delete, path = "/v1/runs/{id}", operation_id = "delete_run", params(("id" = String, Path)),
    responses((status = 204, description = "Deleted")))]
pub async fn delete(Scoped(host): Scoped, Path(id): Path<String>) -> Result<StatusCode, Error> {
    host.delete(&id).await.map(|()| StatusCode::NO_CONTENT)
}

/// Starts a run from a part of this one's journal.
#[utoipa::path(post, path = "/v1/runs/{id}/fork", operation_id = "fork_run",
    params(("id" = String, Path)), request_body = Fork,
    responses((status = 201, description = "The new run", body = Run)))]
pub async fn fork(
    Scoped(host): Scoped,
    Path(id): Path<String>,
    Object(fork): Object<Fork>,
) -> Result<(StatusCode, Json<Run>), Error> {
    Ok((StatusCode::CREATED, Json(host.fork(&id, fork).await?)))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RetryQuery {
    /// With `true`, the host only checks that the run can be retried.
    dry_run: Option<bool>,
}

/// Continues a failed run from the operation that failed it, as a new run.
#[utoipa::path(post, path = "/v1/runs/{id}/retry", operation_id = "retry_run",
    params(("id" = String, Path), RetryQuery), request_body = Retry,
    responses(
        (status = 201, description = "The new run", body = Run),
        (status = 200, description = "The run that an earlier retry has made", body = Run),
        (status = 204, description = "In a dry run: the run can be retried"),
    ))]
pub async fn retry(
    Scoped(host): Scoped,
    Path(id): Path<String>,
    Query(query): Query<RetryQuery>,
    Object(retry): Object<Retry>,
) -> Result<Response, Error> {
    if query.dry_run == Some(true) {
        return host.check_retry(&id, retry).await.map(|()| StatusCode::NO_CONTENT.into_response());
    }
    let run = host.retry(&id, retry).await?;
    Ok((created_or_found(run.is_new), Json(run.value)).into_response())
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ExportQuery {
    /// With `false`, the file leaves out the blobs that the journal names. A replay does not need them.
    #[param(default = true)]
    blobs: Option<bool>,
}

/// Returns one file with the run's component, settings, journal and blobs, for `stepwell replay`.
#[utoipa::path(get, path = "/v1/runs/{id}/export", operation_id = "export_run", params(("id" = String, Path), ExportQuery),
    responses((status = 200, description = "The file", body = [u8], content_type = "application/gzip")))]
pub async fn export(
    Scoped(host): Scoped,
    Path(id): Path<String>,
    Query(query): Query<ExportQuery>,
) -> Result<impl IntoResponse, Error> {
    let file =
        if query.blobs == Some(false) { host.export_without_blobs(&id).await? } else { host.export(&id).await? };
    Ok(download(file, "application/gzip"))
}
