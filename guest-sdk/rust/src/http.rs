//! A small HTTP client, for step bodies.
//!
//! ```no_run
//! # use stepwell_sdk::{Attempt, Result, http};
//! async fn charge(cents: u64, attempt: Attempt) -> Result<String> {
//!     let request = http::post("https://api.example.com/charges")
//!         .header("authorization", "Bearer {{secret:shop-key}}")
//!         .header("idempotency-key", attempt.key);
//!     request.json(&cents).send().await?.json().await
//! }
//! ```

mod exchange;
mod response;

use serde::Serialize;

pub(crate) use self::exchange::Exchange;
pub use self::response::Response;
use crate::{Blob, Result, attempts, json};

pub fn get(url: impl Into<String>) -> Request {
    request("GET", url)
}

pub fn post(url: impl Into<String>) -> Request {
    request("POST", url)
}

pub fn request(method: impl Into<String>, url: impl Into<String>) -> Request {
    Request {
        method: method.into(),
        url: url.into(),
        headers: Vec::new(),
        body: Ok(Body::Bytes(Vec::new())),
        any_status: false,
        redirect: None,
    }
}

/// What a request does with the statuses 301, 302, 303, 307 and 308.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Redirect {
    /// Follows up to 20 redirects, as a browser does. The version must allow each origin, and no secret, cookie or
    /// `Authorization` goes to another origin.
    Follow,
    /// Returns the redirect as the reply, as [`Request::any_status`] does with any other status.
    Manual,
    /// Fails with `http-STATUS`, even with [`Request::any_status`].
    Error,
}

#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    method: String,
    url: String,
    headers: Vec<(String, Vec<u8>)>,
    body: Result<Body>,
    any_status: bool,
    redirect: Option<Redirect>,
}

enum Body {
    Bytes(Vec<u8>),
    /// The id of a blob.
    Blob(String),
}

impl Request {
    /// The host fills in `{{secret:NAME}}` as the request leaves.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: Ok(Body::Bytes(body.into())), ..self }
    }

    /// Has the host stream a blob as the body, which never enters the guest's memory. Unless `Content-Type` is set, it is
    /// the blob's type.
    pub fn blob(self, blob: &Blob) -> Self {
        Self { body: Ok(Body::Blob(blob.id.clone())), ..self }
    }

    /// Also sets `Content-Type`, unless that is set.
    pub fn json(self, value: &(impl Serialize + ?Sized)) -> Self {
        let is_typed = self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type"));
        let body = json::encode("the request's body", value).map(|text| Body::Bytes(text.into()));
        let request = Self { body, ..self };
        if is_typed { request } else { request.header("content-type", "application/json") }
    }

    /// Makes [`Self::send`] give the reply whatever its status.
    pub fn any_status(self) -> Self {
        Self { any_status: true, ..self }
    }

    /// By default, edition 2 follows redirects, and edition 1 treats them as any other status.
    pub fn redirect(self, redirect: Redirect) -> Self {
        Self { redirect: Some(redirect), ..self }
    }

    /// Gives the reply once its headers have come.
    ///
    /// A status other than 2xx is the error `http-STATUS`. It is retryable for 408, 425, 429 and 5xx,
    /// after `Retry-After` if that is given.
    pub async fn send(mut self) -> Result<Response> {
        let is_edition_1 = attempts::edition() == 1;
        let redirect = self.redirect.unwrap_or(if is_edition_1 { Redirect::Manual } else { Redirect::Follow });
        let mut options = serde_json::json!({ "redirect": redirect, "decode": !is_edition_1 });
        let bytes = match self.body? {
            Body::Bytes(bytes) => bytes,
            Body::Blob(id) => {
                options["body_blob"] = id.into();
                // The host states the blob's length, and WASI would compare this header with the empty body.
                self.headers.retain(|(name, _)| !name.eq_ignore_ascii_case("content-length"));
                Vec::new()
            }
        };
        self.headers.push(("stepwell-options".into(), options.to_string().into()));
        let mut exchange = Exchange::open(&self.method, self.url, &self.headers)?;
        exchange.write(&bytes).await;
        let response = exchange.finish().await?;
        let status = response.status();
        let is_wanted_redirect = self.redirect == Some(Redirect::Manual) && matches!(status, 301..=303 | 307 | 308);
        if self.any_status || is_wanted_redirect || (200..300).contains(&status) {
            Ok(response)
        } else {
            Err(response.into_error().await)
        }
    }
}
