//! The real store, with hooks on its commits.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;
use stepwell::internal::*;
use stepwell::{Timestamp, Version};
use tokio::sync::oneshot;

pub struct HookedStore {
    inner: Arc<Sqlite>,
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

impl HookedStore {
    pub fn new(inner: Arc<Sqlite>) -> Self {
        Self { inner, hold: Mutex::default(), faults: Mutex::default(), commits: 0.into() }
    }

    /// Stops the next commit with a matching write. The future gives a guard once that has come,
    /// and dropping the guard lets it go on.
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

macro_rules! hooked_store {
    ($($name:ident($($argument:ident: [$($type:tt)*]),*) -> $result:ty;)*) => {
        #[async_trait::async_trait]
        impl Store for HookedStore {
            async fn commit(&self, groups: Arc<Vec<Group>>) -> Result<Vec<Verdict>> {
                let hold = self.hold.lock().take_if(|hold| groups.iter().flatten().any(&hold.matches));
                if let Some(hold) = hold {
                    let (guard, released) = oneshot::channel();
                    let _ = hold.reached.send(guard);
                    let _ = released.await;
                }
                self.commits.fetch_add(1, SeqCst);
                let Some(fault) = self.faults.lock().pop_front() else { return self.inner.commit(groups).await };
                if fault == Fault::AfterCommit {
                    self.inner.commit(groups).await?;
                }
                Err(StoreError("the test broke the disk".into()))
            }

            $(async fn $name(&self, $($argument: $($type)*),*) -> Result<$result> { self.inner.$name($($argument),*).await })*
        }
    };
}

// The brackets pass each type on as tokens, in which `async_trait` can find the lifetimes.
hooked_store! {
    run(run: [RunKey]) -> Option<RunRow>;
    find_run(namespace: [&str], id: [&str]) -> Option<RunRow>;
    runs(selection: [Selection], limit: [usize]) -> Vec<RunRow>;
    open_runs(namespace: [&str], handler: [&str], after: [(u32, RunKey)], except: [u32], limit: [usize]) -> Vec<(u32, RunKey)>;
    set_current_version(namespace: [&str], handler: [&str], number: [u32]) -> ();
    versions(namespace: [&str], handler: [&str], before: [u32], limit: [usize]) -> Vec<(Version, u64)>;
    last_run_key() -> RunKey;
    due_runs(after: [(Timestamp, RunKey)], limit: [usize]) -> Vec<(Timestamp, RunKey)>;
    segments(run: [RunKey], after: [u64], bytes: [usize]) -> Vec<StoredSegment>;
    waits(run: [RunKey], event_type: [Option<&str>], limit: [usize]) -> Vec<Wait>;
    prompts(asking: [Asking], limit: [usize], bytes: [usize]) -> Vec<(RunKey, Wait)>;
    put_relay(relay: [RelayRow]) -> ();
    relays() -> Vec<RelayRow>;
    backlog(relay: [&str], after: [RunKey], limit: [usize]) -> Vec<(RunKey, u64)>;
    arrears(relay: [&str], latest: [usize]) -> Arrears;
    delete_relay(name: [&str]) -> bool;
    child(run: [RunKey], id: [&str]) -> Option<ChildRow>;
    ended_children(run: [RunKey], after: [u64]) -> Vec<ChildRow>;
    chores(limit: [usize]) -> Vec<Chore>;
    key_use(namespace: [&str], key: [&str]) -> (Vec<u32>, Option<RunKey>);
    hook(digest: [[u8; 32]]) -> Option<(RunKey, HookRow)>;
    put_schedule(schedule: [ScheduleRow]) -> bool;
    schedule(namespace: [&str], name: [&str]) -> Option<ScheduleRow>;
    schedules(namespace: [&str], after: [&str], limit: [usize]) -> Vec<ScheduleRow>;
    due_schedules(limit: [usize]) -> Vec<ScheduleRow>;
    delete_schedule(namespace: [&str], name: [&str]) -> bool;
    events(run: [RunKey], after: [u64], limit: [usize]) -> Vec<EventRow>;
    unread_events(run: [RunKey], event_type: [&str], after: [u64], limit: [usize]) -> Vec<EventRow>;
    event_with_key(run: [RunKey], key: [&str]) -> Option<EventRow>;
    event_types(run: [RunKey], after: [u64]) -> Vec<String>;
    put_component(namespace: [&str], digest: [&str], wasm: [bytes::Bytes]) -> ();
    has_component(namespace: [&str], digest: [&str]) -> bool;
    component(namespace: [&str], digest: [&str]) -> Option<Vec<u8>>;
    add_version(namespace: [&str], version: [&Version]) -> bool;
    version(namespace: [&str], handler: [&str], number: [Option<u32>]) -> Option<Version>;
    put_secret(namespace: [&str], secret: [SealedSecret]) -> ();
    secret(namespace: [&str], name: [&str]) -> Option<SealedSecret>;
    secrets(namespace: [&str], after: [&str], limit: [usize]) -> Vec<SealedSecret>;
    delete_secret(namespace: [&str], name: [&str]) -> bool;
    handlers(namespace: [&str], after: [&str], limit: [usize]) -> Vec<Version>;
}
