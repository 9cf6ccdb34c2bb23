//! Routes for verbs.

use axum::Json;
use serde::{Deserialize, Serialize};

use super::extract::{Object, Path, Scoped};
use crate::engine::types::Resume;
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
