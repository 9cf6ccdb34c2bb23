//! The errors and results that several of a store's traits share.

use crate::model::error::{Code, Error};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum StoreError {
    /// The store could not be reached or used, and a later try may succeed. If the call was a write, it is unknown
    /// whether the write took place.
    #[error("{0}")]
    Passing(String),
    /// The fault lies in the data that the call read or wrote, so every try would fail. A write has not taken place.
    #[error("{0}")]
    Lasting(String),
}

pub type Result<T> = std::result::Result<T, StoreError>;

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Passing(cause) => Self::new(
                Code::Unavailable,
                format!("storage failed: {cause}; try again, and check the host's disk or database"),
            ),
            StoreError::Lasting(cause) => {
                Self::new(Code::Damaged, format!("{cause}; run `stepwell verify`, and restore a backup"))
            }
        }
    }
}

/// The result of adding something whose name or number must be unique.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Insertion {
    Inserted,
    NameTaken,
}

/// Whether the thing to delete or revoke was there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existence {
    Found,
    NotFound,
}

/// Whether a conditional write found what it expected. If not, it changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precondition {
    Met,
    Unmet,
}
