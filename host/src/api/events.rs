//! Routes for a run's mailbox, its hooks, and the inbox.

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};

use super::extract::{Object, Path, Query, Scoped};
use super::{body, created_or_found, join_trace};
use crate::engine::Host;
use crate::engine::types::{Event, InboxFilter, List, NewEvent, Paging, Question, Receipt};
use crate::model::error::Error;
use crate::model::limits::PAYLOAD_BYTES;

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
    headers: HeaderMap,
    Object(mut event): Object<NewEvent>,
) -> Result<(StatusCode, Json<Receipt>), Error> {
    if let Some(new) = &mut event.start {
        join_trace(new, &headers);
    }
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
#[utoipa::path(get, path = "/v1/inbox", operation_id = "list_inbox", params(InboxFilter, Paging),
    responses((status = 200, description = "Oldest run first", body = List<Question>)))]
pub async fn inbox(
    Scoped(host): Scoped,
    Query(filter): Query<InboxFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Question>>, Error> {
    host.inbox(filter, paging).await.map(Json)
}

/// Delivers a request, as an event, to the run that made the hook. The hook token is the only credential.
#[utoipa::path(post, path = "/hooks/{token}", params(("token" = String, Path)),
    request_body(content = [u8], content_type = "*/*"),
    responses((status = 202, description = "The event is on disk, or was a redelivery")))]
pub async fn call_hook(
    State(host): State<Host>,
    Path(token): Path<String>,
    request: Request,
) -> Result<StatusCode, Error> {
    // Check the hook token before reading the body, so that an unknown caller uses none of the memory budget.
    host.find_hook(&token).await?;
    let (head, body) = request.into_parts();
    let too_large =
        |size| Error::too_large("the body", PAYLOAD_BYTES, size, "send a link to the data, or the handle of a blob");
    let body = body::read(Request::from_parts(head.clone(), body), PAYLOAD_BYTES, too_large).await?;
    host.call_hook(&token, Request::from_parts(head, &body[..])).await.map(|()| StatusCode::ACCEPTED)
}
