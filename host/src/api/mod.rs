//! The HTTP API: each route is one call on a [`Host`].

mod body;
mod control;
mod door;
mod events;
mod extract;
mod handlers;
mod journal;
mod problem;
mod relays;
mod runs;
mod schedules;
mod secrets;

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router, middleware};
use utoipa::OpenApi;
use utoipa::openapi::path::{ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use self::control::Recorded;
pub use self::door::{Door, LOCAL_KEY_HEADER};
pub use self::extract::NAMESPACE_HEADER;
pub use self::handlers::{Rollback, Uploaded};
pub use self::journal::EVENT_STREAM;
pub use self::problem::Problem;
use crate::engine::Host;
use crate::model::error::{Code, Error};
use crate::model::work::Chunk;

#[derive(OpenApi)]
#[openapi(info(title = "Stepwell"), components(schemas(Problem, Chunk)))]
struct Document;

pub fn router(host: Host, door: Door) -> Router {
    let (router, mut document) = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(health))
        .routes(routes!(metrics))
        .routes(routes!(handlers::upload))
        .routes(routes!(handlers::list))
        .routes(routes!(handlers::deploy, handlers::versions))
        .routes(routes!(handlers::upgrade))
        .routes(routes!(handlers::rollback))
        .routes(routes!(runs::start, runs::list))
        .routes(routes!(runs::get, runs::delete))
        .routes(routes!(journal::entries))
        .routes(routes!(journal::steps))
        .routes(routes!(runs::fork))
        .routes(routes!(runs::export))
        .routes(routes!(control::pause))
        .routes(routes!(control::resume))
        .routes(routes!(control::cancel))
        .routes(routes!(events::inbox))
        .routes(routes!(events::call_hook))
        .routes(routes!(schedules::list))
        .routes(routes!(schedules::set, schedules::delete))
        .routes(routes!(schedules::pause))
        .routes(routes!(schedules::resume))
        .routes(routes!(relays::list))
        .routes(routes!(relays::delete))
        .routes(routes!(events::send, events::list))
        .routes(routes!(secrets::list))
        .routes(routes!(secrets::set, secrets::delete))
        .split_for_parts();
    add_what_all_routes_share(&mut document);
    let document = Arc::new(document);
    router
        .route("/openapi.json", get(async move || Json(document)))
        .fallback(async || Error::new(Code::NotFound, "there is no such route; /openapi.json lists them"))
        .method_not_allowed_fallback(async || {
            Error::new(Code::MethodNotAllowed, "the route does not take this method; see the Allow header")
        })
        .layer(middleware::from_fn_with_state(Arc::new(door), door::guard))
        .with_state(host)
}

/// Says whether the host is ready.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, description = "Ready", body = Object)))]
async fn health(State(host): State<Host>) -> Result<Json<serde_json::Value>, Error> {
    host.health().map(|()| Json(serde_json::json!({ "status": "ready" })))
}

/// Gives metrics, for Prometheus.
#[utoipa::path(get, path = "/metrics", responses((status = 200, description = "OpenMetrics text", body = String)))]
async fn metrics(State(host): State<Host>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], host.metrics().await)
}

fn add_what_all_routes_share(document: &mut utoipa::openapi::OpenApi) {
    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let refused = ResponseBuilder::new().description("Refused").content(problem::MEDIA_TYPE, problem).build();
    let namespace = ParameterBuilder::new()
        .name("Stepwell-Namespace")
        .parameter_in(ParameterIn::Header)
        .description(Some("By default `default`."))
        .schema(Some(<String as utoipa::PartialSchema>::schema()))
        .build();
    for path in document.paths.paths.values_mut() {
        for operation in [&mut path.get, &mut path.post, &mut path.put, &mut path.delete].into_iter().flatten() {
            operation.responses.responses.insert("default".into(), refused.clone().into());
            operation.parameters.get_or_insert_default().push(namespace.clone().into());
        }
    }
    let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", token);
    document.security = Some(vec![SecurityRequirement::default(), SecurityRequirement::new("token", [""; 0])]);
}

fn created_or_found(is_new: bool) -> StatusCode {
    if is_new { StatusCode::CREATED } else { StatusCode::OK }
}

fn traceparent(headers: &axum::http::HeaderMap) -> Option<String> {
    Some(headers.get("traceparent")?.to_str().ok()?.into())
}
