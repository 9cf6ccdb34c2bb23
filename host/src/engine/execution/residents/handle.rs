//! The handle through which other tasks reach the owner of a run that is in memory.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::{CancellationToken, WaitForCancellationFuture};

use crate::engine::execution::suspect::Suspicion;
use crate::journal::entry::CallAnswered;
use crate::model::json::Json;
use crate::model::rows::RunRow;
use crate::model::time::Timestamp;
use crate::model::version::HandlerId;
use crate::model::writes::Changes;
use crate::store;

/// What the entries of a handoff say, since the owner cannot read them from the store yet.
pub enum Handed {
    /// The payloads of `changes.received`.
    Events(Vec<Json>),
    /// Every entry.
    Answers(Vec<CallAnswered>),
}

/// Events or answers that an outsider has accepted, and leaves to a parked owner to write.
pub struct EventHandoff {
    /// The run's row as the sender read it.
    pub row: RunRow,
    pub changes: Changes,
    pub handed: Handed,
    pub answer: oneshot::Sender<store::Result<()>>,
}

/// Why an idle owner was woken.
#[derive(Debug, PartialEq)]
pub enum Woken {
    Changed,
    Evicted,
}

pub struct ResidentHandle {
    pub handler: HandlerId,
    pub suspicion: Mutex<Option<Suspicion>>,
    may_have_changed: AtomicBool,
    evicted: CancellationToken,
    woken: Notify,
    handoff: Mutex<Option<EventHandoff>>,
    /// Until when an upgrade has asked the run to start nothing new.
    pub held_until: Mutex<Option<Timestamp>>,
}

impl ResidentHandle {
    pub(super) fn new(handler: HandlerId) -> Self {
        Self {
            handler,
            suspicion: Mutex::default(),
            may_have_changed: false.into(),
            evicted: CancellationToken::new(),
            woken: Notify::new(),
            handoff: Mutex::default(),
            held_until: Mutex::default(),
        }
    }

    /// Whether the run's row may have changed since the last call.
    pub fn take_changed(&self) -> bool {
        self.may_have_changed.swap(false, SeqCst)
    }

    /// Waits until the run's row may have changed, or the run is evicted.
    pub async fn idle(&self) -> Woken {
        while !self.is_evicted() {
            if self.take_changed() {
                return Woken::Changed;
            }
            self.woken.notified().await;
        }
        Woken::Evicted
    }

    /// Waits until [`Self::take_changed`] would return true.
    pub async fn changed(&self) {
        while !self.may_have_changed.load(SeqCst) {
            self.woken.notified().await;
        }
    }

    pub fn evicted(&self) -> WaitForCancellationFuture<'_> {
        self.evicted.cancelled()
    }

    pub fn take_handoff(&self) -> Option<EventHandoff> {
        self.handoff.lock().take()
    }

    pub(super) fn is_evicted(&self) -> bool {
        self.evicted.is_cancelled()
    }

    pub(super) fn mark_changed(&self) {
        self.may_have_changed.store(true, SeqCst);
        self.woken.notify_one();
    }

    pub(super) fn hand_off(&self, handoff: EventHandoff) {
        *self.handoff.lock() = Some(handoff);
        self.mark_changed();
    }

    pub(super) fn evict(&self) {
        self.evicted.cancel();
        self.woken.notify_one();
    }
}
