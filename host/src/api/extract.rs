//! Extractors for the parts of a request. Unlike axum's own, these reject a request with an RFC 9457 problem.

use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::body;
use crate::engine::Host;
use crate::model::error::{Code, Error};
use crate::model::json::USE_A_BLOB;
use crate::model::limits::{KIB, PAYLOAD_BYTES, cut};

/// The allowance for the JSON that surrounds a payload in a request.
const ENVELOPE_BYTES: usize = 256 * KIB;
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

fn invalid(message: String) -> Error {
    Error::new(Code::InvalidRequest, cut(message))
}

/// The host, scoped to the request's namespace and acting for the request's token.
pub struct Scoped(pub Host);

impl FromRequestParts<Host> for Scoped {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Host) -> Result<Self, Error> {
        Ok(Self(parts.extensions.remove().expect("the middleware leaves it for each route that needs a token")))
    }
}

pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send> FromRequestParts<Host> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, host: &Host) -> Result<Self, Error> {
        let path = axum::extract::Path::from_request_parts(parts, host).await;
        path.map(|path| Self(path.0)).map_err(|rejection| invalid(rejection.body_text()))
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<Host> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Host) -> Result<Self, Error> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|rejection| invalid(rejection.body_text()))
    }
}

/// A body that is parsed as a JSON object, whatever the `Content-Type` says. An empty body counts as `{}`.
pub struct Object<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Host> for Object<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &Host) -> Result<Self, Error> {
        let too_large = |size| Error::too_large("the request's JSON", PAYLOAD_BYTES, size, USE_A_BLOB);
        let bytes = body::read(request, PAYLOAD_BYTES + ENVELOPE_BYTES, too_large).await?;
        // serde would also fill a struct from an array.
        if bytes.trim_ascii_start().starts_with(b"[") {
            return Err(invalid("the body must be a JSON object, not an array".into()));
        }
        serde_json::from_slice(if bytes.is_empty() { b"{}" } else { &bytes }).map(Self).map_err(|error| {
            match error.is_data() {
                true => invalid(format!("the body does not fit this route: {error}")),
                false => Error::new(Code::InvalidJson, format!("the body is not JSON: {error}")),
            }
        })
    }
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct WaitQuery {
    /// Holds the reply until the run ends or is blocked, for at most this long: `30s`, `500ms`, `2m`.
    wait: Option<String>,
}

impl WaitQuery {
    pub fn duration(&self) -> Result<Duration, Error> {
        self.wait.as_deref().map_or(Ok(Duration::ZERO), parse_wait)
    }
}

pub fn parse_wait(text: &str) -> Result<Duration, Error> {
    let wait = humantime::parse_duration(text).ok().filter(|&wait| wait <= LONGEST_WAIT);
    wait.ok_or_else(|| invalid(format!("`wait` is {text:?}; give a time of up to a day, such as 30s")))
}
