//! Routes for components and versions.

use axum::Json;
use axum::extract::Request;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::extract::{Object, Path, Query, Scoped};
use super::{body, created_or_found};
use crate::engine::types::{List, Paging, Rollback, Upgrade, Upgraded, VersionUse};
use crate::model::error::Error;
use crate::model::limits::COMPONENT_BYTES;
use crate::model::version::{Deployment, Version};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Uploaded {
    /// The SHA-256 of the component, in hex.
    pub digest: String,
}

/// Checks, compiles and keeps a component.
#[utoipa::path(post, path = "/v1/components", operation_id = "upload_component",
    request_body(content = [u8], content_type = "application/octet-stream"),
    responses((status = 200, description = "The component is kept", body = Uploaded)))]
pub async fn upload(Scoped(host): Scoped, request: Request) -> Result<Json<Uploaded>, Error> {
    let too_large = |size| Error::too_large("the component", COMPONENT_BYTES, size, "build it smaller");
    Ok(Json(Uploaded { digest: host.upload(body::read(request, COMPONENT_BYTES, too_large).await?).await? }))
}

/// Deploys a version, which new runs then use.
#[utoipa::path(post, path = "/v1/handlers/{name}/versions", operation_id = "deploy_handler",
    params(("name" = String, Path)), request_body = Deployment,
    responses(
        (status = 201, description = "A new version", body = Version),
        (status = 200, description = "Nothing changed", body = Version),
    ))]
pub async fn deploy(
    Scoped(host): Scoped,
    Path(name): Path<String>,
    Object(deployment): Object<Deployment>,
) -> Result<(StatusCode, Json<Version>), Error> {
    let version = host.deploy(&name, deployment).await?;
    Ok((created_or_found(version.is_new), Json(version.value)))
}

/// Lists the current version of each handler.
#[utoipa::path(get, path = "/v1/handlers", operation_id = "list_handlers", params(Paging),
    responses((status = 200, description = "By name", body = List<Version>)))]
pub async fn list(Scoped(host): Scoped, Query(paging): Query<Paging>) -> Result<Json<List<Version>>, Error> {
    host.handlers(paging).await.map(Json)
}

/// Lists a handler's versions, each with the count of its open runs.
#[utoipa::path(get, path = "/v1/handlers/{name}/versions", operation_id = "list_versions",
    params(("name" = String, Path), Paging),
    responses((status = 200, description = "Newest first", body = List<VersionUse>)))]
pub async fn versions(
    Scoped(host): Scoped,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<VersionUse>>, Error> {
    host.versions(&name, paging).await.map(Json)
}

/// Replays up to 1,000 open runs against a version, and moves those that fit.
#[utoipa::path(post, path = "/v1/handlers/{name}/upgrade", operation_id = "upgrade_handler",
    params(("name" = String, Path)), request_body = Upgrade,
    responses((status = 200, description = "What became of each run", body = Upgraded)))]
pub async fn upgrade(
    Scoped(host): Scoped,
    Path(name): Path<String>,
    Object(upgrade): Object<Upgrade>,
) -> Result<Json<Upgraded>, Error> {
    host.upgrade(&name, upgrade).await.map(Json)
}

/// Makes an earlier version the one that new runs use.
#[utoipa::path(post, path = "/v1/handlers/{name}/rollback", operation_id = "rollback_handler",
    params(("name" = String, Path)), request_body = Rollback,
    responses((status = 200, description = "The version that is now current", body = Version)))]
pub async fn rollback(
    Scoped(host): Scoped,
    Path(name): Path<String>,
    Object(rollback): Object<Rollback>,
) -> Result<Json<Version>, Error> {
    host.rollback(&name, rollback).await.map(Json)
}
