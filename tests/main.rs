//! Stepwell from outside, with real components, SQLite and processes. See `README.md` here.

#[macro_use]
mod support;

mod api;
mod behaviour;
mod bulk;
mod c;
mod children;
mod cli;
mod containment;
mod control;
mod crashes;
mod disk;
mod door;
mod examples;
mod exports;
mod folder;
mod fuzz;
mod hooks;
mod inbox;
mod keys;
mod limits;
mod overload;
mod parcels;
mod prefixes;
mod projects;
mod python;
mod races;
mod relays;
mod requests;
mod retention;
mod rust;
mod scenarios;
mod schedules;
mod scripting;
mod secrets;
mod sight;
mod simulation;
mod storage;
mod streams;
mod tokens;
mod torture;
mod typescript;
mod upgrades;
mod upkeep;
mod versions;
