//! Turns errors into RFC 9457 problem responses.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};

use crate::model::error::{Code, Error};
use crate::model::failure::Failure;
use crate::model::json::Json;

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
    /// Only if a handler has refused an ask: the id of the ask's event. The code and the detail are then the handler's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The details of such a refusal, if it has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<Json>,
}

impl Problem {
    fn new(status: StatusCode, code: String, detail: String) -> Self {
        let title = status.canonical_reason().unwrap_or_default().into();
        let status = status.as_u16();
        Self {
            kind: "about:blank".into(),
            title,
            status,
            code,
            detail,
            limit: None,
            size: None,
            id: None,
            details: None,
        }
    }

    pub(super) fn of_refusal(id: String, Failure { code, message, details, .. }: Failure) -> Self {
        Self { id: Some(id), details, ..Self::new(StatusCode::UNPROCESSABLE_ENTITY, code, message) }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).expect("each problem has a real status");
        (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], axum::Json(self)).into_response()
    }
}

fn status_of(code: Code) -> StatusCode {
    StatusCode::from_u16(code.http_status()).expect("each code has a real status")
}

impl From<Error> for Problem {
    fn from(Error { code, message, limit, size }: Error) -> Self {
        Self { limit, size, ..Self::new(status_of(code), code.as_str().into(), message) }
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
        (advice, Problem::from(self)).into_response()
    }
}
