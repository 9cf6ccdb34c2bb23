//! Notices when a step that was set aside could make the live run differ from its replay.
//!
//! A `FuturesUnordered` polls its futures in the order in which they were woken. The SDK learns that one is set aside
//! only by waking a step in it and missing that step, which has then taken a place in the queue. A replay runs no body, so
//! there the step's future is queued later, by its next result. If that result comes first, the two orders may differ.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::task::Waker;

use crate::Failure;

thread_local! {
    /// The steps that were woken for their bodies' sake, and have not been polled since.
    static MISSED: RefCell<BTreeMap<u64, Waker>> = const { RefCell::new(BTreeMap::new()) };
}

pub fn insert(operation: u64, waker: Waker) {
    MISSED.with_borrow_mut(|missed| missed.insert(operation, waker));
}

pub fn remove(operation: u64) {
    MISSED.with_borrow_mut(|missed| missed.remove(&operation));
}

/// Checks a result that has woken `waker`, and that the handler has not read. The failure blocks the run, and the resume
/// then replays it, which settles the order.
pub fn check(waker: &Waker) -> Result<(), Failure> {
    let step = MISSED.with_borrow(|missed| missed.iter().find(|(_, own)| own.will_wake(waker)).map(|(&step, _)| step));
    let Some(step) = step else { return Ok(()) };
    Err(Failure::bug(format!(
        "the handler stopped polling a stream while the body of operation {step} was running in it, and that item has \
         now got a result, which a replay might order differently. Nothing is lost, so resume the run. To avoid this, \
         keep polling the stream, for example with `map`."
    )))
}
