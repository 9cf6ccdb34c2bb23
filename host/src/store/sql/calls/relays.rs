//! [`RelayStore`], as SQL statements.

use async_trait::async_trait;

use super::{LONG, SHORT, change, first, pair};
use crate::model::Seq;
use crate::model::relay::{RelayRow, RelayTotals};
use crate::model::rows::RunKey;
use crate::store::sql::{Backend, Statement, columns, sql};
use crate::store::{Existence, RelayStore, Result};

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

    async fn relay_totals(&self, relay: &str, latest: usize) -> Result<RelayTotals> {
        Ok(RelayTotals {
            runs: self.select(sql!(COUNT_BACKLOG, relay), LONG, first).await?.pop().unwrap_or(0),
            set_aside: self.select(sql!(COUNT_SET_ASIDE, relay), LONG, first).await?.pop().unwrap_or(0),
            latest: self.select(sql!(LATEST_SET_ASIDE, relay, latest), SHORT, |row| row.decode(0)).await?,
        })
    }

    async fn delete_relay(&self, name: &str) -> Result<Existence> {
        let statements = [sql!(DELETE_RELAY, name), sql!(DELETE_BACKLOG, name), sql!(DELETE_SET_ASIDE, name)];
        self.change(statements.map(Statement::into_owned).into()).await.map(Into::into)
    }
}
