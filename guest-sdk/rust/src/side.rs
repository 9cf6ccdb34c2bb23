//! Tells the host whose code is running, from edition 2 on. A wave needs none of this.

use std::cell::Cell;

use crate::bindings::stepwell::task::turns;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Handler,
    /// The open attempt of this step.
    Body(u64),
    /// The bodies' side with no owner, where clean-up runs and the SDK waits.
    Nobody,
}

thread_local! {
    static SIDE: Cell<Side> = const { Cell::new(Side::Handler) };
}

impl Side {
    pub fn current() -> Self {
        SIDE.get()
    }

    /// Records a move that the host has made by itself.
    pub fn assume(self) {
        SIDE.set(self);
    }

    pub fn enter(self) {
        if SIDE.replace(self) != self {
            match self {
                Self::Handler => turns::leave(),
                Self::Body(operation) => turns::enter(operation),
                Self::Nobody => turns::enter(0),
            }
        }
    }

    /// Runs `code` on this side, and then moves back.
    pub fn run<T>(self, code: impl FnOnce() -> T) -> T {
        let before = Self::current();
        self.enter();
        let output = code();
        before.enter();
        output
    }
}
