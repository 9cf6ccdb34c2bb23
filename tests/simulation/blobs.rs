//! Uploads that finish, break off or are dropped, and the checkers of invariant 17.
//!
//! A blob's type has a number, and its byte `i` is `(i + number) % 251`. So any handle says what its blob must hold.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use axum::body::Bytes;
use futures::{FutureExt, StreamExt};
use stepwell::internal::{BlobStore, RunReader};
use stepwell::{Blob, Code, Error, Host, NewBlob};

use super::checkers::number;
use super::world::World;
use crate::support::*;

/// The type of the blobs that the probe writes.
pub const PROBES_TYPE: &str = "application/x-0";
const PIECE_BYTES: u64 = 512 << 10;

fn content(blob_type: &str, bytes: u64) -> Vec<u8> {
    let first: usize = blob_type.strip_prefix("application/x-").unwrap().parse().unwrap();
    let period = Vec::from_iter((first..first + 251).map(|byte| (byte % 251) as u8));
    let mut content = period.repeat(bytes as usize / 251 + 1);
    content.truncate(bytes as usize);
    content
}

/// Most blobs are small, and some have several pieces.
pub fn size(world: &World) -> u64 {
    if world.chance(0.2) { PIECE_BYTES + world.draw(0..3) * world.draw(0..3000) } else { world.draw(0..3000) }
}

/// Returns the handle, or `null` if the upload has failed.
pub async fn upload(world: &World, host: &Host) -> Value {
    let blob_type = format!("application/x-{}", world.draw(1..251));
    let is_cut = world.in_storm(0.3);
    // An upload has something on disk to leave behind only once it has filled a piece.
    let bytes = if is_cut { PIECE_BYTES + 10 } else { size(world) };
    let mut new = NewBlob::default();
    new.media_type = Some(blob_type.clone());
    new.bytes = world.chance(0.5).then_some(bytes);
    let mut head = Bytes::from(content(&blob_type, bytes));
    let tail = head.split_off(head.len().saturating_sub(5));
    let hangs_up = is_cut && world.chance(0.5);
    let last = if is_cut && !hangs_up { Err(io::ErrorKind::ConnectionReset.into()) } else { Ok(tail) };
    let body = futures::stream::iter([Ok(head), last]).then(|chunk| async move {
        world.pause(0.7, 80).await;
        chunk
    });
    let patience = Duration::from_millis(if hangs_up { world.draw(0..100) } else { 60_000 });
    let Ok(Ok(blob)) = tokio::time::timeout(patience, host.put_blob(new, body)).await else {
        world.note("upload-cut");
        return Value::Null;
    };
    world.note("upload");
    if blob.bytes != bytes || (is_cut && !hangs_up) {
        world.ledger.lock().violate(17, format!("an upload of {bytes} bytes has given {blob:?}"));
    }
    json!(blob)
}

fn collect_handles(value: &Value, handles: &mut BTreeMap<String, Blob>) {
    match value {
        Value::Object(fields) if fields.get("$blob").is_some_and(Value::is_string) => {
            let blob: Blob = serde_json::from_value(value.clone()).unwrap();
            handles.insert(blob.id.clone(), blob);
        }
        Value::Object(fields) => fields.values().for_each(|value| collect_handles(value, handles)),
        Value::Array(items) => items.iter().for_each(|value| collect_handles(value, handles)),
        _ => {}
    }
}

pub fn handles_in<'a>(values: impl IntoIterator<Item = &'a Value>) -> BTreeMap<String, Blob> {
    let mut handles = BTreeMap::new();
    values.into_iter().for_each(|value| collect_handles(value, &mut handles));
    handles
}

/// Reads each blob that this JSON names, and checks it. Only a store that fails excuses an error.
pub async fn read_those_in(world: &World, host: &Host, json: &str) {
    for blob in handles_in([&serde_json::from_str(json).unwrap()]).values() {
        read(world, host, blob).await;
    }
}

async fn download(host: &Host, id: &str) -> Result<Vec<u8>, Error> {
    let mut body = host.get_blob(id, None).await?.body;
    let mut bytes = Vec::new();
    while let Some(chunk) = body.next().await {
        bytes.extend_from_slice(&chunk?);
    }
    Ok(bytes)
}

async fn read(world: &World, host: &Host, blob: &Blob) {
    match download(host, &blob.id).await.map(|bytes| bytes == content(&blob.media_type, blob.bytes)) {
        Ok(true) => world.note("blob-read"),
        Err(error) if error.code == Code::Unavailable => {}
        wrong => world.ledger.lock().violate(17, format!("a read of {blob:?} has given {wrong:?}")),
    }
}

/// Called as entries are committed.
pub fn are_on_disk(world: &World) {
    let mut ledger = world.ledger.lock();
    for (id, blob) in std::mem::take(&mut ledger.newly_named) {
        let stored = world.store.blob("default", &id).now_or_never().unwrap().unwrap();
        if stored.is_none_or(|row| row.handle != blob) {
            ledger.violate(17, format!("an entry names {blob:?}, which is not on disk"));
        }
    }
}

/// Checks what is left once every blob that nobody holds has had its day.
pub async fn only_the_held_are_left(world: &World, host: &Host) {
    let mut held = BTreeMap::new();
    let mut ever_named = BTreeMap::new();
    for (&key, run) in &world.ledger.lock().runs {
        if let Some(row) = world.store.run(key).now_or_never().unwrap().unwrap() {
            held.extend(handles_in(&run.entries[row.kept_from as usize - 1..]));
            ever_named.extend(handles_in(&run.entries));
        }
    }
    for blob in held.values() {
        read(world, host, blob).await;
    }
    let left = world.store.all_blobs("", 10_000).await.unwrap();
    let counted = world.store.blob_bytes("default").await.unwrap();
    let uploading = world.store.silent_uploads(stepwell::Timestamp::from_millis(u64::MAX >> 20), 1).await.unwrap();
    let removed = world.store.removed_blobs(1).await.unwrap();
    let mut ledger = world.ledger.lock();
    // Retention keeps an old entry that the handler has yet to read, and its blobs.
    for (row, _) in left.iter().filter(|(row, _)| !ever_named.contains_key(&row.handle.id)) {
        ledger.violate(17, format!("nobody holds {row:?}"));
    }
    if counted != left.iter().map(|(row, _)| row.handle.bytes).sum::<u64>()
        || !uploading.is_empty()
        || !removed.is_empty()
    {
        ledger.violate(17, format!("an upload has left something: {counted} bytes count, {uploading:?}, {removed:?}"));
    }
    let steps = Vec::from_iter(ledger.runs.values().flat_map(|run| run.of_kind("step.completed")).cloned());
    for read in steps.iter().map(|step| &step["result"]).filter(|result| result["tail"].is_string()) {
        let content = content(read["type"].as_str().unwrap(), number(&read["bytes"]));
        ledger.note("body-read-blob", read);
        if read["tail"] != hex::encode(&content[content.len().saturating_sub(64)..]) {
            ledger.violate(17, format!("a body has read {read}"));
        }
    }
}
