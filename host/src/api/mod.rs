//! The HTTP API: each route is one call on a [`Host`].

mod asks;
mod auth;
mod blobs;
mod body;
mod console;
mod control;
mod document;
mod events;
mod extract;
mod handlers;
mod identity;
mod journal;
mod links;
mod listener;
mod memory_budget;
mod problem;
mod queries;
mod relays;
mod rights;
mod runs;
mod schedules;
mod search;
mod secrets;
mod serve;
mod sse;
mod throttles;
mod tokens;
mod upkeep;
mod webhooks;
mod workers;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, options};
use axum::{Json, Router};
use tokio_util::io::ReaderStream;
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use self::auth::{Auth, LOCAL_KEY_HEADER, NAMESPACE_HEADER};

use self::document::Document;
pub use self::handlers::Uploaded;
pub use self::listener::{Listener, tls_from};
use self::memory_budget::MemoryBudget;
pub use self::problem::Problem;
use self::queries::Queries;
pub use self::serve::Serve;
pub use self::sse::EVENT_STREAM;
use crate::engine::Host;
use crate::model::error::{Code, Error};
use crate::model::limits::KIB;

pub fn router(host: Host, auth: Auth) -> Router {
    let (router, mut document) = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(health))
        .routes(routes!(metrics))
        .routes(routes!(handlers::upload))
        .routes(routes!(handlers::list))
        .routes(routes!(handlers::deploy, handlers::versions))
        .routes(routes!(handlers::upgrade))
        .routes(routes!(handlers::rollback))
        .routes(routes!(runs::start, runs::list))
        .routes(routes!(search::count))
        .routes(routes!(search::history))
        .routes(routes!(runs::get, runs::delete))
        .routes(routes!(journal::entries))
        .routes(routes!(journal::steps))
        .routes(routes!(runs::fork))
        .routes(routes!(runs::retry))
        .routes(routes!(runs::export))
        .routes(routes!(control::pause))
        .routes(routes!(control::resume))
        .routes(routes!(control::cancel))
        .routes(routes!(asks::ask))
        .routes(routes!(asks::state))
        .routes(routes!(links::create))
        .routes(routes!(links::follow))
        .routes(routes!(events::inbox))
        .routes(routes!(events::call_hook))
        .routes(routes!(blobs::put))
        .routes(routes!(blobs::get))
        .routes(routes!(workers::list))
        .routes(routes!(workers::claim))
        .routes(routes!(workers::heartbeat))
        .routes(routes!(workers::complete))
        .routes(routes!(workers::fail))
        .routes(routes!(workers::answer))
        .routes(routes!(throttles::list))
        .routes(routes!(throttles::set, throttles::delete))
        .routes(routes!(schedules::list))
        .routes(routes!(schedules::set, schedules::delete))
        .routes(routes!(schedules::pause))
        .routes(routes!(schedules::resume))
        .routes(routes!(relays::list))
        .routes(routes!(relays::delete))
        .routes(routes!(relays::redeliver))
        .routes(routes!(events::send, events::list))
        .routes(routes!(secrets::list))
        .routes(routes!(secrets::set, secrets::delete))
        .routes(routes!(tokens::create, tokens::list))
        .routes(routes!(tokens::revoke))
        .routes(routes!(identity::whoami))
        .routes(routes!(upkeep::backup))
        .routes(routes!(upkeep::verify))
        .split_for_parts();
    let middleware = Middleware {
        host: host.clone(),
        memory_budget: MemoryBudget::new(auth.client_timeout),
        auth,
        queries: document::complete(&mut document),
    };
    let document = Arc::new(document);
    router
        .merge(console::routes())
        .merge(webhooks::routes())
        .route("/links/{token}", options(links::preflight))
        .route("/openapi.json", get(async move || Json(document)))
        .fallback(async || Error::new(Code::NotFound, "there is no such route; /openapi.json lists them"))
        .method_not_allowed_fallback(async || {
            Error::new(Code::MethodNotAllowed, "the route does not take this method; see the Allow header")
        })
        .layer(from_fn_with_state(Arc::new(middleware), Middleware::handle))
        .with_state(host)
}

/// The checks that every request passes before it reaches its route.
struct Middleware {
    host: Host,
    auth: Auth,
    queries: Queries,
    memory_budget: MemoryBudget,
}

impl Middleware {
    async fn handle(State(middleware): State<Arc<Self>>, request: Request, next: Next) -> Result<Response, Error> {
        let request = request.map(|body| Body::new(body::Drained(body)));
        let request = middleware.auth.authorize(&middleware.host, request).await?;
        middleware.queries.check(&request)?;
        middleware.memory_budget.serve(request, next).await
    }
}

/// Says whether the host is ready, and for how many milliseconds the oldest chore and the oldest due run have waited.
#[utoipa::path(get, path = "/healthz", responses((status = 200, description = "Ready", body = Object)))]
async fn health(State(host): State<Host>) -> Result<Json<serde_json::Value>, Error> {
    host.health()?;
    let lag = host.lag();
    Ok(Json(serde_json::json!({
        "status": "ready",
        "oldest_chore_ms": lag.oldest_chore.as_millis(),
        "oldest_due_run_ms": lag.oldest_due_run.as_millis(),
    })))
}

/// Returns metrics, for Prometheus.
#[utoipa::path(get, path = "/metrics", responses((status = 200, description = "OpenMetrics text", body = String, content_type = "application/openmetrics-text")))]
async fn metrics(State(host): State<Host>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], host.metrics().await)
}

fn download(file: std::fs::File, media_type: &'static str) -> impl IntoResponse + use<> {
    let chunks = ReaderStream::with_capacity(tokio::fs::File::from(file), 256 * KIB);
    ([(header::CONTENT_TYPE, media_type)], Body::from_stream(chunks))
}

fn created_or_found(is_new: bool) -> StatusCode {
    if is_new { StatusCode::CREATED } else { StatusCode::OK }
}

/// Puts a new run into its caller's trace. Several headers of one name count as one list, as in HTTP.
fn join_trace(new: &mut crate::engine::types::NewRun, headers: &axum::http::HeaderMap) {
    let joined = |name| {
        let values = headers.get_all(name).iter().map(|value| value.to_str().ok()).collect::<Option<Vec<_>>>()?;
        (!values.is_empty()).then(|| values.join(","))
    };
    new.traceparent = joined("traceparent");
    new.tracestate = joined("tracestate");
}
