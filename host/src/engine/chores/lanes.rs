//! Sorts chores into lanes, by the run or the queue that they write to. Lanes take turns and do not wait for each other,
//! so a parent that is slow to write to, or has very many children, delays only its own chores.

use std::collections::{HashMap, HashSet, VecDeque};

use crate::model::Seq;
use crate::model::rows::{Chore, ChoreKind, RunKey};

/// The most chores in one batch. A parent gets the outcomes of a batch in one write.
const BATCH_CHORES: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Subject {
    Parent(RunKey),
    /// A run that has answered asks.
    Asked(RunKey),
    /// A namespace and a concurrency key.
    Queue(String, String),
    /// A run that has been deleted since its chore was stored.
    Gone,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lane {
    pub kind: ChoreKind,
    subject: Subject,
}

/// What it takes to do a chore, beside its kind.
#[derive(Clone, Copy)]
pub struct Job {
    pub id: u64,
    pub run: RunKey,
    pub ask: Option<Seq>,
}

pub struct Batch {
    pub lane: Lane,
    pub chores: Vec<Job>,
}

#[derive(Default)]
pub struct Lanes {
    /// The ids of the chores that wait in a lane, are in a batch, or have failed and not been released yet.
    known: HashSet<u64>,
    /// The lanes that are ready or have a batch under way, each with the chores that wait in it.
    waiting: HashMap<Lane, VecDeque<Job>>,
    /// The lanes that have chores waiting and no batch under way, in the order of their turns.
    ready: VecDeque<Lane>,
}

impl Lanes {
    pub fn len(&self) -> usize {
        self.known.len()
    }

    /// Adds a chore to its lane, unless that chore is known already.
    pub fn add(&mut self, Chore { id, run, kind, ask, parent, queue, .. }: Chore) {
        if !self.known.insert(id) {
            return;
        }
        let queue = queue.map(|(namespace, key)| Subject::Queue(namespace, key));
        let asked = (kind == ChoreKind::Reply).then_some(Subject::Asked(run));
        let lane = Lane { kind, subject: asked.or(parent.map(Subject::Parent)).or(queue).unwrap_or(Subject::Gone) };
        if !self.waiting.contains_key(&lane) {
            self.ready.push_back(lane.clone());
        }
        self.waiting.entry(lane).or_default().push_back(Job { id, run, ask });
    }

    /// Takes a batch from the lane whose turn it is. That lane gives no other until [`Self::finish`].
    pub fn next_batch(&mut self) -> Option<Batch> {
        let lane = self.ready.pop_front()?;
        let waiting = self.waiting.get_mut(&lane).expect("a ready lane has chores");
        Some(Batch { chores: waiting.drain(..waiting.len().min(BATCH_CHORES)).collect(), lane })
    }

    pub fn finish(&mut self, lane: Lane) {
        if self.waiting[&lane].is_empty() {
            self.waiting.remove(&lane);
        } else {
            self.ready.push_back(lane);
        }
    }

    /// Forgets chores that were in a batch, so that they can be added again if the store still has them.
    pub fn release(&mut self, ids: &[u64]) {
        for id in ids {
            self.known.remove(id);
        }
    }
}

#[cfg(test)]
#[test]
fn lanes_take_turns_and_each_has_one_batch_at_a_time() {
    let chore = |id, parent| Chore {
        id,
        run: id,
        kind: ChoreKind::FollowUp,
        added_at: Default::default(),
        ask: None,
        parent: Some(parent),
        queue: None,
    };
    let mut lanes = Lanes::default();
    for id in (0..600).chain(0..600) {
        lanes.add(chore(id, 1));
    }
    let large = lanes.next_batch().unwrap();
    assert!(large.chores.len() == BATCH_CHORES && lanes.next_batch().is_none());
    lanes.add(chore(600, 2));
    lanes.finish(large.lane);
    let sizes = std::iter::from_fn(|| lanes.next_batch()).map(|batch| batch.chores.len());
    assert_eq!(sizes.collect::<Vec<_>>(), [1, 600 - BATCH_CHORES]);
}
