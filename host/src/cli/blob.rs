//! `stepwell blob`, which uploads and downloads blobs.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use axum::body::Body;
use futures::StreamExt;
use http::{HeaderMap, HeaderValue, header};
use serde::Deserialize;
use tokio::io::AsyncRead;
use tokio_util::io::ReaderStream;

use super::client::{Client, escape};
use super::settings::Settings;
use super::{download, terminal, upkeep};
use crate::api::Problem;
use crate::model::blob::{self, Blob, DEFAULT_TYPE};
use crate::model::limits::KIB;

const CHUNK_BYTES: usize = 256 * KIB;

#[derive(clap::Subcommand)]
pub enum BlobCommand {
    /// Store a file as a blob, and print its handle; it is removed after a day unless a run or a schedule holds it
    #[command(after_help = "Example: stepwell blob put sales.csv --type text/csv")]
    Put(Put),
    /// Write a blob to standard output, or to a file
    #[command(after_help = "Example: stepwell blob get blob_5d41402abc4b2a76b9719d911017c592 -o report.csv")]
    Get(Get),
}

#[derive(clap::Args)]
pub struct Put {
    /// The file, or - for standard input
    file: PathBuf,
    /// The blob's media type
    #[arg(long = "type", value_name = "TYPE", default_value = DEFAULT_TYPE)]
    media_type: String,
}

#[derive(clap::Args)]
pub struct Get {
    /// The blob's id, or its handle
    #[arg(value_name = "ID|HANDLE")]
    blob: String,
    /// Only these bytes, written as in HTTP: 0-99 is the first hundred, 100- the rest, and -100 the last hundred
    #[arg(long, value_name = "FIRST-LAST", allow_hyphen_values = true)]
    range: Option<String>,
    /// The file to write, which appears only once it is whole
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl BlobCommand {
    pub async fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        match self {
            Self::Put(put) => put.execute(settings).await,
            Self::Get(get) => get.execute(settings).await,
        }
    }
}

impl Put {
    async fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        blob::check_type(&self.media_type).map_err(Problem::from)?;
        let mut headers = HeaderMap::from_iter([(header::CONTENT_TYPE, self.media_type.parse()?)]);
        let source: Box<dyn AsyncRead + Send + Unpin> = if self.file == Path::new("-") {
            Box::new(tokio::io::stdin())
        } else {
            let name = self.file.display();
            let file = File::open(&self.file).with_context(|| format!("cannot read {name}"))?;
            let metadata = file.metadata()?;
            ensure!(!metadata.is_dir(), "{name} is a folder; pack it into one file, as with tar");
            // A pipe or a file in /proc has bytes although its size is 0.
            if metadata.is_file() && metadata.len() > 0 {
                headers.insert(header::CONTENT_LENGTH, metadata.len().into());
            }
            Box::new(tokio::fs::File::from(file))
        };
        let mut client = Client::connect(settings, None).await?;
        let chunks = ReaderStream::with_capacity(source, CHUNK_BYTES).boxed();
        let handle = client.upload::<Blob>("/v1/blobs", headers, chunks).await;
        client.close().await;
        terminal::print_json(&handle?);
        Ok(())
    }
}

impl Get {
    async fn execute(self, settings: &Settings) -> anyhow::Result<()> {
        let id = id_of(&self.blob)?;
        let mut headers = HeaderMap::new();
        if let Some(range) = &self.range {
            let range = HeaderValue::try_from(format!("bytes={range}"));
            headers.insert(header::RANGE, range.context("give --range as FIRST-LAST, such as 0-99")?);
        }
        let mut client = upkeep::connect_to_data(settings).await?;
        let body = client.get_with(&format!("/v1/blobs/{}", escape(&id)), headers).await?;
        match &self.output {
            Some(file) => {
                let name = file.display().to_string();
                let bytes = download::save(body, file).await.with_context(|| format!("{name} was not written"))?;
                if settings.json {
                    terminal::print_json(&serde_json::json!({ "file": name, "bytes": bytes }));
                }
            }
            None => print(body).await?,
        }
        client.close().await;
        Ok(())
    }
}

fn id_of(text: &str) -> anyhow::Result<String> {
    #[derive(Deserialize)]
    struct Handle {
        #[serde(rename = "$blob")]
        id: String,
    }
    let id = serde_json::from_str(text).map_or_else(|_| text.trim().into(), |Handle { id }| id);
    ensure!(blob::is_id(&id), "{text:?} names no blob; give a handle, or the id in its `$blob`");
    Ok(id)
}

/// A terminal gets the blob as text, with its control characters escaped. Anything else gets the exact bytes.
async fn print(body: Body) -> anyhow::Result<()> {
    let mut output = io::stdout();
    let is_terminal = output.is_terminal();
    let mut unprinted = Vec::new();
    let copied = download::copy(body, |chunk| {
        if is_terminal {
            unprinted.extend(chunk);
            output.write_all(terminal::harmless(&take_text(&mut unprinted)).as_bytes())?;
        } else {
            output.write_all(chunk)?;
        }
        output.flush()
    });
    let copied = copied.await.and_then(|_| Ok(write!(output, "{}", String::from_utf8_lossy(&unprinted))?));
    match copied {
        // A closed pipe means that the reader has seen enough.
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => Ok(()),
        copied => copied,
    }
}

/// Decodes and removes the bytes, except for a broken character at their end, which the next chunk may complete.
fn take_text(bytes: &mut Vec<u8>) -> String {
    let whole = bytes.len() - bytes.utf8_chunks().last().map_or(0, |part| part.invalid().len());
    String::from_utf8_lossy(bytes.drain(..whole).as_slice()).into()
}

#[cfg(test)]
mod tests {
    use super::take_text;

    #[test]
    fn text_is_the_same_however_it_is_cut_into_chunks() {
        let bytes = ["é€".as_bytes(), b"\xff\xe2\x82", "a🦀".as_bytes()].concat();
        for size in 1..=bytes.len() {
            let (mut unprinted, mut text) = (Vec::new(), String::new());
            for chunk in bytes.chunks(size) {
                unprinted.extend(chunk);
                text += &take_text(&mut unprinted);
            }
            assert_eq!(text, "é€\u{fffd}\u{fffd}a🦀", "{size}");
        }
    }
}
