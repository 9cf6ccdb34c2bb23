//! Runs a wave, in edition 1: polls the handler until every body has ended.

use std::cell::RefCell;

use crate::bindings::stepwell::task::operations::{self, Attempt};
use crate::{Failure, Result, attempts, reactor};

struct Wave {
    /// How many attempts have not ended, claimed or not.
    open: usize,
    /// The outcome of the last attempt to end. The host takes all that follows its `complete` for handler code, so that
    /// call waits until the poll has returned.
    last: Option<(u64, Result<String>)>,
    /// The host ignores `abandon` during a wave.
    abandoned: Vec<u64>,
}

thread_local! {
    static WAVE: RefCell<Option<Wave>> = const { RefCell::new(None) };
}

pub fn is_open() -> bool {
    WAVE.with_borrow(Option::is_some)
}

/// Runs the attempts to their end. `poll_handler` polls the handler until it is idle.
pub fn run(attempts: Vec<Attempt>, mut poll_handler: impl FnMut()) {
    WAVE.set(Some(Wave { open: attempts.len(), last: None, abandoned: Vec::new() }));
    attempts::offer(attempts);
    poll_handler();
    attempts::put_off_unclaimed(|operation, failure| end(operation, Err(failure)));
    loop {
        if let Some(Wave { last: Some((operation, outcome)), abandoned, .. }) =
            WAVE.with_borrow_mut(|wave| wave.take_if(|wave| wave.open == 0))
        {
            operations::complete(operation, outcome.map_err(Failure::for_host).as_deref());
            return abandoned.into_iter().for_each(operations::abandon);
        }
        assert!(reactor::is_awaited(), "a step's body waits for handler code, which never runs during a wave");
        reactor::wait_for_io();
        poll_handler();
    }
}

/// Abandons the operation when the open wave ends.
pub fn abandon_later(operation: u64) {
    WAVE.with_borrow_mut(|wave| wave.as_mut().expect("a wave is open").abandoned.push(operation));
}

/// Runs the body of an attempt that its step has claimed.
pub async fn run_body(operation: u64, body: impl Future<Output = Result<String>>) {
    let mut claim = Claim(Some(operation));
    let outcome = body.await;
    claim.0 = None;
    end(operation, outcome);
}

/// Ends an attempt whose step's future is dropped first.
struct Claim(Option<u64>);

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
