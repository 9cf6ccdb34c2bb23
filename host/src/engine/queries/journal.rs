//! Lists a run's entries in the form that callers see.

use std::collections::BTreeMap;

use super::{LIST_BYTES, Queries};
use crate::engine::types::{Entry, List, Paging};
use crate::journal::entry::EntryKind;
use crate::journal::segment::{Record, Unreadable};
use crate::model::Seq;
use crate::model::error::Error;
use crate::model::json::Json;
use crate::model::limits::KIB;

const PAGE_BYTES: usize = 64 * KIB;

impl Queries {
    pub async fn list_entries(
        &self,
        namespace: &str,
        id: &str,
        after: Seq,
        paging: Paging,
    ) -> Result<List<Entry>, Error> {
        let limit = paging.limit()?;
        let cursor = paging.position()?.unwrap_or(0);
        let row = self.storage.find_run(namespace, id).await?;
        let mut after = after.max(cursor).max(row.kept_from - 1);
        let mut items = Vec::new();
        let mut bytes = 0;
        while after < row.last_seq && items.len() < limit && bytes < LIST_BYTES {
            let page = self.storage.page_up_to(row.key, after, row.last_seq, PAGE_BYTES).await??;
            for record in self.storage.records(row.key, &page).await??.iter().take(limit - items.len()) {
                after = record.seq;
                bytes += record.fields.get().len();
                items.push(entry_for_callers(record)?);
            }
        }
        Ok(List { items, next: (after < row.last_seq).then(|| after.to_string()) })
    }
}

/// Removes the fields that must stay inside the host. An entry of an unknown kind is shown as it is.
pub fn entry_for_callers(record: &Record) -> Result<Entry, Unreadable> {
    let mut fields: BTreeMap<String, Json> = serde_json::from_str(record.fields.get())
        .map_err(|error| Unreadable { seq: record.seq, cause: error.into() })?;
    // Whoever knew the seed could predict the run's random numbers.
    fields.remove("seed");
    // These hold the keys of runs, which mean nothing outside the store.
    if record.kind == Some(EntryKind::ChildStarted) {
        fields.remove("key");
    } else if record.kind == Some(EntryKind::RunRetried) {
        fields.remove("children");
    }
    Ok(Entry { seq: record.seq, at: record.at, kind: record.kind_name.into(), fields })
}
