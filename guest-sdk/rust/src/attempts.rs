//! Hands each new attempt to its step's future, and puts off a step whose future does not come for it.
//!
//! A body may borrow from the handler, and only a poll of the step's own future shows that those borrows are still alive.
//! A future that `mem::forget` has leaked looks just like one that is kept for later. So the runtime never holds a body,
//! and reaches it through the futures around it. Those are all idle, so no handler code moves on.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::task::{Poll, Waker};

use serde::{Deserialize, Serialize};

use crate::bindings::stepwell::task::operations::Attempt;
use crate::side::Side;
use crate::{Failure, runtime, wave};

pub const NOT_POLLED: &str = "not-polled";

thread_local! {
    static UNCLAIMED: RefCell<BTreeMap<u64, Attempt>> = const { RefCell::new(BTreeMap::new()) };
    /// The `extra` of the latest attempt.
    static EXTRA: RefCell<Option<String>> = const { RefCell::new(None) };
    /// The steps that were put off, and that the handler has polled since.
    static RETURNED: RefCell<BTreeMap<u64, Waker>> = const { RefCell::new(BTreeMap::new()) };
    /// The one of those that may begin again now.
    static RESUMING: Cell<Option<u64>> = const { Cell::new(None) };
}

pub fn in_body() -> bool {
    wave::is_open() || Side::current() != Side::Handler
}

/// The version's edition. Only a body learns it, and handler code gets 1.
pub fn edition() -> u32 {
    #[derive(Deserialize)]
    struct Extra {
        edition: u32,
    }
    let extra = EXTRA.with_borrow(|extra| serde_json::from_str(extra.as_ref().filter(|_| in_body())?).ok());
    extra.map_or(1, |Extra { edition }| edition)
}

/// Wakes the steps of these attempts, so that the next poll of the handler lets them claim.
pub fn offer(attempts: Vec<Attempt>) {
    for mut attempt in attempts {
        if let Some(waker) = runtime::waker_of(attempt.operation) {
            waker.wake();
        }
        EXTRA.set(attempt.extra.take());
        UNCLAIMED.with_borrow_mut(|unclaimed| unclaimed.insert(attempt.operation, attempt));
    }
}

pub fn claim(operation: u64) -> Option<Attempt> {
    UNCLAIMED.with_borrow_mut(|unclaimed| unclaimed.remove(&operation))
}

/// Calls `end` with the failure for each attempt that no step has claimed.
pub fn put_off_unclaimed(mut end: impl FnMut(u64, Failure)) {
    let message = "the handler was not polling this step's future, so the step begins again when that is next polled";
    for Attempt { operation, number, idempotency_key, .. } in UNCLAIMED.take().into_values() {
        let progress =
            Progress { operation, attempts: number - 1, key: Some(idempotency_key), in_order: !wave::is_open() };
        end(operation, Failure::permanent(NOT_POLLED, message).with_details(&progress));
    }
}

/// How far a step had come when it was put off. The journal keeps this, so a replay begins the step again just as the
/// live run did.
#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    operation: u64,
    /// How many attempts have run.
    pub attempts: u32,
    pub key: Option<String>,
    /// Whether the step waits for [`resume_next`]. Handler code cannot learn the edition in any other way.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    in_order: bool,
}

impl Progress {
    /// Returns `None` unless `failure` says that this operation was put off.
    pub fn of(operation: u64, failure: &Failure) -> Option<Self> {
        let details = failure.details().filter(|_| failure.code() == NOT_POLLED)?;
        serde_json::from_str(details.get()).ok().filter(|progress: &Self| progress.operation == operation)
    }

    /// Waits until the step may begin again.
    ///
    /// A `FuturesUnordered` polls its futures in the order in which they were woken. While it is set aside, the I/O of
    /// its bodies wakes them in an order that no replay repeats. So such steps begin again in the order of their numbers.
    pub async fn may_resume(&self) {
        poll_fn(|context| {
            if !self.in_order || RESUMING.get() == Some(self.operation) {
                return Poll::Ready(());
            }
            RETURNED.with_borrow_mut(|returned| returned.insert(self.operation, context.waker().clone()));
            Poll::Pending
        })
        .await;
    }
}

/// Wakes the next step that waits to begin again, and returns false if there is none. The handler must be idle.
pub fn resume_next() -> bool {
    let (operation, waker) = RETURNED.with_borrow_mut(BTreeMap::pop_first).unzip();
    RESUMING.set(operation);
    waker.map(Waker::wake).is_some()
}
