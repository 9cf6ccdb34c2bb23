//! Preconditions, which a request gives as `expect`. If one does not hold, the host changes nothing.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::error::Error;
use crate::model::rows::{RunRow, Status};
use crate::model::time::Timestamp;

/// What must still be true of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ExpectedRun {
    /// Tells the run from a later one that has its id, after it was deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Timestamp>,
    /// An event cannot expect a status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
}

impl ExpectedRun {
    pub(crate) fn check(self, run: &RunRow) -> Result<(), Error> {
        let (id, created_at) = (&run.header.id, run.header.created_at);
        if let Some(expected) = self.created_at.filter(|&expected| expected != created_at) {
            return Err(Error::changed(&format!("the run {id:?} is now one created at {created_at}, not {expected}")));
        }
        if let Some(expected) = self.status.filter(|&expected| expected != run.status) {
            let (status, expected) = (run.status.as_str(), expected.as_str());
            return Err(Error::changed(&format!("the run {id:?} is now {status}, not {expected}")));
        }
        Ok(())
    }
}

/// What must still be true of a handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ExpectedHandler {
    /// The handler's current version.
    pub version: u32,
}

impl ExpectedHandler {
    pub fn new(version: u32) -> Self {
        Self { version }
    }

    pub(crate) fn check(self, handler: &str, current: u32) -> Result<(), Error> {
        if current == self.version { Ok(()) } else { Err(self.refusal(handler, current)) }
    }

    pub(crate) fn refusal(self, handler: &str, current: u32) -> Error {
        Error::changed(&format!("the current version of {handler:?} is now {current}, not {}", self.version))
    }
}

/// What must still be true of a throttle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ExpectedThrottle {
    /// When its limits were last set. `null` means that the throttle must not exist.
    // Naming the function makes serde require the field, so that `{}` is not taken for `null`.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required)]
    pub updated_at: Option<Timestamp>,
}

impl ExpectedThrottle {
    pub fn new(updated_at: Option<Timestamp>) -> Self {
        Self { updated_at }
    }

    /// `updated_at` is `None` if there is no such throttle now.
    pub(crate) fn refusal(self, name: &str, updated_at: Option<Timestamp>) -> Error {
        Error::changed(&match (updated_at, self.updated_at) {
            (Some(time), Some(expected)) => format!("the throttle {name:?} was last set at {time}, not {expected}"),
            (Some(time), None) => format!("the throttle {name:?} exists now, and was last set at {time}"),
            (None, _) => format!("there is no throttle {name:?} now"),
        })
    }
}
