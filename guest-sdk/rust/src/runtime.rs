//! Runs handler code until it is idle, then asks the host for the next turn: one result, or the bodies'.
//!
//! Nothing here uses a `HashMap`: making one shifts the hash keys of the handler's own.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::{Pin, pin};
use std::task::{self, Poll, Waker};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::Failure as Wire;
use crate::bindings::stepwell::task::operations::{self, Outcome};
use crate::bindings::stepwell::task::turns::{Turn, next_turn};
use crate::reactor::Task;
use crate::side::Side;
use crate::{Context, Failure, Result, attempts, cancel, json, listeners, missed, turns, wave};

enum Slot {
    Waiting(Waker),
    Finished(Outcome),
}

thread_local! {
    static SLOTS: RefCell<BTreeMap<u64, Slot>> = const { RefCell::new(BTreeMap::new()) };
}

pub fn run<I, O, F>(handler: impl FnOnce(Context, I) -> F, input: &str) -> std::result::Result<String, Wire>
where
    I: DeserializeOwned,
    O: Serialize,
    F: Future<Output = Result<O>>,
{
    let whole = async {
        let unfit =
            |error| Failure::permanent("invalid-input", format!("the input does not fit the handler's type: {error}"));
        json::encode(
            "the handler's output",
            &handler(Context::new(), serde_json::from_str(input).map_err(unfit)?).await?,
        )
    };
    drive(pin!(listeners::beside(whole))).map_err(Failure::into_returned)
}

fn drive(mut handler: Pin<&mut impl Future<Output = Result<String>>>) -> Result<String> {
    let task = Task::new();
    let mut output = run_until_idle(&task, handler.as_mut());
    // A handler that waits only for its answers has no operation to fail, so it ends with the cancel that ended them.
    let mut listeners_cancel = None;
    loop {
        if let Poll::Ready(output) = output {
            return output;
        }
        match next_turn().map_err(|failure| listeners_cancel.take().unwrap_or_else(|| Failure::bug(failure.message)))? {
            Turn::Finished((operation, outcome)) => {
                Side::Handler.assume();
                if cancel::notice(&outcome) && listeners::close_all() {
                    listeners_cancel = cancel::failure();
                }
                output = deliver(operation, outcome, &task, handler.as_mut());
            }
            Turn::Bodies(turn) => {
                Side::Nobody.assume();
                output = turns::run(turn, || {
                    // A step that was last polled with some other waker may still be within the handler's reach.
                    task.wake();
                    run_until_idle(&task, handler.as_mut())
                });
            }
            Turn::Wave(attempts) => {
                task.wake();
                wave::run(attempts, || {
                    if output.is_pending() {
                        output = run_until_idle(&task, handler.as_mut());
                    }
                });
            }
        }
    }
}

fn deliver(
    operation: u64,
    outcome: Outcome,
    task: &Task,
    handler: Pin<&mut impl Future<Output = Result<String>>>,
) -> Poll<Result<String>> {
    // A step that was put off keeps its order by itself.
    let is_put_off = matches!(&outcome, Outcome::Failed(failure) if failure.code == attempts::NOT_POLLED);
    let Some(Slot::Waiting(waker)) = SLOTS.with_borrow_mut(|slots| slots.insert(operation, Slot::Finished(outcome)))
    else {
        return Poll::Pending;
    };
    waker.wake_by_ref();
    let output = run_until_idle(task, handler);
    let is_unread = SLOTS.with_borrow(|slots| slots.contains_key(&operation));
    // The handler's own waker leads to no queue.
    if output.is_pending() && is_unread && !is_put_off && !task.is_woken_by(&waker) {
        missed::check(&waker)?;
    }
    output
}

fn run_until_idle<F: Future>(task: &Task, mut handler: Pin<&mut F>) -> Poll<F::Output> {
    loop {
        let output = task.run_until_idle(handler.as_mut());
        if output.is_ready() || !attempts::resume_next() {
            return output;
        }
    }
}

/// The waker of the future that waits for this operation.
pub fn waker_of(operation: u64) -> Option<Waker> {
    SLOTS.with_borrow(|slots| match slots.get(&operation) {
        Some(Slot::Waiting(waker)) => Some(waker.clone()),
        _ => None,
    })
}

/// Names the waker of the future that waits for this operation.
pub fn watch(operation: u64, waker: &Waker) {
    SLOTS.with_borrow_mut(|slots| {
        if let Some(Slot::Waiting(waiting)) = slots.get_mut(&operation) {
            waiting.clone_from(waker);
        }
    });
}

/// Whether `matches` holds for some operation that has no result yet.
pub fn awaits_any(matches: impl Fn(u64) -> bool) -> bool {
    SLOTS.with_borrow(|slots| {
        slots.iter().any(|(&operation, slot)| matches!(slot, Slot::Waiting(_)) && matches(operation))
    })
}

/// Abandons the operation, unless it has its result. The host would ignore the call from a body.
pub fn abandon(operation: u64) {
    if let Some(Slot::Waiting(_)) = SLOTS.with_borrow_mut(|slots| slots.remove(&operation)) {
        if wave::is_open() {
            wave::abandon_later(operation);
        } else {
            Side::Handler.run(|| operations::abandon(operation));
        }
    }
}

/// An operation that has begun. Dropping it before its result abandons it.
pub struct Operation {
    pub number: u64,
}

impl Operation {
    pub fn new(begun: std::result::Result<u64, Wire>) -> Result<Self> {
        let number = begun.map_err(Failure::from_host)?;
        SLOTS.with_borrow_mut(|slots| slots.insert(number, Slot::Waiting(Waker::noop().clone())));
        Ok(Self { number })
    }
}

impl Future for Operation {
    type Output = Result<Outcome>;

    fn poll(self: Pin<&mut Self>, context: &mut task::Context) -> Poll<Self::Output> {
        SLOTS.with_borrow_mut(|slots| match slots.remove(&self.number) {
            Some(Slot::Finished(Outcome::Failed(failure))) => Poll::Ready(Err(Failure::from_host(failure))),
            Some(Slot::Finished(outcome)) => Poll::Ready(Ok(outcome)),
            _ => {
                slots.insert(self.number, Slot::Waiting(context.waker().clone()));
                Poll::Pending
            }
        })
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        abandon(self.number);
    }
}
