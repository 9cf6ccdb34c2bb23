//! Routes for throttles.

use axum::Json;
use axum::http::StatusCode;

use super::extract::{Object, Path, Query, Scoped};
use crate::engine::types::{List, NewThrottle, Paging};
use crate::model::error::Error;
use crate::model::throttle::Throttle;

/// Adds a throttle, or replaces its limits.
#[utoipa::path(put, path = "/v1/throttles/{name}", operation_id = "set_throttle", params(("name" = String, Path)),
    request_body = NewThrottle, responses((status = 200, description = "The throttle", body = Throttle)))]
pub async fn set(
    Scoped(host): Scoped,
    Path(name): Path<String>,
    Object(limits): Object<NewThrottle>,
) -> Result<Json<Throttle>, Error> {
    host.set_throttle(&name, limits).await.map(Json)
}

/// Lists throttles, with the attempts that wait at each.
#[utoipa::path(get, path = "/v1/throttles", operation_id = "list_throttles", params(Paging),
    responses((status = 200, description = "By name", body = List<Throttle>)))]
pub async fn list(Scoped(host): Scoped, Query(paging): Query<Paging>) -> Result<Json<List<Throttle>>, Error> {
    host.throttles(paging).await.map(Json)
}

/// Deletes a throttle, which blocks the runs that wait at it.
#[utoipa::path(delete, path = "/v1/throttles/{name}", operation_id = "delete_throttle", params(("name" = String, Path)),
    responses((status = 204, description = "Deleted")))]
pub async fn delete(Scoped(host): Scoped, Path(name): Path<String>) -> Result<StatusCode, Error> {
    host.delete_throttle(&name).await.map(|()| StatusCode::NO_CONTENT)
}
