//! Routes for relays.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;

use super::extract::{Object, Path, Query};
use crate::engine::Host;
use crate::engine::types::{List, Paging, Redelivery, RelayHealth};
use crate::model::error::Error;

/// Lists the relays, with their health and what they have set aside.
#[utoipa::path(get, path = "/v1/relays", operation_id = "list_relays", params(Paging),
    responses((status = 200, description = "By name", body = List<RelayHealth>)))]
pub async fn list(State(host): State<Host>, Query(paging): Query<Paging>) -> Result<Json<List<RelayHealth>>, Error> {
    host.relays(paging).await.map(Json)
}

/// The request has no options yet. A field is refused, so that none is taken for a filter.
#[derive(serde::Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRedelivery {}

/// Puts what a relay has set aside back into its backlog, and has the relay try again at once.
#[utoipa::path(post, path = "/v1/relays/{name}/redeliver", operation_id = "redeliver", params(("name" = String, Path)),
    request_body = NewRedelivery,
    responses((status = 200, description = "The entries are queued", body = Redelivery)))]
pub async fn redeliver(
    State(host): State<Host>,
    Path(name): Path<String>,
    Object(NewRedelivery {}): Object<NewRedelivery>,
) -> Result<Json<Redelivery>, Error> {
    host.redeliver_relay(&name).await.map(Json)
}

/// Forgets a relay that is no longer set, with its backlog.
#[utoipa::path(delete, path = "/v1/relays/{name}", operation_id = "delete_relay", params(("name" = String, Path)),
    responses((status = 204, description = "Deleted")))]
pub async fn delete(State(host): State<Host>, Path(name): Path<String>) -> Result<StatusCode, Error> {
    host.delete_relay(&name).await.map(|()| StatusCode::NO_CONTENT)
}
