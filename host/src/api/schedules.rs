//! Routes for schedules.

use axum::Json;
use axum::http::StatusCode;

use super::created_or_found;
use super::extract::{Object, Path, Query, Scoped};
use crate::engine::types::{List, Paging, Schedule};
use crate::model::error::Error;
use crate::model::schedule::NewSchedule;

/// Adds a schedule, or replaces it.
#[utoipa::path(put, path = "/v1/schedules/{name}", operation_id = "set_schedule", params(("name" = String, Path)),
    request_body = NewSchedule,
    responses((status = 201, description = "A new schedule", body = Schedule), (status = 200, description = "Replaced", body = Schedule)))]
pub async fn set(
    Scoped(host): Scoped,
    Path(name): Path<String>,
    Object(new): Object<NewSchedule>,
) -> Result<(StatusCode, Json<Schedule>), Error> {
    let schedule = host.set_schedule(&name, new).await?;
    Ok((created_or_found(schedule.is_new), Json(schedule.value)))
}

/// Lists schedules.
#[utoipa::path(get, path = "/v1/schedules", operation_id = "list_schedules", params(Paging),
    responses((status = 200, description = "By name", body = List<Schedule>)))]
pub async fn list(Scoped(host): Scoped, Query(paging): Query<Paging>) -> Result<Json<List<Schedule>>, Error> {
    host.schedules(paging).await.map(Json)
}

/// Stops a schedule's ticks.
#[utoipa::path(post, path = "/v1/schedules/{name}/pause", operation_id = "pause_schedule", params(("name" = String, Path)),
    responses((status = 200, description = "The schedule", body = Schedule)))]
pub async fn pause(Scoped(host): Scoped, Path(name): Path<String>) -> Result<Json<Schedule>, Error> {
    host.pause_schedule(&name).await.map(Json)
}

/// Lets a schedule tick again, from now on.
#[utoipa::path(post, path = "/v1/schedules/{name}/resume", operation_id = "resume_schedule", params(("name" = String, Path)),
    responses((status = 200, description = "The schedule", body = Schedule)))]
pub async fn resume(Scoped(host): Scoped, Path(name): Path<String>) -> Result<Json<Schedule>, Error> {
    host.resume_schedule(&name).await.map(Json)
}

/// Deletes a schedule.
#[utoipa::path(delete, path = "/v1/schedules/{name}", operation_id = "delete_schedule", params(("name" = String, Path)),
    responses((status = 204, description = "Deleted")))]
pub async fn delete(Scoped(host): Scoped, Path(name): Path<String>) -> Result<StatusCode, Error> {
    host.delete_schedule(&name).await.map(|()| StatusCode::NO_CONTENT)
}
