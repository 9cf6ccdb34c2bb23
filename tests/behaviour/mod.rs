//! What a handler sees. Each test runs in every language and on each store, both parked and evicted.

mod asking;
mod asks;
mod blobs;
mod calls;
mod changing;
mod children;
mod combining;
mod continuing;
mod control;
mod determinism;
mod effects;
mod ending;
mod labels;
mod losers;
mod mailbox;
mod reports;
mod sdk;
mod sending;
mod state;
mod steering;
mod steps;
mod turns;
mod typed;
mod webhooks;
