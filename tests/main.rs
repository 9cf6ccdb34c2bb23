//! Stepwell from outside, with real components, SQLite and processes. See `README.md` here.

#[macro_use]
mod support;

mod api;
mod behaviour;
mod c;
mod cli;
mod containment;
mod control;
mod crashes;
mod door;
mod examples;
mod exports;
mod folder;
mod inbox;
mod prefixes;
mod projects;
mod python;
mod races;
mod relays;
mod requests;
mod rust;
mod scripting;
mod secrets;
mod sight;
mod storage;
mod streams;
mod typescript;
mod upgrades;
mod versions;
