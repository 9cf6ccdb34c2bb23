//! Routes for verbs.

use axum::Json;
use serde::{Deserialize, Serialize};

use super::extract::{Object, Path, Scoped};
use crate::engine::types::{Cancel, Pause, Resume};
use crate::model::error::Error;

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Recorded {
    /// False if the verb was a repeat, or came after the end.
    pub recorded: bool,
}

/// Lets a paused or blocked run go on.
#[utoipa::path(post, path = "/v1/runs/{id}/resume", params(("id" = String, Path)), request_body = Resume,
    responses((status = 200, description = "The verb is on disk", body = Recorded)))]
pub async fn resume(
    Scoped(host): Scoped,
    Path(id): Path<String>,
    Object(resume): Object<Resume>,
) -> Result<Json<Recorded>, Error> {
    host.resume(&id, resume).await.map(|()| Json(Recorded { recorded: true }))
}

/// Stops a run at its next boundary, until a resume.
#[utoipa::path(post, path = "/v1/runs/{id}/pause", params(("id" = String, Path)), request_body = Pause,
    responses((status = 200, description = "The verb is on disk", body = Recorded)))]
pub async fn pause(
    Scoped(host): Scoped,
    Path(id): Path<String>,
    Object(pause): Object<Pause>,
) -> Result<Json<Recorded>, Error> {
    host.pause(&id, pause).await.map(|recorded| Json(Recorded { recorded }))
}

/// Has a run undo its work and end, or ends it at once.
#[utoipa::path(post, path = "/v1/runs/{id}/cancel", params(("id" = String, Path)), request_body = Cancel,
    responses((status = 200, description = "The verb is on disk", body = Recorded)))]
pub async fn cancel(
    Scoped(host): Scoped,
    Path(id): Path<String>,
    Object(cancel): Object<Cancel>,
) -> Result<Json<Recorded>, Error> {
    host.cancel(&id, cancel).await.map(|recorded| Json(Recorded { recorded }))
}
