//! Routes for secrets.

use axum::Json;
use axum::http::StatusCode;

use super::extract::{Object, Path, Query, Scoped};
use crate::engine::types::{List, Paging};
use crate::model::error::Error;
use crate::model::secret::{NewSecret, Secret};

/// Sets a secret, or replaces it and its terms.
#[utoipa::path(put, path = "/v1/secrets/{name}", operation_id = "set_secret", params(("name" = String, Path)),
    request_body = NewSecret, responses((status = 204, description = "Set")))]
pub async fn set(
    Scoped(host): Scoped,
    Path(name): Path<String>,
    Object(new): Object<NewSecret>,
) -> Result<StatusCode, Error> {
    host.set_secret(&name, new).await.map(|()| StatusCode::NO_CONTENT)
}

/// Lists secrets, without their values.
#[utoipa::path(get, path = "/v1/secrets", operation_id = "list_secrets", params(Paging),
    responses((status = 200, description = "By name", body = List<Secret>)))]
pub async fn list(Scoped(host): Scoped, Query(paging): Query<Paging>) -> Result<Json<List<Secret>>, Error> {
    host.secrets(paging).await.map(Json)
}

/// Deletes a secret.
#[utoipa::path(delete, path = "/v1/secrets/{name}", operation_id = "delete_secret", params(("name" = String, Path)),
    responses((status = 204, description = "Deleted")))]
pub async fn delete(Scoped(host): Scoped, Path(name): Path<String>) -> Result<StatusCode, Error> {
    host.delete_secret(&name).await.map(|()| StatusCode::NO_CONTENT)
}
