//! Routes that read a run's journal: in pages, as a stream, and by step.

use std::time::Duration;

use axum::Json;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures::StreamExt;
use serde::Deserialize;

use super::extract::{Path, Query, Scoped};
use crate::engine::Host;
use crate::engine::types::{Entry, List, Paging, Update};
use crate::journal::step_summary::Step;
use crate::model::error::{Code, Error};

pub const EVENT_STREAM: &str = "text/event-stream";
const KEEP_ALIVE: Duration = Duration::from_secs(10);

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct After {
    /// Returns the entries that follow this `seq`.
    after: Option<u64>,
}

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
    Query(After { after }): Query<After>,
    Query(paging): Query<Paging>,
    headers: HeaderMap,
) -> Result<Response, Error> {
    if !headers
        .get(header::ACCEPT)
        .and_then(|accept| accept.to_str().ok())
        .is_some_and(|accept| accept.contains(EVENT_STREAM))
    {
        return Ok(Json(host.journal(&id, after.unwrap_or(0), paging).await?).into_response());
    }
    let resumed = headers.get("last-event-id").filter(|id| !id.is_empty()).map(|id| {
        let seq = id.to_str().ok().and_then(|id| id.parse().ok());
        seq.ok_or_else(|| Error::new(Code::InvalidRequest, "`Last-Event-ID` must be the `seq` of an entry"))
    });
    stream(&host, &id, resumed.transpose()?.or(after).unwrap_or(0)).await
}

async fn stream(host: &Host, id: &str, after: u64) -> Result<Response, Error> {
    let run = host.get_run(id, Duration::ZERO).await?;
    // 204 is the only success status that stops a browser's `EventSource` from reconnecting.
    if run.status.has_ended() && after >= run.last_seq {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let events = host.watch(id, after).await?.map(|update| match update? {
        Update::Entry(entry) => Ok::<_, Error>(Event::default().id(entry.seq.to_string()).data(one_line(&entry))),
        Update::Chunk(chunk) => Ok(Event::default().event("chunk").data(one_line(&chunk))),
    });
    // nginx would otherwise hold events back until it has a buffer full.
    let unbuffered = [("x-accel-buffering", "no")];
    Ok((unbuffered, Sse::new(events).keep_alive(KeepAlive::new().interval(KEEP_ALIVE))).into_response())
}

/// Serializes `data` on one line. A raw line break in JSON can only be white space, so replacing it is safe.
fn one_line(data: &impl serde::Serialize) -> String {
    crate::model::json::Json::of(data).as_str().replace(['\r', '\n'], " ")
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
