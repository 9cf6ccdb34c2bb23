//! Remembers the run's cancel, for the code that has no pending operation through which to learn of it.

use std::task::{Context, Poll};

use crate::Failure;
use crate::bindings::stepwell::task::operations::Outcome;
use crate::watched::Watched;

pub const CODE: &str = "cancelled";

thread_local! {
    static CANCEL: Watched<Option<Failure>> = const { Watched::new(None) };
}

/// Returns true if this result is the first to tell of the cancel.
pub fn notice(outcome: &Outcome) -> bool {
    let Outcome::Failed(wire) = outcome else { return false };
    // A body, a worker or another run may use the same code for a failure of its own.
    let is_news = wire.code == CODE && wire.message.starts_with("the run was cancelled") && failure().is_none();
    if is_news {
        CANCEL.with(|cancel| cancel.update(|cancel| *cancel = Some(Failure::from_host(wire.clone()))));
    }
    is_news
}

pub fn failure() -> Option<Failure> {
    CANCEL.with(|cancel| cancel.read(Option::clone))
}

/// Is ready once the run has been cancelled.
pub fn poll(context: &Context) -> Poll<Failure> {
    let _ = CANCEL.with(|cancel| cancel.poll_until(context, Option::is_some));
    failure().map_or(Poll::Pending, Poll::Ready)
}
