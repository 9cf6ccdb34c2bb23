//! The lock that one host's writers to a run queue for, so that none of them can starve another.
//!
//! Outsiders always take the lock. An owner takes it only after a conflict of its own, or while an outsider is losing
//! to it. The lock only saves conflicts: what keeps writes correct is the run's revision, which works across hosts too.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Storage;
use crate::engine::cluster::{Cluster, Notice};
use crate::engine::per_run::{Held, PerRun};
use crate::model::rows::RunKey;

/// The bounds of the time for which a host's writers stand back for a writer on another host.
const SHORTEST_WAY: Duration = Duration::from_millis(20);
const LONGEST_WAY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct WriteLocks(PerRun<RunLock>);

#[derive(Default)]
struct RunLock {
    mutex: Arc<Mutex<()>>,
    /// How many [`Losing`] marks exist.
    losers: AtomicUsize,
    /// Set while this host stands back for another. Cancelling it ends that early.
    giving_way: parking_lot::Mutex<Option<CancellationToken>>,
}

/// While this exists, the run's owner must take the lock before each checked commit.
struct Losing(Held<RunLock>);

impl Losing {
    fn new(lock: Held<RunLock>) -> Self {
        lock.losers.fetch_add(1, SeqCst);
        Self(lock)
    }
}

impl Drop for Losing {
    fn drop(&mut self) {
        self.0.losers.fetch_sub(1, SeqCst);
    }
}

/// While this exists, every other writer on this host that asks for the run's lock waits.
pub struct WriteLock {
    run: RunKey,
    cluster: Arc<Cluster>,
    /// When the holder began its latest try.
    trying_since: Instant,
    /// How long the holder has last asked other hosts to stand back.
    asked_for: Duration,
    losing: Option<Losing>,
    _guard: OwnedMutexGuard<()>,
    lock: Held<RunLock>,
}

impl WriteLock {
    /// Says that the holder's write has met a conflict, and that it will try again. The run's owner then waits for the
    /// lock, and other hosts are asked to stand back for long enough to let another try through.
    pub fn lost_race(&mut self) {
        self.losing.get_or_insert_with(|| Losing::new(self.lock.clone()));
        let tried_for = std::mem::replace(&mut self.trying_since, Instant::now()).elapsed();
        // The notice arrives during the next try, so that try may fail too. The time must also cover the one after it.
        self.asked_for = (3 * tried_for).max(self.asked_for * 3 / 2).clamp(SHORTEST_WAY, LONGEST_WAY);
        self.cluster.send(&Notice::Contended(self.run, self.asked_for.as_millis() as u64));
    }
}

impl Storage {
    /// Waits for a run's write lock. Writers get it in the order in which they ask.
    ///
    /// A writer must not ask for one run's lock while it holds another's, or two runs that send to each other would
    /// deadlock.
    pub async fn write_lock(&self, run: RunKey) -> WriteLock {
        let lock = self.locks.0.hold(run);
        let guard = lock.mutex.clone().lock_owned().await;
        WriteLock {
            run,
            cluster: self.cluster.clone(),
            trying_since: Instant::now(),
            asked_for: Duration::ZERO,
            losing: None,
            _guard: guard,
            lock,
        }
    }

    /// Whether a writer, here or on another host, has lost a race to write to the run and is still trying.
    pub fn has_losing_writer(&self, run: RunKey) -> bool {
        self.locks.0.peek(run).is_some_and(|lock| lock.losers.load(SeqCst) > 0)
    }

    /// Holds this host's writers to a run back, its owner included, so that another host can get a write in.
    pub fn give_way(&self, run: RunKey, longest: Duration) {
        let lock = self.locks.0.hold(run);
        let written = CancellationToken::new();
        // A request that comes while this host already stands back is dropped. Its sender repeats it if need be.
        match &mut *lock.giving_way.lock() {
            Some(earlier) if !earlier.is_cancelled() => return,
            current => *current = Some(written.clone()),
        }
        let losing = Losing::new(lock);
        let tasks = self.tasks.clone();
        self.tasks.spawn(async move {
            let standing_back = async {
                let _guard = losing.0.mutex.lock().await;
                tokio::time::sleep(longest.min(LONGEST_WAY)).await;
            };
            tasks.until_stopping(written.run_until_cancelled(standing_back)).await;
            written.cancel();
        });
    }

    /// Says that an outsider on another host has written to the run, so that this host need stand back no longer.
    pub fn stop_giving_way(&self, run: RunKey) {
        if let Some(written) = self.locks.0.peek(run).and_then(|lock| lock.giving_way.lock().take()) {
            written.cancel();
        }
    }
}
