//! A store that passes each call through a hook, so that a test can stage crashes and faults.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::*;
use crate::model::ask::{Asker, ReplyRow};
use crate::model::blob::{BlobRow, BlobUsage};
use crate::model::history::{History, Periods};
use crate::model::json::Json;
use crate::model::relay::{RelayRow, RelayTotals, SetAside};
use crate::model::rows::{ChildRow, Chore, DueLevel, EventRow, HookRow, HostNumber, RunKey, RunRow, Wait};
use crate::model::schedule::{ScheduleRow, StoredSchedule};
use crate::model::secret::SealedSecret;
use crate::model::stream::{ChunkPage, Place};
use crate::model::task::{AnswerRow, Offer, QueueTotals, TaskKey, TaskRow, Worker, WorkerRow};
use crate::model::throttle::{Line, LineRow, News, Taker, Throttle, ThrottleLimits, Ticket};
use crate::model::time::Timestamp;
use crate::model::token::Token;
use crate::model::version::Version;
use crate::model::{Operation, Seq};

#[async_trait]
pub trait Interceptor: Send + Sync + 'static {
    /// Replaces [`RunWriter::commit`]. `store` is the wrapped store.
    async fn commit(&self, store: &dyn Store, groups: Arc<Vec<Group>>) -> Result<Vec<CommitResult>>;

    /// Runs before every other call, and again after the call has succeeded. `call` is the method's name.
    async fn around(&self, _call: &'static str) -> Result<()> {
        Ok(())
    }

    /// Replaces [`Store::peers`], so that a store in memory can stand for one that hosts share.
    fn peers(&self, store: &dyn Store) -> Option<Arc<dyn Peers>> {
        store.peers()
    }
}

pub struct Intercepted<H> {
    pub store: Arc<dyn Store>,
    pub hook: Arc<H>,
}

impl<H: Interceptor> Store for Intercepted<H> {
    fn peers(&self) -> Option<Arc<dyn Peers>> {
        self.hook.peers(&*self.store)
    }
}

#[async_trait]
impl<H: Interceptor> RunWriter for Intercepted<H> {
    async fn commit(&self, groups: Arc<Vec<Group>>) -> Result<Vec<CommitResult>> {
        self.hook.commit(&*self.store, groups).await
    }
}

/// Implements one trait. The brackets pass each type on as tokens, in which `async_trait` can find the lifetimes.
macro_rules! pass_on {
    ($trait:ident: $($name:ident($($argument:ident: [$($type:tt)*]),*) -> $result:ty;)*) => {
        #[async_trait]
        impl<H: Interceptor> $trait for Intercepted<H> {
            $(async fn $name(&self, $($argument: $($type)*),*) -> Result<$result> {
                self.hook.around(stringify!($name)).await?;
                let value = self.store.$name($($argument),*).await?;
                self.hook.around(stringify!($name)).await.map(|()| value)
            })*
        }
    };
}

pass_on! {
    RunReader:
    run(run: [RunKey]) -> Option<RunRow>;
    open_generation(run: [RunKey]) -> Option<u64>;
    find_run(namespace: [&str], id: [&str]) -> Option<RunRow>;
    runs(query: [RunQuery], limit: [usize]) -> Vec<RunRow>;
    count_runs(query: [RunQuery]) -> RunTally;
    run_history(namespace: [&str], handler: [Option<&str>], periods: [Periods]) -> History;
    open_runs(namespace: [&str], handler: [&str], after: [(u32, RunKey)], except: [u32], limit: [usize]) -> Vec<(u32, RunKey)>;
    last_run_key() -> RunKey;
    all_runs(after: [RunKey], limit: [usize]) -> Vec<RunRow>;
    last_retry(namespace: [&str], first_id: [&str]) -> Option<RunRow>;
    first_due() -> Vec<DueLevel>;
    due_runs(level: [&DueLevel], after: [(Timestamp, RunKey)], limit: [usize]) -> Vec<(Timestamp, RunKey, HostNumber)>;
    woken_runs(level: [&DueLevel], after: [(Timestamp, RunKey)], limit: [usize]) -> Vec<(Timestamp, RunKey, HostNumber)>;
    segments(run: [RunKey], after: [Seq], bytes: [usize]) -> Vec<StoredSegment>;
    waits(run: [RunKey], event_type: [Option<&str>], limit: [usize]) -> Vec<Wait>;
    wait(run: [RunKey], operation: [Operation]) -> Option<Wait>;
    prompts(query: [PromptQuery], limit: [usize], bytes: [usize]) -> Vec<(RunKey, Wait)>;
    events(run: [RunKey], after: [Seq], limit: [usize]) -> Vec<EventRow>;
    unread_events(run: [RunKey], event_type: [&str], after: [Seq], limit: [usize]) -> Vec<EventRow>;
    event_with_key(run: [RunKey], key: [&str]) -> Option<EventRow>;
    event_types(run: [RunKey], after: [Seq]) -> Vec<String>;
    askers(run: [RunKey], event: [Option<Seq>], limit: [usize]) -> Vec<(Seq, Asker)>;
    lacks_reply(asker: [Asker]) -> bool;
    replies(run: [RunKey], after: [Seq]) -> Vec<ReplyRow>;
    state(run: [RunKey]) -> BTreeMap<String, Json>;
    chunks(run: [RunKey], after: [Place], bytes: [usize]) -> ChunkPage;
    child(run: [RunKey], id: [&str]) -> Option<ChildRow>;
    ended_children(run: [RunKey], after: [Seq]) -> Vec<ChildRow>;
    chores(after: [u64], limit: [usize]) -> Vec<Chore>;
    key_use(namespace: [&str], key: [&str]) -> (Vec<u32>, Option<RunKey>);
    hook(digest: [[u8; 32]]) -> Option<(RunKey, HookRow)>;
}

pass_on! {
    QueueStore:
    task(task: [TaskKey]) -> Option<TaskRow>;
    task_input(task: [TaskKey]) -> Option<Json>;
    open_tasks(run: [RunKey], from: [Operation], limit: [usize]) -> Vec<TaskRow>;
    answers(run: [RunKey], after: [Seq], to: [Seq]) -> Vec<AnswerRow>;
    offers(namespace: [&str], queue: [&str], name: [Option<&str>], limit: [usize]) -> Vec<Offer>;
    leases(after: [(Timestamp, RunKey, Operation)], limit: [usize]) -> Vec<TaskRow>;
    has_claimed_blob(namespace: [&str], token_name: [&str], blob: [&str]) -> bool;
    queue_totals(namespace: [Option<&str>]) -> Vec<QueueTotals>;
    put_worker(worker: [&WorkerRow]) -> ();
    keep_worker(namespace: [&str], queue: [&str], name: [&str], until: [Timestamp]) -> ();
    queue_workers(namespace: [&str], queue: [&str], now: [Timestamp]) -> Vec<Worker>;
    all_workers(now: [Timestamp]) -> Vec<WorkerRow>;
    forget_workers(absent_since: [Timestamp]) -> ();
}

pass_on! {
    ThrottleStore:
    put_throttle(namespace: [&str], name: [&str], limits: [ThrottleLimits], at: [Timestamp]) -> ();
    put_throttle_if(namespace: [&str], name: [&str], limits: [ThrottleLimits], at: [Timestamp], updated_at: [Option<Timestamp>]) -> Precondition;
    delete_throttle(namespace: [&str], name: [&str], at: [Timestamp]) -> Existence;
    has_throttle(namespace: [&str], name: [&str]) -> bool;
    throttle(namespace: [&str], name: [&str]) -> Option<Throttle>;
    throttle_names(after: [(&str, &str)], limit: [usize]) -> Vec<(String, String)>;
    tickets(run: [RunKey], from: [Operation], limit: [usize]) -> Vec<Ticket>;
    tickets_for_owner(run: [RunKey]) -> Vec<Ticket>;
    throttle_news(limit: [usize]) -> Vec<News>;
    line_keys(from: [&Line], limit: [usize]) -> Vec<String>;
    due_lines(limit: [usize]) -> Vec<(Line, Timestamp)>;
    line(line: [&Line]) -> LineRow;
    granted_tickets(line: [&Line]) -> Vec<Ticket>;
    count_started_tickets(line: [&Line]) -> u64;
    waiting_tickets(line: [&Line], from: [Taker], limit: [usize]) -> Vec<Ticket>;
}

pass_on! {
    CatalogStore:
    put_component(namespace: [&str], digest: [&str], wasm: [bytes::Bytes]) -> ();
    has_component(namespace: [&str], digest: [&str]) -> bool;
    component(namespace: [&str], digest: [&str]) -> Option<Vec<u8>>;
    components() -> Vec<(String, String)>;
    add_version(namespace: [&str], version: [&Version]) -> Insertion;
    set_current_version(namespace: [&str], handler: [&str], number: [u32]) -> ();
    set_current_version_if(namespace: [&str], handler: [&str], number: [u32], current: [u32]) -> Precondition;
    current_version(namespace: [&str], handler: [&str]) -> Option<u32>;
    versions(namespace: [&str], handler: [&str], before: [u32], limit: [usize]) -> Vec<(Version, u64)>;
    version(namespace: [&str], handler: [&str], number: [Option<u32>]) -> Option<Version>;
    handlers(namespace: [&str], after: [&str], limit: [usize]) -> Vec<Version>;
}

pass_on! {
    SecretStore:
    put_secret(namespace: [&str], secret: [SealedSecret]) -> ();
    secret(namespace: [&str], name: [&str]) -> Option<SealedSecret>;
    secrets(namespace: [&str], after: [&str], limit: [usize]) -> Vec<SealedSecret>;
    delete_secret(namespace: [&str], name: [&str]) -> Existence;
}

pass_on! {
    TokenStore:
    add_token(digest: [[u8; 32]], token: [Token]) -> Insertion;
    token(digest: [[u8; 32]]) -> Option<Token>;
    tokens(namespace: [&str], after: [&str], limit: [usize]) -> Vec<Token>;
    has_tokens() -> bool;
    revoke_token(namespace: [&str], name: [&str], at: [Timestamp]) -> Existence;
}

pass_on! {
    ScheduleStore:
    put_schedule(schedule: [ScheduleRow]) -> ScheduleWrite;
    add_schedule(schedule: [ScheduleRow]) -> Insertion;
    schedule(namespace: [&str], name: [&str]) -> Option<StoredSchedule>;
    schedules(namespace: [&str], after: [&str], limit: [usize]) -> Vec<StoredSchedule>;
    all_schedules(namespace: [&str], after: [&str], limit: [usize]) -> Vec<StoredSchedule>;
    due_schedules(limit: [usize]) -> Vec<StoredSchedule>;
    delete_schedule(namespace: [&str], name: [&str], at: [Timestamp]) -> Existence;
}

pass_on! {
    RelayStore:
    put_relay(relay: [RelayRow]) -> ();
    relays() -> Vec<RelayRow>;
    backlog(relay: [&str], after: [RunKey], limit: [usize]) -> Vec<(RunKey, u64)>;
    retries(relay: [&str], after: [(RunKey, Seq)], limit: [usize]) -> Vec<(RunKey, Seq)>;
    relay_totals(relay: [&str], most: [usize]) -> RelayTotals;
    latest_set_aside(relay: [&str], limit: [usize]) -> Vec<SetAside>;
    doubtful(relay: [&str]) -> Vec<SetAside>;
    redeliver(relay: [&str]) -> Option<u64>;
    redelivery_mark(relay: [&str]) -> u64;
    delete_relay(name: [&str]) -> Existence;
}

pass_on! {
    BlobStore:
    write_blob(write: [BlobWrite]) -> BlobWritten;
    touch_upload(id: [&str], at: [Timestamp]) -> ();
    is_blob_id_taken(id: [&str]) -> bool;
    blob(namespace: [&str], id: [&str]) -> Option<BlobRow>;
    blob_piece(id: [&str], number: [u64]) -> Option<Piece>;
    all_blobs(after: [&str], limit: [usize]) -> Vec<(BlobRow, bool)>;
    blob_bytes(namespace: [&str]) -> u64;
    blob_usage() -> Vec<BlobUsage>;
    wrong_blob_usage() -> Vec<String>;
    holds(run: [RunKey], after: [Seq], last: [Seq]) -> Vec<(Seq, String, bool)>;
    released_blobs(cutoff: [Timestamp], limit: [usize]) -> Vec<String>;
    expire_blob(id: [&str], cutoff: [Timestamp]) -> ();
    silent_uploads(cutoff: [Timestamp], limit: [usize]) -> Vec<(String, Timestamp)>;
    abandon_blob(id: [&str], touched_at: [Option<Timestamp>]) -> ();
    removed_blobs(limit: [usize]) -> Vec<String>;
    purge_blob(id: [&str]) -> Reclaim;
}

pass_on! {
    UpkeepStore:
    reclaim() -> Reclaim;
    faults() -> Vec<String>;
    backup() -> Option<std::fs::File>;
}
