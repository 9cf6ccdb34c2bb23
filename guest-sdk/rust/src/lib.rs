//! Write a Stepwell handler in Rust.
//!
//! ```no_run
//! use stepwell_sdk::{Context, Result, handler};
//!
//! #[handler]
//! async fn import(ctx: Context, pages: u32) -> Result<u64> {
//!     let mut rows = 0;
//!     for page in 0..pages {
//!         rows += ctx.step("page", |_| import_page(page)).attempts(10).await?;
//!     }
//!     Ok(rows)
//! }
//! # async fn import_page(_: u32) -> Result<u64> { Ok(1) }
//! ```
//!
//! The host records each result, and after a crash or a long wait runs the handler again from the
//! top, skipping the bodies of finished steps. So handler code must not read what a body wrote to
//! memory: return it from the step.
//!
//! An operation begins when its future is first polled, and is abandoned when that is dropped. A step's
//! body runs only while the step's future is being polled.

#![deny(unsafe_code)]

mod attempts;
mod base64;
mod blobs;
mod cancel;
mod combine;
mod context;
mod events;
mod failure;
pub mod http;
mod json;
mod listeners;
mod missed;
mod new_run;
mod options;
mod reactor;
mod runs;
mod runtime;
mod sending;
mod shared;
mod side;
mod step;
mod turns;
mod watched;
mod wave;
mod webhooks;
mod workers;

pub use blobs::{Blob, BlobData, BlobWriter, GetBlob, PutBlob};
pub use combine::{Either, join, join_all, map, race, race_all};
pub use context::{Context, Info};
pub use events::{Event, Take, TimedWait, Wait};
pub use failure::{Failure, Result};
pub use options::OnExhausted;
pub use runs::{Call, Child, Continue, Hook};
pub use sending::{Ask, GetState, Link, Start};
pub use shared::Shared;
pub use step::{Attempt, Step};
pub use stepwell_sdk_macros::handler;
pub use webhooks::{WebhookReply, WebhookRequest};
pub use workers::WorkerCall;

#[allow(unsafe_code, reason = "the generated bindings call the host")]
mod bindings {
    wit_bindgen::generate!({ world: "handler", pub_export_macro: true });
}

/// For `#[handler]` alone.
#[doc(hidden)]
pub mod __private {
    pub use serde::de::IgnoredAny;

    pub use crate::bindings::*;
    pub use crate::runtime::run;
}
