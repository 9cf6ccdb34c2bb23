//! Answers a body's requests to `http://blobs.stepwell.invalid`, which `wit/task.wit` describes.
//!
//! Such a request never leaves the host. So it needs no `allow_http`, gets no secrets, and does not pass the gate.

use std::io;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri, header};
use http_body_util::BodyExt;
use wasmtime_wasi_http::WasiBody;

use super::exchange::{Answer, Exchange};
use super::reply::{ReplyBody, ResponseBody};
use super::sdk::SdkOptions;
use super::{attempt_is_over, unfinished_body};
use crate::model::blob::ByteRange;
use crate::model::error::{Code, Error};
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::origin::Origin;
use crate::sandbox::{BlobUpload, OpenBlob};

pub const AUTHORITY: &str = "blobs.stepwell.invalid";

pub fn is_address(uri: &Uri) -> bool {
    uri.scheme_str() == Some("http") && uri.authority().is_some_and(|authority| authority == AUTHORITY)
}

/// Whether an origin has the blobs' name, in any spelling and with any scheme or port. No such origin may be looked up
/// or given to a proxy.
pub fn is_reserved(origin: &Origin) -> bool {
    matches!(&origin.host, url::Host::Domain(name) if name.trim_end_matches('.') == AUTHORITY)
}

/// A failure is retryable if an operator can mend its cause. A full quota is one, so that the step can wait or block.
pub fn failure_of(error: Error) -> Failure {
    let retryable = error.code == Code::QuotaExceeded || error.code.http_status() >= 500;
    Failure { retryable, ..error.into() }
}

fn invalid(message: String) -> Failure {
    Failure::permanent(Code::InvalidRequest.as_str(), message)
}

pub fn two_bodies() -> Failure {
    invalid("a request that has a blob as its body can have no other; give only one".into())
}

impl Exchange {
    pub(super) async fn answer_about_blobs(&self, request: Request<WasiBody>) -> Result<Answer, Failure> {
        let (mut head, body) = request.into_parts();
        let permit = self.traffic.open_request()?;
        let original = SdkOptions::take(&mut head.headers)?.and_then(|sdk| sdk.body_blob);
        let response = match (head.method, head.uri.path().strip_prefix('/').unwrap_or_default(), original) {
            (Method::POST, "", None) => self.upload(&head.headers, body).await?,
            (Method::POST, "", Some(id)) => self.copy(&head.headers, body, &id).await?,
            (Method::GET, id, None) => self.download(&head.headers, id).await?,
            _ => return Err(invalid(format!("{AUTHORITY} answers only `POST /` and `GET /ID`"))),
        };
        Ok(Answer { response, permit, sdk: None, has_body: true })
    }

    async fn upload(&self, headers: &HeaderMap, body: WasiBody) -> Result<Response<ReplyBody>, Failure> {
        let bytes = headers.get(header::CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
        // To wasmtime, a body that was dropped together with its instance looks like one that was finished.
        let end =
            stream::once(async { if self.traffic.is_over() { Err(attempt_is_over()) } else { Ok(Bytes::new()) } });
        let chunks = body.into_data_stream().map_err(|_| unfinished_body()).chain(end);
        self.store(media_type(headers), bytes, chunks.boxed()).await
    }

    async fn copy(&self, headers: &HeaderMap, body: WasiBody, id: &str) -> Result<Response<ReplyBody>, Failure> {
        if !self.traffic.read(body).await?.0.is_empty() {
            return Err(two_bodies());
        }
        let OpenBlob { blob, chunks, .. } = self.open_blob(id, None).await?;
        let media_type = media_type(headers).unwrap_or(blob.media_type);
        self.store(Some(media_type), Some(blob.bytes), chunks.map_err(failure_of).boxed()).await
    }

    async fn store(
        &self,
        media_type: Option<String>,
        bytes: Option<u64>,
        chunks: BoxStream<'_, Result<Bytes, Failure>>,
    ) -> Result<Response<ReplyBody>, Failure> {
        let mut cause = None;
        let chunks = chunks.map_err(|failure| io::Error::other(cause.insert(failure).message.clone())).boxed();
        let stored = self.session.put_blob(self.sender.attempt, BlobUpload { media_type, bytes, chunks }).await;
        let blob = stored.map_err(|error| cause.unwrap_or_else(|| failure_of(error)))?;
        let handle = Bytes::copy_from_slice(Json::of(&blob).as_str().as_bytes());
        let length = handle.len() as u64;
        let body = ReplyBody::Plain(ResponseBody::Right(handle.into()));
        Ok(reply(StatusCode::CREATED, "application/json", length, body))
    }

    async fn download(&self, headers: &HeaderMap, id: &str) -> Result<Response<ReplyBody>, Failure> {
        let asked = headers.get(header::RANGE).map(|value| ByteRange::parse(value.as_bytes())).transpose()?;
        let OpenBlob { blob, range, chunks } = self.open_blob(id, asked).await?;
        let status = if asked.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
        let mut response = reply(status, &blob.media_type, range.end - range.start, ReplyBody::Blob(chunks));
        if asked.is_some() {
            let part = format!("bytes {}-{}/{}", range.start, range.end - 1, blob.bytes);
            response.headers_mut().insert(header::CONTENT_RANGE, part.try_into().expect("the text is ASCII"));
        }
        Ok(response)
    }

    pub(super) async fn open_blob(&self, id: &str, range: Option<ByteRange>) -> Result<OpenBlob, Failure> {
        self.session.clone().open_blob(self.sender.attempt, id, range).await.map_err(failure_of)
    }
}

fn media_type(headers: &HeaderMap) -> Option<String> {
    headers.get(header::CONTENT_TYPE).map(|value| String::from_utf8_lossy(value.as_bytes()).into())
}

/// States a body's length, and its type unless the headers have one.
pub fn describe_body(headers: &mut HeaderMap, media_type: &str, bytes: u64) {
    headers.insert(header::CONTENT_LENGTH, bytes.into());
    if let Ok(media_type) = HeaderValue::try_from(media_type) {
        headers.entry(header::CONTENT_TYPE).or_insert(media_type);
    }
}

fn reply(status: StatusCode, media_type: &str, bytes: u64, body: ReplyBody) -> Response<ReplyBody> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    describe_body(response.headers_mut(), media_type, bytes);
    response
}

#[cfg(test)]
#[test]
fn one_origin_is_answered_and_every_other_spelling_of_its_name_is_reserved() {
    for (origin, is_answered, reserved) in [
        ("http://blobs.stepwell.invalid", true, true),
        ("http://BLOBS.stepwell.invalid", true, true),
        ("https://blobs.stepwell.invalid", false, true),
        ("http://blobs.stepwell.invalid:81", false, true),
        ("http://blobs.stepwell.invalid.", false, true),
        ("http://blobs.stepwell.invalid.example", false, false),
    ] {
        assert_eq!(is_address(&origin.parse().unwrap()), is_answered, "{origin}");
        assert_eq!(is_reserved(&Origin::parse(origin).unwrap()), reserved, "{origin}");
    }
}
