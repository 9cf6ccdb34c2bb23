//! The values that callers pass to a `Host` and get back. The HTTP API uses the same shapes.
//!
//! `#[schema(required)]` marks an optional field that a reply always has, as `null` if there is no value.

mod asks;
mod blobs;
mod control;
mod credentials;
mod events;
mod expectations;
mod history;
mod paging;
mod relays;
mod runs;
mod schedules;
mod search;
mod tasks;
mod throttles;
mod verify;
mod versions;

use std::sync::Arc;

pub use self::asks::*;
pub use self::blobs::*;
pub use self::control::*;
pub use self::credentials::*;
pub use self::events::*;
pub use self::expectations::*;
pub use self::history::*;
pub use self::paging::{List, Paging, pair_in_cursor};
pub use self::relays::*;
pub use self::runs::*;
pub use self::schedules::*;
pub use self::search::*;
pub use self::tasks::*;
pub use self::throttles::*;
pub use self::verify::*;
pub use self::versions::*;

/// Who makes a call.
#[derive(Clone)]
pub struct Caller {
    pub namespace: Arc<str>,
    /// The name of the caller's API token, which the journal records.
    pub token_name: Option<String>,
}

impl Caller {
    pub fn in_namespace(namespace: &str) -> Self {
        Self { namespace: namespace.into(), token_name: None }
    }
}

/// The value that a call asked for, and whether that call created it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Created<T> {
    pub value: T,
    pub is_new: bool,
}
