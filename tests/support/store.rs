//! Hooks on the real store's commits.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;
use stepwell::internal::*;

use tokio::sync::oneshot;

#[derive(Default)]
pub struct Hooks {
    hold: Mutex<Option<Hold>>,
    faults: Mutex<VecDeque<Fault>>,
    commits: AtomicUsize,
}

struct Hold {
    matches: Box<dyn Fn(&Write) -> bool + Send>,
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
    pub fn hold<F: Fn(&Write) -> bool + Send + 'static>(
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
                records(segment.entries, &segment.bytes).unwrap().iter().any(|record| record.kind == kind)
            })
        })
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
}

#[async_trait::async_trait]
impl Interceptor for Hooks {
    async fn commit(&self, store: &dyn Store, groups: Arc<Vec<Group>>) -> Result<Vec<Verdict>> {
        if groups.is_empty() {
            return store.commit(groups).await;
        }
        let hold = self.hold.lock().take_if(|hold| groups.iter().flatten().any(&hold.matches));
        if let Some(hold) = hold {
            let (guard, released) = oneshot::channel();
            let _ = hold.reached.send(guard);
            let _ = released.await;
        }
        self.commits.fetch_add(1, SeqCst);
        let Some(fault) = self.faults.lock().pop_front() else { return store.commit(groups).await };
        if fault == Fault::AfterCommit {
            store.commit(groups).await?;
        }
        Err(StoreError("the test broke the disk".into()))
    }
}
