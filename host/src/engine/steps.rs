//! A run's steps, read from its journal.

use super::reader::{self, missing};
use super::types::{List, Paging};
use super::views::LIST_BYTES;
use super::{Engine, Host};
use crate::journal::step_summary::{Step, StepPage};
use crate::model::error::Error;
use crate::model::rows::RunRow;

impl Host {
    /// Lists a run's steps in the order in which they started, each with its times, attempts, usage and result.
    pub async fn steps(&self, id: &str, paging: Paging) -> Result<List<Step>, Error> {
        self.engine.steps(&self.find(id).await?, &paging).await
    }
}

impl Engine {
    pub(super) async fn steps(&self, row: &RunRow, paging: &Paging) -> Result<List<Step>, Error> {
        let start = paging.pair()?;
        let (mut tally, mut after) =
            (StepPage::new(start, paging.limit()?, LIST_BYTES), start.0.max(row.kept_from - 1));
        while after < row.last_seq && !tally.is_complete() {
            let page = self.page(row.key, after, reader::PAGE_BYTES).await?;
            let records = page.records()?;
            after = records.last().ok_or_else(|| missing(after + 1))?.seq;
            let known = records.iter().filter(|record| record.seq <= row.last_seq);
            known.filter_map(|record| record.decode().ok()?).for_each(|stored| tally.add(stored));
            tokio::task::coop::consume_budget().await;
        }
        let (items, next) = tally.finish();
        Ok(List { items, next: next.map(|(seq, operation)| format!("{seq}.{operation}")) })
    }
}
