//! Wakes the tasks of this host that wait for something to be committed: streams, callers, workers, relays and chores.
//!
//! A part that writes sends a signal here, and so needs to know nothing of the parts that wait.

mod latest;
mod subscriptions;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::{Notify, watch};

use self::latest::{Latest, Receiver};
use self::subscriptions::Answers;
pub use self::subscriptions::{AnswerWatch, Subscription};
use crate::engine::cluster::{Cluster, Notice};
use crate::engine::per_run::PerRun;
use crate::journal::entry::Stored;
use crate::model::Seq;
use crate::model::rows::RunKey;
use crate::model::task::{LeaseChange, QueueGroup, TaskChange};
use crate::model::throttle::TicketMove;
use crate::model::writes::{Changes, Expect, RunWrite, Write};

/// Something that a background task waits for, and that is about no run in particular.
#[derive(Clone, Copy)]
pub enum Signal {
    /// Some run has changed.
    Changes,
    /// A commit may have left a chore.
    Chores,
    /// Some run has published a message.
    Messages,
    /// A commit may have left news for a throttle.
    Throttles,
}

pub struct Signals {
    cluster: Arc<Cluster>,
    changes: watch::Sender<()>,
    chores: watch::Sender<()>,
    messages: watch::Sender<()>,
    throttles: watch::Sender<()>,
    queues: [QueueSignal; QueueGroup::COUNT],
    subscribers: PerRun<Latest<Seq>>,
    answers: PerRun<Answers>,
    settled: PerRun<Latest<Option<Stored>>>,
}

/// Wakes claims in the order in which they began to wait. A `watch` channel would wake them in a random order, which
/// no seed of the simulation could repeat.
#[derive(Default)]
pub struct QueueSignal {
    count: AtomicU64,
    raised: Notify,
}

impl QueueSignal {
    /// How often it has been raised.
    pub fn count(&self) -> u64 {
        self.count.load(SeqCst)
    }

    pub async fn rises_past(&self, count: u64) {
        let raised = self.raised.notified();
        if self.count() == count {
            raised.await;
        }
    }
}

/// One caller's wait for a run to end or be blocked.
pub struct SettledWatch {
    receiver: Receiver<Option<Stored>>,
}

impl SettledWatch {
    /// Returns what was passed to [`Signals::settled`].
    pub async fn wait(&mut self) -> Option<Stored> {
        self.receiver.changed().await
    }
}

impl Signals {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self {
            cluster,
            changes: watch::Sender::default(),
            chores: watch::Sender::default(),
            messages: watch::Sender::default(),
            throttles: watch::Sender::default(),
            queues: std::array::from_fn(|_| QueueSignal::default()),
            subscribers: PerRun::default(),
            answers: PerRun::default(),
            settled: PerRun::default(),
        }
    }

    /// Tells this host and the other hosts that these writes are on disk. Each comes with the end of its run's journal.
    pub fn committed(&self, writes: &[(&Write, Seq)]) {
        let mut has_changes = false;
        let mut has_chores = false;
        let mut has_messages = false;
        let mut has_news = false;
        let mut queues = BTreeSet::new();
        for &(write, end) in writes {
            match write {
                Write::Run(write) => {
                    write.changes.answers.iter().for_each(|&(event, _)| self.answered(write.run, event));
                    has_chores |= may_leave_a_chore(write);
                    has_news |= !write.changes.tickets.is_empty();
                    has_messages |= write.changes.publishes;
                    queues.extend(write.changes.tasks.iter().filter_map(queue_filled_by));
                }
                Write::Lease { change, .. } => {
                    let is_return = matches!(change, LeaseChange::Return { .. });
                    has_news |= is_return;
                    queues.extend(is_return.then_some(None));
                    continue;
                }
                &Write::Ticket { change, .. } => {
                    has_news |= change == TicketMove::Start;
                    if let TicketMove::Grant { taker, .. } = change {
                        queues.extend(taker.queue_group().map(Some));
                    }
                    self.cluster.send_about(write, end);
                    continue;
                }
                Write::Delete { .. } | Write::Hide { .. } => {}
                Write::Line(_)
                | Write::Retried { .. }
                | Write::Purge { .. }
                | Write::Trim { .. }
                | Write::MoveCursor { .. }
                | Write::ForgetAsker { .. }
                | Write::FinishChore { .. } => {
                    continue;
                }
            }
            has_changes |= write.as_run().is_none_or(|write| !write.changes.is_only_chunks());
            self.journal_grew(write.run(), end);
            self.cluster.send_about(write, end);
        }
        for queue in queues {
            self.cluster.send(&Notice::Tasks(queue));
            self.raise_for_queue(queue);
        }
        for (has_happened, signal, notice) in [
            (has_changes, Signal::Changes, Notice::Changes),
            (has_chores, Signal::Chores, Notice::Chores),
            (has_messages, Signal::Messages, Notice::Messages),
            (has_news, Signal::Throttles, Notice::Throttles),
        ] {
            if has_happened {
                self.cluster.send(&notice);
                self.raise(signal);
            }
        }
    }

    pub fn raise(&self, signal: Signal) {
        self.sender(signal).send_modify(|()| {});
    }

    pub fn listen(&self, signal: Signal) -> watch::Receiver<()> {
        self.sender(signal).subscribe()
    }

    /// Wakes the claims at the queues of that group, or at all queues.
    pub fn raise_for_queue(&self, group: Option<QueueGroup>) {
        for signal in group.map_or(&self.queues[..], |group| std::slice::from_ref(&self.queues[usize::from(group.0)])) {
            signal.count.fetch_add(1, SeqCst);
            signal.raised.notify_waiters();
        }
    }

    pub fn of_queue(&self, queue: &str) -> &QueueSignal {
        &self.queues[usize::from(QueueGroup::of(queue).0)]
    }

    fn sender(&self, signal: Signal) -> &watch::Sender<()> {
        match signal {
            Signal::Changes => &self.changes,
            Signal::Chores => &self.chores,
            Signal::Messages => &self.messages,
            Signal::Throttles => &self.throttles,
        }
    }

    /// Subscribes to a run's new entries and chunks.
    pub fn subscribe(&self, run: RunKey) -> Subscription {
        Subscription::new(self.subscribers.hold(run))
    }

    pub fn journal_grew(&self, run: RunKey, end: Seq) {
        if let Some(subscribers) = self.subscribers.peek(run) {
            subscribers.update(|announced| *announced = end.max(*announced));
        }
    }

    pub fn watch_answers(&self, run: RunKey) -> AnswerWatch {
        AnswerWatch::new(self.answers.hold(run))
    }

    pub fn answered(&self, run: RunKey, event: Seq) {
        if let Some(answers) = self.answers.peek(run) {
            let _ = answers.0.send(event);
        }
    }

    pub fn watch_until_settled(&self, run: RunKey) -> SettledWatch {
        SettledWatch { receiver: Receiver::new(self.settled.hold(run)) }
    }

    /// Wakes the callers that wait for a run, which has ended or is blocked. Pass the `last_entry` only if it and the
    /// first entry describe the whole run. Without it, the callers read the run from the store.
    pub fn settled(&self, run: RunKey, last_entry: Option<Stored>) {
        if let Some(sender) = self.settled.peek(run) {
            sender.update(|latest| *latest = last_entry);
        }
    }
}

/// Returns the queue that gains tasks, if one does. Its name is `None` if the change does not say it.
fn queue_filled_by(change: &TaskChange) -> Option<Option<QueueGroup>> {
    match change {
        TaskChange::Queue(task) => (!task.is_throttled).then(|| Some(QueueGroup::of(&task.queue))),
        TaskChange::Release => Some(None),
        TaskChange::Answer { .. }
        | TaskChange::CopyAnswer(_)
        | TaskChange::Close(_)
        | TaskChange::CloseAll
        | TaskChange::Hold => None,
    }
}

fn may_leave_a_chore(write: &RunWrite) -> bool {
    match &write.expect {
        Expect::Absent(header) => header.concurrency.is_some() || header.retry.is_some(),
        Expect::Present { .. } | Expect::Hidden { .. } => {
            let Changes { follow_up, children, answers, askers, .. } = &write.changes;
            *follow_up || !children.is_empty() || !answers.is_empty() || !askers.is_empty()
        }
    }
}
