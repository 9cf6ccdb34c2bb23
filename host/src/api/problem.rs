//! Turns errors into RFC 9457 problem responses.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};

use crate::model::error::{Code, Error};

pub const MEDIA_TYPE: &str = "application/problem+json";

/// Why a request was refused.
#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema, thiserror::Error)]
#[error("{detail} ({code})")]
pub struct Problem {
    #[serde(rename = "type")]
    pub kind: String,
    pub title: String,
    pub status: u16,
    /// Stable, for programs to match.
    pub code: String,
    /// The cause and the remedy, for people.
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
}

fn status_of(code: Code) -> StatusCode {
    StatusCode::from_u16(code.http_status()).expect("each code has a real status")
}

impl From<Error> for Problem {
    fn from(Error { code, message, limit, size }: Error) -> Self {
        let status = code.http_status();
        let title = status_of(code).canonical_reason().unwrap_or_default().into();
        Self { kind: "about:blank".into(), title, status, code: code.as_str().into(), detail: message, limit, size }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let advice = match self.code {
            Code::Unauthorized => Some([(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))]),
            Code::MailboxFull | Code::Overloaded | Code::Unavailable => {
                Some([(header::RETRY_AFTER, HeaderValue::from(1))])
            }
            _ => None,
        };
        (status_of(self.code), advice, [(header::CONTENT_TYPE, MEDIA_TYPE)], axum::Json(Problem::from(self)))
            .into_response()
    }
}
