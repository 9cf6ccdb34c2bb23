//! Routes that read a run's journal: in pages, as a stream, and by step.

use std::time::Duration;

use axum::Json;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
use futures::TryStreamExt;

use super::extract::{Path, Query, Scoped};
use super::sse::{self, After, EVENT_STREAM};
use crate::engine::Host;
use crate::engine::types::{Entry, List, Paging, Update};
use crate::journal::step_summary::Step;
use crate::model::error::Error;
use crate::model::stream::Place;

/// Lists a run's journal, or streams it until the run ends.
#[utoipa::path(get, path = "/v1/runs/{id}/journal", operation_id = "list_entries",
    params(("id" = String, Path), After, Paging, ("Last-Event-ID" = Option<u64>, Header, description = "Resumes a stream")),
    responses(
        (status = 200, description = "Oldest first", content((List<Entry> = "application/json"), (String = "text/event-stream"))),
        (status = 204, description = "A stream that was resumed at the run's end"),
    ))]
pub async fn entries(
    Scoped(host): Scoped,
    Path(id): Path<String>,
    Query(after): Query<After>,
    Query(paging): Query<Paging>,
    headers: HeaderMap,
) -> Result<Response, Error> {
    if !headers
        .get(header::ACCEPT)
        .and_then(|accept| accept.to_str().ok())
        .is_some_and(|accept| accept.contains(EVENT_STREAM))
    {
        return Ok(Json(host.journal(&id, after.after.unwrap_or(0), paging).await?).into_response());
    }
    stream(&host, &id, after.or_resumed(&headers)?).await
}

async fn stream(host: &Host, id: &str, after: u64) -> Result<Response, Error> {
    let run = host.get_run(id, Duration::ZERO).await?;
    // 204 is the only success status that stops a browser's `EventSource` from reconnecting.
    if run.status.has_ended() && Place::from_id(after).entry() >= run.last_seq {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    Ok(sse::respond(host.watch(id, after).await?.map_ok(|update| match update {
        Update::Entry(entry) => sse::with_data(Event::default().id(entry.seq.to_string()), &entry),
        Update::Chunk(chunk) => sse::with_data(Event::default().event("chunk").id(chunk.id.to_string()), &chunk),
    })))
}

/// Lists a run's steps, each with its times, attempts, usage and result.
#[utoipa::path(get, path = "/v1/runs/{id}/steps", operation_id = "list_steps", params(("id" = String, Path), Paging),
    responses((status = 200, description = "In the order in which they started", body = List<Step>)))]
pub async fn steps(
    Scoped(host): Scoped,
    Path(id): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Step>>, Error> {
    host.steps(&id, paging).await.map(Json)
}
