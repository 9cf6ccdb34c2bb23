//! Reads of runs, and of their journals, waits, events, asks, state, chunks, children, chores, concurrency keys and hooks.

use std::collections::{BTreeMap, HashMap};

use async_trait::async_trait;

use super::Result;
use crate::model::ask::{Asker, ReplyRow};
use crate::model::history::{History, Periods};
use crate::model::json::Json;
use crate::model::rows::{ChildRow, Chore, DueLevel, EventRow, HookRow, HostNumber, RunKey, RunRow, Status, Wait};
use crate::model::stream::{ChunkPage, Place};
use crate::model::time::{TimeRange, Timestamp};
use crate::model::{Operation, Seq};

#[derive(Clone, Debug)]
pub struct StoredSegment {
    pub last_seq: Seq,
    pub bytes: Vec<u8>,
}

/// Which runs to list. Every condition that is set must hold.
#[derive(Clone, Debug, Default)]
pub struct RunQuery {
    pub namespace: String,
    pub status: Option<Status>,
    pub handler: Option<String>,
    pub version: Option<u32>,
    pub labels: Vec<(String, String)>,
    pub error_code: Option<String>,
    pub parent: Option<RunKey>,
    pub created: TimeRange,
    /// If either end is set, only runs that have ended match.
    pub ended: TimeRange,
    pub id_prefix: Option<String>,
    pub retried: Option<bool>,
    pub has_ended: Option<bool>,
    /// Only runs with a task that waits for a worker on this queue.
    pub queue: Option<String>,
    /// Only runs with a ticket at this throttle that waits or is granted.
    pub throttle: Option<String>,
    pub before: Option<RunKey>,
}

impl RunQuery {
    /// Whether a condition other than the status rules out every run that has ended.
    pub(super) fn needs_open(&self) -> bool {
        self.has_ended == Some(false) || self.queue.is_some() || self.throttle.is_some()
    }

    /// Whether a condition other than the status rules out every open run.
    pub(super) fn needs_ended(&self) -> bool {
        self.has_ended == Some(true) || self.ended != TimeRange::default()
    }
}

/// How many runs have each status, and each error code within a status.
#[derive(Clone, Debug, Default)]
pub struct RunTally {
    pub statuses: HashMap<Status, u64>,
    pub errors: HashMap<(Status, String), u64>,
    /// The runs with an error that `errors` had no room for.
    pub other_errors: u64,
}

/// Which waits with a prompt to list.
#[derive(Clone, Debug, Default)]
pub struct PromptQuery {
    pub namespace: String,
    pub event_type: Option<String>,
    pub handler: Option<String>,
    pub run: Option<RunKey>,
    pub after: (RunKey, Operation),
}

#[async_trait]
pub trait RunReader: Send + Sync + 'static {
    async fn run(&self, run: RunKey) -> Result<Option<RunRow>>;

    /// Returns the generation of a run that has not ended. It works even if the rest of the run's row is damaged.
    async fn open_generation(&self, run: RunKey) -> Result<Option<u64>>;

    async fn find_run(&self, namespace: &str, id: &str) -> Result<Option<RunRow>>;

    /// Lists the runs that match, newest first. A run whose row cannot be decoded is listed as blocked, with the cause.
    async fn runs(&self, query: RunQuery, limit: usize) -> Result<Vec<RunRow>>;

    /// Counts the runs that match. It reads them in many short statements, and sees no run twice.
    async fn count_runs(&self, query: RunQuery) -> Result<RunTally>;

    /// Adds up the runs that started or ended in the periods. It reads them as [`Self::count_runs`] does.
    async fn run_history(&self, namespace: &str, handler: Option<&str>, periods: Periods) -> Result<History>;

    /// Lists the version and key of a handler's open runs, in that order. It starts past `after`, and skips the version
    /// `except`.
    async fn open_runs(
        &self,
        namespace: &str,
        handler: &str,
        after: (u32, RunKey),
        except: u32,
        limit: usize,
    ) -> Result<Vec<(u32, RunKey)>>;

    /// Returns the greatest key in use, or 0.
    async fn last_run_key(&self) -> Result<RunKey>;

    /// Lists the runs of all namespaces whose key is past `after`, by key. Damaged rows are listed as in `runs`.
    async fn all_runs(&self, after: RunKey, limit: usize) -> Result<Vec<RunRow>>;

    /// Returns the latest run of the chain of retries that began with that id.
    async fn last_retry(&self, namespace: &str, first_id: &str) -> Result<Option<RunRow>>;

    /// Lists each handler and priority that has a run with a due time.
    async fn first_due(&self) -> Result<Vec<DueLevel>>;

    /// Lists the runs of one level, earliest first, each with the host that claimed it last.
    async fn due_runs(
        &self,
        level: &DueLevel,
        after: (Timestamp, RunKey),
        limit: usize,
    ) -> Result<Vec<(Timestamp, RunKey, HostNumber)>>;

    /// Lists the same runs as [`Self::due_runs`], without those that no host has ever claimed.
    async fn woken_runs(
        &self,
        level: &DueLevel,
        after: (Timestamp, RunKey),
        limit: usize,
    ) -> Result<Vec<(Timestamp, RunKey, HostNumber)>>;

    /// Returns the segments that have entries past `after`. The first is always included, and more follow until they
    /// hold `bytes` or number a few hundred.
    async fn segments(&self, run: RunKey, after: Seq, bytes: usize) -> Result<Vec<StoredSegment>>;

    /// Lists a run's waits by operation. With an `event_type`, it lists only the waits for that type or for the child
    /// of that id, and leaves their prompts out.
    async fn waits(&self, run: RunKey, event_type: Option<&str>, limit: usize) -> Result<Vec<Wait>>;

    /// Returns an open wait, without its prompt.
    async fn wait(&self, run: RunKey, operation: Operation) -> Result<Option<Wait>>;

    /// Lists waits that have a prompt, by run and operation. The first is always included, and more follow until their
    /// prompts hold `bytes`.
    async fn prompts(&self, query: PromptQuery, limit: usize, bytes: usize) -> Result<Vec<(RunKey, Wait)>>;

    async fn events(&self, run: RunKey, after: Seq, limit: usize) -> Result<Vec<EventRow>>;

    async fn unread_events(&self, run: RunKey, event_type: &str, after: Seq, limit: usize) -> Result<Vec<EventRow>>;

    async fn event_with_key(&self, run: RunKey, key: &str) -> Result<Option<EventRow>>;

    /// Lists the distinct types of the events past `after`.
    async fn event_types(&self, run: RunKey, after: Seq) -> Result<Vec<String>>;

    /// Lists the askers that wait for the outcome of that event, or else of any, each with its event.
    async fn askers(&self, run: RunKey, event: Option<Seq>, limit: usize) -> Result<Vec<(Seq, Asker)>>;

    /// Whether the asker still waits, and its run has no entry with the reply.
    async fn lacks_reply(&self, asker: Asker) -> Result<bool>;

    /// Lists the run's open asks whose reply is in an entry past `after`.
    async fn replies(&self, run: RunKey, after: Seq) -> Result<Vec<ReplyRow>>;

    /// Returns what the run has published, as of one moment.
    async fn state(&self, run: RunKey) -> Result<BTreeMap<String, Json>>;

    /// Returns the rows that have chunks past `after`. The first is always included, and more follow until they hold
    /// `bytes` or number a few hundred.
    async fn chunks(&self, run: RunKey, after: Place, bytes: usize) -> Result<ChunkPage>;

    async fn child(&self, run: RunKey, id: &str) -> Result<Option<ChildRow>>;

    /// Lists the children whose outcome is in an entry past `after`.
    async fn ended_children(&self, run: RunKey, after: Seq) -> Result<Vec<ChildRow>>;

    /// Lists the open chores whose id is past `after`, oldest first.
    async fn chores(&self, after: u64, limit: usize) -> Result<Vec<Chore>>;

    /// Returns the slots of a concurrency key that are held, in order, and the first run in the key's queue.
    async fn key_use(&self, namespace: &str, key: &str) -> Result<(Vec<u32>, Option<RunKey>)>;

    /// Finds a hook by the digest of its hook token.
    async fn hook(&self, digest: [u8; 32]) -> Result<Option<(RunKey, HookRow)>>;
}
