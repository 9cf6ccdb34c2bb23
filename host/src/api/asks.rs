//! Routes that get something out of a run: an answer, and its state.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};

use super::extract::{Object, Path, Query, Scoped, parse_wait};
use super::join_trace;
use super::memory_budget::Reservation;
use super::problem::Problem;
use crate::engine::types::{AskAnswer, NewAsk};
use crate::model::error::Error;
use crate::model::json;

const DEFAULT_WAIT: Duration = Duration::from_secs(30);

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AskQuery {
    /// How long to wait for the answer: `30s`, which is the default, `500ms`, `2m`.
    wait: Option<String>,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct AskReply {
    /// The id of the ask's event.
    pub id: String,
    pub reply: json::Json,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct OpenAsk {
    /// The id of the ask's event.
    pub id: String,
}

/// Sends an event to a run, and waits for the handler's answer.
#[utoipa::path(post, path = "/v1/runs/{id}/ask", operation_id = "ask_run", params(("id" = String, Path), AskQuery),
    request_body = NewAsk,
    responses(
        (status = 200, description = "The handler's reply, which is on disk", body = AskReply),
        (status = 202, description = "The time is up. Ask again with the same key to wait on.", body = OpenAsk),
        (status = 422, description = "The handler's refusal, which has an `id`, or else the host's",
            body = Problem, content_type = "application/problem+json"),
    ))]
pub async fn ask(
    Scoped(host): Scoped,
    Path(id): Path<String>,
    Query(query): Query<AskQuery>,
    headers: HeaderMap,
    Extension(reservation): Extension<Arc<Reservation>>,
    Object(mut ask): Object<NewAsk>,
) -> Result<Response, Error> {
    if let Some(new) = &mut ask.start {
        join_trace(new, &headers);
    }
    let wait = query.wait.as_deref().map_or(Ok(DEFAULT_WAIT), parse_wait)?;
    // A long wait must not hold the payload's part of the memory budget.
    let AskAnswer { id, outcome } = host.ask_then(&id, ask, wait, || reservation.release()).await?;
    Ok(match outcome {
        Some(Ok(reply)) => Json(AskReply { id, reply }).into_response(),
        Some(Err(refusal)) => Problem::of_refusal(id, refusal).into_response(),
        None => (StatusCode::ACCEPTED, Json(OpenAsk { id })).into_response(),
    })
}

/// Returns the values that a run's handler has published.
#[utoipa::path(get, path = "/v1/runs/{id}/state", operation_id = "get_state", params(("id" = String, Path)),
    responses((status = 200, description = "The keys that are set", body = BTreeMap<String, json::Json>)))]
pub async fn state(Scoped(host): Scoped, Path(id): Path<String>) -> Result<Json<BTreeMap<String, json::Json>>, Error> {
    host.state(&id).await.map(Json)
}
