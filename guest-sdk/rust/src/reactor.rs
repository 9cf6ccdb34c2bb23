//! Polls futures, and lets step bodies wait for I/O side by side.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};

use wasip2::clocks::monotonic_clock::subscribe_duration;
use wasip2::io::poll::{Pollable, poll};

use crate::attempts;

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

pub struct Task {
    woken: Arc<Woken>,
    waker: Waker,
}

impl Task {
    pub fn new() -> Self {
        let woken = Arc::new(Woken(AtomicBool::new(true)));
        Self { waker: woken.clone().into(), woken }
    }

    pub fn wake(&self) {
        self.waker.wake_by_ref();
    }

    pub fn is_woken_by(&self, waker: &Waker) -> bool {
        self.waker.will_wake(waker)
    }

    pub fn run_until_idle<F: Future>(&self, mut future: Pin<&mut F>) -> Poll<F::Output> {
        while self.woken.0.swap(false, Relaxed) {
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&self.waker)) {
                return Poll::Ready(output);
            }
        }
        Poll::Pending
    }
}

thread_local! {
    static AWAITED: RefCell<BTreeMap<u32, (Pollable, Option<Waker>)>> = const { RefCell::new(BTreeMap::new()) };
}

/// Whether some body waits for a timer or for I/O.
pub fn is_awaited() -> bool {
    AWAITED.with_borrow(|awaited| awaited.values().any(|(_, waker)| waker.is_some()))
}

/// Blocks until something that a body awaits is ready, and wakes that body. After `turns.idle` it may return sooner.
pub fn wait_for_io() {
    wake_ready(None);
}

/// Wakes the bodies that can go on, without blocking.
pub fn check_io() {
    if is_awaited() {
        wake_ready(Some(&subscribe_duration(0)));
    }
}

fn wake_ready(deadline: Option<&Pollable>) {
    let woken: Vec<Waker> = AWAITED.with_borrow_mut(|awaited| {
        let waiting = awaited.values_mut().filter(|(_, waker)| waker.is_some());
        let (mut pollables, mut wakers): (Vec<_>, Vec<_>) =
            waiting.map(|(pollable, waker)| (&*pollable, waker)).unzip();
        pollables.extend(deadline);
        poll(&pollables).into_iter().filter_map(|ready| wakers.get_mut(ready as usize)?.take()).collect()
    });
    woken.into_iter().for_each(Waker::wake);
}

pub async fn ready(pollable: Pollable) {
    if !attempts::in_body() {
        return pollable.block();
    }
    struct Registration(u32);
    impl Drop for Registration {
        fn drop(&mut self) {
            AWAITED.with_borrow_mut(|awaited| awaited.remove(&self.0));
        }
    }
    let registration = Registration(pollable.handle());
    let mut unregistered = Some(pollable);
    poll_fn(|context| {
        AWAITED.with_borrow_mut(|awaited| {
            let waker = Some(context.waker().clone());
            match (unregistered.take(), awaited.get_mut(&registration.0)) {
                (Some(pollable), _) => drop(awaited.insert(registration.0, (pollable, waker))),
                (None, Some((_, waiting @ Some(_)))) => *waiting = waker,
                (None, _) => return Poll::Ready(()),
            }
            Poll::Pending
        })
    })
    .await;
}
