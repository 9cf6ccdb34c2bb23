//! Routes for relays.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;

use super::extract::{Path, Query};
use crate::engine::Host;
use crate::engine::types::RelayHealth;
use crate::engine::types::{List, Paging};
use crate::model::error::Error;

/// Lists the relays, with their health and what they have set aside.
#[utoipa::path(get, path = "/v1/relays", operation_id = "list_relays", params(Paging),
    responses((status = 200, description = "By name", body = List<RelayHealth>)))]
pub async fn list(State(host): State<Host>, Query(paging): Query<Paging>) -> Result<Json<List<RelayHealth>>, Error> {
    host.relays(paging).await.map(Json)
}

/// Forgets a relay that is no longer set, with its backlog.
#[utoipa::path(delete, path = "/v1/relays/{name}", operation_id = "delete_relay", params(("name" = String, Path)),
    responses((status = 204, description = "Deleted")))]
pub async fn delete(State(host): State<Host>, Path(name): Path<String>) -> Result<StatusCode, Error> {
    host.delete_relay(&name).await.map(|()| StatusCode::NO_CONTENT)
}
