//! A run's journal as it grows, with its bodies' chunks in between.
//!
//! Each reader takes entries from the store at its own pace. Only chunks queue, and a full queue drops its oldest.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::Stream;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::News;
use crate::engine::reader::missing;
use crate::engine::registry::Handle;
use crate::engine::types::Update;
use crate::engine::views::show;
use crate::engine::{Engine, Host};
use crate::model::Seq;
use crate::model::error::Error;
use crate::model::limits::{KIB, MIB};
use crate::model::rows::RunKey;
use crate::model::work::Chunk;

const QUEUE_BYTES: usize = MIB;
const PAGE_BYTES: usize = 16 * KIB;
/// The longest that a lost notification can delay an entry.
const POLL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Feed(Mutex<Vec<Weak<Queue>>>);

#[derive(Default)]
struct Queue {
    /// Each chunk with the entry that it follows, and their size.
    chunks: Mutex<(VecDeque<(Seq, Chunk)>, usize)>,
    changed: Notify,
    /// The end of the journal, as far as a notice has said.
    announced: AtomicU64,
}

fn size(chunk: &Chunk) -> usize {
    size_of::<Chunk>() + chunk.name.len() + chunk.chunk.as_str().len()
}

impl Feed {
    pub fn wake(&self, end: Seq) {
        self.each(|queue| _ = queue.announced.fetch_max(end, Relaxed));
    }

    pub fn push(&self, after: Seq, chunk: &Chunk) {
        self.each(|queue| {
            let (chunks, bytes) = &mut *queue.chunks.lock();
            chunks.push_back((after, chunk.clone()));
            *bytes += size(chunk);
            while let Some((_, oldest)) = chunks.pop_front_if(|_| *bytes > QUEUE_BYTES) {
                *bytes -= size(&oldest);
            }
        });
    }

    fn each(&self, act: impl Fn(&Queue)) {
        self.0.lock().retain(|queue| {
            let Some(queue) = queue.upgrade() else { return false };
            act(&queue);
            queue.changed.notify_one();
            true
        });
    }
}

struct Reader {
    engine: Arc<Engine>,
    run: RunKey,
    after: Seq,
    page: VecDeque<Update>,
    queue: Arc<Queue>,
    _feed: Handle<Feed>,
    /// When it next reads without a notice.
    next_poll: Instant,
}

impl Host {
    /// Gives the entries that follow `after` as they reach the disk, and the chunks that bodies emit meanwhile.
    ///
    /// It ends with the run, or when the host stops.
    pub async fn watch(
        &self,
        id: &str,
        after: u64,
    ) -> Result<impl Stream<Item = Result<Update, Error>> + Send + use<>, Error> {
        let (engine, run, queue) = (self.engine.clone(), self.find(id).await?.key, Arc::<Queue>::default());
        let feed = engine.sight.feeds.hold(run);
        feed.wake(0);
        feed.0.lock().push(Arc::downgrade(&queue));
        let reader =
            Reader { engine, run, after, page: VecDeque::new(), queue, _feed: feed, next_poll: Instant::now() };
        Ok(futures::stream::try_unfold(reader, |mut reader| async {
            Ok(reader.next().await?.map(|update| (update, reader)))
        }))
    }
}

impl Reader {
    async fn next(&mut self) -> Result<Option<Update>, Error> {
        loop {
            tokio::task::coop::consume_budget().await;
            if let Some(update) = self.page.pop_front().or_else(|| self.chunk()) {
                return Ok(Some(update));
            }
            let is_poll = self.next_poll <= Instant::now();
            if is_poll {
                self.engine.sight.tell(&News::Watching(self.run));
            }
            let Some(row) = self.engine.store.run(self.run).await? else { return Ok(None) };
            self.after = self.after.max(row.kept_from - 1);
            if is_poll || self.engine.peers.is_none() {
                self.queue.announced.fetch_max(row.last_seq, Relaxed);
                self.next_poll = Instant::now() + POLL;
            }
            // Another host's chunks come with its notices, so reading ahead of those would pass them by.
            let last_seq = row.last_seq.min(self.queue.announced.load(Relaxed));
            // Looked at after the row, so that no chunk comes after the end of its attempt.
            let until_chunk = self.queue.chunks.lock().0.front().map(|&(after, _)| after);
            match until_chunk.unwrap_or(last_seq) {
                end if self.after < end => self.read(end).await?,
                _ if until_chunk.is_some() => {}
                _ if row.status.has_ended() && last_seq == row.last_seq => return Ok(None),
                _ => tokio::select! {
                biased;
                                    () = self.queue.changed.notified() => {}
                                    () = tokio::time::sleep_until(self.next_poll) => {}
                                    () = self.engine.stop.cancelled() => return Ok(None),
                                },
            }
        }
    }

    fn chunk(&self) -> Option<Update> {
        let (chunks, bytes) = &mut *self.queue.chunks.lock();
        let (_, chunk) = chunks.pop_front_if(|(after, _)| *after <= self.after)?;
        *bytes -= size(&chunk);
        Some(Update::Chunk(chunk))
    }

    async fn read(&mut self, end: Seq) -> Result<(), Error> {
        let page = self.engine.page(self.run, self.after, PAGE_BYTES).await?;
        for record in page.records()?.iter().take_while(|record| record.seq <= end) {
            self.page.push_back(Update::Entry(show(record)?));
            self.after = record.seq;
        }
        if self.page.is_empty() { Err(missing(self.after + 1).into()) } else { Ok(()) }
    }
}
