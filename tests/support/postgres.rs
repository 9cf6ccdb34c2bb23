//! Real PostgreSQL servers, from `scripts/postgres`, which end with the test's process at the latest.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;

use super::*;

static SHARED: LazyLock<Server> = LazyLock::new(|| Server::start(&[]));

pub struct Server {
    /// Without a database.
    pub url: String,
    script: Mutex<Child>,
    made: AtomicUsize,
}

/// Whether the tests that can use either store use this one.
pub fn is_on_postgres() -> bool {
    std::env::var("STORE").is_ok_and(|store| store == "postgres")
}

fn answer(script: &mut Child) -> String {
    BufReader::new(script.stdout.as_mut().unwrap()).lines().next().expect("PostgreSQL starts").unwrap()
}

impl Server {
    pub fn shared() -> &'static Self {
        &SHARED
    }

    pub fn start(files: &[PathBuf]) -> Self {
        let mut command = Command::new(root().join("scripts/postgres"));
        let mut script = command.args(files).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { url: answer(&mut script), script: Mutex::new(script), made: 0.into() }
    }

    /// `crash` or `start`.
    pub fn order(&self, order: &str) {
        let mut script = self.script.lock();
        writeln!(script.stdin.as_mut().unwrap(), "{order}").unwrap();
        tokio::task::block_in_place(|| answer(&mut script));
    }

    /// Gives its URL.
    pub async fn new_database(&self) -> String {
        let name = format!("test{}", self.made.fetch_add(1, SeqCst));
        query(&format!("{}/postgres", self.url), &format!("CREATE DATABASE {name}")).await;
        format!("{}/{name}", self.url)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.script.lock().wait().unwrap();
    }
}

/// Gives the first column.
pub async fn query(url: &str, sql: &str) -> Vec<String> {
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    let replies = client.simple_query("SET search_path = stepwell").await.and(client.simple_query(sql).await).unwrap();
    let rows = replies
        .iter()
        .filter_map(|reply| if let tokio_postgres::SimpleQueryMessage::Row(row) = reply { row.get(0) } else { None });
    rows.map(String::from).collect()
}
