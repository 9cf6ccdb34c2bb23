//! Where runs are kept. A store checks what a write expects, and decides nothing else.

mod intercepted;
mod peers;
pub mod postgres;
mod sql;
pub mod sqlite;
pub mod transfer;

use std::sync::Arc;

use async_trait::async_trait;

pub use self::intercepted::{Intercepted, Interceptor};
pub use self::peers::Peers;
use crate::model::error::{Code, Error};
use crate::model::relay::{Arrears, RelayRow};
use crate::model::rows::{ChildRow, Chore, EventRow, HookRow, HostNumber, RunKey, RunRow, Status, Wait};
use crate::model::schedule::ScheduleRow;
use crate::model::secret::SealedSecret;
use crate::model::time::Timestamp;
use crate::model::token::Token;
use crate::model::version::Version;
use crate::model::writes::Write;
use crate::model::{Operation, Seq};

/// The store could not be reached or used. After a write, it is unknown whether that took place.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

pub type Result<T> = std::result::Result<T, StoreError>;

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::new(
            Code::Unavailable,
            format!("storage failed: {error}; try again, and check the host's disk or database"),
        )
    }
}

/// Writes to different runs that commit together or not at all.
pub type Group = Vec<Write>;

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// For each write, the sequence number at which its run's journal now ends.
    Committed(Vec<Seq>),
    Conflict,
}

#[derive(Clone, Debug)]
pub struct StoredSegment {
    pub last_seq: Seq,
    pub bytes: Vec<u8>,
}

/// Which runs to list. Every condition that is set must hold.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub namespace: String,
    pub status: Option<Status>,
    pub handler: Option<String>,
    pub version: Option<u32>,
    pub label: Option<(String, String)>,
    pub error_code: Option<String>,
    pub parent: Option<RunKey>,
    pub before: Option<RunKey>,
}

/// Which waits with a prompt to list.
#[derive(Clone, Debug, Default)]
pub struct Asking {
    pub namespace: String,
    pub event_type: Option<String>,
    pub handler: Option<String>,
    pub run: Option<RunKey>,
    pub after: (RunKey, Operation),
}

/// Every read sees committed state alone.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Applies the groups in order, and returns once they are synced to disk. One group's conflict
    /// does not undo the others. After a failure, the next to succeed shows that the fate of all earlier ones is settled.
    async fn commit(&self, groups: Arc<Vec<Group>>) -> Result<Vec<Verdict>>;

    async fn run(&self, run: RunKey) -> Result<Option<RunRow>>;
    async fn find_run(&self, namespace: &str, id: &str) -> Result<Option<RunRow>>;
    /// Newest first.
    async fn runs(&self, selection: Selection, limit: usize) -> Result<Vec<RunRow>>;
    /// A handler's open runs that are past `after` and not on the version `except`, by version and key.
    async fn open_runs(
        &self,
        namespace: &str,
        handler: &str,
        after: (u32, RunKey),
        except: u32,
        limit: usize,
    ) -> Result<Vec<(u32, RunKey)>>;
    /// The greatest key in use, or 0.
    async fn last_run_key(&self) -> Result<RunKey>;
    /// The runs past `after` of all namespaces, by key.
    async fn all_runs(&self, after: RunKey, limit: usize) -> Result<Vec<RunRow>>;
    /// Each namespace and handler with a run that has a due time, and the earliest of those times.
    async fn first_due(&self) -> Result<Vec<(String, String, Timestamp)>>;
    /// A handler's runs that have a due time, earliest first, each with the host that claimed it last.
    async fn due_runs(
        &self,
        namespace: &str,
        handler: &str,
        after: (Timestamp, RunKey),
        limit: usize,
    ) -> Result<Vec<(Timestamp, RunKey, HostNumber)>>;

    /// The segments with entries past `after`: the first, then more until they hold `bytes` or are hundreds.
    async fn segments(&self, run: RunKey, after: Seq, bytes: usize) -> Result<Vec<StoredSegment>>;
    /// In the order of their operations. With a type: only the waits for it, or for the child
    /// of that id, without prompts.
    async fn waits(&self, run: RunKey, event_type: Option<&str>, limit: usize) -> Result<Vec<Wait>>;
    /// By run and operation: the first, then more until their prompts hold `bytes`.
    async fn prompts(&self, asking: Asking, limit: usize, bytes: usize) -> Result<Vec<(RunKey, Wait)>>;

    async fn events(&self, run: RunKey, after: Seq, limit: usize) -> Result<Vec<EventRow>>;
    async fn unread_events(&self, run: RunKey, event_type: &str, after: Seq, limit: usize) -> Result<Vec<EventRow>>;
    async fn event_with_key(&self, run: RunKey, key: &str) -> Result<Option<EventRow>>;
    /// The types of the events past `after`, each once.
    async fn event_types(&self, run: RunKey, after: Seq) -> Result<Vec<String>>;

    async fn child(&self, run: RunKey, id: &str) -> Result<Option<ChildRow>>;
    /// Those whose outcome is past `after`.
    async fn ended_children(&self, run: RunKey, after: Seq) -> Result<Vec<ChildRow>>;
    /// Oldest first.
    async fn chores(&self, limit: usize) -> Result<Vec<Chore>>;
    /// The slots of a concurrency key that are held, in order, and the first run in its queue.
    async fn key_use(&self, namespace: &str, key: &str) -> Result<(Vec<u32>, Option<RunKey>)>;
    async fn hook(&self, digest: [u8; 32]) -> Result<Option<(RunKey, HookRow)>>;

    /// Gives false unless the stored one has the revision before, or that is 0 and there is none.
    async fn put_schedule(&self, schedule: ScheduleRow) -> Result<bool>;
    async fn schedule(&self, namespace: &str, name: &str) -> Result<Option<ScheduleRow>>;
    /// Those whose name is past `after`, by name.
    async fn schedules(&self, namespace: &str, after: &str, limit: usize) -> Result<Vec<ScheduleRow>>;
    /// Those that have a next tick, earliest first.
    async fn due_schedules(&self, limit: usize) -> Result<Vec<ScheduleRow>>;
    /// Gives false if there was none.
    async fn delete_schedule(&self, namespace: &str, name: &str) -> Result<bool>;

    /// Keeping the same bytes again does nothing.
    async fn put_component(&self, namespace: &str, digest: &str, wasm: bytes::Bytes) -> Result<()>;
    async fn has_component(&self, namespace: &str, digest: &str) -> Result<bool>;
    async fn component(&self, namespace: &str, digest: &str) -> Result<Option<Vec<u8>>>;
    /// The namespace and digest of each.
    async fn components(&self) -> Result<Vec<(String, String)>>;
    /// Adds the version and makes it current. Gives false if its number is taken.
    async fn add_version(&self, namespace: &str, version: &Version) -> Result<bool>;
    async fn set_current_version(&self, namespace: &str, handler: &str, number: u32) -> Result<()>;
    async fn current_version(&self, namespace: &str, handler: &str) -> Result<Option<u32>>;
    /// Those before that number, newest first, each with the count of its open runs.
    async fn versions(&self, namespace: &str, handler: &str, before: u32, limit: usize) -> Result<Vec<(Version, u64)>>;
    /// Without a number, the current version.
    async fn version(&self, namespace: &str, handler: &str, number: Option<u32>) -> Result<Option<Version>>;
    /// The current version of each handler whose name is past `after`, by name.
    async fn handlers(&self, namespace: &str, after: &str, limit: usize) -> Result<Vec<Version>>;

    /// From now on, commits keep a backlog for it.
    async fn put_relay(&self, relay: RelayRow) -> Result<()>;
    /// By name.
    async fn relays(&self) -> Result<Vec<RelayRow>>;
    /// The runs past `after` that have entries which the relay has not dealt with, each with its cursor.
    async fn backlog(&self, relay: &str, after: RunKey, limit: usize) -> Result<Vec<(RunKey, Seq)>>;
    async fn arrears(&self, relay: &str, latest: usize) -> Result<Arrears>;
    /// With its backlog. Gives false if there was none.
    async fn delete_relay(&self, name: &str) -> Result<bool>;

    /// Replaces any secret of that name.
    async fn put_secret(&self, namespace: &str, secret: SealedSecret) -> Result<()>;
    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<SealedSecret>>;
    /// Those whose name is past `after`, by name.
    async fn secrets(&self, namespace: &str, after: &str, limit: usize) -> Result<Vec<SealedSecret>>;
    /// Gives false if there was none.
    async fn delete_secret(&self, namespace: &str, name: &str) -> Result<bool>;

    /// Gives false if its name is taken.
    async fn add_token(&self, digest: [u8; 32], token: Token) -> Result<bool>;
    async fn token(&self, digest: [u8; 32]) -> Result<Option<Token>>;
    /// Those whose name is past `after`, by name.
    async fn tokens(&self, namespace: &str, after: &str, limit: usize) -> Result<Vec<Token>>;
    /// In any namespace, revoked or not.
    async fn has_tokens(&self) -> Result<bool>;
    /// An earlier time stays. Gives false if there is no such token.
    async fn revoke_token(&self, namespace: &str, name: &str, at: Timestamp) -> Result<bool>;

    /// Gives a little of the space that deletions have freed back to the system. Gives true if there is more.
    async fn reclaim(&self) -> Result<bool>;
    /// What the store finds wrong with its own files.
    async fn faults(&self) -> Result<Vec<String>>;
    /// A temporary file with all of one moment, or `None` if the database has its own tools for that.
    async fn backup(&self) -> Result<Option<std::fs::File>>;

    /// `None` if no other host can use this store.
    fn peers(&self) -> Option<Arc<dyn Peers>>;
}
