//! libpq's parameters, variables and files.

use std::os::unix::fs::PermissionsExt;

use super::*;

struct Login {
    password: String,
    port: String,
    database: String,
}

impl Login {
    fn of(url: &str) -> Self {
        let url = url::Url::parse(url).unwrap();
        Self {
            password: url.password().unwrap().into(),
            port: url.port().unwrap().to_string(),
            database: url.path()[1..].into(),
        }
    }
}

#[tokio::test]
async fn each_parameter_is_honoured_refused_or_pointed_out() {
    let url = Server::shared().new_database().await;
    let list = async |parameters: &str| list_runs(&format!("{url}?{parameters}")).await;
    let usual = "keepalives=1&keepalives_idle=30&keepalives_count=3&keepalives_retries=3&connect_timeout=0&sslsni=0\
                 &gssencmode=prefer&client_encoding=UTF8&target_session_attrs=primary&load_balance_hosts=random";
    let ran = list(usual).await;
    assert!(ran.code == Some(0) && !ran.stderr.contains("WARN"), "{ran:?}");
    let ran = list("client_encoding=LATIN1").await;
    assert_mentions(&ran.stderr, &["`client_encoding`, from the URL, has no effect"]);
    ran.ok();
    for (parameters, refusal) in [
        ("ssl=true", "server does not support TLS"),
        ("requiressl=1", "server does not support TLS"),
        ("options=-c%20default_transaction_read_only%3Don&target_session_attrs=read-write", "does not allow writes"),
        ("target_session_attrs=standby", "`target_session_attrs`, as the URL gives it, is not supported"),
        ("gssencmode=require", "`gssencmode`"),
        ("sslcrl=root.crl", "no revocation list"),
        ("require_auth=scram-sha-256", "`require_auth`"),
        ("sslnegotiation=direct", "needs `sslmode=require`"),
        ("connect_timeout=soon", "`connect_timeout` must be a whole number"),
        ("port=1,2", "different numbers of servers"),
    ] {
        list(parameters).await.fails_with(&[refusal]);
    }
    let variable = [("PGSSLCRL", "root.crl")];
    list_runs_at(&Folder::bare(), &url, &variable).await.fails_with(&["`sslcrl`, as PGSSLCRL gives it"]);
    list_runs_at(&Folder::bare(), &format!("{url}?sslcrl="), &variable).await.ok();

    let folder = Folder::new();
    let _host = folder.serve(&["--database", &format!("{url}?application_name=shop")]).await;
    let names = "SELECT DISTINCT application_name = 'stepwell ' || (SELECT number FROM hosts) || ' - shop'
                 FROM pg_stat_activity WHERE datname = current_database() AND application_name ~ '^stepwell [0-9]'";
    assert_eq!(query(&url, names).await, ["t"]);
}

#[tokio::test]
async fn the_url_overrides_the_service_which_overrides_the_variables() {
    let Login { password, port, database } = Login::of(&Server::shared().new_database().await);
    let home = Folder::bare();
    let login = [("PGHOST", "127.0.0.1"), ("PGPORT", &port), ("PGUSER", "owner"), ("PGPASSWORD", &password)];
    list_runs_at(&home, &format!("postgres:///{database}"), &login).await.ok();
    let variables = [&login[..], &[("PGDATABASE", "from_variable")]].concat();
    let list = async |url: &str| list_runs_at(&home, url, &variables).await;
    list("postgres://").await.fails_with(&["\"from_variable\" does not exist"]);
    list("postgres://?service=shop").await.fails_with(&["\"shop\" is not defined"]);
    home.write(".pg_service.conf", "[other]\nport=1\n\n[shop]\r# A comment\rdbname=from_service\r\n[last]\nport=1");
    list("postgres://?service=shop").await.fails_with(&["\"from_service\" does not exist"]);
    list(&format!("postgres:///{database}?service=shop")).await.ok();
}

#[tokio::test]
async fn no_variable_changes_which_database_a_url_with_a_host_means() {
    let url = Server::shared().new_database().await;
    let variables = [("PGHOSTADDR", "127.0.0.2"), ("PGSERVICE", "undefined"), ("PGTARGETSESSIONATTRS", "standby")];
    let ran = list_runs_at(&Folder::bare(), &url, &variables).await;
    assert_mentions(&ran.stderr, &["PGHOSTADDR has no effect", "PGSERVICE has no effect"]);
    ran.ok();
    let (server, database) = url.rsplit_once('/').unwrap();
    let ran = list_runs_at(&Folder::bare(), server, &[("PGDATABASE", database)]).await;
    ran.fails_with(&["PGDATABASE has no effect", "\"owner\" does not exist"]);
}

#[tokio::test]
async fn the_password_file_is_read_for_each_server_unless_others_can_read_it() {
    let Login { password, port, database } = Login::of(&Server::shared().new_database().await);
    let home = Folder::bare();
    let lines = format!("\u{feff}127.0.0.1:{port}:{database}:owner:{password}\r\n*:*:*:*:wrong\r\n");
    let write = |name: &str, mode| {
        home.write(name, &lines);
        std::fs::set_permissions(home.path().join(name), PermissionsExt::from_mode(mode)).unwrap();
    };
    // The first server is a folder that has no socket.
    let url = format!("postgres://owner@/{database}?host={},127.0.0.1&port={port}", home.path().display());
    write(".pgpass", 0o644);
    list_runs_at(&home, &url, &[]).await.fails_with(&[".pgpass is not used", "mode 600", "password missing"]);
    write("passwords", 0o600);
    list_runs_at(&home, &format!("{url}&passfile=passwords"), &[]).await.ok();
    write(".pgpass", 0o600);
    list_runs_at(&home, &url, &[]).await.ok();
}

#[tokio::test]
async fn a_unix_socket_needs_no_tls() {
    let folder = Folder::bare();
    // The server may run as another user.
    std::fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o777)).unwrap();
    folder.write("more.conf", format!("unix_socket_directories = '{}'", folder.path().display()));
    let server = Server::start(&[folder.path().join("more.conf")]);
    let url = format!("{}/postgres?host={}&sslmode=verify-full", server.url, folder.path().display());
    list_runs(&url).await.ok();
}
