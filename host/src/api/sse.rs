//! What the routes that send server-sent events share.

use std::time::Duration;

use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures::Stream;
use serde::Deserialize;

use crate::model::error::{Code, Error};
use crate::model::json::Json;

pub const EVENT_STREAM: &str = "text/event-stream";
const KEEP_ALIVE: Duration = Duration::from_secs(10);

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct After {
    /// Returns what follows the entry with this `seq`, or in a stream the event with this id.
    pub after: Option<u64>,
}

impl After {
    /// The id after which a stream starts. A browser that reconnects repeats its query, so the header comes first.
    pub fn or_resumed(&self, headers: &HeaderMap) -> Result<u64, Error> {
        let resumed = headers.get("last-event-id").filter(|id| !id.is_empty()).map(|id| {
            let id = id.to_str().ok().and_then(|id| id.parse().ok());
            id.ok_or_else(|| {
                Error::new(Code::InvalidRequest, "`Last-Event-ID` must be the id of an event of this stream")
            })
        });
        Ok(resumed.transpose()?.or(self.after).unwrap_or(0))
    }
}

/// Returns an event with `data` on one line. A raw line break in JSON can only be white space, so replacing it is safe.
pub fn with_data(event: Event, data: &impl serde::Serialize) -> Event {
    event.data(Json::of(data).as_str().replace(['\r', '\n'], " "))
}

pub fn respond(events: impl Stream<Item = Result<Event, Error>> + Send + 'static) -> Response {
    // nginx would otherwise hold events back until it has a buffer full.
    let unbuffered = [("x-accel-buffering", "no")];
    (unbuffered, Sse::new(events).keep_alive(KeepAlive::new().interval(KEEP_ALIVE))).into_response()
}
