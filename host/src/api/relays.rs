//! Routes for relays.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;

use super::extract::Path;
use crate::engine::Host;
use crate::engine::relay::RelayHealth;
use crate::engine::types::List;
use crate::model::error::Error;

/// Lists the relays, with their health and what they have set aside.
#[utoipa::path(get, path = "/v1/relays", operation_id = "list_relays",
    responses((status = 200, description = "By name, in one page", body = List<RelayHealth>)))]
pub async fn list(State(host): State<Host>) -> Result<Json<List<RelayHealth>>, Error> {
    Ok(Json(List { items: host.relays().await?, next: None }))
}

/// Forgets a relay that is no longer set, with its backlog.
#[utoipa::path(delete, path = "/v1/relays/{name}", operation_id = "delete_relay", params(("name" = String, Path)),
    responses((status = 204, description = "Deleted")))]
pub async fn delete(State(host): State<Host>, Path(name): Path<String>) -> Result<StatusCode, Error> {
    host.delete_relay(&name).await.map(|()| StatusCode::NO_CONTENT)
}
