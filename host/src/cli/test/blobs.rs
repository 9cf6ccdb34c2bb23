//! A scenario's blobs. A blob's id is random, so executions are compared with each id replaced by a digest of its content.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use bytes::Bytes;
use futures::FutureExt;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::cli::input;
use crate::engine::Host;
use crate::engine::types::NewBlob;
use crate::model::blob::{self, Blob, DEFAULT_TYPE};
use crate::model::json::Json;
use crate::model::limits::BLOB_BYTES;
use crate::store::BlobStore;
use crate::store::sqlite::Sqlite;

const TEXT_TYPE: &str = "text/plain; charset=utf-8";

/// An item of a scenario's `blobs`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NamedBlob {
    text: Option<String>,
    pub(super) file: Option<PathBuf>,
    #[serde(rename = "type")]
    media_type: Option<String>,
    #[serde(skip)]
    content: Bytes,
}

impl NamedBlob {
    /// Reads the content. `folder` is the scenario's.
    pub fn load(&mut self, folder: &Path) -> anyhow::Result<()> {
        self.content = match (&self.text, &self.file) {
            (Some(text), None) => text.clone().into(),
            (None, Some(file)) => input::file(&folder.join(file), BLOB_BYTES as usize)?.into(),
            _ => bail!("give either `text` or `file`"),
        };
        Ok(blob::check_type(self.media_type())?)
    }

    fn media_type(&self) -> &str {
        self.media_type.as_deref().unwrap_or(if self.text.is_some() { TEXT_TYPE } else { DEFAULT_TYPE })
    }

    /// Returns the handle as [`BlobDigests`] would rewrite it.
    pub fn handle_by_digest(&self) -> Blob {
        let id = digest_id(Sha256::new_with_prefix(&self.content));
        Blob { id, bytes: self.content.len() as u64, media_type: self.media_type().into() }
    }
}

fn digest_id(content: Sha256) -> String {
    format!("sha256:{}", hex::encode(content.finalize()))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reference {
    #[serde(rename = "$blob")]
    name: String,
}

/// Finds each `{"$blob": NAME}` in a value, and returns the names by the text of their reference.
pub fn references(value: &Json) -> BTreeMap<&str, String> {
    let mut found = BTreeMap::new();
    let mut left = vec![value.as_str()];
    while let Some(text) = left.pop() {
        if !text.contains("$blob") {
            continue;
        }
        if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) {
            left.extend(items.into_iter().map(RawValue::get));
        } else if let Ok(Reference { name }) = serde_json::from_str(text) {
            found.insert(text, name);
        } else if let Ok(fields) = serde_json::from_str::<BTreeMap<String, &RawValue>>(text) {
            left.extend(fields.into_values().map(RawValue::get));
        }
    }
    found
}

/// Puts a handle in place of each reference. The rest of the text stays as it was written.
pub fn with_handles(value: &Json, handle_of: impl Fn(&str) -> Blob) -> Json {
    let mut text = value.as_str().to_owned();
    for (reference, name) in references(value) {
        text = text.replace(reference, Json::of(&handle_of(&name)).as_str());
    }
    serde_json::from_str(&text).expect("one object has replaced another")
}

/// The named blobs that one execution has stored.
#[derive(Default)]
pub struct Uploads(tokio::sync::Mutex<BTreeMap<String, Blob>>);

impl Uploads {
    /// Stores the blobs that a value refers to, unless they are there, and returns the value with their handles. That
    /// happens just before the value is sent, since a blob that nobody holds is removed after a day.
    pub async fn resolve(
        &self,
        host: &Host,
        blobs: &BTreeMap<String, NamedBlob>,
        value: &Json,
    ) -> anyhow::Result<Json> {
        let mut handles = self.0.lock().await;
        for name in references(value).into_values() {
            if let Some(handle) = handles.get(&name)
                && host.get_blob(&handle.id, None).await.is_ok()
            {
                continue;
            }
            let named = &blobs[&name];
            let new = NewBlob { media_type: Some(named.media_type().into()), ..NewBlob::default() };
            let stored = host.put_blob(new, futures::stream::iter([Ok(named.content.clone())])).await;
            handles.insert(name.clone(), stored.with_context(|| format!("the blob {name:?} cannot be stored"))?);
        }
        Ok(with_handles(value, |name| handles[name].clone()))
    }
}

/// Replaces the ids of one execution's blobs by digests.
pub struct BlobDigests {
    store: Arc<Sqlite>,
    known: Mutex<BTreeMap<String, String>>,
}

impl BlobDigests {
    pub fn new(store: Arc<Sqlite>) -> Self {
        Self { store, known: Mutex::default() }
    }

    pub fn in_json(&self, value: &Json) -> Json {
        serde_json::from_str(&self.in_text(value.as_str())).expect("an id is always inside a string")
    }

    pub fn in_text(&self, text: &str) -> String {
        let ids = blob::ids_in(text.as_bytes());
        ids.iter().fold(text.into(), |text, id| text.replace(id, &self.digest(id)))
    }

    pub fn in_bytes(&self, bytes: &Bytes) -> Bytes {
        str::from_utf8(bytes).map_or_else(|_| bytes.clone(), |text| self.in_text(text).into())
    }

    /// An id that names no blob stands for itself.
    fn digest(&self, id: &str) -> String {
        let mut known = self.known.lock();
        let digest = known.entry(id.into()).or_insert_with(|| {
            let reading = self.read_digest(id).now_or_never().expect("a store in memory never waits");
            reading.unwrap_or_else(|| id.into())
        });
        digest.clone()
    }

    async fn read_digest(&self, id: &str) -> Option<String> {
        self.store.blob("default", id).await.ok()??;
        let mut content = Sha256::new();
        for number in 0.. {
            let Some(piece) = self.store.blob_piece(id, number).await.ok()? else { break };
            content.update(&piece.bytes);
        }
        Some(digest_id(content))
    }
}
