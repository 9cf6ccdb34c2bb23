//! Fuzzing of PostgreSQL's URL, and of its password file. Nothing is dialled.

use super::files::PasswordFile;
use super::parameters::Parameters;
use super::url::Url;
use super::{Mode, servers, without_parameters, without_password};

pub const URLS: &[&str] = &[
    "postgres://user:p%40ss@one.test:5433,[::1]/db?sslmode=require&connect_timeout=3&password=other",
    "postgresql:///db?host=%2Frun&port=1&keepalives_retries=2&ssl=true&target_session_attrs=primary",
    "postgres://db.test?hostaddr=127.0.0.1&channel_binding=prefer&load_balance_hosts=random&tcp_user_timeout=9",
];

/// The URL that is shown has no password, and names the same database.
pub fn url(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let Ok(mut given) = Url::parse(&text).and_then(|url| url.parameters()) else { return false };
    let shown = Url::parse(&without_password(&text).unwrap()).unwrap().parameters().unwrap();
    assert!(!shown.keys().any(|name| name.contains("password")));
    assert!(Url::parse(&without_parameters(&text).unwrap()).is_ok());

    // With no service and with a password, no file is read.
    given.insert("service".into(), Vec::new());
    given.insert("password".into(), b"p".into());
    let named = ["user", "host", "port", "dbname"].map(|name| (given.get(name).cloned(), shown.get(name).cloned()));
    let Ok(parameters) = Parameters::resolve(given) else { return true };
    let _ = Mode::of(&parameters);
    if let Ok(servers) = servers(&parameters) {
        assert!(!servers.is_empty() && servers.iter().all(|server| server.get_ports().len() == 1));
        assert!(named.iter().all(|(given, shown)| given == shown), "{named:?}");
    }
    true
}

pub const PASSWORD_FILES: &[&str] = &["# a\nother:1:d:u:no\nh:*:d:u:pass\\:word\\\\", "*:5432:*:\\u:secret:rest"];

/// A password that is found is found again in a line of its own.
pub fn password_file(input: &[u8]) -> bool {
    let find = |text: String| PasswordFile(text).find(["h", "5432", "d", "u"]);
    let Some(password) = find(String::from_utf8_lossy(input).into()) else { return false };
    let escaped = password.replace('\\', "\\\\").replace(':', "\\:");
    assert_eq!(find(format!("h:5432:d:u:{escaped}")), Some(password));
    true
}
