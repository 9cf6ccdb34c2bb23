//! Routes for the verbs: pause, resume and cancel.

use axum::Json;

use super::extract::{Object, Path, Scoped};
use crate::engine::types::{Cancel, Pause, Recorded, Resume};
use crate::model::error::Error;

/// Lets a paused or blocked run go on.
#[utoipa::path(post, path = "/v1/runs/{id}/resume", operation_id = "resume_run",
    params(("id" = String, Path)), request_body = Resume,
    responses((status = 200, description = "The verb is on disk", body = Recorded)))]
pub async fn resume(
    Scoped(host): Scoped,
    Path(id): Path<String>,
    Object(resume): Object<Resume>,
) -> Result<Json<Recorded>, Error> {
    host.resume(&id, resume).await.map(Json)
}

/// Stops a run at its next boundary, until a resume.
#[utoipa::path(post, path = "/v1/runs/{id}/pause", operation_id = "pause_run",
    params(("id" = String, Path)), request_body = Pause,
    responses((status = 200, description = "The verb is on disk", body = Recorded)))]
pub async fn pause(
    Scoped(host): Scoped,
    Path(id): Path<String>,
    Object(pause): Object<Pause>,
) -> Result<Json<Recorded>, Error> {
    host.pause(&id, pause).await.map(Json)
}

/// Cancels a run, which undoes its work and then ends. A forced cancel ends the run at once.
#[utoipa::path(post, path = "/v1/runs/{id}/cancel", operation_id = "cancel_run",
    params(("id" = String, Path)), request_body = Cancel,
    responses((status = 200, description = "The verb is on disk", body = Recorded)))]
pub async fn cancel(
    Scoped(host): Scoped,
    Path(id): Path<String>,
    Object(cancel): Object<Cancel>,
) -> Result<Json<Recorded>, Error> {
    host.cancel(&id, cancel).await.map(Json)
}
