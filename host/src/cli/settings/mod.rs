//! Merges the settings. A flag overrides the environment, which overrides `stepwell.toml` in the current folder.

#[cfg(test)]
pub mod fuzz;
mod relays;

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::Context;
use bytesize::ByteSize;
use clap::builder::BoolishValueParser;
use serde::Deserialize;

use self::relays::RelayTable;
use super::input::HumanDuration;
use super::server::{HostAddress, local_url};
use super::{input, terminal};
use crate::api::Auth;
use crate::engine::Options;
use crate::engine::environment::Proxy;
use crate::engine::types::{Relay, SecretKey};
use crate::store::Database;

pub const DEFAULT_LISTEN: &str = "127.0.0.1:7230";
const FILE: &str = "stepwell.toml";
const UNSAFE_REDIS: &str = "--allow-unsafe-redis";

#[derive(clap::Args)]
pub struct Common {
    /// Print JSON, for programs
    #[arg(long, global = true)]
    pub json: bool,
    /// The data folder [default: .stepwell]
    #[arg(long, global = true, env = "STEPWELL_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// Keep runs in a database that hosts can share: postgres://USER:PASSWORD@HOST/DATABASE or redis://HOST:PORT
    #[arg(long, global = true, env = "STEPWELL_DATABASE", value_name = "URL", hide_env_values = true)]
    database: Option<String>,
    /// Use a Redis server whose settings let it lose acknowledged writes, or that hides its settings
    #[arg(long, global = true, env = "STEPWELL_ALLOW_UNSAFE_REDIS", value_parser = BoolishValueParser::new())]
    allow_unsafe_redis: bool,
    /// Use the host at this URL, and no data folder
    #[arg(long, global = true, env = "STEPWELL_URL", hide_env_values = true)]
    url: Option<String>,
    /// The token that is sent to --url; for `serve`, one that may do everything
    #[arg(long, global = true, env = "STEPWELL_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The namespace of handlers and runs [default: default]
    #[arg(long, global = true, env = "STEPWELL_NAMESPACE", value_name = "NAME")]
    namespace: Option<String>,
    /// Send outbound requests through this HTTP proxy: http://USER:PASSWORD@HOST:PORT
    #[arg(long, global = true, env = "STEPWELL_PROXY", value_name = "URL", hide_env_values = true)]
    proxy: Option<String>,
    /// Domains, addresses and networks that are called without the proxy, separated by commas
    #[arg(long, global = true, env = "STEPWELL_NO_PROXY", value_name = "HOSTS")]
    no_proxy: Option<String>,
    /// How much the blobs of each namespace may hold together, such as 500GiB [default: 20GiB]
    #[arg(long, global = true, env = "STEPWELL_BLOB_QUOTA", value_name = "SIZE")]
    blob_quota: Option<ByteSize>,
    /// How the host writes its own log [default: text]
    #[arg(long, global = true, env = "STEPWELL_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<LogFormat>,
}

#[derive(Clone, Copy, Default, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// Flags for the commands that may execute runs.
#[derive(clap::Args, Clone, Default)]
pub struct Hosting {
    /// How many waiting runs stay in memory; with 0, every wake-up is a replay [default: 256; for `dev`, 0]
    #[arg(long, env = "STEPWELL_MAX_PARKED", value_name = "N")]
    pub max_parked: Option<u32>,
    /// How many runs may be in memory at once; the rest queue [default: 1000]
    #[arg(long, env = "STEPWELL_MAX_INSTANCES", value_name = "N")]
    max_instances: Option<u32>,
    /// With --database: how long this host may be silent before others take its runs [default: 10s]
    #[arg(long, env = "STEPWELL_LEASE", value_name = "TIME")]
    lease: Option<HumanDuration>,
    /// A PEM file of certificate authorities for handlers' requests, beside the system's
    #[arg(long, env = "STEPWELL_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Send traces to the OpenTelemetry collector whose OTLP/HTTP port is at this URL
    #[arg(long, env = "STEPWELL_OTLP_ENDPOINT", value_name = "URL")]
    otlp_endpoint: Option<String>,
    /// Where the outside reaches this host, for the URLs of hooks and links [default: the address that it listens on]
    #[arg(long, env = "STEPWELL_PUBLIC_URL", value_name = "URL")]
    public_url: Option<String>,
}

#[derive(clap::Args)]
pub struct Serving {
    /// The address to serve on; any but loopback needs a token [default: 127.0.0.1:7230]
    #[arg(long, env = "STEPWELL_LISTEN", value_name = "ADDRESS")]
    pub listen: Option<String>,
    /// Serve HTTPS, with this PEM file of the certificate and its chain
    #[arg(long, env = "STEPWELL_TLS_CERT", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// The PEM file of the certificate's private key
    #[arg(long, env = "STEPWELL_TLS_KEY", value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// A token that may only read /metrics, for Prometheus
    #[arg(long, env = "STEPWELL_METRICS_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    pub metrics_token: Option<String>,
    /// How many connections are served at once; further ones get 503 [default: 10000]
    #[arg(long, env = "STEPWELL_MAX_CONNECTIONS", value_name = "N")]
    pub max_connections: Option<NonZeroU32>,
    /// How long a client may be idle, or stall a request or a reply [default: 75s]
    #[arg(long, env = "STEPWELL_CLIENT_TIMEOUT", value_name = "TIME")]
    pub client_timeout: Option<HumanDuration>,
    /// How long a request to a webhook handler waits for its reply [default: 20s]
    #[arg(long, env = "STEPWELL_WEBHOOK_TIMEOUT", value_name = "TIME")]
    pub webhook_timeout: Option<HumanDuration>,
    /// Delete ended runs, and the old parts of continued ones, after this long, such as 30d [default: never]
    #[arg(long, env = "STEPWELL_RETENTION", value_name = "TIME")]
    pub retention: Option<HumanDuration>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct SettingsFile {
    data: Option<PathBuf>,
    database: Option<String>,
    #[serde(default)]
    allow_unsafe_redis: bool,
    lease: Option<HumanDuration>,
    url: Option<String>,
    token: Option<String>,
    namespace: Option<String>,
    listen: Option<String>,
    tls_cert: Option<PathBuf>,
    tls_key: Option<PathBuf>,
    metrics_token: Option<String>,
    max_connections: Option<NonZeroU32>,
    client_timeout: Option<HumanDuration>,
    webhook_timeout: Option<HumanDuration>,
    retention: Option<HumanDuration>,
    blob_quota: Option<ByteSize>,
    max_parked: Option<u32>,
    max_instances: Option<u32>,
    ca_file: Option<PathBuf>,
    proxy: Option<String>,
    no_proxy: Option<String>,
    secret_key_file: Option<PathBuf>,
    log_format: Option<LogFormat>,
    otlp_endpoint: Option<String>,
    public_url: Option<String>,
    #[serde(default)]
    relay: Vec<RelayTable>,
}

pub struct Settings {
    pub json: bool,
    pub data: PathBuf,
    pub database: Option<Database>,
    pub allows_unsafe_redis: bool,
    pub url: Option<String>,
    pub token: Option<String>,
    pub namespace: Option<String>,
    pub log_format: LogFormat,
    pub proxy: Option<Proxy>,
    /// The arguments that a suggested command needs to reach the same host.
    same_host: Vec<String>,
    secret_key: Option<SecretKey>,
    blob_quota: Option<ByteSize>,
    file: SettingsFile,
}

/// Parses `stepwell.toml`. The parser's own error quotes the faulty line, and any line may hold a credential. So only
/// the line's number and key are given.
fn parse(text: &str) -> anyhow::Result<SettingsFile> {
    toml::from_str(text).map_err(|error: toml::de::Error| {
        let line = text[..error.span().map_or(0, |span| span.start)].matches('\n').count();
        let key = text.lines().nth(line).and_then(|line| Some(line.split_once('=')?.0.trim()));
        let key = key.filter(|key| key.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_'));
        let key = key.map(|key| format!(", in `{key}`")).unwrap_or_default();
        // This message quotes the value, which may be a token that lacks its quotes.
        let message =
            match error.message().strip_prefix("invalid type").and_then(|rest| rest.rsplit_once(", expected ")) {
                Some((_, expected)) => format!("invalid type, expected {expected}"),
                None => error.message().into(),
            };
        anyhow::anyhow!("at line {}{key}: {message}", line + 1)
    })
}

/// Whether a flag is on the command line itself, and does not just come from the environment.
pub fn named_here(flag: &str) -> bool {
    let mut words = std::env::args_os().take_while(|word| word != "--");
    words.any(|word| word.as_encoded_bytes().split(|&byte| byte == b'=').next() == Some(flag.as_bytes()))
}

/// Drops a URL's user and password, so that no message shows them. They are never sent. Release 1 ignored them too, so
/// such a URL is not refused.
fn without_login(text: String) -> String {
    let has_login = |url: &url::Url| !url.username().is_empty() || url.password().is_some();
    let Some(mut url) = url::Url::parse(&text).ok().filter(has_login) else { return text };
    terminal::note("warning: the URL's user and password are not used; give a token in STEPWELL_TOKEN");
    url.set_username("").and_then(|()| url.set_password(None)).expect("a URL with a login has a host");
    url.into()
}

/// The folder in which the commands that a developer runs keep compiled engines, so that a new project need not compile
/// its engine. `serve` uses only its data folder.
pub fn engine_cache() -> Option<PathBuf> {
    Some(crate::project::user_cache().ok()?.join("engines"))
}

impl Settings {
    pub fn load(common: Common) -> anyhow::Result<Self> {
        let mut file: SettingsFile = match Path::new(FILE) {
            path if path.exists() => parse(&input::text(path)?).with_context(|| format!("{FILE} is not valid"))?,
            _ => SettingsFile::default(),
        };
        let Common { json, data, database, mut url, token, namespace, proxy, no_proxy, blob_quota, log_format, .. } =
            common;
        let allows_unsafe_redis = common.allow_unsafe_redis || file.allow_unsafe_redis;
        // `--data` or `--database` on the command line overrides a URL from the environment or the file.
        if (named_here("--data") || named_here("--database")) && !named_here("--url") {
            url = None;
        }
        let url = url.map(without_login);
        let folder = data.as_ref().or(file.data.as_ref()).and_then(|folder| folder.to_str()?.split_once("://"));
        anyhow::ensure!(
            folder.is_none_or(|(scheme, _)| !["postgres", "postgresql", "redis", "rediss"].contains(&scheme)),
            "--data names a folder; give a database's URL to --database"
        );
        let given = [
            ("--data", data.as_ref().map(|data| data.display().to_string())),
            ("--url", url.clone()),
            (
                "--database",
                database
                    .as_ref()
                    .filter(|_| named_here("--database"))
                    .and_then(|url| Database::new(url).without_password()),
            ),
            ("--namespace", namespace.clone()),
        ];
        let given = given.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten();
        let token = token.or(file.token.take());
        token.as_deref().map_or(Ok(()), Auth::check_token).map_err(anyhow::Error::msg)?;
        // No flag takes the key, since other users can see a process's arguments.
        let key_file = std::env::var_os("STEPWELL_SECRET_KEY_FILE").map(PathBuf::from).or(file.secret_key_file.take());
        let key = std::env::var_os("STEPWELL_SECRET_KEY")
            .map(|key| hex::FromHex::from_hex(key.as_encoded_bytes().trim_ascii()).ok());
        let key = key
            .map(|key| key.context("STEPWELL_SECRET_KEY must be 64 hex digits; make one with `openssl rand -hex 32`"));
        // An empty value turns off a proxy that the environment or the file sets.
        let proxy = proxy.or(file.proxy.take()).filter(|url| !url.is_empty());
        Ok(Self {
            json,
            proxy: proxy.map(|url| Proxy::new(url).except(no_proxy.or(file.no_proxy.take()))),
            log_format: log_format.or(file.log_format).unwrap_or_default(),
            secret_key: key.transpose()?.map(SecretKey::Bytes).or(key_file.map(SecretKey::File)),
            blob_quota: blob_quota.or(file.blob_quota),
            same_host: given.chain(named_here(UNSAFE_REDIS).then(|| UNSAFE_REDIS.into())).collect(),
            url: url.or_else(|| file.url.take().filter(|_| data.is_none() && database.is_none()).map(without_login)),
            database: database
                .or(file.database.take())
                .map(|url| Database::new(url).allow_unsafe_redis(allows_unsafe_redis)),
            allows_unsafe_redis,
            data: data.or(file.data.take()).unwrap_or_else(|| ".stepwell".into()),
            token,
            namespace: namespace.or(file.namespace.take()),
            file,
        })
    }

    /// `load` does not check this, since many commands keep nothing in the folder. Only the file can give an empty path.
    pub fn check_data_folder(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.database.is_some() || !self.data.as_os_str().is_empty(),
            "`data` in {FILE} is empty; name a folder there, or remove the line to use .stepwell"
        );
        Ok(())
    }

    pub fn serving(&self, flags: Serving) -> Serving {
        Serving {
            listen: flags.listen.or(self.file.listen.clone()),
            tls_cert: flags.tls_cert.or(self.file.tls_cert.clone()),
            tls_key: flags.tls_key.or(self.file.tls_key.clone()),
            metrics_token: flags.metrics_token.or(self.file.metrics_token.clone()),
            max_connections: flags.max_connections.or(self.file.max_connections),
            client_timeout: flags.client_timeout.or(self.file.client_timeout),
            webhook_timeout: flags.webhook_timeout.or(self.file.webhook_timeout),
            retention: flags.retention.or(self.file.retention),
        }
    }

    /// Resolves the relays and reads their credentials. `load` does not, since only a host that executes runs needs
    /// them.
    pub fn relays(&self) -> anyhow::Result<Vec<Relay>> {
        self.file
            .relay
            .iter()
            .map(RelayTable::resolve)
            .collect::<anyhow::Result<_>>()
            .with_context(|| format!("{FILE} is not valid"))
    }

    /// Returns the options for a host. `hosting` holds the flags and the URL of a host that executes runs. Without it,
    /// the host executes nothing.
    pub fn host_options(&self, hosting: Option<(&Hosting, String)>) -> Options {
        let mut options = Options::new(&self.data);
        options.execute = hosting.is_some();
        options.database = self.database.clone();
        options.secret_key = self.secret_key.clone().unwrap_or(options.secret_key);
        options.blob_quota = self.blob_quota.map_or(options.blob_quota, |quota| quota.as_u64());
        if let Some((hosting, url)) = hosting {
            options.public_url = hosting.public_url.clone().or(self.file.public_url.clone()).unwrap_or(url);
            options.inherits_otlp_endpoint = true;
            options.otlp_endpoint = hosting.otlp_endpoint.clone().or(self.file.otlp_endpoint.clone());
            options.lease = hosting.lease.or(self.file.lease).map_or(options.lease, |lease| lease.0);
            options.ca_file = hosting.ca_file.clone().or(self.file.ca_file.clone());
            // The host's sockets are a share of this limit. If it cannot be raised, requests wait for a socket sooner.
            let _ = rlimit::increase_nofile_limit(u64::MAX);
            options.proxy = self.proxy.clone();
            options.max_parked = hosting.max_parked.or(self.file.max_parked).unwrap_or(options.max_parked);
            options.max_instances = hosting.max_instances.or(self.file.max_instances).unwrap_or(options.max_instances);
        }
        options
    }

    /// Returns where the outside reaches the host that commands use. If no host has left its address in the data folder,
    /// that is where `serve` would be reached with no flags.
    pub fn public_url(&self) -> String {
        let set = |variable, key: &Option<String>| std::env::var(variable).ok().or(key.clone());
        let listening = || {
            let has_tls = std::env::var_os("STEPWELL_TLS_CERT").is_some() || self.file.tls_cert.is_some();
            let address = set("STEPWELL_LISTEN", &self.file.listen).unwrap_or(DEFAULT_LISTEN.into());
            let named = format!("{}://{address}", if has_tls { "https" } else { "http" });
            address.parse().map_or(named, |address| local_url(address, has_tls))
        };
        let known = self.url.clone().or_else(|| HostAddress::read(&self.data)?.public_url);
        let url = known.or_else(|| set("STEPWELL_PUBLIC_URL", &self.file.public_url)).unwrap_or_else(listening);
        url.trim_end_matches('/').into()
    }

    /// Returns a command line that the user can paste into a shell to reach the same host.
    pub fn command(&self, name: &str, flags: &[&str], operands: &[&str]) -> String {
        let end_of_flags = operands.iter().any(|operand| operand.starts_with('-')).then_some("--");
        let flags = flags.iter().copied().chain(self.same_host.iter().map(String::as_str));
        let words: Vec<&str> = match end_of_flags {
            Some(mark) => flags.chain([mark]).chain(operands.iter().copied()).collect(),
            None => operands.iter().copied().chain(flags).collect(),
        };
        format!("stepwell {name} {}", terminal::shell_words(&words)).trim_end().into()
    }
}
