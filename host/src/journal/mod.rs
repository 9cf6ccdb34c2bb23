//! Entries, and every decision about a run. No I/O and no clock: callers pass the time in.

pub mod accept;
pub mod claim;
pub mod control;
pub mod crash_loop;
pub mod draft;
pub mod entry;
pub mod family;
pub mod fork;
pub mod machine;
pub mod rebuild;
pub mod replay_start;
pub mod rules;
pub mod segment;
pub mod step_summary;
