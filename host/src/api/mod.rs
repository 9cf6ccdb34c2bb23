//! The HTTP API: each route is one call on a [`Host`].

mod body;
mod console;
mod control;
mod door;
mod events;
mod extract;
mod handlers;
mod journal;
mod listener;
mod problem;
mod relays;
mod rights;
mod room;
mod runs;
mod schedules;
mod secrets;
mod tokens;
mod upkeep;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, middleware};
use tokio::io::AsyncReadExt;
use utoipa::OpenApi;
use utoipa::openapi::path::{ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use self::control::Recorded;
pub use self::door::{Door, LOCAL_KEY_HEADER, NAMESPACE_HEADER};

pub use self::handlers::{Rollback, Uploaded};
pub use self::journal::EVENT_STREAM;
pub use self::listener::{Listener, tls_from};
pub use self::problem::Problem;
use self::rights::Need;
use self::room::Room;
use crate::engine::Host;
use crate::model::error::{Code, Error};
use crate::model::limits::KIB;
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
        .routes(routes!(tokens::create, tokens::list))
        .routes(routes!(tokens::revoke))
        .routes(routes!(upkeep::backup))
        .routes(routes!(upkeep::verify))
        .split_for_parts();
    add_what_all_routes_share(&mut document);
    let document = Arc::new(document);
    router
        .merge(console::routes())
.route("/openapi.json", get(async move || Json(document)))
        .fallback(async || Error::new(Code::NotFound, "there is no such route; /openapi.json lists them"))
        .method_not_allowed_fallback(async || {
            Error::new(Code::MethodNotAllowed, "the route does not take this method; see the Allow header")
        })
        .layer(middleware::from_fn_with_state(Arc::new((host.clone(), Room::new(door.client_timeout), door)), enter))
        .with_state(host)
}

async fn enter(State(hall): State<Arc<(Host, Room, Door)>>, request: Request, next: Next) -> Result<Response, Error> {
    let (host, room, door) = &*hall;
    room.serve(door.admit(host, request.map(|body| Body::new(body::Drained(body)))).await?, next).await
}

/// Says whether the host is ready.
#[utoipa::path(get, path = "/healthz",  responses((status = 200, description = "Ready", body = Object)))]
async fn health(State(host): State<Host>) -> Result<Json<serde_json::Value>, Error> {
    host.health().map(|()| Json(serde_json::json!({ "status": "ready" })))
}

/// Gives metrics, for Prometheus.
#[utoipa::path(get, path = "/metrics", responses((status = 200, description = "OpenMetrics text", body = String, content_type = "application/openmetrics-text")))]
async fn metrics(State(host): State<Host>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], host.metrics().await)
}

fn add_what_all_routes_share(document: &mut utoipa::openapi::OpenApi) {
    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let refused = ResponseBuilder::new().description("Refused").content(problem::MEDIA_TYPE, problem).build();
    let namespace = ParameterBuilder::new()
        .name("Stepwell-Namespace")
        .parameter_in(ParameterIn::Header)
        .description(Some("By default the token's, or else `default`."))
        .schema(Some(<String as utoipa::PartialSchema>::schema()))
        .build();
    for (route, path) in &mut document.paths.paths {
        let methods = [Method::GET, Method::POST, Method::PUT, Method::DELETE];
        for (method, operation) in methods.iter().zip([&mut path.get, &mut path.post, &mut path.put, &mut path.delete])
        {
            let Some(operation) = operation else { continue };
            let role = Need::of(method, route).as_str().map(|role| SecurityRequirement::new("token", [role]));
            operation.security = Some([SecurityRequirement::default()].into_iter().chain(role).collect());
            operation.responses.responses.insert("default".into(), refused.clone().into());
            operation.parameters.get_or_insert_default().push(namespace.clone().into());
        }
    }
    let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", token);
}

fn download(file: std::fs::File, media_type: &'static str) -> impl IntoResponse + use<> {
    let chunks = futures::stream::try_unfold(tokio::fs::File::from(file), async |mut file| {
        let mut chunk = Vec::with_capacity(256 * KIB);
        file.read_buf(&mut chunk).await.map(|length| (length > 0).then_some((chunk, file)))
    });
    ([(header::CONTENT_TYPE, media_type)], Body::from_stream(chunks))
}

fn created_or_found(is_new: bool) -> StatusCode {
    if is_new { StatusCode::CREATED } else { StatusCode::OK }
}

fn traceparent(headers: &axum::http::HeaderMap) -> Option<String> {
    Some(headers.get("traceparent")?.to_str().ok()?.into())
}
