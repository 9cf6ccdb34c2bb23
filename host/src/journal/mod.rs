//! Entries, and every decision about a run. No I/O and no clock: callers pass the time in.

pub mod accept;
pub mod beginning;
pub mod control;
pub mod draft;
pub mod entry;
pub mod family;
pub mod fork;
pub mod machine;
pub mod probation;
pub mod rebuild;
pub mod segment;
pub mod steps;
