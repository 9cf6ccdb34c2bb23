//! What a stream of one run is told: how far the journal has grown, and the chunks that bodies emit.
//!
//! A stream reads entries from the store at its own pace. Only chunks queue here, and a full queue drops its oldest
//! chunk, so a slow stream never holds a run up.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::engine::per_run::Held;
use crate::model::Seq;
use crate::model::limits::MIB;
use crate::model::work::Chunk;

const QUEUE_BYTES: usize = MIB;

/// The subscriptions to one run.
#[derive(Default)]
pub struct Subscribers(Mutex<Vec<Weak<Inbound>>>);

#[derive(Default)]
struct Inbound {
    chunks: Mutex<ChunkQueue>,
    announced_end: AtomicU64,
    changed: Notify,
}

#[derive(Default)]
struct ChunkQueue {
    /// Each chunk comes with the entry that it follows.
    chunks: VecDeque<(Seq, Chunk)>,
    bytes: usize,
}

impl ChunkQueue {
    fn push(&mut self, after: Seq, chunk: Chunk) {
        self.bytes += size(&chunk);
        self.chunks.push_back((after, chunk));
        while self.bytes > QUEUE_BYTES {
            self.pop_up_to(Seq::MAX);
        }
    }

    fn pop_up_to(&mut self, seq: Seq) -> Option<Chunk> {
        let (_, chunk) = self.chunks.pop_front_if(|(after, _)| *after <= seq)?;
        self.bytes -= size(&chunk);
        Some(chunk)
    }
}

fn size(chunk: &Chunk) -> usize {
    size_of::<Chunk>() + chunk.name.len() + chunk.chunk.as_str().len()
}

impl Subscribers {
    pub fn announce(&self, end: Seq) {
        self.update_each(|inbound| {
            inbound.announced_end.fetch_max(end, Relaxed);
        });
    }

    pub fn push(&self, after: Seq, chunk: &Chunk) {
        self.update_each(|inbound| inbound.chunks.lock().push(after, chunk.clone()));
    }

    /// Also forgets the subscriptions that have been dropped.
    fn update_each(&self, update: impl Fn(&Inbound)) {
        self.0.lock().retain(|inbound| {
            let Some(inbound) = inbound.upgrade() else { return false };
            update(&inbound);
            inbound.changed.notify_one();
            true
        });
    }
}

pub struct Subscription {
    inbound: Arc<Inbound>,
    _subscribers: Held<Subscribers>,
}

impl Subscription {
    pub(super) fn new(subscribers: Held<Subscribers>) -> Self {
        let inbound = Arc::<Inbound>::default();
        // A quiet run makes no announcement, so its list would otherwise grow with every caller that reconnects.
        subscribers.update_each(|_| {});
        subscribers.0.lock().push(Arc::downgrade(&inbound));
        Self { inbound, _subscribers: subscribers }
    }

    /// The end of the journal, as far as it has been announced.
    pub fn announced_end(&self) -> Seq {
        self.inbound.announced_end.load(Relaxed)
    }

    /// Counts `end` as announced, although the stream has only read it from the store.
    pub fn assume_announced(&self, end: Seq) {
        self.inbound.announced_end.fetch_max(end, Relaxed);
    }

    /// The entry that the oldest queued chunk follows.
    pub fn next_chunk_follows(&self) -> Option<Seq> {
        self.inbound.chunks.lock().chunks.front().map(|&(after, _)| after)
    }

    /// Takes the oldest queued chunk, if it follows the entry `seq` or an earlier entry.
    pub fn take_chunk(&self, seq: Seq) -> Option<Chunk> {
        self.inbound.chunks.lock().pop_up_to(seq)
    }

    /// Waits for an announcement or a chunk.
    pub async fn changed(&self) {
        self.inbound.changed.notified().await;
    }
}
