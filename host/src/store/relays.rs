//! Relays and their backlogs. [`Write::MoveCursor`](crate::model::writes::Write::MoveCursor) records a delivery.

use async_trait::async_trait;

use super::{Existence, Result};
use crate::model::Seq;
use crate::model::relay::{RelayRow, RelayTotals, SetAside};
use crate::model::rows::RunKey;

#[async_trait]
pub trait RelayStore: Send + Sync + 'static {
    /// Registers the relay. Every later commit keeps its backlog.
    async fn put_relay(&self, relay: RelayRow) -> Result<()>;

    /// Lists the relays by name.
    async fn relays(&self) -> Result<Vec<RelayRow>>;

    /// Lists the runs past `after` that have entries which the relay has not dealt with, each with its cursor.
    async fn backlog(&self, relay: &str, after: RunKey, limit: usize) -> Result<Vec<(RunKey, Seq)>>;

    /// Lists the entries past `after` that are behind their run's cursor, and that the relay is to try again.
    async fn retries(&self, relay: &str, after: (RunKey, Seq), limit: usize) -> Result<Vec<(RunKey, Seq)>>;

    /// Counts the relay's backlog and its set-aside entries. Each count stops once it has read `most` rows.
    async fn relay_totals(&self, relay: &str, most: usize) -> Result<RelayTotals>;

    /// Lists the entries that the relay has set aside, newest first.
    async fn latest_set_aside(&self, relay: &str, limit: usize) -> Result<Vec<SetAside>>;

    /// Lists the set-aside entries whose refusal has had no [`Verdict`](crate::model::relay::Verdict) yet.
    async fn doubtful(&self, relay: &str) -> Result<Vec<SetAside>>;

    /// Moves the relay's set-aside entries to its retries, a page in each transaction, and returns their number.
    /// Returns `None` if there is no such relay.
    async fn redeliver(&self, relay: &str) -> Result<Option<u64>>;

    /// Returns a number that each [`Self::redeliver`] raises, by which the host that delivers learns of the request.
    async fn redelivery_mark(&self, relay: &str) -> Result<u64>;

    /// Deletes the relay with its backlog, its retries and its set-aside entries.
    async fn delete_relay(&self, name: &str) -> Result<Existence>;
}
