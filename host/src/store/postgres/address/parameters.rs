//! libpq's connection parameters: where each one's value comes from, and which of them Stepwell cannot honour.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, anyhow, bail};

use super::files;

enum Support {
    Full,
    /// Any value but these is refused with this remedy, because going on would give less than the user asked for.
    Only(&'static [&'static str], &'static str),
    /// Any value but these gets a warning with this reason, because the connection is just as good without it.
    Moot(&'static [&'static str], &'static str),
}
use Support::{Full, Moot, Only};

const NO_GSSAPI: &str = "Stepwell does not use GSSAPI";
const NO_OAUTH: Support = Only(&[], "Stepwell cannot log in with OAuth, so use a password or a certificate");
const NO_SCRAM_KEYS: Support = Only(&[], "give the password instead");
pub const NO_REVOCATION: &str =
    "Stepwell checks no revocation list, so trust only the server's own certificate in `sslrootcert` instead";

/// Each parameter of libpq 18, with its environment variable if it has one.
const PARAMETERS: &[(&str, &str, Support)] = &[
    ("host", "PGHOST", Full),
    ("hostaddr", "PGHOSTADDR", Full),
    ("port", "PGPORT", Full),
    ("dbname", "PGDATABASE", Full),
    ("user", "PGUSER", Full),
    ("password", "PGPASSWORD", Full),
    ("passfile", "PGPASSFILE", Full),
    ("service", "PGSERVICE", Full),
    ("options", "PGOPTIONS", Full),
    ("application_name", "PGAPPNAME", Full),
    ("fallback_application_name", "", Full),
    ("connect_timeout", "PGCONNECT_TIMEOUT", Full),
    ("keepalives", "", Full),
    ("keepalives_idle", "", Full),
    ("keepalives_interval", "", Full),
    ("keepalives_count", "", Full),
    ("tcp_user_timeout", "", Full),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS", Full),
    ("channel_binding", "PGCHANNELBINDING", Full),
    ("sslmode", "PGSSLMODE", Full),
    ("sslnegotiation", "PGSSLNEGOTIATION", Full),
    ("sslrootcert", "PGSSLROOTCERT", Full),
    ("sslcert", "PGSSLCERT", Full),
    ("sslkey", "PGSSLKEY", Full),
    ("sslsni", "PGSSLSNI", Full),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", Full),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", Full),
    (
        "target_session_attrs",
        "PGTARGETSESSIONATTRS",
        Only(&["any", "read-write", "primary"], "Stepwell writes to its database, so use `read-write`"),
    ),
    ("sslcertmode", "PGSSLCERTMODE", Only(&["allow", "disable"], "use `allow` or `disable`")),
    ("sslcrl", "PGSSLCRL", Only(&[], NO_REVOCATION)),
    ("sslcrldir", "PGSSLCRLDIR", Only(&[], NO_REVOCATION)),
    ("sslpassword", "", Only(&[], "decrypt the key with `openssl pkey`, and give that file as `sslkey`")),
    ("gssencmode", "PGGSSENCMODE", Only(&["disable", "prefer"], "Stepwell does not use GSSAPI, so set `sslmode`")),
    ("require_auth", "PGREQUIREAUTH", Only(&[], "`channel_binding=require` insists on SCRAM over TLS")),
    ("requirepeer", "PGREQUIREPEER", Only(&[], "keep the socket in a folder that only the server can write to")),
    ("replication", "", Only(&["0", "false", "off", "no"], "Stepwell needs an ordinary connection")),
    ("min_protocol_version", "PGMINPROTOCOLVERSION", Only(&["3.0"], "Stepwell speaks version 3.0")),
    ("oauth_issuer", "", NO_OAUTH),
    ("oauth_client_id", "", NO_OAUTH),
    ("oauth_client_secret", "", NO_OAUTH),
    ("oauth_scope", "", NO_OAUTH),
    ("scram_client_key", "", NO_SCRAM_KEYS),
    ("scram_server_key", "", NO_SCRAM_KEYS),
    ("max_protocol_version", "PGMAXPROTOCOLVERSION", Moot(&["3.0"], "Stepwell speaks version 3.0")),
    ("client_encoding", "PGCLIENTENCODING", Moot(&["utf8", "utf-8", "unicode", "auto"], "Stepwell's text is UTF-8")),
    ("sslcompression", "PGSSLCOMPRESSION", Moot(&["0"], "Stepwell's TLS does not compress")),
    ("sslkeylogfile", "", Moot(&[], "Stepwell does not log TLS keys")),
    ("krbsrvname", "PGKRBSRVNAME", Moot(&["postgres"], NO_GSSAPI)),
    ("gsslib", "PGGSSLIB", Moot(&[], NO_GSSAPI)),
    ("gssdelegation", "PGGSSDELEGATION", Moot(&["0"], NO_GSSAPI)),
];

/// Whether a parameter of a URL may be shown to the user.
pub fn is_harmless(name: &str) -> bool {
    let is_secret = name.contains("password") || name.ends_with("_secret") || name.starts_with("scram_");
    let is_known = PARAMETERS.iter().any(|&(known, ..)| known == name) || ["ssl", "requiressl"].contains(&name);
    is_known && !is_secret
}

struct Given {
    value: Vec<u8>,
    /// Where the value came from, such as "the URL" or "PGPORT".
    source: String,
}

pub struct Parameters(BTreeMap<&'static str, Given>);

impl Parameters {
    /// Takes each parameter from the URL, or else from the service's entry, or else from the environment.
    pub fn resolve(url: BTreeMap<String, Vec<u8>>) -> anyhow::Result<Self> {
        let mut parameters = Self(BTreeMap::new());
        parameters.add(url, "the URL")?;
        let ignored = parameters.ignored_variables();
        if !ignored.contains(&"PGSERVICE") {
            parameters.add_variable("service", "PGSERVICE");
        }
        if let Some(service) = parameters.text("service")? {
            let (file, entry) = files::service(service)?;
            parameters.add(entry, &file.display().to_string())?;
        }
        for (name, variable, _) in PARAMETERS.iter().filter(|(_, variable, _)| !variable.is_empty()) {
            if !ignored.contains(variable) {
                parameters.add_variable(name, variable);
            } else if !parameters.0.contains_key(name) && std::env::var_os(variable).is_some() {
                tracing::warn!(
                    "{variable} has no effect, since the database's URL names a host; put `{name}` in the URL"
                );
            }
        }
        if std::env::var_os("PGREQUIRESSL").is_some_and(|value| value == "1") {
            parameters.add([("sslmode".into(), b"require".to_vec())], "PGREQUIRESSL")?;
        }
        parameters.check_support()?;
        Ok(parameters)
    }

    /// Returns the variables that must not change which database a URL means, once that URL names a host. Otherwise a
    /// variable that was set for another program could open an empty database, and the runs would seem to be gone.
    fn ignored_variables(&self) -> Vec<&'static str> {
        if self.bytes("host").is_none() && self.bytes("hostaddr").is_none() {
            return Vec::new();
        }
        let mut ignored = vec!["PGHOSTADDR", "PGPORT", "PGDATABASE", "PGSERVICE", "PGTARGETSESSIONATTRS"];
        // The user's name is also the database's by default.
        ignored.extend(self.bytes("dbname").is_none().then_some("PGUSER"));
        ignored
    }

    /// Adds the values whose parameters have none yet.
    fn add(&mut self, values: impl IntoIterator<Item = (String, Vec<u8>)>, source: &str) -> anyhow::Result<()> {
        for (name, value) in values {
            let known = PARAMETERS.iter().find(|(known, ..)| *known == name);
            let (name, ..) = known.with_context(|| format!("{name:?} is no parameter of libpq; mend {source}"))?;
            self.0.entry(name).or_insert(Given { value, source: source.into() });
        }
        Ok(())
    }

    fn add_variable(&mut self, name: &'static str, variable: &str) {
        if let Some(value) = std::env::var_os(variable) {
            self.0.entry(name).or_insert(Given { value: value.into_encoded_bytes(), source: variable.into() });
        }
    }

    fn check_support(&self) -> anyhow::Result<()> {
        for (name, _, support) in PARAMETERS {
            let Some(value) = self.bytes(name) else { continue };
            let is_among = |values: &[&str]| values.iter().any(|known| value.eq_ignore_ascii_case(known.as_bytes()));
            let source = &self.0[name].source;
            match support {
                Only(values, remedy) if !is_among(values) => {
                    bail!("`{name}`, as {source} gives it, is not supported; {remedy}")
                }
                Moot(values, reason) if !is_among(values) => {
                    tracing::warn!("the database's `{name}`, from {source}, has no effect: {reason}");
                }
                Full | Only(..) | Moot(..) => {}
            }
        }
        Ok(())
    }

    /// An empty value counts as none, so `NAME=` in the URL cancels a variable.
    pub fn bytes(&self, name: &str) -> Option<&[u8]> {
        self.0.get(name).map(|given| &*given.value).filter(|value| !value.is_empty())
    }

    pub fn text(&self, name: &str) -> anyhow::Result<Option<&str>> {
        self.bytes(name).map(str::from_utf8).transpose().map_err(|_| self.invalid(name, "UTF-8"))
    }

    pub fn path(&self, name: &str) -> anyhow::Result<Option<PathBuf>> {
        Ok(self.text(name)?.map(PathBuf::from))
    }

    /// Returns the items of a comma-separated list.
    pub fn list(&self, name: &str) -> anyhow::Result<Vec<&str>> {
        Ok(self.text(name)?.into_iter().flat_map(|text| text.split(',')).collect())
    }

    pub fn number<T: FromStr>(&self, name: &str) -> anyhow::Result<Option<T>> {
        let number = self.text(name)?.map(|text| text.trim().parse());
        number.transpose().map_err(|_| self.invalid(name, "a whole number"))
    }

    /// Returns what `choices` pairs with the parameter's value.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> anyhow::Result<Option<T>> {
        let Some(text) = self.text(name)? else { return Ok(None) };
        match choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)) {
            Some(&(_, choice)) => Ok(Some(choice)),
            None => {
                let words = Vec::from_iter(choices.iter().map(|&(word, _)| word)).join(", ");
                Err(self.invalid(name, &format!("one of {words}")))
            }
        }
    }

    /// The error for a parameter whose value is not what was `wanted`.
    pub fn invalid(&self, name: &str, wanted: &str) -> anyhow::Error {
        let source = self.0.get(name).map_or("the URL", |given| &given.source);
        anyhow!("`{name}` must be {wanted}; mend {source}")
    }
}
