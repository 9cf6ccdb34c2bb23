//! [`RelayStore`], as statements.

use async_trait::async_trait;

use super::{LONG, SHORT, change, change_all, first, one, pair, triple};
use crate::model::Seq;
use crate::model::relay::{RelayRow, RelayTotals, SetAside};
use crate::model::rows::RunKey;
use crate::store::backend::{Backend, ChangeResult};
use crate::store::rules::statements::{SHRINK_BACKLOG, SHRINK_RETRIES, SHRINK_SET_ASIDE};
use crate::store::rules::{columns, statement};
use crate::store::statement::Statement;
use crate::store::{Existence, RelayStore, Result};

/// How many of a relay's rows one statement may move, delete or pass over.
const PAGE: usize = 1000;

#[async_trait]
impl<B: Backend> RelayStore for B {
    async fn put_relay(&self, relay: RelayRow) -> Result<()> {
        change(self, statement!(PUT_RELAY, &relay.name, relay.every_change)).await.map(drop)
    }

    async fn relays(&self) -> Result<Vec<RelayRow>> {
        self.select(statement!(LIST_RELAYS), SHORT, columns::relay).await
    }

    async fn backlog(&self, relay: &str, after: RunKey, limit: usize) -> Result<Vec<(RunKey, Seq)>> {
        self.select(statement!(LIST_BACKLOG, relay, after, limit), SHORT, pair).await
    }

    async fn retries(&self, relay: &str, (run, seq): (RunKey, Seq), limit: usize) -> Result<Vec<(RunKey, Seq)>> {
        self.select(statement!(LIST_RETRIES, relay, run, seq, limit), SHORT, pair).await
    }

    async fn relay_totals(&self, relay: &str, most: usize) -> Result<RelayTotals> {
        let totals = self.select(statement!(RELAY_TOTALS, relay, most, most.min(PAGE)), LONG, triple).await?.pop();
        let Some((mut runs, set_aside, next)): Option<(_, _, Option<RunKey>)> = totals else {
            return Ok(RelayTotals::default());
        };
        if let Some(next) = next.filter(|_| most > PAGE) {
            let more = self.select(statement!(MORE_RETRYING, relay, most, next), LONG, pair::<String, u64>).await?;
            runs += more.first().map_or(0, |&(_, runs)| runs);
        }
        Ok(RelayTotals { runs, set_aside })
    }

    async fn latest_set_aside(&self, relay: &str, limit: usize) -> Result<Vec<SetAside>> {
        self.select(statement!(LATEST_SET_ASIDE, relay, limit), SHORT, |row| row.decode(0)).await
    }

    async fn doubtful(&self, relay: &str) -> Result<Vec<SetAside>> {
        self.select(statement!(DOUBTFUL, relay), SHORT, |row| row.decode(0)).await
    }

    async fn redeliver(&self, relay: &str) -> Result<Option<u64>> {
        // The relay may set entries aside again while later pages are being moved, so the end is fixed first.
        let newest: u64 = one(self, statement!(NEWEST_SET_ASIDE, relay), first).await?.unwrap_or(0);
        let mut after = 0;
        let mut moved = 0;
        loop {
            let ids = self.select(statement!(SET_ASIDE_IDS, relay, after, newest, PAGE), SHORT, first).await?;
            let last: u64 = ids.last().copied().unwrap_or(after);
            let statements = [
                statement!(RAISE_REDELIVERY_MARK, relay),
                statement!(RETRY_SET_ASIDE, relay, after, last),
                statement!(DELETE_RETRIED_SET_ASIDE, relay, after, last),
            ];
            if change_all(self, statements).await? == ChangeResult::NoRowChanged {
                return Ok(None);
            }
            moved += ids.len() as u64;
            if ids.len() < PAGE {
                return Ok(Some(moved));
            }
            after = last;
        }
    }

    async fn redelivery_mark(&self, relay: &str) -> Result<u64> {
        Ok(one(self, statement!(REDELIVERY_MARK, relay), first).await?.unwrap_or(0))
    }

    /// The relay's own row goes last, so that a deletion which is cut short leaves no row without a relay.
    async fn delete_relay(&self, name: &str) -> Result<Existence> {
        for shrink in [SHRINK_BACKLOG, SHRINK_RETRIES, SHRINK_SET_ASIDE] {
            let page = || Statement::new(shrink, vec![name.into(), PAGE.into()]);
            while change(self, page()).await? == ChangeResult::Applied {}
        }
        let statements = [
            statement!(DELETE_RELAY, name),
            statement!(DELETE_BACKLOG, name),
            statement!(DELETE_RETRIES, name),
            statement!(DELETE_SET_ASIDE, name),
        ];
        change_all(self, statements).await.map(Into::into)
    }
}
