//! The errors and results that several of a store's traits share.

use crate::model::error::{Code, Error};

/// The store could not be reached or used. If the call was a write, it is unknown whether the write took place.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

pub type Result<T> = std::result::Result<T, StoreError>;

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::new(
            Code::Unavailable,
            format!("storage failed: {error}; try again, and check the host's disk or database"),
        )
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
