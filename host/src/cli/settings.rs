//! A flag beats the environment, which beats `stepwell.toml` in the current folder.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::Deserialize;

use super::relays::RelayTable;
use super::server::local_url;
use super::{input, terminal};
use crate::engine::relay::Relay;
use crate::engine::{Options, SecretKey};

const FILE: &str = "stepwell.toml";

#[derive(clap::Args)]
pub struct Common {
    /// Print JSON, for programs
    #[arg(long, global = true)]
    pub json: bool,
    /// The data folder [default: .stepwell]
    #[arg(long, global = true, env = "STEPWELL_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// Use the host at this URL, and no data folder
    #[arg(long, global = true, env = "STEPWELL_URL")]
    url: Option<String>,
    /// The token that `serve` asks for, or that is sent to --url
    #[arg(long, global = true, env = "STEPWELL_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The namespace of handlers and runs [default: default]
    #[arg(long, global = true, env = "STEPWELL_NAMESPACE", value_name = "NAME")]
    namespace: Option<String>,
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

/// For the commands that may execute runs.
#[derive(clap::Args, Clone, Default)]
pub struct Hosting {
    /// How many waiting runs stay in memory; with 0, every wake-up is a replay [default: 256; for `dev`, 0]
    #[arg(long, env = "STEPWELL_MAX_PARKED", value_name = "N")]
    pub max_parked: Option<u32>,
    /// How many runs may be in memory at once; the rest queue [default: 1000]
    #[arg(long, env = "STEPWELL_MAX_INSTANCES", value_name = "N")]
    max_instances: Option<u32>,
    /// A PEM file of certificate authorities for handlers' requests, beside the system's
    #[arg(long, env = "STEPWELL_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Send traces to the OpenTelemetry collector whose OTLP/HTTP port is at this URL
    #[arg(long, env = "STEPWELL_OTLP_ENDPOINT", value_name = "URL")]
    otlp_endpoint: Option<String>,
    /// Where the outside reaches this host, for the URLs of hooks [default: the address that it listens on]
    #[arg(long, env = "STEPWELL_PUBLIC_URL", value_name = "URL")]
    public_url: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    data: Option<PathBuf>,
    url: Option<String>,
    token: Option<String>,
    namespace: Option<String>,
    listen: Option<String>,
    max_parked: Option<u32>,
    max_instances: Option<u32>,
    ca_file: Option<PathBuf>,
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
    pub url: Option<String>,
    pub token: Option<String>,
    pub namespace: Option<String>,
    pub log_format: LogFormat,
    /// The words that make a suggested command reach the same host.
    same_host: Vec<String>,
    secret_key: Option<SecretKey>,
    file: File,
}

impl Settings {
    pub fn load(common: Common) -> anyhow::Result<Self> {
        let mut file: File = match Path::new(FILE) {
            path if path.exists() => {
                toml::from_str(&input::text(path)?).with_context(|| format!("{FILE} is not valid"))?
            }
            _ => File::default(),
        };
        let Common { json, data, mut url, token, namespace, log_format } = common;
        // Naming a folder outranks a URL from further down.
        let named_here = |flag: &str| std::env::args().any(|word| word.split('=').next() == Some(flag));
        if named_here("--data") && !named_here("--url") {
            url = None;
        }
        let given = [
            ("--data", data.as_ref().map(|data| data.display().to_string())),
            ("--url", url.clone()),
            ("--namespace", namespace.clone()),
        ];
        let token = token.or(file.token.take());
        ensure!(
            token.as_ref().is_none_or(|token| !token.is_empty()),
            "the token is empty; give one, or unset STEPWELL_TOKEN"
        );
        // No flag takes the key, since other users can see a process's arguments.
        let key_file = std::env::var_os("STEPWELL_SECRET_KEY_FILE").map(PathBuf::from).or(file.secret_key_file.take());
        let key = std::env::var_os("STEPWELL_SECRET_KEY")
            .map(|key| hex::FromHex::from_hex(key.as_encoded_bytes().trim_ascii()).ok());
        let key = key
            .map(|key| key.context("STEPWELL_SECRET_KEY must be 64 hex digits; make one with `openssl rand -hex 32`"));
        Ok(Self {
            json,
            log_format: log_format.or(file.log_format).unwrap_or_default(),
            secret_key: key.transpose()?.map(SecretKey::Bytes).or(key_file.map(SecretKey::File)),
            same_host: given.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten().collect(),
            url: url.or(file.url.take().filter(|_| data.is_none())),
            data: data.or(file.data.take()).unwrap_or_else(|| ".stepwell".into()),
            token,
            namespace: namespace.or(file.namespace.take()),
            file,
        })
    }

    pub fn listen(&self, flag: Option<String>) -> String {
        flag.or(self.file.listen.clone()).unwrap_or_else(|| "127.0.0.1:7230".into())
    }

    /// Only a host that executes runs needs their credentials, so they are not read before.
    pub fn relays(&self) -> anyhow::Result<Vec<Relay>> {
        self.file
            .relay
            .iter()
            .map(RelayTable::resolve)
            .collect::<anyhow::Result<_>>()
            .with_context(|| format!("{FILE} is not valid"))
    }

    /// Without `hosting`, and the address that it serves on, the host executes nothing.
    pub fn host_options(&self, hosting: Option<(&Hosting, SocketAddr)>) -> Options {
        let mut options = Options::new(&self.data);
        options.execute = hosting.is_some();
        options.secret_key = self.secret_key.clone().unwrap_or(options.secret_key);
        if let Some((hosting, address)) = hosting {
            options.public_url =
                hosting.public_url.clone().or(self.file.public_url.clone()).unwrap_or_else(|| local_url(address));
            let standard = std::env::var("OTEL_EXPORTER_OTLP_ENDPOINT").ok().filter(|url| !url.is_empty());
            options.otlp_endpoint = hosting.otlp_endpoint.clone().or(self.file.otlp_endpoint.clone()).or(standard);
            options.ca_file = hosting.ca_file.clone().or(self.file.ca_file.clone());
            options.max_parked = hosting.max_parked.or(self.file.max_parked).unwrap_or(options.max_parked);
            options.max_instances = hosting.max_instances.or(self.file.max_instances).unwrap_or(options.max_instances);
        }
        options
    }

    /// A command line to paste into a shell.
    pub fn command(&self, verb: &str, flags: &[&str], operands: &[&str]) -> String {
        let end_of_flags = operands.iter().any(|operand| operand.starts_with('-')).then_some("--");
        let flags = flags.iter().copied().chain(self.same_host.iter().map(String::as_str));
        let words: Vec<&str> = match end_of_flags {
            Some(mark) => flags.chain([mark]).chain(operands.iter().copied()).collect(),
            None => operands.iter().copied().chain(flags).collect(),
        };
        format!("stepwell {verb} {}", terminal::shell_words(&words)).trim_end().into()
    }
}
