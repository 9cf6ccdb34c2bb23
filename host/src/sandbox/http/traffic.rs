//! What an instance's requests share while some attempt is open, and which attempt each of them belongs to.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;
use wasmtime_wasi_http::WasiBody;

use super::decode::{Mislabelled, Windows};
use super::failures::Failures;
use super::pool::Share;
use super::read_ahead::{READ_AHEAD_BYTES, ReadAhead};
use super::reply::{Content, Source};
use super::{HELD_BYTES, OPEN_REQUESTS, REQUEST_BYTES, attempt_is_over, too_large, unfinished_body};
use crate::model::Operation;
use crate::model::failure::{Failure, code};
use crate::model::work::AttemptId;

/// How many unread replies of attempts that have succeeded are kept. Past that, the oldest is closed.
const LINGERING_REPLIES: usize = 128;

pub struct Traffic {
    permits: Arc<Semaphore>,
    held_bytes: Semaphore,
    pub windows: Windows,
    pub sockets: Share,
    /// Frees the sockets of unread replies, once a request has waited for one.
    pub read_ahead: ReadAhead,
    /// The replies, oldest first, or `None` once no attempt is open.
    replies: Mutex<Option<Vec<NumberedReply>>>,
    reply_count: AtomicU64,
    /// Cuts the requests of each open attempt that has made any.
    cuts: Mutex<HashMap<Operation, CancellationToken>>,
    /// Cancelled once no attempt is open. It is the parent of each of `cuts`.
    ended: CancellationToken,
    pub failures: Arc<Failures>,
}

/// Whose request it is. In a wave that is not known.
pub struct Sender {
    /// The step that the guest had entered, or 0.
    pub step: Operation,
    /// That step's attempt, if it was still open.
    pub attempt: Option<AttemptId>,
    /// Cancelled if that attempt fails or is stopped.
    cut: Option<CancellationToken>,
}

impl Sender {
    pub async fn unless_cut<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let Some(cut) = &self.cut else { return work.await };
        tokio::select! {
            biased;
            () = cut.cancelled() => Err(attempt_is_over()),
            result = work => result,
        }
    }
}

struct NumberedReply {
    number: u64,
    step: Operation,
    source: Weak<Source>,
    is_lingering: bool,
}

impl NumberedReply {
    /// Many bodies never read their reply, and that must not use up the open requests of later ones.
    fn linger(&mut self) {
        if let Some(source) = self.source.upgrade()
            && let Some(content) = &mut *source.lock()
        {
            content.permit = None;
            self.is_lingering = true;
        }
    }
}

impl Traffic {
    pub fn new() -> Self {
        let read_ahead_bytes = Arc::new(Semaphore::new(READ_AHEAD_BYTES));
        Self {
            permits: Arc::new(Semaphore::new(OPEN_REQUESTS)),
            held_bytes: Semaphore::new(HELD_BYTES),
            windows: Windows::new(ReadAhead::new(read_ahead_bytes.clone())),
            sockets: Share::default(),
            read_ahead: ReadAhead::new(read_ahead_bytes),
            replies: Mutex::new(Some(Vec::new())),
            reply_count: 0.into(),
            cuts: Mutex::default(),
            ended: CancellationToken::new(),
            failures: Arc::default(),
        }
    }

    /// Takes note of a request that the guest is making.
    pub fn admit(&self, step: Operation, attempt: Option<AttemptId>) -> Sender {
        self.close_oldest_lingering();
        let cut = attempt.map(|_| self.cuts.lock().entry(step).or_insert_with(|| self.ended.child_token()).clone());
        Sender { step, attempt, cut }
    }

    /// Counts a request as open, for as long as the permit is kept.
    pub fn open_request(&self) -> Result<OwnedSemaphorePermit, Failure> {
        self.permits.clone().try_acquire_owned().map_err(|_| {
            let message = format!("a run may have {OPEN_REQUESTS} open requests; finish some before making more");
            Failure::retryable(code::RESOURCE_LIMIT, message)
        })
    }

    /// Reads a request's body. Its bytes count towards those of all open requests, for as long as the permit is kept.
    pub async fn read(&self, mut body: WasiBody) -> Result<(Vec<u8>, SemaphorePermit<'_>), Failure> {
        let kept = self.keep(&mut body).await;
        while kept.is_err() && matches!(body.frame().await, Some(Ok(_))) {}
        kept
    }

    async fn keep(&self, body: &mut WasiBody) -> Result<(Vec<u8>, SemaphorePermit<'_>), Failure> {
        let mut bytes = Vec::new();
        let mut held = self.hold(0)?;
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| unfinished_body())?;
            let Ok(data) = frame.into_data() else { continue };
            held.merge(self.hold(data.len())?);
            bytes.extend_from_slice(&data);
            if bytes.len() > REQUEST_BYTES {
                return Err(too_large());
            }
        }
        Ok((bytes, held))
    }

    pub fn hold(&self, bytes: usize) -> Result<SemaphorePermit<'_>, Failure> {
        u32::try_from(bytes).ok().and_then(|bytes| self.held_bytes.try_acquire_many(bytes).ok()).ok_or_else(too_large)
    }

    /// Returns a new token that is cancelled when the sender's requests are cut.
    pub fn stop_for(&self, sender: &Sender) -> CancellationToken {
        sender.cut.as_ref().unwrap_or(&self.ended).child_token()
    }

    pub fn is_over(&self) -> bool {
        self.replies.lock().is_none()
    }

    /// Returns a reply's number, and the source through which the guest reads it. That is empty if the request was cut.
    pub fn add_reply(&self, Sender { step, cut, .. }: &Sender, content: Content) -> (u64, Arc<Source>) {
        let number = self.reply_count.fetch_add(1, Ordering::Relaxed) + 1;
        let source = Arc::new(Mutex::new(None));
        if let Some(replies) = &mut *self.replies.lock()
            && !cut.as_ref().is_some_and(CancellationToken::is_cancelled)
        {
            *source.lock() = Some(content);
            let mut reply = NumberedReply { number, step: *step, source: Arc::downgrade(&source), is_lingering: false };
            if *step != 0 && !self.cuts.lock().contains_key(step) {
                reply.linger();
            }
            replies.retain(|reply| reply.source.strong_count() > 0);
            replies.push(reply);
        }
        (number, source)
    }

    pub fn decode_reply(&self, number: u64) {
        let source = self
            .replies
            .lock()
            .iter()
            .flatten()
            .find(|reply| reply.number == number)
            .map(|reply| reply.source.upgrade());
        if let Some(source) = source.flatten()
            && let Some(content) = &mut *source.lock()
        {
            content.decode(&self.windows, Mislabelled::Passes);
        }
    }

    /// Lets the requests of an attempt that has succeeded go on, since they may serve other bodies.
    pub fn let_linger(&self, step: Operation) {
        if self.cuts.lock().remove(&step).is_none() {
            return;
        }
        for reply in self.replies.lock().iter_mut().flatten().filter(|reply| reply.step == step) {
            reply.linger();
        }
        self.close_oldest_lingering();
    }

    /// Aborts the requests and streams of one attempt. What is left of them ends with an error.
    pub fn cut(&self, step: Operation) {
        let Some(cut) = self.cuts.lock().remove(&step) else { return };
        cut.cancel();
        if let Some(replies) = &mut *self.replies.lock() {
            close(replies.extract_if(.., |reply| reply.step == step));
        }
    }

    /// Closes every reply, and any that arrives later.
    pub fn end(&self) {
        let replies = self.replies.lock().take();
        close(replies.into_iter().flatten());
        self.ended.cancel();
    }

    /// Only the guest's own task may call this, since closing a reply wakes no reader.
    fn close_oldest_lingering(&self) {
        if let Some(replies) = &mut *self.replies.lock() {
            let excess = replies.iter().filter(|reply| reply.is_lingering).count().saturating_sub(LINGERING_REPLIES);
            close(replies.extract_if(.., |reply| reply.is_lingering).take(excess));
        }
    }
}

fn close(replies: impl Iterator<Item = NumberedReply>) {
    for source in replies.filter_map(|reply| reply.source.upgrade()) {
        *source.lock() = None;
    }
}
