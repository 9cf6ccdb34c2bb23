//! Gives the bodies one turn, from edition 2 on.
//!
//! The handler is always polled on its own side. A step's future crosses to the other side for as long as it polls or
//! drops its body. A body has a waker of its own, so that waking it disturbs nothing in the handler until the bodies' turn.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker, ready};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use crate::bindings::stepwell::task::operations;
use crate::bindings::stepwell::task::turns::{self, BodiesTurn};
use crate::side::Side;
use crate::{Failure, Result, attempts, missed, reactor, runtime};

/// How often the woken bodies are polled before the host is asked again. A body that always wakes itself is never idle.
const PASSES: usize = 4;
/// A turn in which an attempt ends need not look for I/O. But a loop of instant steps would then starve every other body.
const MOST_TURNS_WITHOUT_IO: u32 = 8;

thread_local! {
    /// The attempts that have been claimed and have not ended.
    static OPEN: RefCell<BTreeMap<u64, Arc<Signals>>> = const { RefCell::new(BTreeMap::new()) };
    /// The steps to wake in the next pass.
    static DUE: RefCell<BTreeSet<u64>> = const { RefCell::new(BTreeSet::new()) };
    static IS_BODIES_TURN: Cell<bool> = const { Cell::new(false) };
    /// Whether the SDK has ended an attempt in this turn, so that the host may have a result.
    static HAS_ENDED_ONE: Cell<bool> = const { Cell::new(false) };
    static TURNS_WITHOUT_IO: Cell<u32> = const { Cell::new(0) };
}

/// What the runtime tells the future of one attempt. It is also the body's waker.
struct Signals {
    operation: u64,
    is_woken: AtomicBool,
    has_ended: AtomicBool,
}

impl Wake for Signals {
    fn wake(self: Arc<Self>) {
        if !self.has_ended.load(Relaxed) {
            self.is_woken.store(true, Relaxed);
            make_due(self.operation);
        }
    }
}

fn make_due(operation: u64) {
    DUE.with_borrow_mut(|due| due.insert(operation));
}

fn is_any_due() -> bool {
    DUE.with_borrow(|due| !due.is_empty())
}

/// `poll_handler` polls the handler until it is idle. Its output ends the turn, if it has one.
pub fn run<T>(BodiesTurn { stop, start }: BodiesTurn, mut poll_handler: impl FnMut() -> Poll<T>) -> Poll<T> {
    let mut run_bodies = |mut has_new_attempts: bool| {
        for _ in 0..PASSES {
            if !std::mem::take(&mut has_new_attempts) && !is_any_due() {
                break;
            }
            for operation in DUE.take() {
                if let Some(waker) = runtime::waker_of(operation) {
                    waker.wake_by_ref();
                    missed::insert(operation, waker);
                }
            }
            Side::Handler.enter();
            IS_BODIES_TURN.set(true);
            let output = poll_handler();
            IS_BODIES_TURN.set(false);
            if output.is_ready() {
                return output;
            }
        }
        Poll::Pending
    };

    HAS_ENDED_ONE.set(false);
    for stopped in stop {
        if is_open(stopped.operation) {
            close(stopped.operation);
            // A failure that is final comes next, and wakes the step just as it will on replay.
            if stopped.reason.retryable {
                make_due(stopped.operation);
            }
        }
    }
    let has_new_attempts = !start.is_empty();
    attempts::offer(start);
    if let output @ Poll::Ready(_) = run_bodies(has_new_attempts) {
        return output;
    }
    attempts::put_off_unclaimed(|operation, failure| complete(operation, Err(failure)));
    if OPEN.with_borrow(BTreeMap::is_empty) {
        return Poll::Pending;
    }
    if HAS_ENDED_ONE.get() && TURNS_WITHOUT_IO.replace(TURNS_WITHOUT_IO.get() + 1) < MOST_TURNS_WITHOUT_IO {
        return Poll::Pending;
    }
    TURNS_WITHOUT_IO.set(0);
    wait();
    run_bodies(false)
}

/// Returns once a body may be able to go on, or the host may have something new.
fn wait() {
    if is_any_due() || HAS_ENDED_ONE.get() {
        Side::Nobody.enter();
        reactor::check_io();
    } else if reactor::is_awaited() || runtime::awaits_any(|operation| !is_open(operation)) {
        turns::idle();
        Side::Nobody.assume();
        reactor::wait_for_io();
    } else {
        let message = "the body awaits a future that no timer, request or other operation can wake, \
            or the handler has stopped polling this step's future";
        while let Some(operation) = OPEN.with_borrow(|open| open.keys().next().copied()) {
            close(operation);
            make_due(operation);
            complete(operation, Err(Failure::retryable("error", message)));
        }
    }
}

fn is_open(operation: u64) -> bool {
    OPEN.with_borrow(|open| open.contains_key(&operation))
}

/// Forgets the step's attempt, whose body is then never polled again.
fn close(operation: u64) {
    DUE.with_borrow_mut(|due| due.remove(&operation));
    if let Some(signals) = OPEN.with_borrow_mut(|open| open.remove(&operation)) {
        signals.has_ended.store(true, Relaxed);
    }
}

fn complete(operation: u64, outcome: Result<String>) {
    HAS_ENDED_ONE.set(true);
    operations::complete(operation, outcome.map_err(Failure::for_host).as_deref());
}

/// Runs the body of an attempt that its step has claimed. It is ready when the attempt has ended, for whatever reason.
pub struct Running<'a> {
    signals: Arc<Signals>,
    /// `None` once the body has returned.
    body: Option<LocalBoxFuture<'a, Result<String>>>,
}

impl<'a> Running<'a> {
    pub fn new(operation: u64, body: LocalBoxFuture<'a, Result<String>>) -> Self {
        let signals = Arc::new(Signals { operation, is_woken: true.into(), has_ended: false.into() });
        OPEN.with_borrow_mut(|open| open.insert(operation, signals.clone()));
        Self { signals, body: Some(body) }
    }
}

impl Future for Running<'_> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        let Self { signals, body } = self.get_mut();
        let operation = signals.operation;
        missed::remove(operation);
        let Some(future) = body.as_mut().filter(|_| !signals.has_ended.load(Relaxed)) else { return Poll::Ready(()) };
        runtime::watch(operation, context.waker());
        if !signals.is_woken.load(Relaxed) {
            return Poll::Pending;
        }
        if !IS_BODIES_TURN.get() {
            // The last pass may have missed this step, because the handler had set it aside.
            make_due(operation);
            return Poll::Pending;
        }
        signals.is_woken.store(false, Relaxed);
        let waker = Waker::from(signals.clone());
        ready!(Side::Body(operation).run(|| {
            future.poll_unpin(&mut Context::from_waker(&waker)).map(|outcome| {
                close(operation);
                complete(operation, outcome);
            })
        }));
        *body = None;
        Poll::Ready(())
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let operation = self.signals.operation;
        missed::remove(operation);
        if !self.signals.has_ended.load(Relaxed) {
            close(operation);
            HAS_ENDED_ONE.set(true);
            runtime::abandon(operation);
        }
        if let Some(body) = self.body.take() {
            Side::Nobody.run(|| drop(body));
        }
    }
}
