//! [`RelayStore`], as SQL statements.

use async_trait::async_trait;

use super::{LONG, SHORT, change, first, one, pair};
use crate::model::Seq;
use crate::model::relay::{RelayRow, RelayTotals, SetAside};
use crate::model::rows::RunKey;
use crate::store::sql::{Backend, ChangeResult, Statement, columns, sql};
use crate::store::{Existence, RelayStore, Result};

const REDELIVERY_PAGE: usize = 1000;

#[async_trait]
impl<B: Backend> RelayStore for B {
    async fn put_relay(&self, relay: RelayRow) -> Result<()> {
        change(self, sql!(PUT_RELAY, &relay.name, relay.every_change)).await.map(drop)
    }

    async fn relays(&self) -> Result<Vec<RelayRow>> {
        self.select(sql!(RELAYS), SHORT, columns::relay).await
    }

    async fn backlog(&self, relay: &str, after: RunKey, limit: usize) -> Result<Vec<(RunKey, Seq)>> {
        self.select(sql!(BACKLOG, relay, after, limit), SHORT, pair).await
    }

    async fn retries(&self, relay: &str, (run, seq): (RunKey, Seq), limit: usize) -> Result<Vec<(RunKey, Seq)>> {
        self.select(sql!(RETRIES, relay, run, seq, limit), SHORT, pair).await
    }

    async fn relay_totals(&self, relay: &str, most: usize) -> Result<RelayTotals> {
        let totals = self.select(sql!(RELAY_TOTALS, relay, most), LONG, pair).await?.pop();
        Ok(totals.map_or_else(RelayTotals::default, |(runs, set_aside)| RelayTotals { runs, set_aside }))
    }

    async fn latest_set_aside(&self, relay: &str, limit: usize) -> Result<Vec<SetAside>> {
        self.select(sql!(LATEST_SET_ASIDE, relay, limit), SHORT, |row| row.decode(0)).await
    }

    async fn doubtful(&self, relay: &str) -> Result<Vec<SetAside>> {
        self.select(sql!(DOUBTFUL, relay), SHORT, |row| row.decode(0)).await
    }

    async fn redeliver(&self, relay: &str) -> Result<Option<u64>> {
        // The relay may set entries aside again while later pages are being moved, so the end is fixed first.
        let newest: u64 = one(self, sql!(NEWEST_SET_ASIDE, relay), first).await?.unwrap_or(0);
        let mut after = 0;
        let mut moved = 0;
        loop {
            let ids = self.select(sql!(SET_ASIDE_IDS, relay, after, newest, REDELIVERY_PAGE), SHORT, first).await?;
            let last: u64 = ids.last().copied().unwrap_or(after);
            let statements = [
                sql!(RAISE_REDELIVERY_MARK, relay),
                sql!(RETRY_SET_ASIDE, relay, after, last),
                sql!(DELETE_RETRIED_SET_ASIDE, relay, after, last),
            ];
            if self.change(statements.map(Statement::into_owned).into()).await? == ChangeResult::NoRowChanged {
                return Ok(None);
            }
            moved += ids.len() as u64;
            if ids.len() < REDELIVERY_PAGE {
                return Ok(Some(moved));
            }
            after = last;
        }
    }

    async fn redelivery_mark(&self, relay: &str) -> Result<u64> {
        Ok(one(self, sql!(REDELIVERY_MARK, relay), first).await?.unwrap_or(0))
    }

    async fn delete_relay(&self, name: &str) -> Result<Existence> {
        let statements = [
            sql!(DELETE_RELAY, name),
            sql!(DELETE_BACKLOG, name),
            sql!(DELETE_RETRIES, name),
            sql!(DELETE_SET_ASIDE, name),
        ];
        self.change(statements.map(Statement::into_owned).into()).await.map(Into::into)
    }
}
