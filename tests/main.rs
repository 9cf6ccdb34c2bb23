//! Stepwell from outside, with real components, SQLite and processes. See `README.md` here.

#[macro_use]
mod support;

mod api;
mod behaviour;
mod cli;
mod containment;
mod crashes;
mod door;
mod folder;
mod prefixes;
mod races;
mod requests;
mod rust;
mod secrets;
mod storage;
