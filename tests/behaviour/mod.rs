//! What a handler sees. Each test runs in every language, both parked and evicted.

mod changing;
mod combining;
mod determinism;
mod effects;
mod ending;
mod mailbox;
mod sdk;
mod steps;
