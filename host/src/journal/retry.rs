//! Plans a retry: which of a failed run's entries are withdrawn, so that the handler waits for those operations again.
//!
//! A journal does not say which failure ended its run, nor which operations the handler began because of one. So this
//! module only proposes sets of entries, and a dry replay shows whether the rest of the journal stands without them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::entry::{AskAnswered, Entry, EntryWithdrawn, EventReceived, OperationKind, Settled, Stored};
use super::machine::describe_start;
use crate::model::failure::Failure;
use crate::model::rows::{RunKey, RunRow, Status};
use crate::model::{Operation, Seq};

/// A refusal names this many of the operations that followed the failure.
const NAMED: usize = 5;

/// What one pass over a failed run's journal finds.
pub struct Survey {
    error: Option<Failure>,
    replay_from: Seq,
    last_begun: Operation,
    /// The last entry that started a new operation.
    last_start: Seq,
    failures: Vec<Failed>,
    /// The last entry that gave the handler a result.
    last_result: Seq,
    is_cancelled: bool,
    /// The children by the ids that the handler knows.
    pub children: BTreeMap<String, Child>,
    /// The entry of each worker's result that the handler has not received.
    pub unread_results: BTreeMap<Operation, Seq>,
    /// The entry that abandoned each operation.
    pub abandonments: BTreeMap<Operation, Seq>,
}

#[derive(Clone)]
struct Failed {
    seq: Seq,
    /// `None` for a cancel, which fails every pending operation.
    operation: Option<Operation>,
    subject: String,
    /// The entry that started the last new operation before this failure.
    follows: Seq,
    /// Whether the run's own failure has this one's code, and also its message.
    likeness: (bool, bool),
}

#[derive(Clone, Debug)]
pub struct Child {
    pub key: RunKey,
    pub detached: bool,
    /// Whether the handler started it since it last continued as new.
    pub is_recent: bool,
    /// Whether the handler has cancelled it.
    pub is_unwanted: bool,
    /// The entry with its outcome, and how it ended.
    pub ended: Option<(Seq, Status)>,
    /// Whether that outcome came after a cancel of this run, which also cancels its children.
    pub ended_in_a_cancel: bool,
    /// The entries that gave its outcome to the handler.
    pub returned: Vec<Seq>,
}

impl Survey {
    pub fn new(run: &RunRow) -> Self {
        Self {
            error: run.error.clone(),
            replay_from: run.replay_from,
            last_begun: 0,
            last_start: 0,
            failures: Vec::new(),
            last_result: 0,
            is_cancelled: false,
            children: BTreeMap::new(),
            unread_results: BTreeMap::new(),
            abandonments: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, Stored { seq, stamped }: &Stored) {
        let (seq, entry) = (*seq, &stamped.entry);
        self.follow_children(seq, entry);
        if seq < self.replay_from {
            return;
        }
        self.follow_results(seq, entry);
        if let Entry::OperationReopened(reopened) = entry {
            self.failures.retain(|failed| failed.operation != Some(reopened.operation));
        } else if let Entry::RunForked(_) = entry {
            // Whoever forked the run chose to keep these, and a fork has none of their keys.
            self.failures.clear();
        } else if let Entry::RunRetried(_) = entry {
            self.failures.retain(|failed| failed.operation.is_some());
        } else if let Entry::AskAnswered(AskAnswered { dropped: false, .. }) = entry {
            // The handler has dealt with this failure by telling an asker, who may have acted on that.
            self.failures.pop_if(|failed| failed.seq == self.last_result && failed.operation.is_some());
        } else if let Entry::ChildReturned(Settled { run: Some(run), .. }) = entry
            && !self.children.contains_key(run)
        {
            // A fork has copied this outcome, so another await would only get it again.
        } else if is_a_result(entry)
            && let EntryWithdrawn { operation, name, error: Some(error), .. } = withdrawn(entry)
        {
            let own = self.error.as_ref().filter(|own| own.code == error.code);
            let likeness = (own.is_some(), own.is_some_and(|own| own.message == error.message));
            let subject = name.map_or("it was cancelled".into(), |name| format!("{name:?} failed"));
            self.failures.push(Failed { seq, operation, subject, follows: self.last_start, likeness });
        }
        if let Some((operation, ..)) = describe_start(entry).filter(|&(operation, ..)| operation > self.last_begun) {
            (self.last_begun, self.last_start) = (operation, seq);
        }
    }

    fn follow_children(&mut self, seq: Seq, entry: &Entry) {
        let is_recent = seq >= self.replay_from;
        let open = |key, detached| Child {
            key,
            detached,
            is_recent,
            is_unwanted: false,
            ended: None,
            ended_in_a_cancel: false,
            returned: Vec::new(),
        };
        if let Entry::ChildStarted(child) = entry {
            self.children.insert(child.run.clone(), open(child.key, child.detached));
        } else if let Entry::RunForked(_) = entry {
            // They belong to the fork's source.
            self.children.clear();
            self.is_cancelled = false;
        } else if let Entry::RunRetried(retried) = entry {
            for child in &retried.children {
                self.children.entry(child.run.clone()).or_insert(open(child.key, child.detached)).key = child.key;
            }
        } else if let Entry::CancelSent(cancel) = entry {
            self.children.entry(cancel.run.clone()).and_modify(|child| child.is_unwanted = true);
        } else if let Entry::ChildEnded(ended) = entry {
            let is_cancelled = self.is_cancelled;
            self.children.entry(ended.run.clone()).and_modify(|child| {
                (child.ended, child.ended_in_a_cancel) = (Some((seq, ended.status)), is_cancelled);
            });
        } else if let Entry::RunCancelling(_) = entry {
            self.is_cancelled = true;
        } else if let Entry::ChildReturned(Settled { run: Some(run), .. }) = entry {
            self.children.entry(run.clone()).and_modify(|child| child.returned.push(seq));
        }
    }

    fn follow_results(&mut self, seq: Seq, entry: &Entry) {
        if is_a_result(entry) || end_of_a_wait(entry).is_some() || matches!(entry, Entry::StepCompleted(_)) {
            self.last_result = seq;
        }
        if let Entry::CallAnswered(answer) = entry
            && answer.error.is_none()
        {
            self.unread_results.insert(answer.operation, seq);
        } else if let Entry::StepCompleted(step) = entry {
            self.unread_results.remove(&step.operation);
        } else if let Entry::OperationAbandoned(abandoned) = entry {
            self.abandonments.insert(abandoned.operation, seq);
        }
    }

    /// The failure that most likely ended the run: the last of those that are most like the run's own.
    fn culprit(&self) -> Option<&Failed> {
        self.failures.iter().max_by_key(|failed| (failed.operation.is_none(), failed.likeness))
    }

    /// Says what ended the run, as the end of a sentence such as "after ...".
    pub fn cause(&self) -> &str {
        self.culprit().map_or("its failure", |failed| &failed.subject)
    }

    /// Returns the sets of failures to withdraw, the best first. The first has all of them. The second leaves the earlier ones
    /// that the handler may have dealt with, because it began something between them and the culprit.
    pub fn proposals(&self) -> Vec<BTreeSet<Seq>> {
        let after = |seq: Seq| self.failures.iter().map(|failed| failed.seq).filter(|&own| own > seq).collect();
        let mut proposals = vec![after(0), after(self.culprit().map_or(0, |failed| failed.follows))];
        proposals.dedup();
        proposals
    }
}

fn is_a_result(entry: &Entry) -> bool {
    matches!(
        entry,
        Entry::StepFailed(_)
            | Entry::ChildReturned(_)
            | Entry::AskReturned(_)
            | Entry::OperationRefused(_)
            | Entry::RunCancelling(_)
    )
}

fn end_of_a_wait(entry: &Entry) -> Option<&Settled> {
    let (Entry::WaitElapsed(settled)
    | Entry::TakeEmpty(settled)
    | Entry::SleepElapsed(settled)
    | Entry::EventConsumed(settled)
    | Entry::ChildReturned(settled)) = entry
    else {
        return None;
    };
    Some(settled)
}

/// Returns what stands for the entry once it is withdrawn.
pub fn withdrawn(entry: &Entry) -> EntryWithdrawn {
    let (operation, name, error) = if let Entry::StepFailed(step) = entry {
        (Some(step.operation), Some(&*step.name), Some(&step.error))
    } else if let Entry::OperationRefused(refused) = entry {
        (Some(refused.operation), Some(&*refused.name), Some(&refused.error))
    } else if let Entry::ChildReturned(result) = entry {
        (Some(result.operation), Some(&*result.name), result.error.as_ref())
    } else if let Entry::AskReturned(result) = entry {
        (Some(result.operation), Some(&*result.name), result.error.as_ref())
    } else if let Entry::RunCancelling(cancelling) = entry {
        (None, None, Some(&cancelling.error))
    } else if let Entry::ChildEnded(child) = entry {
        (None, Some(&*child.run), child.error.as_ref())
    } else if let Entry::OperationAbandoned(abandoned) = entry {
        (Some(abandoned.operation), Some(&*abandoned.name), None)
    } else {
        (None, None, None)
    };
    EntryWithdrawn { of: entry.kind().as_str().into(), operation, name: name.map(Into::into), error: error.cloned() }
}

/// The operations that the handler began only because of the withdrawn failures, from one on.
pub struct Aftermath {
    first: Operation,
    /// Those that may have had an effect, with words for each of the first few.
    acts: BTreeMap<Operation, Option<String>>,
    /// The entries of the others, which only wait, and the events that name them.
    pub waits: BTreeSet<Seq>,
    /// The operation that read each unanswered ask, by the ask's event.
    asks: BTreeMap<String, Operation>,
}

impl Aftermath {
    pub fn new(first: Operation) -> Self {
        Self { first, acts: BTreeMap::new(), waits: BTreeSet::new(), asks: BTreeMap::new() }
    }

    pub fn add(&mut self, Stored { seq, stamped }: &Stored) {
        let entry = &stamped.entry;
        let operation = if let Some((operation, kind, name)) = describe_start(entry) {
            let is_harmless = matches!(entry, Entry::OperationRefused(_))
                || matches!(
                    kind,
                    OperationKind::Sleep
                        | OperationKind::Wait
                        | OperationKind::Take
                        | OperationKind::Await
                        | OperationKind::State
                        | OperationKind::Link
                );
            if operation >= self.first && !is_harmless {
                return self.add_act(operation, format_args!("the {kind} {name:?}"));
            }
            operation
        } else if let Some(settled) = end_of_a_wait(entry) {
            let asks = settled.events.iter().filter(|event| event.ask && settled.operation >= self.first);
            self.asks.extend(asks.map(|event| (event.id.clone(), settled.operation)));
            settled.operation
        } else if let Entry::AskAnswered(answer) = entry
            && let Some(operation) = self.asks.remove(&answer.event)
        {
            // An ask that became unread again would get a second answer.
            return self.add_act(operation, format_args!("the answer to the ask {:?}", answer.event_type));
        } else if let Entry::OperationAbandoned(abandoned) = entry {
            abandoned.operation
        } else if let Entry::EventReceived(EventReceived { wait: Some(wait), ask: false, hook: None, .. }) = entry {
            // The retry may give the wait's number to another question. A hook's event stays, since its hook is the question.
            *wait
        } else {
            return;
        };
        if operation >= self.first {
            self.waits.insert(*seq);
        }
    }

    fn add_act(&mut self, operation: Operation, words: fmt::Arguments) {
        let words = (self.acts.len() < NAMED).then(|| words.to_string());
        self.acts.entry(operation).or_insert(words);
    }

    /// Names what the handler did, or returns `None` if it only waited.
    pub fn acts(&self) -> Option<String> {
        let named = Vec::from_iter(self.acts.values().flatten().map(String::as_str)).join(", ");
        match self.acts.len() {
            0 => None,
            1..=NAMED => Some(named),
            count => Some(format!("{named} and {} more", count - NAMED)),
        }
    }
}
