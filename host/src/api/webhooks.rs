//! The routes of webhook handlers, which take any method and no token.

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use serde::Deserialize;

use super::auth::named_namespace;
use super::body;
use super::extract::Path;
use crate::engine::Host;
use crate::model::error::Error;
use crate::model::limits::PAYLOAD_BYTES;

pub const PREFIX: &str = "/webhooks/";

/// Without `allow-same-origin`, a page has an origin of its own, and cannot reach the console's storage.
const SANDBOX: &str = "sandbox allow-scripts allow-forms";

#[derive(Deserialize)]
pub struct Address {
    namespace: Option<String>,
    handler: String,
}

pub fn routes() -> Router<Host> {
    Router::new()
        .route("/webhooks/{handler}", any(call))
        .route("/webhooks/{namespace}/{handler}", any(call_in_namespace))
}

/// Passes a request to a handler that has `webhook = true`, and replies with its output. It takes any method.
#[utoipa::path(post, path = "/webhooks/{handler}", operation_id = "call_webhook", params(("handler" = String, Path)),
    request_body(content = [u8], content_type = "*/*"),
    responses((status = "2XX", description = "The handler chooses the status, the headers and the body")))]
pub async fn call(State(host): State<Host>, Path(address): Path<Address>, request: Request) -> impl IntoResponse {
    let reply = pass_on(&host, address, request).await;
    ([(header::CONTENT_SECURITY_POLICY, SANDBOX), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")], reply)
}

/// Does the same as `/webhooks/{handler}`, for a caller that cannot set the namespace's header.
#[utoipa::path(post, path = "/webhooks/{namespace}/{handler}", operation_id = "call_webhook_in_namespace",
    params(("namespace" = String, Path), ("handler" = String, Path)),
    request_body(content = [u8], content_type = "*/*"),
    responses((status = "2XX", description = "The handler chooses the status, the headers and the body")))]
pub async fn call_in_namespace(host: State<Host>, address: Path<Address>, request: Request) -> impl IntoResponse {
    call(host, address, request).await
}

async fn pass_on(host: &Host, Address { namespace, handler }: Address, request: Request) -> Result<Response, Error> {
    let namespace = namespace.as_deref().or(named_namespace(request.headers())?);
    let host = namespace.map_or_else(|| Ok(host.clone()), |name| host.namespace(name))?;
    // Find the handler before reading the body, so that a request to none uses nothing of the memory budget.
    let version = host.find_webhook(&handler).await?;
    let (head, body) = request.into_parts();
    let too_large = |size| Error::too_large("the body", PAYLOAD_BYTES, size, "send a link to the data");
    let body = body::read(Request::from_parts(head.clone(), body), PAYLOAD_BYTES, too_large).await?;
    Ok(host.call_webhook(&version, Request::from_parts(head, &body[..])).await?.map(Body::from))
}
