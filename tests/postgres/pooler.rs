//! Hosts behind a real PgBouncer.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use tokio::process::{Child, Command};

use super::*;

struct Pooler {
    url: String,
    _process: Child,
    _folder: Folder,
}

impl Pooler {
    /// It listens on a Unix socket in a folder of its own, so that it needs no free port.
    async fn before(url: &str, settings: &str) -> Self {
        let server = url::Url::parse(url).unwrap();
        let folder = Folder::bare();
        let place = folder.path().display().to_string();
        std::fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o777)).unwrap();
        // It refuses to run as root.
        let user = if folder.path().metadata().unwrap().uid() == 0 { "user = nobody" } else { "" };
        folder.write("users", format!("\"owner\" \"{}\"", server.password().unwrap()));
        folder.write(
            "pooler.ini",
            format!(
                "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nunix_socket_dir = {place}\nlisten_port = 5432\n\
                 auth_type = trust\nauth_file = {place}/users\n{user}\n{settings}\n",
                server.port().unwrap()
            ),
        );
        let mut command = Command::new("pgbouncer");
        command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
        let process = command.args(["--quiet", &format!("{place}/pooler.ini")]).kill_on_drop(true).spawn().unwrap();
        let socket = folder.path().join(".s.PGSQL.5432");
        until("the pooler listens", async || tokio::net::UnixStream::connect(&socket).await.ok()).await;
        Self { url: format!("postgres://owner@{}?host={place}", server.path()), _process: process, _folder: folder }
    }
}

#[tokio::test]
async fn a_pooler_that_shares_sessions_is_refused_before_any_session_is_changed() {
    for settings in [
        "pool_mode = transaction",
        "pool_mode = statement",
        "pool_mode = transaction\nserver_round_robin = 1\ndefault_pool_size = 2",
        "pool_mode = transaction\ndefault_pool_size = 1",
    ] {
        let pooler = Pooler::before(&Server::shared().new_database().await, settings).await;
        let (other, connection) = tokio_postgres::connect(&pooler.url, tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(connection);
        // Two statements at once make the pooler open a second session, if it may.
        tokio::join!(other.simple_query("SELECT pg_sleep(0.1)"), async {
            let (second, connection) = tokio_postgres::connect(&pooler.url, tokio_postgres::NoTls).await.unwrap();
            tokio::spawn(connection);
            second.simple_query("SELECT pg_sleep(0.1)").await.unwrap()
        })
        .0
        .unwrap();

        list_runs(&pooler.url).await.fails_with(&["pooler in transaction or statement mode", "session mode"]);
        let traces = "SELECT FROM pg_settings WHERE name IN ('search_path', 'enable_seqscan') AND source = 'session'
                      UNION ALL SELECT FROM pg_namespace WHERE nspname = 'stepwell'";
        for _ in 0..2 {
            let replies = other.simple_query(traces).await.unwrap();
            assert!(
                matches!(replies.last(), Some(tokio_postgres::SimpleQueryMessage::CommandComplete(0))),
                "{settings}"
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn hosts_work_behind_a_pooler_in_session_mode() {
    let url = Server::shared().new_database().await;
    let pooler = Pooler::before(&url, "pool_mode = session\ndefault_pool_size = 40").await;
    let cluster = Cluster::on(&pooler.url, "").await;
    let load = cluster.loaded().await;
    assert_eq!(cluster.audit(load).await.cut_short, 0);
}
