//! Routes for a run's mailbox, and the inbox.

use axum::Json;
use axum::http::StatusCode;

use super::created_or_found;
use super::extract::{Object, Path, Query, Scoped};
use crate::engine::types::{Event, InboxFilter, List, NewEvent, Paging, Question, Receipt};
use crate::model::error::Error;

/// Sends an event to a run.
#[utoipa::path(post, path = "/v1/runs/{id}/events", operation_id = "send_event", params(("id" = String, Path)),
    request_body = NewEvent,
    responses(
        (status = 201, description = "The event is on disk", body = Receipt),
        (status = 200, description = "A repeat of an earlier event", body = Receipt),
    ))]
pub async fn send(
    Scoped(host): Scoped,
    Path(id): Path<String>,
    Object(event): Object<NewEvent>,
) -> Result<(StatusCode, Json<Receipt>), Error> {
    let receipt = host.send(&id, event).await?;
    Ok((created_or_found(receipt.accepted), Json(receipt)))
}

/// Lists a run's events, read or not.
#[utoipa::path(get, path = "/v1/runs/{id}/events", operation_id = "list_events", params(("id" = String, Path), Paging),
    responses((status = 200, description = "Oldest first", body = List<Event>)))]
pub async fn list(
    Scoped(host): Scoped,
    Path(id): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Event>>, Error> {
    host.events(&id, paging).await.map(Json)
}

/// Lists the open waits that have a prompt.
#[utoipa::path(get, path = "/v1/inbox", params(InboxFilter, Paging),
    responses((status = 200, description = "Oldest run first", body = List<Question>)))]
pub async fn inbox(
    Scoped(host): Scoped,
    Query(filter): Query<InboxFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Question>>, Error> {
    host.inbox(filter, paging).await.map(Json)
}
