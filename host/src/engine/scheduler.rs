//! Finds the runs that are due in the store's index, and wakes them as room allows.
//!
//! This alone would get every run done. Other calls to [`Engine::wake`] only make it quicker.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use tokio::sync::Notify;

use super::residents::Admission;
use super::{Engine, driver};
use crate::model::rows::RunKey;
use crate::model::time::Timestamp;
use crate::model::version::HandlerId;
use crate::store;

const PAGE: usize = 64;
/// How long a due run is left to the host that has the first go at it, and how many such runs are passed over at most.
const HEAD_START_MS: u64 = 250;
const PASSED_OVER: usize = 512;

#[derive(Default)]
pub struct Scheduler {
    /// When it will look next, in milliseconds.
    planned: AtomicU64,
    /// Whether a due run is waiting for room.
    backlog: AtomicBool,
    changed: Notify,
}

impl Scheduler {
    /// Says that a run has become due at `time`.
    pub fn expect(&self, time: Timestamp) {
        if self.planned.fetch_min(time.millis(), SeqCst) > time.millis() {
            self.changed.notify_one();
        }
    }

    pub fn has_backlog(&self) -> bool {
        self.backlog.load(SeqCst)
    }

    /// Says that a run could be admitted now.
    pub fn offer_room(&self) {
        if self.has_backlog() {
            self.changed.notify_one();
        }
    }
}

impl Engine {
    /// Gets a run that may be due to look at the store. Gives false if there is no room for it.
    pub(super) fn wake(self: &Arc<Self>, run: RunKey, handler: HandlerId) -> bool {
        if !self.is_executing() {
            return true;
        }
        match self.residents.admit(run, handler) {
            Admission::Seated(seat) => driver::resume(self.clone(), run, seat),
            Admission::Resident => {}
            Admission::Full => {
                // Room may have come just before this was set, so the scheduler must look once.
                if !self.scheduler.backlog.swap(true, SeqCst) {
                    self.scheduler.changed.notify_one();
                }
                return false;
            }
        }
        true
    }

    pub(super) async fn schedule(self: Arc<Self>) {
        let scheduler = &self.scheduler;
        loop {
            scheduler.planned.store(u64::MAX, SeqCst);
            let next = self.wake_due().await.unwrap_or_else(|error| {
                tracing::warn!("cannot look for due runs: {error}");
                Timestamp::MAX
            });
            scheduler.planned.fetch_min(next.millis(), SeqCst);
            tokio::select! {
            biased;
                            () = self.stop.cancelled() => return,
                            () = scheduler.changed.notified() => {}
                            () = self.clock.sleep_until(next), if next < Timestamp::MAX => {}
                            () = tokio::time::sleep(self.poll) => {}
                        }
        }
    }

    /// Gives the time at which the next run is due. The handlers that execute the least go first.
    async fn wake_due(self: &Arc<Self>) -> store::Result<Timestamp> {
        let (mut handlers, mut next, mut has_backlog) = (self.store.first_due().await?, Timestamp::MAX, false);
        let now = self.clock.now();
        handlers.sort_by_cached_key(|(namespace, name, first)| {
            (self.residents.share(HandlerId::of(namespace, name)), *first)
        });
        for (namespace, name, first) in handlers {
            match if first > now { Some(first) } else { self.wake_handler(&namespace, &name, now).await? } {
                Some(later) => next = next.min(later),
                None => has_backlog = true,
            }
        }
        if !has_backlog {
            self.scheduler.backlog.store(false, SeqCst);
        }
        Ok(next)
    }

    /// Gives the time at which its next run is due, or `None` if one found no room.
    async fn wake_handler(
        self: &Arc<Self>,
        namespace: &str,
        name: &str,
        now: Timestamp,
    ) -> store::Result<Option<Timestamp>> {
        let (handler, mut after, mut others) = (HandlerId::of(namespace, name), Default::default(), Vec::new());
        let mut next = 'pages: loop {
            let page = self.store.due_runs(namespace, name, after, PAGE).await?;
            for &(time, run, last_host) in &page {
                if time > now {
                    break 'pages time;
                } else if !self.is_first_for(run, last_host) {
                    others.push((time.plus_millis(HEAD_START_MS), run));
                } else if !self.wake(run, handler) {
                    return Ok(None);
                }
            }
            match page.get(PAGE - 1) {
                Some(_) if others.len() >= PASSED_OVER => break now.plus_millis(HEAD_START_MS),
                Some(&(time, run, _)) => after = (time, run),
                None => break Timestamp::MAX,
            }
        };
        // From the back, since their own hosts work from the front.
        for (time, run) in others.into_iter().rev() {
            if time > now {
                next = next.min(time);
            } else if !self.wake(run, handler) {
                return Ok(None);
            }
        }
        Ok(Some(next))
    }
}
