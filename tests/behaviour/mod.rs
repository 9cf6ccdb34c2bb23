//! What a handler sees. Each test runs in every language, both parked and evicted.

mod changing;
mod combining;
mod control;
mod determinism;
mod effects;
mod ending;
mod mailbox;
mod reports;
mod sdk;
mod steering;
mod steps;
