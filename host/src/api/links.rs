//! Routes that make a link, and that a browser reads it at.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, TryStreamExt, stream};

use super::extract::{Object, Path, Query, Scoped};
use super::sse::{self, After};
use crate::engine::Host;
use crate::engine::types::{Link, NewLink};
use crate::model::error::{Code, Error};
use crate::model::stream::Place;

/// How long a browser waits before it reconnects.
const RECONNECT: Duration = Duration::from_secs(1);

/// Makes a URL at which a browser can read a run's chunks and status, with no token.
#[utoipa::path(post, path = "/v1/runs/{id}/links", operation_id = "create_link", params(("id" = String, Path)),
    request_body = NewLink, responses((status = 201, description = "The link", body = Link)))]
pub async fn create(
    Scoped(host): Scoped,
    Path(id): Path<String>,
    Object(link): Object<NewLink>,
) -> Result<(StatusCode, Json<Link>), Error> {
    Ok((StatusCode::CREATED, Json(host.create_link(&id, link).await?)))
}

/// Streams the events `chunk`, `reset`, `hole` and `status` of the link's run, to any origin.
#[utoipa::path(get, path = "/links/{token}", operation_id = "follow_link",
    params(("token" = String, Path), After, ("Last-Event-ID" = Option<u64>, Header, description = "Resumes the stream")),
    responses(
        (status = 200, description = "Oldest first", body = String, content_type = "text/event-stream"),
        (status = 204, description = "A stream that was resumed at the run's end"),
    ))]
pub async fn follow(
    State(host): State<Host>,
    Path(token): Path<String>,
    after: Result<Query<After>, Error>,
    headers: HeaderMap,
) -> impl IntoResponse {
    let reply = async { events(&host, &token, after?.0.or_resumed(&headers)?).await }.await;
    ([(header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"), (header::CACHE_CONTROL, "no-store")], reply)
}

async fn events(host: &Host, token: &str, after: u64) -> Result<Response, Error> {
    let reconnect = stream::iter([Ok(Event::default().retry(RECONNECT))]);
    match host.follow_link(token, Place::from_id(after)).await {
        Ok(Some(events)) => Ok(sse::respond(reconnect.chain(events.map_ok(|(place, output)| {
            let event = Event::default().event(output.kind());
            sse::with_data(place.into_iter().fold(event, |event, place| event.id(place.id().to_string())), &output)
        })))),
        Ok(None) => Ok(StatusCode::NO_CONTENT.into_response()),
        // An `EventSource` gives up for good at a 503, and reconnects after a stream that ends.
        Err(error) if error.code == Code::Unavailable => Ok(sse::respond(reconnect)),
        Err(error) if error.code.http_status() >= 500 => Err(Error::new(error.code, "the host cannot read the run")),
        Err(error) => Err(error),
    }
}

/// A script that sends `Last-Event-ID` with `fetch` is asked for this first.
pub async fn preflight() -> impl IntoResponse {
    let allowed = [
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, "last-event-id, cache-control"),
        (header::ACCESS_CONTROL_MAX_AGE, "86400"),
    ];
    (StatusCode::NO_CONTENT, allowed)
}
