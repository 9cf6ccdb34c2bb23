//! Runs a wave: hands each attempt to its step's future, and polls the handler until every body has ended.
//!
//! A body may borrow from the handler, and only a poll of the step's own future shows that those borrows are still alive.
//! A future that `mem::forget` has leaked looks just like one that is kept for later. So the runtime never holds a body,
//! and reaches it through the futures around it. Those are all idle, so no handler code moves on.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::bindings::stepwell::task::operations::{self, Attempt};
use crate::{Failure, Result, reactor, runtime};

struct Wave {
    unclaimed: BTreeMap<u64, Attempt>,
    /// How many attempts have not ended, claimed or not.
    open: usize,
    /// The outcome of the last attempt to end. The host takes all that follows its `complete` for handler code, so that
    /// call waits until the poll has returned.
    last: Option<(u64, Result<String>)>,
    /// The host ignores `abandon` during a wave.
    abandoned: Vec<u64>,
    extra: Option<String>,
}

thread_local! {
    static WAVE: RefCell<Option<Wave>> = const { RefCell::new(None) };
}

pub fn is_open() -> bool {
    WAVE.with_borrow(Option::is_some)
}

/// The version's edition. Only a body learns it, and handler code gets 1.
pub fn edition() -> u32 {
    #[derive(Deserialize)]
    struct Extra {
        edition: u32,
    }
    let extra = WAVE.with_borrow(|wave| serde_json::from_str(wave.as_ref()?.extra.as_ref()?).ok());
    extra.map_or(1, |Extra { edition }| edition)
}

/// Runs the attempts to their end. `poll_handler` polls the handler until it is idle.
pub fn run(attempts: Vec<Attempt>, mut poll_handler: impl FnMut()) {
    for attempt in &attempts {
        runtime::wake(attempt.operation);
    }
    WAVE.set(Some(Wave {
        open: attempts.len(),
        last: None,
        abandoned: Vec::new(),
        extra: attempts.first().and_then(|attempt| attempt.extra.clone()),
        unclaimed: attempts.into_iter().map(|attempt| (attempt.operation, attempt)).collect(),
    }));
    poll_handler();
    while let Some((operation, attempt)) = WAVE.with_borrow_mut(|wave| wave.as_mut()?.unclaimed.pop_first()) {
        end(operation, Err(put_off(attempt)));
    }
    loop {
        if let Some(Wave { last: Some((operation, outcome)), abandoned, .. }) =
            WAVE.with_borrow_mut(|wave| wave.take_if(|wave| wave.open == 0))
        {
            operations::complete(operation, outcome.map_err(Failure::for_host).as_deref());
            return abandoned.into_iter().for_each(operations::abandon);
        }
        reactor::wait_for_io();
        poll_handler();
    }
}

pub fn abandon(operation: u64) {
    WAVE.with_borrow_mut(|wave| match wave {
        Some(wave) => wave.abandoned.push(operation),
        None => operations::abandon(operation),
    });
}

/// An open attempt that its step's future is running.
pub struct Claim(Option<u64>);

pub fn claim(operation: u64) -> Option<(Claim, Attempt)> {
    let attempt = WAVE.with_borrow_mut(|wave| wave.as_mut()?.unclaimed.remove(&operation))?;
    Some((Claim(Some(operation)), attempt))
}

impl Claim {
    pub fn complete(mut self, outcome: Result<String>) {
        if let Some(operation) = self.0.take() {
            end(operation, outcome);
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some(operation) = self.0 {
            end(operation, Err(Failure::permanent("interrupted", "the step's future was dropped while its body ran")));
        }
    }
}

fn end(operation: u64, outcome: Result<String>) {
    WAVE.with_borrow_mut(|wave| {
        let wave = wave.as_mut().expect("a wave lasts until each of its attempts has ended");
        wave.open -= 1;
        if wave.open == 0 {
            wave.last = Some((operation, outcome));
        } else {
            operations::complete(operation, outcome.map_err(Failure::for_host).as_deref());
        }
    });
}

/// How far a step had come when it was put off. The journal keeps this, so a replay begins the step again just as the
/// live run did.
#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    operation: u64,
    /// How many attempts have run.
    pub attempts: u32,
    pub key: Option<String>,
}

/// Ends the operation of a step whose future the handler is not polling.
fn put_off(Attempt { operation, number, idempotency_key, .. }: Attempt) -> Failure {
    let message = "the handler was not polling this step's future, so the step begins again when that is next polled";
    let progress = Progress { operation, attempts: number - 1, key: Some(idempotency_key) };
    Failure::permanent("not-polled", message).with_details(&progress)
}

impl Progress {
    /// Returns `None` unless `failure` says that this operation was put off.
    pub fn of(operation: u64, failure: &Failure) -> Option<Self> {
        let details = failure.details().filter(|_| failure.code() == "not-polled")?;
        serde_json::from_str(details.get()).ok().filter(|progress: &Self| progress.operation == operation)
    }
}
