//! Lists a run's steps, by reading its journal. Steps are executed in `journal::machine::step`.

use super::{LIST_BYTES, Queries};
use crate::engine::storage::{PAGE_BYTES, missing};
use crate::engine::types::{List, Paging};
use crate::journal::step_summary::{Step, StepPage};
use crate::model::error::Error;
use crate::model::rows::RunRow;

impl Queries {
    pub async fn list_steps(&self, row: &RunRow, paging: &Paging) -> Result<List<Step>, Error> {
        let cursor = paging.pair()?;
        let mut steps = StepPage::new(cursor, paging.limit()?, LIST_BYTES);
        let mut after = cursor.0.max(row.kept_from - 1);
        while after < row.last_seq && !steps.is_complete() {
            let page = self.storage.page(row.key, after, PAGE_BYTES).await?;
            let records = page.records()?;
            after = records.last().ok_or_else(|| missing(after + 1))?.seq;
            let known = records.iter().filter(|record| record.seq <= row.last_seq);
            for stored in known.filter_map(|record| record.decode().ok()?) {
                steps.add(stored);
            }
            tokio::task::coop::consume_budget().await;
        }
        let (items, next) = steps.finish();
        Ok(List { items, next: next.map(|(seq, operation)| format!("{seq}.{operation}")) })
    }
}
