//! [`BlobStore`], as SQL statements.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::{LONG, SHORT, change, change_all, first, one, pair, triple};
use crate::model::Seq;
use crate::model::blob::{Blob, BlobRow, BlobUsage, most_blobs};
use crate::model::rows::RunKey;
use crate::model::time::Timestamp;
use crate::store::sql::value::{Row, Value};
use crate::store::sql::{Backend, ChangeResult, sql};
use crate::store::{BlobHeader, BlobStore, BlobWrite, BlobWritten, Piece, Reclaim, Result};

/// How many pieces one transaction deletes, which bounds how long it holds other writes up.
const PURGED_PIECES: u64 = 4;

#[async_trait]
impl<B: Backend> BlobStore for B {
    async fn write_blob(&self, write: BlobWrite) -> Result<BlobWritten> {
        let BlobWrite { ref namespace, ref id, at, ref header, charge, quota, ref piece, is_last } = write;
        let quota = quota.min(i64::MAX as u64);
        // A namespace's first blob finds no row of usage to check the quota against.
        if charge > quota {
            return Ok(BlobWritten::OverQuota);
        }
        // The first statement changes no row if the write must be refused.
        let mut statements = match header {
            Some(BlobHeader { media_type, uploaded_by }) => vec![
                sql!(CHARGE_NEW_BLOB, namespace, charge, quota, most_blobs(quota)),
                sql!(ADD_BLOB, id, namespace, media_type, charge, uploaded_by.as_ref(), at),
            ],
            None if charge > 0 => {
                vec![sql!(CHARGE_UPLOAD, namespace, charge, quota, id), sql!(GROW_UPLOAD, id, charge)]
            }
            None => vec![sql!(GROW_UPLOAD, id, charge)],
        };
        if let Some(Piece { number, checksum, bytes }) = piece {
            statements.push(sql!(ADD_PIECE, id, *number, *checksum, Value::Shared(bytes.clone())));
        }
        if is_last {
            statements.extend([sql!(FINISH_UPLOAD, id), sql!(ADD_RELEASE, id, at)]);
        }
        if change_all(self, statements).await? == ChangeResult::Applied {
            return Ok(BlobWritten::Stored);
        }
        let state: Option<String> = one(self, sql!(BLOB_STATE, id), first).await?;
        let is_alive = header.is_some() || state.as_deref() == Some("uploading");
        Ok(if is_alive { BlobWritten::OverQuota } else { BlobWritten::Abandoned })
    }

    async fn touch_upload(&self, id: &str, at: Timestamp) -> Result<()> {
        change(self, sql!(TOUCH_UPLOAD, id, at)).await.map(drop)
    }

    async fn is_blob_id_taken(&self, id: &str) -> Result<bool> {
        Ok(one(self, sql!(BLOB_STATE, id), |_| Ok(())).await?.is_some())
    }

    async fn blob(&self, namespace: &str, id: &str) -> Result<Option<BlobRow>> {
        one(self, sql!(BLOB, id, namespace), blob).await
    }

    async fn blob_piece(&self, id: &str, number: u64) -> Result<Option<Piece>> {
        Ok(self.select(sql!(PIECE, id, number), LONG, piece).await?.pop())
    }

    async fn all_blobs(&self, after: &str, limit: usize) -> Result<Vec<(BlobRow, bool)>> {
        self.select(sql!(ALL_BLOBS, after, limit), LONG, |row| Ok((blob(row)?, row.get(5)?))).await
    }

    async fn blob_bytes(&self, namespace: &str) -> Result<u64> {
        Ok(one(self, sql!(BLOB_BYTES, namespace), first).await?.unwrap_or(0))
    }

    async fn blob_usage(&self) -> Result<Vec<BlobUsage>> {
        self.select(sql!(BLOB_USAGE), SHORT, usage).await
    }

    async fn wrong_blob_usage(&self) -> Result<Vec<String>> {
        let mut sums = BTreeMap::<String, Vec<_>>::new();
        for BlobUsage { namespace, blobs, bytes } in self.select(sql!(BLOB_USAGE_TWICE), LONG, usage).await? {
            sums.entry(namespace).or_default().push((blobs, bytes));
        }
        sums.retain(|_, sums| !matches!(sums[..], [recorded, counted] if recorded == counted));
        Ok(sums.into_keys().collect())
    }

    async fn holds(&self, run: RunKey, after: Seq, last: Seq) -> Result<Vec<(Seq, String, bool)>> {
        self.select(sql!(HOLDS, run, after, last), SHORT, triple).await
    }

    async fn released_blobs(&self, cutoff: Timestamp, limit: usize) -> Result<Vec<String>> {
        self.select(sql!(RELEASED_BLOBS, cutoff, limit), SHORT, first).await
    }

    /// A removed blob has no release, so the first statement keeps a blob from being refunded twice.
    async fn expire_blob(&self, id: &str, cutoff: Timestamp) -> Result<()> {
        let statements = [
            sql!(FORGET_RELEASES, id, cutoff),
            sql!(LOCK_BLOB, id),
            sql!(REMOVE_UNHELD_BLOB, id),
            sql!(REFUND_BLOB, id),
        ];
        change_all(self, statements).await.map(drop)
    }

    async fn silent_uploads(&self, cutoff: Timestamp, limit: usize) -> Result<Vec<(String, Timestamp)>> {
        self.select(sql!(SILENT_UPLOADS, cutoff, limit), SHORT, pair).await
    }

    async fn abandon_blob(&self, id: &str, touched_at: Option<Timestamp>) -> Result<()> {
        let statements =
            [sql!(ABANDON_BLOB, id, touched_at), sql!(FORGET_RELEASES, id, Timestamp::MAX), sql!(REFUND_BLOB, id)];
        change_all(self, statements).await.map(drop)
    }

    async fn removed_blobs(&self, limit: usize) -> Result<Vec<String>> {
        self.select(sql!(REMOVED_BLOBS, limit), SHORT, first).await
    }

    async fn purge_blob(&self, id: &str) -> Result<Reclaim> {
        match change_all(self, [sql!(PURGE_PIECES, id, PURGED_PIECES), sql!(DELETE_BLOB, id)]).await? {
            ChangeResult::Applied => Ok(Reclaim::More),
            ChangeResult::NoRowChanged => change(self, sql!(DELETE_BLOB, id)).await.map(|_| Reclaim::Done),
        }
    }
}

fn blob(row: &dyn Row) -> Result<BlobRow> {
    let handle = Blob { id: row.get(0)?, media_type: row.get(2)?, bytes: row.get(3)? };
    Ok(BlobRow { namespace: row.get(1)?, handle, uploaded_by: row.get(4)? })
}

fn piece(row: &dyn Row) -> Result<Piece> {
    Ok(Piece { number: row.get(0)?, checksum: row.get(1)?, bytes: row.get::<Vec<u8>>(2)?.into() })
}

fn usage(row: &dyn Row) -> Result<BlobUsage> {
    Ok(BlobUsage { namespace: row.get(0)?, blobs: row.get(1)?, bytes: row.get(2)? })
}
