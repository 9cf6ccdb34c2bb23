//! A database's URL, read as libpq reads it.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{self, Trust};
use super::values::cause_of;

/// The parameters that this module handles, because the driver does not know them.
const TLS_PARAMETERS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];
/// A server that has gone silent is given up after about this long.
const SOCKET_TIMEOUT: Duration = Duration::from_secs(5);

/// A PostgreSQL URL. It is never shown with its password.
#[derive(Clone)]
pub struct Database(String);

/// How to connect.
#[derive(Clone)]
pub struct Address {
    /// The configurations to try, in order.
    pub configs: Vec<Config>,
    pub tls: MakeRustlsConnect,
}

impl Database {
    pub fn new(url: impl Into<String>) -> Self {
        Self(url.into())
    }

    pub(super) fn address(&self) -> anyhow::Result<Address> {
        let is_url = ["postgres://", "postgresql://"].iter().any(|scheme| self.0.starts_with(scheme));
        ensure!(is_url, "it is no PostgreSQL URL; write it as postgres://USER:PASSWORD@HOST/DATABASE");
        // What follows such a character would be taken for the host or the database, and shown in errors.
        let login =
            self.0.rsplit_once('@').map_or("", |(login, _)| &login["postgres://".len()..]).trim_start_matches('/');
        ensure!(
            !login.contains(['/', '?', '@']),
            "it has a `/`, `?` or `@` out of place; in a password or a parameter, write those as %2F, %3F and %40"
        );
        let (start, query) = self.0.split_once('?').unwrap_or((&self.0, ""));
        ensure!(
            !start.rsplit('/').next().is_some_and(|name| !name.contains('@') && name.contains('=')),
            "its parameters must follow a `?`; mend the URL"
        );
        let pairs = query.split('&').filter(|pair| !pair.is_empty());
        let (own, others): (Vec<_>, Vec<_>) = pairs.partition(is_for_tls);
        let own: BTreeMap<_, _> = own.into_iter().filter_map(|pair| pair.split_once('=')).collect();
        let [mode, root, certificate, key] = TLS_PARAMETERS.map(|name| {
            let given = own.get(name).map(|value| percent_decode_str(value).decode_utf8_lossy().into_owned());
            given.or_else(|| std::env::var(format!("PG{}", name.to_uppercase())).ok())
        });

        let config = Config::from_str(&format!("{start}?{}", others.join("&")));
        let mut config = config.map_err(|error| anyhow!("{}; mend the URL", cause_of(&error)))?;
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        config.connect_timeout(*config.get_connect_timeout().unwrap_or(&SOCKET_TIMEOUT));
        config
            .keepalives_idle(SOCKET_TIMEOUT)
            .keepalives_interval(SOCKET_TIMEOUT / 5)
            .tcp_user_timeout(2 * SOCKET_TIMEOUT);

        let is_system = root.as_deref() == Some("system");
        let mode = mode.as_deref().unwrap_or(if is_system { "verify-full" } else { "prefer" });
        ensure!(!is_system || mode == "verify-full", "`sslrootcert=system` needs `sslmode=verify-full`");
        let (tries, trust): (&[_], _) = match mode {
            "disable" => (&[SslMode::Disable], Trust::Anyone),
            "allow" => (&[SslMode::Disable, SslMode::Require], Trust::AuthorityIfAny),
            "prefer" => (&[SslMode::Prefer, SslMode::Disable], Trust::AuthorityIfAny),
            "require" => (&[SslMode::Require], Trust::AuthorityIfAny),
            "verify-ca" => (&[SslMode::Require], Trust::Authority),
            "verify-full" => (&[SslMode::Require], Trust::AuthorityAndName),
            _ => bail!("`sslmode` must be disable, allow, prefer, require, verify-ca or verify-full"),
        };
        let tls = tls::config(trust, root, certificate.zip(key)).context("TLS cannot be set up")?;
        let configs = tries.iter().map(|&mode| config.clone().ssl_mode(mode).clone()).collect();
        Ok(Address { configs, tls: MakeRustlsConnect::new(tls) })
    }

    /// Returns the URL without its password. It keeps the TLS parameters, so that a command which is given the URL
    /// connects in the same way.
    pub(crate) fn without_password(&self) -> Option<String> {
        // A mistyped URL may have its password anywhere, so only a sound one is shown at all.
        let mut url = url::Url::parse(&self.0).ok().filter(|url| {
            url.has_host()
                && !url.path().contains('=')
                && !url.host_str().is_some_and(|host| host.contains('='))
                && self.0.matches('@').count() == usize::from(!url.username().is_empty())
        })?;
        let _ = url.set_password(None);
        let query = url.query().unwrap_or_default().split('&').filter(is_for_tls).collect::<Vec<_>>().join("&");
        Some(format!("{}?{query}", &url[..url::Position::AfterPath]).trim_end_matches('?').into())
    }
}

fn is_for_tls(pair: &&str) -> bool {
    TLS_PARAMETERS.iter().any(|name| pair.split('=').next() == Some(name))
}

impl fmt::Display for Database {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let url = self.without_password();
        formatter.write_str(url.as_deref().and_then(|url| url.split('?').next()).unwrap_or("the database"))
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
