//! The plain values that all layers share. Nothing here does I/O.

pub mod ask;
pub mod blob;
pub mod cron_line;
pub mod error;
pub mod facts;
pub mod failure;
pub mod histogram;
pub mod history;
pub mod json;
pub mod limits;
pub mod link;
pub mod options;
pub mod origin;
pub mod relay;
pub mod retry_after;
pub mod rows;
pub mod run_key;
pub mod schedule;
pub mod secret;
pub mod stream;
pub mod task;
pub mod throttle;
pub mod time;
pub mod token;
pub mod trace;
pub mod typed_time;
pub mod version;
pub mod web_reply;
pub mod web_request;
pub mod work;
pub mod writes;

/// An entry's sequence number in its journal, counted from 1.
pub type Seq = u64;

/// An operation's number within its run, counted from 1.
pub type Operation = u64;
