//! Entries, and the decisions about a run. This module does no I/O and reads no clock: callers pass the time in.

// The compiler must name every place that a new entry or operation touches.
#![deny(clippy::wildcard_enum_match_arm)]

pub mod accept;
pub mod call_answer;
pub mod chunks;
pub mod claim;
pub mod control;
pub mod crash_loop;
pub mod draft;
pub mod entry;
pub mod family;
pub mod fork;
pub mod machine;
mod merge;
pub mod rebuild;
pub mod replay_start;
pub mod retry;
pub mod rules;
pub mod segment;
pub mod step_summary;
pub mod throttle;
