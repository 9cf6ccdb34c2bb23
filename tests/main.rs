//! Stepwell from outside, with real components, SQLite and processes. See `README.md` here.

#[macro_use]
mod support;

mod api;
mod behaviour;
mod cli;
mod crashes;
mod folder;
mod prefixes;
mod races;
mod rust;
mod storage;
