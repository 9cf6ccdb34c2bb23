//! Routes that start a run and answer it, with no HTTP between them and the host.

use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{post, put};
use stepwell::{Deployment, Error, Host, Json, NewEvent, NewRun, Run};

/// `component` is a handler that waits for the event `go`.
pub async fn router(host: Host, component: Vec<u8>) -> Result<Router, Error> {
    host.deploy("job", Deployment::new(host.upload(component).await?)).await?;
    Ok(Router::new().route("/jobs/{id}", put(start)).route("/jobs/{id}/go", post(go)).with_state(host))
}

/// The id makes a repeated request harmless.
async fn start(State(host): State<Host>, Path(id): Path<String>) -> Result<axum::Json<Run>, Refused> {
    let mut new = NewRun::new("job", Json::default());
    new.id = Some(id);
    Ok(axum::Json(host.start(new, Duration::ZERO).await?.value))
}

async fn go(State(host): State<Host>, Path(id): Path<String>, text: String) -> Result<axum::Json<Run>, Refused> {
    let mut event = NewEvent::new("go", Json::encode(&text)?);
    event.idempotency_key = Some("go".into());
    host.send(&id, event).await?;
    Ok(axum::Json(host.get_run(&id, Duration::from_secs(30)).await?))
}

struct Refused(Error);

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0.code.http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, self.0.message).into_response()
    }
}
