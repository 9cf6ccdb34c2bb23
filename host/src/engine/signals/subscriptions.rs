//! Wakes the streams of one run, and the callers that wait for its answers.
//!
//! Each reads from the store at its own pace and nothing queues for it here, so a slow one never holds a run up.

use tokio::sync::broadcast;

use super::latest::{Latest, Receiver};
use crate::engine::per_run::Held;
use crate::model::Seq;

/// A caller that falls this many answers behind reads the store instead.
const ANSWERS_KEPT: usize = 64;

/// One stream's view of how far a run's journal has grown.
pub struct Subscription {
    receiver: Receiver<Seq>,
}

impl Subscription {
    pub(super) fn new(latest: Held<Latest<Seq>>) -> Self {
        Self { receiver: Receiver::new(latest) }
    }

    /// Waits for a commit to the run since the last call, and returns the end of the journal as far as it is announced.
    pub async fn changed(&mut self) -> Seq {
        self.receiver.changed().await
    }
}

/// Carries the event of each ask that a run answers.
pub struct Answers(pub broadcast::Sender<Seq>);

impl Default for Answers {
    fn default() -> Self {
        Self(broadcast::Sender::new(ANSWERS_KEPT))
    }
}

pub struct AnswerWatch {
    receiver: broadcast::Receiver<Seq>,
    _sender: Held<Answers>,
}

impl AnswerWatch {
    pub(super) fn new(sender: Held<Answers>) -> Self {
        Self { receiver: sender.0.subscribe(), _sender: sender }
    }

    /// Returns once the ask at that event may have been answered.
    pub async fn wait_for(&mut self, event: Seq) {
        while self.receiver.recv().await.is_ok_and(|answered| answered != event) {}
    }
}
