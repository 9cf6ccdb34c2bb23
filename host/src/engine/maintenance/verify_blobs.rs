//! Checks blobs against their sizes and checksums, and the holds of runs against their journals.

use std::collections::BTreeSet;

use futures::TryStreamExt;

use super::Maintenance;
use crate::engine::types::{Fault, Verified};
use crate::journal::segment::Record;
use crate::model::blob::{BlobRow, ids_in};
use crate::model::error::{Code, Error};
use crate::model::limits::MIB;
use crate::model::rows::RunRow;
use crate::store;

/// A page ends once it has read this many bytes of blobs, so that no one call takes long.
const PAGE_BYTES: u64 = 256 * MIB as u64;

impl Maintenance {
    /// Checks a page of the blobs whose id is past `after`. The first page also checks what counts against each quota.
    pub(super) async fn verify_blobs(&self, after: &str, limit: usize, found: &mut Verified) -> Result<(), Error> {
        let fault = |namespace: &str, message| Fault { namespace: Some(namespace.into()), run: None, message };
        if after.is_empty() {
            for namespace in self.blob_store.wrong_blob_usage().await? {
                let message = format!("the blobs in {namespace:?} do not add up to what counts against its quota");
                found.faults.push(fault(&namespace, message));
            }
        }
        let mut bytes = 0;
        for (BlobRow { namespace, handle, .. }, is_tracked) in self.blob_store.all_blobs(after, limit).await? {
            if !is_tracked {
                let message =
                    format!("the blob {} in {namespace:?} has no holder, and would never be removed", handle.id);
                found.faults.push(fault(&namespace, message));
            }
            match self.read_through(&namespace, &handle.id).await {
                Err(Error { code: Code::Damaged, message, .. }) => found.faults.push(fault(&namespace, message)),
                // It has been removed since it was listed.
                Err(Error { code: Code::BlobNotFound, .. }) => {}
                read => read?,
            }
            found.blobs += 1;
            bytes += handle.bytes;
            if found.blobs == limit as u64 || bytes >= PAGE_BYTES {
                found.next = Some(handle.id);
                break;
            }
        }
        Ok(())
    }

    async fn read_through(&self, namespace: &str, id: &str) -> Result<(), Error> {
        let mut body = self.blobs.open(namespace, id, None).await?.body;
        while body.try_next().await?.is_some() {}
        Ok(())
    }

    /// Whether these consecutive entries hold each blob that they name, and no other. An entry may also name a blob that
    /// was never there.
    pub(super) async fn are_holds_right(&self, row: &RunRow, records: &[Record<'_>]) -> store::Result<bool> {
        let (Some(first), Some(last)) = (records.first(), records.last()) else { return Ok(true) };
        let mut named = BTreeSet::new();
        for record in records {
            named.extend(ids_in(record.fields.get().as_bytes()).into_iter().map(|id| (record.seq, id)));
        }
        for (seq, id, is_whole) in self.blob_store.holds(row.key, first.seq - 1, last.seq).await? {
            if !named.remove(&(seq, id)) || !is_whole {
                return Ok(false);
            }
        }
        for id in BTreeSet::from_iter(named.into_iter().map(|(_, id)| id)) {
            if self.blob_store.blob(&row.header.namespace, &id).await?.is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
