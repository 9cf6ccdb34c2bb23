//! The bodies of the operations on blobs.

use serde_json::json;
use serde_json::value::RawValue;
use stepwell_sdk::{Attempt, Blob, Failure, Result, http};

use crate::{Json, Op, encode};

/// How many bytes `get-blob` shows of each end.
const SHOWN_BYTES: usize = 64;

pub async fn body(op: &Op, blob: &RawValue, attempt: Attempt) -> Result<Json> {
    let blob = serde_json::from_str(blob.get()).map_err(|error| Failure::permanent("invalid-request", error));
    match &*op.op {
        "put-blob" => put(op, blob, &attempt).await.map(encode),
        "get-blob" => get(op, &blob?, &attempt).await,
        _ => Ok(encode(http::post(op.url.clone().unwrap_or_default()).blob(&blob?).send().await?.text().await?)),
    }
}

async fn put(op: &Op, blob: Result<Blob>, attempt: &Attempt) -> Result<Blob> {
    let media_type = Some(&*op.event_type).filter(|media_type| !media_type.is_empty());
    let put = match (&op.text, op.bytes, &op.url) {
        (Some(text), ..) => attempt.put_blob(text),
        (_, Some(bytes), _) => {
            let mut writer = attempt.blob_writer(media_type.unwrap_or("application/octet-stream"))?;
            let chunk = Vec::from_iter(0..251).repeat(512);
            for start in (0..bytes).step_by(chunk.len()) {
                writer.write(&chunk[..(bytes - start).min(chunk.len() as u64) as usize]).await?;
            }
            return writer.finish().await;
        }
        (.., Some(url)) => attempt.put_blob(http::get(url).send().await?),
        _ => attempt.put_blob(attempt.get_blob(&blob?).await?),
    };
    match media_type {
        Some(media_type) => put.media_type(media_type).await,
        None => put.await,
    }
}

async fn get(op: &Op, blob: &Blob, attempt: &Attempt) -> Result<Json> {
    let get = attempt.get_blob(blob);
    let mut reply = match op.range.as_deref() {
        Some(&[Some(start), Some(end)]) => get.range(start..end),
        Some(&[Some(start), ..]) => get.range(start..),
        _ => get,
    }
    .await?;
    let (mut bytes, mut head, mut tail) = (0, Vec::new(), Vec::new());
    while let Some(chunk) = reply.chunk().await? {
        bytes += chunk.len() as u64;
        head.extend(chunk.iter().take(SHOWN_BYTES - head.len()));
        tail.extend(&chunk[chunk.len().saturating_sub(SHOWN_BYTES)..]);
        tail.drain(..tail.len().saturating_sub(SHOWN_BYTES));
    }
    let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
    Ok(encode(json!({ "bytes": bytes, "type": reply.header("content-type"), "head": hex(&head), "tail": hex(&tail) })))
}
