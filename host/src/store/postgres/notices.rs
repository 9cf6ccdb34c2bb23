//! Carries texts of any length over `NOTIFY`, whose payloads are short. The payloads of one transaction arrive together
//! and in order.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};

use super::connection::{Connection, Connector, KeptConnection, query};
use crate::model::limits::MIB;
use crate::model::rows::HostNumber;
use crate::store::Result;

/// The server's limit is 8,000.
const PIECE_BYTES: usize = 7900;
/// Notices are dropped when the queues reach these sizes.
const OUTGOING_BYTES: usize = 4 * MIB;
const INCOMING_TEXTS: usize = 1024;
/// No host has this number, so every host receives a notice that is sent under it.
const NOBODY: HostNumber = 0;
const RETRY_DELAY: Duration = Duration::from_millis(100);
/// How often a quiet connection is tried, so that a host which only listens finds out that it is broken.
const CHECK_PERIOD: Duration = Duration::from_secs(1);
pub const NOTIFY: &str = "SELECT pg_notify('stepwell', $1)";

/// Sends and receives a host's notices. They have a connection of their own, because megabytes of them can be queued
/// in either direction, and the renewal of the lease must not wait behind those.
pub struct Notices {
    host: HostNumber,
    connector: Connector,
    connection: KeptConnection,
    outgoing: Mutex<String>,
    has_outgoing: Notify,
    incoming_sender: mpsc::Sender<String>,
    incoming: tokio::sync::Mutex<mpsc::Receiver<String>>,
    /// Notified when a host has joined or left, or has changed the format.
    pub hosts_changed: Arc<Notify>,
}

impl Notices {
    /// Starts to listen. The connection is replaced whenever the server takes longer than `timeout` to answer on it.
    pub async fn open(connector: Connector, host: HostNumber, timeout: Duration) -> Result<Self> {
        let (incoming_sender, incoming) = mpsc::channel(INCOMING_TEXTS);
        let notices = Self {
            host,
            connector,
            connection: KeptConnection::new(timeout),
            outgoing: Mutex::default(),
            has_outgoing: Notify::new(),
            incoming_sender,
            incoming: incoming.into(),
            hosts_changed: Arc::default(),
        };
        notices.flush().await?;
        Ok(notices)
    }

    pub fn send(&self, text: &str) {
        let mut outgoing = self.outgoing.lock();
        if outgoing.len() < OUTGOING_BYTES {
            outgoing.push_str(text);
            self.has_outgoing.notify_one();
        }
    }

    pub async fn receive(&self) -> String {
        self.incoming.lock().await.recv().await.expect("this struct has a sender")
    }

    pub async fn keep_sending(&self) -> Infallible {
        loop {
            let _ = tokio::time::timeout(CHECK_PERIOD, self.has_outgoing.notified()).await;
            while self.flush().await.is_err() {
                tokio::time::sleep(RETRY_DELAY).await;
            }
        }
    }

    /// Sends what is queued. With nothing queued, it checks that the connection works.
    pub async fn flush(&self) -> Result<()> {
        let send = async |connection: &mut Connection| {
            let text = std::mem::take(&mut *self.outgoing.lock());
            if text.is_empty() {
                return Ok(connection.client.batch_execute("").await?);
            }
            let payloads = split(self.host, &text);
            let mut statements = Vec::from_iter(payloads.iter().map(|payload| query!(NOTIFY, payload)));
            if statements.len() > 1 {
                statements.insert(0, query!("BEGIN"));
                statements.push(query!("COMMIT"));
            }
            Ok(connection.run(&statements).await.map(drop)?)
        };
        self.connection.with(self.listen(), send).await
    }

    async fn listen(&self) -> Result<Connection> {
        let mut join = joiner(self.host);
        let incoming = self.incoming_sender.clone();
        let hosts_changed = self.hosts_changed.clone();
        let on_notification = move |notification: tokio_postgres::Notification| {
            let Some(text) = join(notification.payload()) else { return };
            if text.is_empty() {
                hosts_changed.notify_one();
            }
            let _ = incoming.try_send(text);
        };
        let connection = self.connector.connect(on_notification).await?;
        Ok(connection.client.batch_execute("LISTEN stepwell").await.map(|()| connection)?)
    }
}

/// Returns the payload that makes every host read the format, the hosts and the duties at once.
pub fn hosts_changed() -> String {
    split(NOBODY, "").remove(0)
}

/// Splits a text into payloads of the form `HOST LEFT PIECE`, where `LEFT` counts the pieces that follow. The count
/// also keeps the server from merging equal payloads.
fn split(host: HostNumber, mut text: &str) -> Vec<String> {
    let mut pieces = Vec::new();
    while pieces.is_empty() || !text.is_empty() {
        let (piece, rest) = text.split_at(text.floor_char_boundary(PIECE_BYTES));
        pieces.push(piece);
        text = rest;
    }
    (0..pieces.len()).rev().zip(pieces).map(|(left, piece)| format!("{host} {left} {piece}")).collect()
}

/// Returns a function that takes payloads, and returns each text from another host when its last piece arrives.
fn joiner(own: HostNumber) -> impl FnMut(&str) -> Option<String> {
    let own = own.to_string();
    let mut text = String::new();
    move |payload| {
        let mut parts = payload.splitn(3, ' ');
        let left = parts.next().filter(|&host| host != own).and(parts.next())?;
        text.push_str(parts.next()?);
        (left == "0").then(|| std::mem::take(&mut text))
    }
}

#[cfg(test)]
#[test]
fn a_text_of_any_length_reaches_others_whole_and_not_its_sender() {
    for text in [String::new(), "a b".into(), "x".repeat(PIECE_BYTES), "€".repeat(9000)] {
        let payloads = split(1, &text);
        assert!(payloads.iter().all(|payload| payload.len() < 8000));
        let received = |host| Vec::from_iter(payloads.iter().map(String::as_str).filter_map(joiner(host)));
        assert_eq!((received(1), received(2)), (vec![], vec![text]));
    }
}
