//! The lines of JSON that a helper and the driver exchange.
//!
//! The helper sends a [`Command`]. The driver may then put any number of [`Question`]s to it, each of which the helper
//! answers at once, and ends with `{"done": VALUE}` or `{"failed": {code?, message, details?}}`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::mpsc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::cli::input::HumanDuration;
use crate::cli::test::scenario::{Limits, without_position};
use crate::engine::types::{Cancel, Resume};
use crate::model::error::Error;
use crate::model::failure::Failure;
use crate::model::json::Json;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Open(Box<Open>),
    Act(Action),
    Replay(PathBuf),
    Close(()),
}

/// Begins a test.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Open {
    /// Where to look for the project, if none is named.
    pub near: Vec<PathBuf>,
    pub project: Option<PathBuf>,
    pub manifest: Option<PathBuf>,
    pub env: Option<String>,
    pub config: BTreeMap<String, String>,
    pub handlers: Vec<PathBuf>,
    pub throttles: BTreeMap<String, Limits>,
    pub crash_at: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Action {
    Start {
        input: Json,
        id: Option<String>,
        handler: Option<String>,
        labels: Option<BTreeMap<String, String>>,
        budget: Option<BTreeMap<String, f64>>,
    },
    Send {
        run: String,
        event_type: String,
        payload: Json,
        idempotency_key: Option<String>,
        wait: Option<u64>,
    },
    Ask {
        run: String,
        event_type: String,
        payload: Json,
        idempotency_key: Option<String>,
        timeout: Option<HumanDuration>,
    },
    Webhook {
        handler: Option<String>,
        method: String,
        query: String,
        headers: Vec<(String, String)>,
        body: Binary,
    },
    Skip(HumanDuration),
    Cancel(String, Cancel),
    Resume(String, Resume),
    Read(String),
    Output(String),
    State(String),
    Chunks(String),
    Messages(String),
    PutBlob(Binary, String),
    GetBlob(String),
}

/// Bytes, in base64.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Binary(pub Bytes);

impl TryFrom<String> for Binary {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD.decode(text).map(|bytes| Self(bytes.into()))
    }
}

impl From<Binary> for String {
    fn from(Binary(bytes): Binary) -> Self {
        BASE64_STANDARD.encode(bytes)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Binary,
}

impl From<http::Response<Vec<u8>>> for Response {
    fn from(response: http::Response<Vec<u8>>) -> Self {
        let (head, body) = response.into_parts();
        Self { status: head.status.as_u16(), headers: pairs(&head.headers), body: Binary(body.into()) }
    }
}

pub fn pairs(headers: &http::HeaderMap) -> Vec<(String, String)> {
    headers.iter().map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into())).collect()
}

/// The helper answers `{"answer": VALUE}`, or `"abort"` if a stub has thrown or is missing.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Question<'a> {
    /// The answer is as for a task, or `null` to have the body run.
    Step { name: &'a str, run: &'a str, attempt: u32, key: &'a str },
    /// The answer is `{result, after}` or `{error, retry_after?, after}`.
    Task { name: &'a str, run: &'a str, attempt: u32, key: &'a str, input: &'a Json },
    /// The answer is `{response, after}`, where no response stands for a connection that breaks.
    Request { run: &'a str, method: &'a str, url: &'a str, headers: Vec<(String, String)>, body: Binary },
}

/// An error that the helper throws as a `Failure`.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Failed(pub Failure);

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Ending {
    Done(Json),
    Failed { code: Option<String>, message: String, details: Option<Json> },
}

/// The helper at the other end of standard input and output.
pub struct Peer(Mutex<mpsc::Receiver<String>>);

impl Peer {
    pub fn on_standard_streams() -> Self {
        let (sender, lines) = mpsc::channel();
        // The process ends with its helper, even while a handler spins. It has nothing to save.
        std::thread::spawn(move || {
            let _ = std::io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line));
            std::process::exit(0)
        });
        Self(lines.into())
    }

    /// Blocks the thread, and with it the simulated host and its clock.
    pub fn receive<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        let line = self.0.lock().recv()?;
        // The position would be in a line that the user never sees.
        serde_json::from_str(&line).map_err(|error| anyhow::anyhow!(without_position(&error)))
    }

    pub fn send(&self, message: &impl Serialize) {
        let mut line = serde_json::to_string(message).expect("the protocol's values have string keys");
        // JSON from a handler keeps its own line breaks, which are never inside a string.
        line = line.replace(['\n', '\r'], " ");
        // If the helper has gone, the reader's thread ends the process.
        let _ = writeln!(std::io::stdout(), "{line}");
    }

    pub fn finish(&self, done: anyhow::Result<Json>) {
        let failure = |error: anyhow::Error| {
            error
                .downcast::<Failed>()
                .map(|failed| failed.0)
                .or_else(|error| error.downcast::<Error>().map(Failure::from))
        };
        self.send(&match done.map_err(failure) {
            Ok(value) => Ending::Done(value),
            Err(Ok(Failure { code, message, details, .. })) => Ending::Failed { code: Some(code), message, details },
            Err(Err(error)) => Ending::Failed { code: None, message: format!("{error:#}"), details: None },
        });
    }
}
