//! A value that wakes the futures which wait for it to change.

use std::cell::RefCell;
use std::task::{Context, Poll, Waker};

pub struct Watched<T> {
    value: RefCell<T>,
    wakers: RefCell<Vec<Waker>>,
}

impl<T> Watched<T> {
    pub const fn new(value: T) -> Self {
        Self { value: RefCell::new(value), wakers: RefCell::new(Vec::new()) }
    }

    pub fn read<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        read(&self.value.borrow())
    }

    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let output = change(&mut self.value.borrow_mut());
        for waker in self.wakers.take() {
            waker.wake();
        }
        output
    }

    /// Is ready if the value meets the condition, and otherwise wakes the caller at the next change.
    pub fn poll_until(&self, context: &Context, condition: impl FnOnce(&T) -> bool) -> Poll<()> {
        if self.read(condition) {
            return Poll::Ready(());
        }
        // The handler is polled again for each of the bodies' turns, which must not lengthen the list.
        let mut wakers = self.wakers.borrow_mut();
        if !wakers.iter().any(|waker| waker.will_wake(context.waker())) {
            wakers.push(context.waker().clone());
        }
        Poll::Pending
    }
}
