//! Throttles, and reads of their lines and tickets. Those two change only by a commit.

use async_trait::async_trait;

use super::{Existence, Precondition, Result};
use crate::model::Operation;
use crate::model::rows::RunKey;
use crate::model::throttle::{Line, LineRow, News, Taker, Throttle, ThrottleLimits, Ticket};
use crate::model::time::Timestamp;

#[async_trait]
pub trait ThrottleStore: Send + Sync + 'static {
    /// Adds or replaces a throttle. This and [`Self::delete_throttle`] leave news.
    async fn put_throttle(&self, namespace: &str, name: &str, limits: ThrottleLimits, at: Timestamp) -> Result<()>;

    /// Does the same, but only if the throttle was last set at `updated_at`, or for `None` if it does not exist.
    async fn put_throttle_if(
        &self,
        namespace: &str,
        name: &str,
        limits: ThrottleLimits,
        at: Timestamp,
        updated_at: Option<Timestamp>,
    ) -> Result<Precondition>;

    async fn delete_throttle(&self, namespace: &str, name: &str, at: Timestamp) -> Result<Existence>;

    async fn has_throttle(&self, namespace: &str, name: &str) -> Result<bool>;

    /// Returns a throttle with its counts, which takes a pass over its tickets.
    async fn throttle(&self, namespace: &str, name: &str) -> Result<Option<Throttle>>;

    /// Lists the namespace and the name of each throttle past `after`, in that order.
    async fn throttle_names(&self, after: (&str, &str), limit: usize) -> Result<Vec<(String, String)>>;

    /// Lists a run's tickets by operation, from that one on.
    async fn tickets(&self, run: RunKey, from: Operation, limit: usize) -> Result<Vec<Ticket>>;

    /// Lists a run's tickets that are granted or set aside.
    async fn tickets_for_owner(&self, run: RunKey) -> Result<Vec<Ticket>>;

    /// Lists the oldest news.
    async fn throttle_news(&self, limit: usize) -> Result<Vec<News>>;

    /// Lists the keys of a throttle's lines in order, from that line on.
    async fn line_keys(&self, from: &Line, limit: usize) -> Result<Vec<String>>;

    /// Lists the lines that have a due time, earliest first.
    async fn due_lines(&self, limit: usize) -> Result<Vec<(Line, Timestamp)>>;

    async fn line(&self, line: &Line) -> Result<LineRow>;

    async fn granted_tickets(&self, line: &Line) -> Result<Vec<Ticket>>;

    async fn count_started_tickets(&self, line: &Line) -> Result<u64>;

    /// Lists a line's waiting tickets by taker, from that one on, and for each taker by priority and then by age.
    async fn waiting_tickets(&self, line: &Line, from: Taker, limit: usize) -> Result<Vec<Ticket>>;
}
