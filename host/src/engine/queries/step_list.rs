//! Lists a run's steps, by reading its journal. Steps are executed in `journal::machine::step`.

use super::{LIST_BYTES, Queries};
use crate::engine::storage::PAGE_BYTES;
use crate::engine::types::{List, Paging};
use crate::journal::step_summary::{Position, Step, StepPage};
use crate::model::error::Error;
use crate::model::rows::RunRow;

impl Queries {
    pub async fn list_steps(&self, row: &RunRow, paging: &Paging) -> Result<List<Step>, Error> {
        let [seq, last_step, last_call] = paging.numbers()?;
        let cursor = Position { seq, last_step, last_call };
        let mut steps = StepPage::new(cursor, paging.limit()?, LIST_BYTES);
        let mut after = cursor.seq.max(row.kept_from - 1);
        while after < row.last_seq && !steps.is_complete() {
            let page = self.storage.page_up_to(row.key, after, row.last_seq, PAGE_BYTES).await??;
            after = page.last_seq();
            for stored in
                self.storage.records(row.key, &page).await??.iter().filter_map(|record| record.decode().ok()?)
            {
                steps.add(stored);
            }
            tokio::task::coop::consume_budget().await;
        }
        let (items, next) = steps.finish();
        Ok(List { items, next: next.map(|next| format!("{}.{}.{}", next.seq, next.last_step, next.last_call)) })
    }
}
