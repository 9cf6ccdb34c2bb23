//! The ways in which a delivery can fail.

use std::time::Duration;

use bytes::Bytes;

use crate::model::error::{Code, Error};
use crate::model::retry_after::retry_after;
use crate::model::time::Timestamp;

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60 * 60);

pub enum DeliveryError {
    /// The fault is known to be in this entry or its address, so the entry is set aside.
    Undeliverable(String),
    /// The destination refused the entry, and might refuse any other too. A receiver answers 400 both for a bad message
    /// and for a bad signature.
    Refused(String),
    /// The destination is failing, so the entry is tried again.
    Failed(String),
    /// The destination says that it is gone for good.
    Gone(String),
    /// The destination has asked for a pause of this length.
    Busy(String, Duration),
    /// The store failed, which says nothing about the destination.
    Store(Error),
}

impl From<Error> for DeliveryError {
    fn from(error: Error) -> Self {
        if error.code == Code::Unavailable { Self::Store(error) } else { Self::Undeliverable(error.message) }
    }
}

impl From<std::io::Error> for DeliveryError {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(format!("a file cannot be written: {error}"))
    }
}

pub fn check_status(reply: &http::Response<Bytes>, now: Timestamp) -> Result<(), DeliveryError> {
    let answered = format!("it answered {}", reply.status());
    match (reply.status().as_u16(), retry_after(reply.headers(), now)) {
        (200..300, _) => Ok(()),
        (400 | 413 | 422, _) => Err(DeliveryError::Refused(answered)),
        (410, _) => Err(DeliveryError::Gone(answered)),
        (429 | 503, Some(pause)) => Err(DeliveryError::Busy(answered, pause.min(LONGEST_RETRY_AFTER))),
        _ => Err(DeliveryError::Failed(answered)),
    }
}
