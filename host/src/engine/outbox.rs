//! What a run's owner has written that is not on disk yet. Waiting for it to empty is the gate.
//!
//! The committer takes all of it as one write, and has at most one such write under way. So the
//! order holds, and a handler that outruns the disk just makes larger writes.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::committer::Committer;
use crate::journal::entry::Stamped;
use crate::model::Seq;
use crate::model::limits::{KIB, MIB};
use crate::model::rows::{Due, RunHeader, RunKey};
use crate::model::writes::{Changes, Expect, RunWrite, Write};
use crate::store::{Group, StoreError};

/// With this much waiting, a write starts without being asked for.
const EAGER_BYTES: usize = 128 * KIB;
/// With this much waiting, the handler waits too.
const FULL_BYTES: usize = MIB;

/// Why an outbox will never be written.
#[derive(Clone, Debug)]
pub enum Lost {
    /// The run has another owner, or its id was taken.
    Superseded,
    /// The store failed before the run was created.
    NotCreated(StoreError),
}

pub struct Outbox {
    run: RunKey,
    committer: Committer,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// Set until the run exists.
    header: Option<RunHeader>,
    generation: u64,
    last_seq: Seq,
    waiting: Option<Changes>,
    /// `waiting` rests on this.
    premise: Option<Premise>,
    /// Follows `waiting`. Its writer adds nothing until it has its answer.
    check: Option<Check>,
    /// Counts of additions: all of them, those that someone wants on disk, and those that are.
    added: u64,
    wanted: u64,
    synced: u64,
    with_committer: bool,
    lost: Option<Lost>,
    is_plain: bool,
    /// Whether its last commit left the run `running`.
    is_owned: bool,
}

struct Check {
    revision: Option<u64>,
    changes: Changes,
    others: Vec<Write>,
    answer: oneshot::Sender<Option<u64>>,
}

/// Events that a sender decided to accept at `revision`, and left to the owner to write. The handler
/// reads them at once, so if they conflict the owner has lost.
pub struct Premise {
    pub revision: u64,
    /// Dropped unless they are written, or may have been.
    pub answer: oneshot::Sender<Result<(), StoreError>>,
}

/// A write that is under way.
pub struct Flight {
    pub outbox: Arc<Outbox>,
    added: u64,
    claims: bool,
    due: Option<Due>,
    next_revision: u64,
    has_premise: bool,
    sender: Option<oneshot::Sender<Result<(), StoreError>>>,
    /// Who waits for the check, and what must still be written if it fails.
    check: Option<(oneshot::Sender<Option<u64>>, Option<Changes>)>,
}

impl Outbox {
    pub fn for_new_run(committer: Committer, run: RunKey, header: RunHeader) -> Arc<Self> {
        Self::new(committer, run, State { header: Some(header), is_plain: true, ..State::default() })
    }

    pub fn for_stored_run(committer: Committer, run: RunKey, generation: u64) -> Arc<Self> {
        Self::new(committer, run, State { generation, ..State::default() })
    }

    fn new(committer: Committer, run: RunKey, state: State) -> Arc<Self> {
        Arc::new(Self { run, committer, state: Mutex::new(state), changed: Notify::new() })
    }

    pub fn add(&self, changes: Changes) {
        let mut state = self.state.lock();
        state.waiting.get_or_insert_default().append(changes);
        state.added += 1;
    }

    /// For a parked owner, whose outbox is empty.
    pub fn add_on(&self, premise: Premise, changes: Changes) {
        let mut state = self.state.lock();
        state.waiting.get_or_insert_default().append(changes);
        (state.premise, state.added) = (Some(premise), state.added + 1);
    }

    /// The entries reach the disk together or not at all.
    pub fn add_entries<'a>(&self, entries: impl IntoIterator<Item = &'a Stamped>) {
        let mut state = self.state.lock();
        for entry in entries {
            state.waiting.get_or_insert_default().push(entry);
            state.added += 1;
        }
    }

    /// Starts to write what there is, and gives the count that [`State::synced`] will reach.
    pub fn flush(self: &Arc<Self>) -> u64 {
        let mut state = self.state.lock();
        state.wanted = state.added;
        self.hand_over(&mut state);
        state.wanted
    }

    /// Returns once everything added so far is on disk.
    pub async fn sync(self: &Arc<Self>) -> Result<(), Lost> {
        let wanted = self.flush();
        self.until(|state| state.synced >= wanted).await
    }

    /// Returns once the run exists, without hurrying that.
    pub async fn created(&self) -> Result<(), Lost> {
        self.until(|state| state.header.is_none()).await
    }

    /// The end of the journal, as of the owner's last commit.
    pub fn last_seq(&self) -> Seq {
        self.state.lock().last_seq
    }

    /// The owner's generation, as of its last commit.
    pub fn generation(&self) -> u64 {
        self.state.lock().generation
    }

    /// Whether this owner created the run, and has written no fact, usage or version, nor to another run. Its first and last entry then say all.
    pub fn is_plain(&self) -> bool {
        self.state.lock().is_plain
    }

    pub fn is_owned(&self) -> bool {
        self.state.lock().is_owned
    }

    /// Whether the run is not in the store yet.
    pub fn is_new(&self) -> bool {
        self.state.lock().header.is_some()
    }

    /// Slows a handler that is far ahead of the disk.
    pub async fn room(self: &Arc<Self>) -> Result<(), Lost> {
        let bytes = {
            let state = self.state.lock();
            state.lost.clone().map_or(Ok(state.waiting.as_ref().map_or(0, Changes::bytes)), Err)?
        };
        if bytes > FULL_BYTES {
            self.sync().await?;
        } else if bytes > EAGER_BYTES {
            self.flush();
        }
        Ok(())
    }

    /// Commits `changes` after all the rest, if the run is still at `revision`. Gives its new one.
    pub async fn commit_if(self: &Arc<Self>, revision: u64, changes: Changes) -> Result<Option<u64>, Lost> {
        self.check(Some(revision), changes, Vec::new()).await
    }

    /// Commits `changes` after all the rest, in one group with writes to other runs. Gives false on a conflict.
    pub async fn commit_with(self: &Arc<Self>, changes: Changes, others: Vec<Write>) -> Result<bool, Lost> {
        // Or another's conflict could not be told from this run's id being taken.
        if self.is_new() {
            self.sync().await?;
        }
        Ok(self.check(None, changes, others).await?.is_some())
    }

    async fn check(
        self: &Arc<Self>,
        revision: Option<u64>,
        changes: Changes,
        others: Vec<Write>,
    ) -> Result<Option<u64>, Lost> {
        let (answer, answered) = oneshot::channel();
        {
            let mut state = self.state.lock();
            state.lost.clone().map_or(Ok(()), Err)?;
            state.check = Some(Check { revision, changes, others, answer });
            state.added += 1;
        }
        self.flush();
        answered.await.map_err(|_| Lost::Superseded)
    }

    async fn until(&self, is_done: impl Fn(&State) -> bool) -> Result<(), Lost> {
        loop {
            let changed = self.changed.notified();
            {
                let state = self.state.lock();
                if is_done(&state) {
                    return Ok(());
                }
                state.lost.clone().map_or(Ok(()), Err)?;
            }
            changed.await;
        }
    }

    fn hand_over(self: &Arc<Self>, state: &mut State) {
        if state.synced < state.wanted && !state.with_committer && state.lost.is_none() {
            state.with_committer = true;
            self.committer.collect_from(self.clone());
        }
    }

    /// For the committer.
    pub fn take(self: Arc<Self>) -> (Flight, Group) {
        let mut state = self.state.lock();
        let (waiting, mut revision, mut group) = (state.waiting.take(), None, Vec::new());
        let (changes, check) = match state.check.take() {
            Some(check) => {
                // Nobody else can write to a run that does not exist yet.
                let unchecked = if state.header.is_none() { waiting.clone() } else { None };
                let mut changes = waiting.unwrap_or_default();
                changes.append(check.changes);
                (revision, group) = (check.revision, check.others);
                (changes, Some((check.answer, unchecked)))
            }
            None => (waiting.unwrap_or_default(), None),
        };
        // Whatever the check rests on was decided after the premise, with no outside write between.
        let premise = state.premise.take();
        let revision = premise.as_ref().map(|premise| premise.revision).or(revision);
        let expect =
            state.header.clone().map_or(Expect::Present { generation: state.generation, revision }, Expect::Absent);
        let next_revision = revision.filter(|_| state.header.is_none()).map_or(0, |revision| revision + 1);
        let added = state.added;
        state.is_plain &=
            changes.facts.is_empty() && changes.usage.is_empty() && changes.version.is_none() && group.is_empty();
        drop(state);
        let write = RunWrite { run: self.run, expect, write_id: Some(rand::random()), changes };
        let flight = Flight {
            added,
            claims: write.changes.claim,
            due: write.changes.state.map(|(_, due)| due),
            next_revision,
            has_premise: premise.is_some(),
            sender: premise.map(|premise| premise.answer),
            check,
            outbox: self,
        };
        group.insert(0, Write::Run(write));
        (flight, group)
    }
}

impl Flight {
    pub fn committed(self, last_seq: Seq) {
        self.land(|state, flight| {
            state.last_seq = last_seq;
            state.header = None;
            state.generation += u64::from(flight.claims);
            state.synced = flight.added;
            state.is_owned = flight.due.map_or(state.is_owned, |due| due == Due::Owned);
            flight.sender.take().map(|sender| sender.send(Ok(())));
            flight.check.take().map(|(answer, _)| answer.send(Some(flight.next_revision)));
        });
    }

    pub fn conflicted(self) {
        self.land(|state, flight| match flight.check.take() {
            // The rest is written alone. If it was the generation that failed, that shows then.
            Some((answer, unchecked)) if state.header.is_none() && !flight.has_premise => {
                let later = std::mem::replace(&mut state.waiting, unchecked);
                later.into_iter().for_each(|later| state.waiting.get_or_insert_default().append(later));
                let _ = answer.send(None);
            }
            _ => state.lose(Lost::Superseded),
        });
    }

    /// The write is tried again, but a sender is not kept waiting for that.
    pub fn failed(&mut self, error: &StoreError) {
        self.sender.take().map(|sender| sender.send(Err(error.clone())));
    }

    pub fn not_created(self, error: StoreError) {
        self.land(|state, _| state.lose(Lost::NotCreated(error)));
    }

    fn land(mut self, update: impl FnOnce(&mut State, &mut Self)) {
        let outbox = self.outbox.clone();
        let mut state = outbox.state.lock();
        update(&mut state, &mut self);
        state.with_committer = false;
        outbox.hand_over(&mut state);
        drop(state);
        outbox.changed.notify_waiters();
    }
}

impl State {
    fn lose(&mut self, lost: Lost) {
        (self.lost, self.waiting, self.check, self.premise) = (Some(lost), None, None, None);
    }
}
