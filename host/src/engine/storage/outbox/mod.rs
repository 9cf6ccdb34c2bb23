//! The outbox holds what a run's owner has written that is not on disk yet. Waiting for it to empty is the gate.
//!
//! The committer takes all of an outbox as one write, and an outbox has at most one write in flight. So entries keep
//! their order, and a handler that outruns the disk just makes larger writes.

mod in_flight;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

pub use self::in_flight::InFlight;
use super::committer::Committer;
use crate::journal::chunks::{Batch, Item};
use crate::journal::entry::Stamped;
use crate::model::Seq;
use crate::model::limits::{KIB, MIB};
use crate::model::rows::{RunHeader, RunKey};
use crate::model::time::Timestamp;
use crate::model::writes::{Changes, Write};
use crate::store::{self, StoreError};

/// With this much waiting, a write starts although nobody has asked for one.
pub(super) const FLUSH_BYTES: usize = 128 * KIB;
/// With this much waiting, the handler waits for the disk.
pub(super) const FULL_BYTES: usize = MIB;
/// With this much waiting, even a run that has had no effect is stored. It leaves room for a few copies of a request.
const UNSAVED_BYTES: usize = 8 * MIB;

/// Why an outbox will never be written.
#[derive(Clone, Debug)]
pub enum Lost {
    /// The run has another owner, or another run has taken its id.
    Superseded,
    /// The store failed before the run was created.
    NotCreated(StoreError),
    /// The committer has given a write up. After a lasting error the run must be blocked. After a passing one, the write
    /// may or may not have taken place.
    Refused(StoreError),
}

/// The result of a conditional write.
#[derive(Debug, PartialEq)]
pub enum Checked {
    Committed,
    /// Another write came first. Only the conditional changes are dropped: earlier additions are still written.
    Conflict,
}

/// The condition of events that a sender has accepted and then left to the owner to write.
///
/// The handler reads such events at once. So if the condition fails, the owner loses the run.
pub struct Handoff {
    /// The revision at which the sender accepted the events.
    pub revision: u64,
    /// Tells the sender that the events are written, or may have been. It is dropped if they are surely not.
    pub answer: oneshot::Sender<Result<(), StoreError>>,
}

pub struct Outbox {
    run: RunKey,
    committer: Committer,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// Set until the run exists in the store.
    new_header: Option<RunHeader>,
    generation: u64,
    revision: u64,
    last_seq: Seq,
    waiting: Option<Changes>,
    /// Chunks that follow `waiting`. They join it with the next addition, or when they are released.
    held_chunks: Batch,
    /// How many chunks and marks have followed the last entries that were added unconditionally.
    chunk_count: u64,
    unsaved_until: Option<Timestamp>,
    /// Set if `waiting` starts with a sender's events.
    handoff: Option<Handoff>,
    /// It is written after `waiting`, in the same commit.
    conditional: Option<Conditional>,
    /// Whether the owner is waiting for the result of a conditional write.
    awaits_conditional: bool,
    /// These three count additions: all of them, those that someone wants on disk, and those that are on disk.
    added: u64,
    wanted: u64,
    synced: u64,
    /// Whether the outbox is in the committer's queue, or has a write in flight.
    is_with_committer: bool,
    lost: Option<Lost>,
    is_self_contained: bool,
    is_running: bool,
}

/// Changes that are dropped if they meet a conflict, so that the owner can decide again.
struct Conditional {
    revision: Option<u64>,
    changes: Changes,
    /// Writes to other runs, which commit together with `changes` or not at all.
    others: Vec<Write>,
    answer: oneshot::Sender<store::Result<Checked>>,
}

impl Outbox {
    pub(super) fn for_new_run(committer: Committer, run: RunKey, header: RunHeader) -> Arc<Self> {
        Self::new(committer, run, State { new_header: Some(header), is_self_contained: true, ..State::default() })
    }

    pub(super) fn for_unsaved_run(committer: Committer, run: RunKey, header: RunHeader, until: Timestamp) -> Arc<Self> {
        let outbox = Self::for_new_run(committer, run, header);
        outbox.state.lock().unsaved_until = Some(until);
        outbox
    }

    pub(super) fn for_stored_run(committer: Committer, run: RunKey, generation: u64) -> Arc<Self> {
        Self::new(committer, run, State { generation, ..State::default() })
    }

    fn new(committer: Committer, run: RunKey, state: State) -> Arc<Self> {
        Arc::new(Self { run, committer, state: Mutex::new(state), changed: Notify::new() })
    }

    pub fn add(&self, changes: Changes) {
        self.state.lock().next_addition().append(changes);
    }

    /// Adds entries, which reach the disk together or not at all.
    pub fn add_entries<'a>(&self, entries: impl IntoIterator<Item = &'a Stamped>) {
        let mut state = self.state.lock();
        for entry in entries {
            state.next_addition().push(entry);
            state.chunk_count = 0;
            if entry.entry.must_be_stored() {
                state.save();
            }
        }
    }

    /// Holds chunks and marks back, so that several share a write. Returns whether enough are held for one.
    pub fn hold_chunks(&self, items: Vec<Item>) -> bool {
        let batch = &mut self.state.lock().held_chunks;
        items.into_iter().for_each(|item| batch.push(item));
        batch.bytes() > FLUSH_BYTES
    }

    /// Adds the chunks that are held.
    pub fn release_chunks(&self) {
        self.state.lock().release_chunks();
    }

    /// If the run serves a webhook's request and has had no effect, returns until when it may wait in memory. Nothing of such a
    /// run is written until its owner waits for a write, or adds an entry that must be stored.
    pub fn unsaved_until(&self) -> Option<Timestamp> {
        self.state.lock().unsaved_until
    }

    /// If the run is unsaved, drops all that it has added, and returns true. It then stays unsaved for good, even if a
    /// request that one of its bodies has left behind reaches the gate.
    pub fn discard_if_unsaved(&self) -> bool {
        let mut state = self.state.lock();
        if state.unsaved_until.is_none() {
            return false;
        }
        state.lose(Lost::Superseded);
        drop(state);
        self.changed.notify_waiters();
        true
    }

    /// Adds a sender's events to the outbox of a parked owner.
    pub fn add_handoff(&self, handoff: Handoff, changes: Changes) {
        let mut state = self.state.lock();
        // A conflict drops the whole write, and the handler has been told which entry numbers the events will have.
        assert_eq!(state.synced, state.added, "events are handed only to an owner whose outbox is empty");
        state.next_addition().append(changes);
        state.handoff = Some(handoff);
    }

    /// Starts to write everything that has been added so far, unless the run is unsaved.
    pub fn flush(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if state.unsaved_until.is_none() {
            self.want_all(&mut state);
        }
    }

    /// Returns once everything that has been added so far is on disk.
    pub async fn sync(self: &Arc<Self>) -> Result<(), Lost> {
        let wanted = self.want_all(&mut self.state.lock());
        self.wait_until(|state| state.synced >= wanted).await
    }

    /// Returns once the run exists in the store. It starts no write, so a short run can still end within its first
    /// commit.
    pub async fn created(&self) -> Result<(), Lost> {
        self.wait_until(|state| state.new_header.is_none()).await
    }

    /// Starts a write if much is waiting, and waits for that write if the handler is far ahead of the disk.
    pub async fn backpressure(self: &Arc<Self>) -> Result<(), Lost> {
        let (bytes, most) = {
            let state = self.state.lock();
            state.check_not_lost()?;
            let most = if state.unsaved_until.is_some() { UNSAVED_BYTES } else { FULL_BYTES };
            (state.waiting.as_ref().map_or(0, Changes::bytes), most)
        };
        if bytes > most {
            self.sync().await?;
        } else if bytes > FLUSH_BYTES {
            self.flush();
        }
        Ok(())
    }

    /// Commits `changes` after everything else in the outbox, if the run is still at `revision`.
    pub async fn commit_if(self: &Arc<Self>, revision: u64, changes: Changes) -> Result<Checked, Lost> {
        self.commit_conditional(Some(revision), changes, Vec::new()).await?.map_err(Lost::Refused)
    }

    /// Commits `changes` after everything else in the outbox, in one group with writes to other runs.
    ///
    /// The inner error is a lasting one, which may be another run's fault. As after a conflict, the outbox goes on.
    pub async fn commit_with(
        self: &Arc<Self>,
        changes: Changes,
        others: Vec<Write>,
    ) -> Result<store::Result<Checked>, Lost> {
        // The run is created first. Otherwise a conflict could mean either that its id is taken or that another run
        // changed.
        if self.is_new() {
            self.sync().await?;
        }
        self.commit_conditional(None, changes, others).await
    }

    /// The end of the journal, as of the owner's last commit.
    pub fn last_seq(&self) -> Seq {
        self.state.lock().last_seq
    }

    /// The owner's generation, as of its last commit.
    pub fn generation(&self) -> u64 {
        self.state.lock().generation
    }

    /// The run's revision after the owner's last commit that expected one. A run is created at revision 0.
    pub fn revision(&self) -> u64 {
        self.state.lock().revision
    }

    /// Whether the run's first and last entry say everything that a caller can ask about the run.
    ///
    /// That is so if this owner created the run, and has changed no fact, label, usage or version, and no other run.
    pub fn is_self_contained(&self) -> bool {
        self.state.lock().is_self_contained
    }

    /// Whether the owner's last commit left the run `running`.
    pub fn is_running(&self) -> bool {
        self.state.lock().is_running
    }

    /// Whether the run is not in the store yet.
    pub fn is_new(&self) -> bool {
        self.state.lock().new_header.is_some()
    }

    async fn commit_conditional(
        self: &Arc<Self>,
        revision: Option<u64>,
        changes: Changes,
        others: Vec<Write>,
    ) -> Result<store::Result<Checked>, Lost> {
        let (answer, answered) = oneshot::channel();
        {
            let mut state = self.state.lock();
            state.check_not_lost()?;
            assert!(
                !state.awaits_conditional && state.conditional.is_none(),
                "an owner makes one conditional write at a time"
            );
            state.release_chunks();
            state.conditional = Some(Conditional { revision, changes, others, answer });
            state.awaits_conditional = true;
            state.added += 1;
            self.want_all(&mut state);
        }
        let _awaiting = AwaitingConditional(self);
        answered.await.map_err(|_| Lost::Superseded)
    }

    async fn wait_until(&self, is_done: impl Fn(&State) -> bool) -> Result<(), Lost> {
        loop {
            let changed = self.changed.notified();
            {
                let state = self.state.lock();
                if is_done(&state) {
                    return Ok(());
                }
                state.check_not_lost()?;
            }
            changed.await;
        }
    }

    /// Returns the count that `synced` will reach.
    fn want_all(self: &Arc<Self>, state: &mut State) -> u64 {
        state.save();
        state.wanted = state.added;
        self.enqueue_if_wanted(state);
        state.wanted
    }

    fn enqueue_if_wanted(self: &Arc<Self>, state: &mut State) {
        if state.synced < state.wanted && !state.is_with_committer && state.lost.is_none() {
            state.is_with_committer = true;
            self.committer.enqueue(self.clone());
        }
    }
}

/// Clears [`State::awaits_conditional`], also when the owner drops its instance in the middle of the wait.
struct AwaitingConditional<'a>(&'a Outbox);

impl Drop for AwaitingConditional<'_> {
    fn drop(&mut self) {
        self.0.state.lock().awaits_conditional = false;
    }
}

impl State {
    /// Counts an addition, and returns the changes to add it to.
    fn next_addition(&mut self) -> &mut Changes {
        // The addition would be written ahead of the conditional write, although it was decided after that write.
        assert!(!self.awaits_conditional, "an owner adds nothing while it waits for a conditional write");
        self.release_chunks();
        self.added += 1;
        self.waiting.get_or_insert_default()
    }

    fn release_chunks(&mut self) {
        if !self.held_chunks.is_empty() {
            let batch = std::mem::take(&mut self.held_chunks);
            let waiting = self.waiting.get_or_insert_default();
            let rows = batch.into_rows(waiting.entries(), &mut self.chunk_count);
            waiting.chunks.extend(rows);
            self.added += 1;
        }
    }

    fn save(&mut self) {
        self.unsaved_until.take_if(|_| self.lost.is_none());
    }

    fn check_not_lost(&self) -> Result<(), Lost> {
        self.lost.clone().map_or(Ok(()), Err)
    }

    fn lose(&mut self, lost: Lost) {
        self.lost = Some(lost);
        self.waiting = None;
        self.conditional = None;
        self.handoff = None;
    }
}
