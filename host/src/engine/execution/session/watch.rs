//! Watches the instance of a crash-loop suspect, to tell when its bodies compute and when they only wait.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Poll, Wake, Waker};

use futures::FutureExt;
use futures::task::AtomicWaker;

use super::{Halt, Session};
use crate::journal::machine::LostAttempts;

/// Counts the waits of an instance that are part of its computing: for its next time slice, or for a read of the store.
#[derive(Default)]
pub struct BriefWaits {
    open: AtomicUsize,
    watcher: AtomicWaker,
}

pub struct BriefWait<'a>(&'a BriefWaits);

impl BriefWaits {
    pub fn begin(&self) -> BriefWait<'_> {
        self.open.fetch_add(1, SeqCst);
        BriefWait(self)
    }
}

impl Drop for BriefWait<'_> {
    fn drop(&mut self) {
        self.0.open.fetch_sub(1, SeqCst);
        self.0.watcher.wake();
    }
}

/// The instance's own waker, which tells a wake-up of the instance from any other wake-up of its owner's task.
#[derive(Default)]
struct WakeFlag {
    is_set: AtomicBool,
    task: AtomicWaker,
}

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.is_set.store(true, SeqCst);
        self.task.wake();
    }
}

impl Session {
    /// Runs an instance. A suspect's instance is polled only while its row says that it computes.
    pub fn watch<T>(&self, instance: impl Future<Output = T>) -> impl Future<Output = Result<T, Halt>> {
        // A crash that is staged must change nothing, not even the order in which the bodies see their replies.
        if self.owner.is_suspect() && self.deps().environment.lost_attempts() == LostAttempts::Count {
            Box::pin(self.watch_suspect(instance)).left_future()
        } else {
            instance.map(Ok).right_future()
        }
    }

    async fn watch_suspect<T>(&self, instance: impl Future<Output = T>) -> Result<T, Halt> {
        let mut instance = pin!(instance);
        let flag = Arc::<WakeFlag>::default();
        let waker = Waker::from(flag.clone());
        loop {
            self.as_store_time(self.owner.start_computing()).await?;
            let exit = poll_fn(|context| {
                flag.task.register(context.waker());
                self.brief_waits.watcher.register(context.waker());
                flag.is_set.store(false, SeqCst);
                match instance.as_mut().poll(&mut Context::from_waker(&waker)) {
                    Poll::Ready(exit) => Poll::Ready(Some(exit)),
                    Poll::Pending if !flag.is_set.load(SeqCst) && self.is_suspect_waiting() => Poll::Ready(None),
                    Poll::Pending => Poll::Pending,
                }
            });
            if let Some(exit) = exit.await {
                return Ok(exit);
            }
            self.as_store_time(self.owner.stop_computing()).await?;
            poll_fn(|context| {
                flag.task.register(context.waker());
                if flag.is_set.load(SeqCst) { Poll::Ready(()) } else { Poll::Pending }
            })
            .await;
        }
    }

    /// With no attempt open, an instance waits for the store, or else parks or sleeps, and those two keep the row right.
    fn is_suspect_waiting(&self) -> bool {
        self.owner.is_suspect() && self.brief_waits.open.load(SeqCst) == 0 && self.machine.lock().has_open_attempts()
    }
}
