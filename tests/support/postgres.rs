//! Real PostgreSQL servers, started by `scripts/postgres`. A server stops when it is dropped or the tests' process
//! ends.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;

use super::*;

static SHARED: LazyLock<Server> = LazyLock::new(|| Server::start(&[]));
static UNSYNCED: LazyLock<Server> = LazyLock::new(|| {
    let folder = Folder::bare();
    folder.write("more.conf", "fsync = off\nfull_page_writes = off\nwal_level = minimal\nmax_wal_senders = 0\n");
    Server::start(&[folder.path().join("more.conf")])
});

pub struct Server {
    /// The server's URL, which names no database.
    pub url: String,
    script: Mutex<Child>,
    made: AtomicUsize,
}

fn answer(script: &mut Child) -> String {
    BufReader::new(script.stdout.as_mut().unwrap()).lines().next().expect("PostgreSQL starts").unwrap()
}

impl Server {
    /// A server with the default settings, for the tests that do not disturb it.
    pub fn shared() -> &'static Self {
        &SHARED
    }

    /// The server of the `Inside` hosts. It never syncs, since they create and drop hundreds of databases.
    pub(super) fn unsynced() -> &'static Self {
        &UNSYNCED
    }

    pub fn start(files: &[PathBuf]) -> Self {
        let mut command = Command::new(root().join("scripts/postgres"));
        let mut script = command.args(files).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { url: answer(&mut script), script: Mutex::new(script), made: 0.into() }
    }

    /// Tells the server to `crash` or to `start`, and waits until it has.
    pub fn order(&self, order: &str) {
        let mut script = self.script.lock();
        writeln!(script.stdin.as_mut().unwrap(), "{order}").unwrap();
        tokio::task::block_in_place(|| answer(&mut script));
    }

    /// Creates an empty database, and returns its URL.
    pub async fn new_database(&self) -> String {
        let name = format!("test{}", self.made.fetch_add(1, SeqCst));
        query(&format!("{}/postgres", self.url), &format!("CREATE DATABASE {name}")).await;
        format!("{}/{name}", self.url)
    }

    pub async fn drop_database(&self, url: &str) {
        let (_, name) = url.rsplit_once('/').unwrap();
        query(&format!("{}/postgres", self.url), &format!("DROP DATABASE {name} WITH (FORCE)")).await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.script.lock().wait().unwrap();
    }
}

/// Runs SQL, and returns the first column of its rows.
pub async fn query(url: &str, sql: &str) -> Vec<String> {
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    let replies = client.simple_query("SET search_path = stepwell").await.and(client.simple_query(sql).await).unwrap();
    let rows = replies
        .iter()
        .filter_map(|reply| if let tokio_postgres::SimpleQueryMessage::Row(row) = reply { row.get(0) } else { None });
    rows.map(String::from).collect()
}
