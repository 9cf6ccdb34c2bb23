//! The lock that one host's writers to a run queue for: senders, verbs, chores, and an owner that has met a conflict.
//!
//! The lock only saves conflicts. What keeps writes correct is the run's revision, which works across hosts too.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::Storage;
use crate::engine::per_run::{Held, PerRun};
use crate::model::rows::RunKey;

/// How long this host's writers stand back when another host cannot get a write in.
const GIVE_WAY: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct WriteLocks(PerRun<RunLock>);

#[derive(Default)]
struct RunLock {
    mutex: Arc<Mutex<()>>,
    is_giving_way: AtomicBool,
}

/// While this exists, every other writer on this host that asks for the run's lock waits.
pub struct WriteLock {
    _guard: OwnedMutexGuard<()>,
    _lock: Held<RunLock>,
}

impl Storage {
    /// Waits for a run's write lock. Writers get it in the order in which they ask.
    ///
    /// A writer must not ask for one run's lock while it holds another's, or two runs that send to each other would
    /// deadlock.
    pub async fn write_lock(&self, run: RunKey) -> WriteLock {
        let lock = self.locks.0.hold(run);
        WriteLock { _guard: lock.mutex.clone().lock_owned().await, _lock: lock }
    }

    /// Holds this host's writers to a run back for a moment, if there are any, so that another host can get a write in.
    pub fn give_way(&self, run: RunKey) {
        if self.locks.0.peek(run).is_none() {
            return;
        }
        let lock = self.locks.0.hold(run);
        if !lock.is_giving_way.swap(true, SeqCst) {
            self.tasks.spawn(async move {
                let _guard = lock.mutex.lock().await;
                tokio::time::sleep(GIVE_WAY).await;
                lock.is_giving_way.store(false, SeqCst);
            });
        }
    }
}
