//! Routes that upload and download blobs.

use axum::Json;
use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::TryStreamExt;

use super::body;
use super::extract::{Path, Scoped};
use crate::engine::types::{BlobRead, NewBlob};
use crate::model::blob::{Blob, ByteRange};
use crate::model::error::{Code, Error};

/// Whoever uploads a blob chooses its bytes and its type. So a browser must neither show it as a page of this origin,
/// nor guess its type, nor let another site load it.
const DOWNLOAD_HEADERS: [(HeaderName, &str); 5] = [
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    (header::CACHE_CONTROL, "private, no-transform"),
    (header::ACCEPT_RANGES, "bytes"),
];

/// Stores the body, of up to 1 GiB, as a blob whose type is the request's `Content-Type`.
#[utoipa::path(post, path = "/v1/blobs", operation_id = "put_blob",
    request_body(content = [u8], content_type = "application/octet-stream"),
    responses((status = 201, description = "The blob is on disk", body = Blob)))]
pub async fn put(Scoped(host): Scoped, request: Request) -> Result<impl IntoResponse, Error> {
    let media_type = request.headers().get(header::CONTENT_TYPE);
    // A caller in this process states a length by the header alone.
    let stated = || request.headers().get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok();
    let new = NewBlob {
        media_type: media_type.map(|value| String::from_utf8_lossy(value.as_bytes()).into()),
        bytes: request.body().size_hint().exact().or_else(stated),
    };
    let blob = host.put_blob(new, body::stream(request)).await?;
    Ok((StatusCode::CREATED, [(header::LOCATION, format!("/v1/blobs/{}", blob.id))], Json(blob)))
}

/// Downloads a blob, or one range of it. The reply has the blob's type.
#[utoipa::path(get, path = "/v1/blobs/{id}", operation_id = "get_blob",
    params(("id" = String, Path), ("Range" = Option<String>, Header, nullable = false, description = "Such as `bytes=0-1023`")),
    responses(
        (status = 200, description = "The blob", body = [u8], content_type = "application/octet-stream"),
        (status = 206, description = "The range", body = [u8], content_type = "application/octet-stream"),
    ))]
pub async fn get(Scoped(host): Scoped, Path(id): Path<String>, headers: HeaderMap) -> Result<Response, Error> {
    // A blob never changes, so its id is a strong validator.
    let tag = format!("\"{id}\"");
    let is_range_wanted = headers.get(header::IF_RANGE).is_none_or(|given| *given == *tag);
    let asked = headers.get(header::RANGE).filter(|_| is_range_wanted);
    let asked = asked.map(|range| ByteRange::parse(range.as_bytes())).transpose()?;
    let BlobRead { blob, range, body } = match host.get_blob(&id, asked).await {
        Err(error @ Error { code: Code::InvalidRange, limit: Some(size), .. }) => {
            return Ok(([(header::CONTENT_RANGE, format!("bytes */{size}"))], error).into_response());
        }
        opened => opened?,
    };
    let status = if asked.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    let part =
        asked.map(|_| [(header::CONTENT_RANGE, format!("bytes {}-{}/{}", range.start, range.end - 1, blob.bytes))]);
    let headers = [
        (header::CONTENT_TYPE, blob.media_type),
        // With the length stated, a client can tell a download that broke off from a whole one.
        (header::CONTENT_LENGTH, (range.end - range.start).to_string()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{id}\"")),
        (header::ETAG, tag),
    ];
    let body = body.inspect_err(|error| tracing::warn!("a download broke off: {error}"));
    Ok((status, DOWNLOAD_HEADERS, headers, part, Body::from_stream(body)).into_response())
}
