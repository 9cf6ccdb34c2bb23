//! Hooks on the real store's commits.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use stepwell::internal::*;

use tokio::sync::oneshot;

#[derive(Default)]
pub struct Hooks {
    hold: Mutex<Option<Hold>>,
    faults: Mutex<VecDeque<Fault>>,
    commits: AtomicUsize,
    calls: Mutex<HashMap<&'static str, usize>>,
    /// What the next call of a method does first.
    staged: Mutex<HashMap<&'static str, BoxFuture<'static, ()>>>,
    /// How often `around` still succeeds for a method, before it fails once.
    failing_calls: Mutex<HashMap<&'static str, usize>>,
    largest_commit: AtomicUsize,
}

struct Hold {
    matches: Box<dyn Fn(&RunWrite) -> bool + Send>,
    reached: oneshot::Sender<oneshot::Sender<()>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    BeforeCommit,
    /// The commit takes place, and reports an error.
    AfterCommit,
}

impl Hooks {
    /// Holds the next commit that has a matching write. The future returns a guard once that commit has arrived,
    /// and dropping the guard releases the commit.
    pub fn hold<F: Fn(&RunWrite) -> bool + Send + 'static>(
        &self,
        matches: F,
    ) -> impl Future<Output = oneshot::Sender<()>> + use<F> {
        let (reached, guard) = oneshot::channel();
        *self.hold.lock() = Some(Hold { matches: Box::new(matches), reached });
        async {
            tokio::time::timeout(std::time::Duration::from_secs(90), guard).await.expect("the commit comes").unwrap()
        }
    }

    /// Holds the next commit that has an entry of this kind.
    pub fn hold_entry(&self, kind: &'static str) -> impl Future<Output = oneshot::Sender<()>> + use<> {
        self.hold(move |write| {
            let mut segments = write.changes.segments.iter();
            segments.any(|segment| {
                records(segment.entries, &segment.bytes).unwrap().iter().any(|record| record.kind_name == kind)
            })
        })
    }

    /// Holds the next call of this method of the store, as [`Self::hold`] holds a commit.
    pub fn hold_call(&self, method: &'static str) -> impl Future<Output = oneshot::Sender<()>> + use<> {
        let (reached, guard) = oneshot::channel();
        self.staged.lock().insert(method, wait_for_release(reached).boxed());
        guard.map(|guard| guard.unwrap())
    }

    /// Lets `skipped` calls of this method of the store succeed, and fails the next before it has any effect.
    pub fn fail_call(&self, method: &'static str, skipped: usize) {
        self.failing_calls.lock().insert(method, 2 * skipped);
    }

    pub fn panic_in(&self, method: &'static str) {
        self.staged.lock().insert(method, async { panic!("on purpose") }.boxed());
    }

    /// Returns the size of the entries in the largest commit since the last call.
    pub fn take_largest_commit(&self) -> usize {
        self.largest_commit.swap(0, SeqCst)
    }

    /// Makes the next commits fail, a held one included.
    pub fn fail(&self, faults: &[Fault]) {
        self.faults.lock().extend(faults);
    }

    pub fn mend(&self) {
        self.faults.lock().clear();
    }

    pub fn commits(&self) -> usize {
        self.commits.load(SeqCst)
    }

    /// Returns how many calls of this method of the store have succeeded.
    pub fn calls(&self, method: &str) -> usize {
        // `around` runs before a call and again after it.
        self.calls.lock().get(method).map_or(0, |count| count / 2)
    }
}

async fn wait_for_release(reached: oneshot::Sender<oneshot::Sender<()>>) {
    let (guard, released) = oneshot::channel();
    let _ = reached.send(guard);
    let _ = released.await;
}

#[async_trait::async_trait]
impl Interceptor for Hooks {
    async fn commit(&self, store: &dyn Store, groups: Arc<Vec<Group>>) -> Result<Vec<CommitResult>> {
        if groups.is_empty() {
            return store.commit(groups).await;
        }
        let hold =
            self.hold.lock().take_if(|hold| groups.iter().flatten().filter_map(Write::as_run).any(&hold.matches));
        if let Some(hold) = hold {
            wait_for_release(hold.reached).await;
        }
        self.largest_commit.fetch_max(groups.iter().flatten().map(Write::bytes).sum(), SeqCst);
        self.commits.fetch_add(1, SeqCst);
        let Some(fault) = self.faults.lock().pop_front() else { return store.commit(groups).await };
        if fault == Fault::AfterCommit {
            store.commit(groups).await?;
        }
        Err(StoreError::Passing("the test broke the disk".into()))
    }

    async fn around(&self, call: &'static str) -> Result<()> {
        if let Entry::Occupied(mut left) = self.failing_calls.lock().entry(call) {
            if *left.get() == 0 {
                left.remove();
                return Err(StoreError::Passing("the test broke the disk".into()));
            }
            *left.get_mut() -= 1;
        }
        *self.calls.lock().entry(call).or_default() += 1;
        let staged = self.staged.lock().remove(call);
        if let Some(staged) = staged {
            staged.await;
        }
        Ok(())
    }
}
