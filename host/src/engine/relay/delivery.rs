//! The ways in which a delivery can fail.

use std::time::Duration;

use bytes::Bytes;

use crate::model::error::Error;

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60 * 60);

pub enum DeliveryError {
    /// The destination will never take this entry, so the entry is set aside.
    Refused(String),
    /// The entry is tried again.
    Failed(String),
    /// The destination has asked for a pause of this length.
    Busy(Duration),
}

impl From<Error> for DeliveryError {
    fn from(error: Error) -> Self {
        Self::Failed(error.message)
    }
}

impl From<std::io::Error> for DeliveryError {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(format!("a file cannot be written: {error}"))
    }
}

pub fn check_status(reply: &http::Response<Bytes>) -> Result<(), DeliveryError> {
    let retry_after = reply.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
    let answered = format!("it answered {}", reply.status());
    match (reply.status().as_u16(), retry_after) {
        (200..300, _) => Ok(()),
        (400 | 413 | 422, _) => Err(DeliveryError::Refused(answered)),
        (429 | 503, Some(seconds)) => Err(DeliveryError::Busy(Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER))),
        _ => Err(DeliveryError::Failed(answered)),
    }
}
