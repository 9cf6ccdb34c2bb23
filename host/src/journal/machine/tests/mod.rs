//! Tests of the machine alone, with no wasm and no store. `rig` plays the engine, and each test plays the guest.

mod actions;
mod calls;
mod continuation;
mod control;
mod editions;
mod fork;
mod interrupt;
mod labels;
mod limits;
mod patch;
mod random_guest;
mod repair;
mod replay;
mod results;
mod rig;
mod steps;
mod turns;

use self::rig::*;
use super::*;
use crate::journal::entry::*;
use crate::model::work::{Completion, Delivery, Gate, Request};
