//! Relays and their backlogs. [`Write::MoveCursor`](crate::model::writes::Write::MoveCursor) records a delivery.

use async_trait::async_trait;

use super::{Existence, Result};
use crate::model::Seq;
use crate::model::relay::{RelayRow, RelayTotals};
use crate::model::rows::RunKey;

#[async_trait]
pub trait RelayStore: Send + Sync + 'static {
    /// Registers the relay. Every later commit keeps its backlog.
    async fn put_relay(&self, relay: RelayRow) -> Result<()>;

    /// Lists the relays by name.
    async fn relays(&self) -> Result<Vec<RelayRow>>;

    /// Lists the runs past `after` that have entries which the relay has not dealt with, each with its cursor.
    async fn backlog(&self, relay: &str, after: RunKey, limit: usize) -> Result<Vec<(RunKey, Seq)>>;

    /// Counts the relay's backlog and its set-aside entries, and returns the `latest` of those entries.
    async fn relay_totals(&self, relay: &str, latest: usize) -> Result<RelayTotals>;

    /// Deletes the relay with its backlog and its set-aside entries.
    async fn delete_relay(&self, name: &str) -> Result<Existence>;
}
