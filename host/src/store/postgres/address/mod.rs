//! A database's URL, read together with libpq's variables and files.

mod dial;
mod files;
#[cfg(test)]
pub mod fuzz;
mod parameters;
mod tls;
mod url;

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, LoadBalanceHosts, SslNegotiation, TargetSessionAttrs};

pub use self::dial::Address;
use self::files::PasswordFile;
use self::parameters::Parameters;
use self::tls::Mode;
use self::url::Url;

/// A server that has gone silent is given up after about this long.
const SOCKET_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_PORT: u16 = 5432;
/// Where Linux distributions put the server's socket. PostgreSQL's own default is `/tmp`.
const PACKAGED_SOCKETS: &str = "/var/run/postgresql";

pub(super) fn resolve(url: &str) -> anyhow::Result<Address> {
    let parameters = Parameters::resolve(Url::parse(url)?.parameters()?)?;
    let servers = servers(&parameters)?;
    // As in libpq, the TLS parameters do not apply to a Unix socket.
    let mode = if servers.iter().all(dial::is_socket) { Mode::Disable } else { Mode::of(&parameters)? };
    let tls = tls::config(mode, &parameters).context("TLS cannot be set up")?;
    let label = parameters.text("application_name")?.or(parameters.text("fallback_application_name")?);
    Ok(Address::new(servers, mode, tls, label))
}

pub fn without_password(url: &str) -> Option<String> {
    Some(Url::parse(url).ok()?.without_password(parameters::is_harmless))
}

pub fn without_parameters(url: &str) -> Option<String> {
    Some(Url::parse(url).ok()?.without_password(|_| false))
}

/// Returns one configuration for each server that the parameters list.
fn servers(parameters: &Parameters) -> anyhow::Result<Vec<Config>> {
    let hosts = parameters.list("host")?;
    let addresses = parameters.list("hostaddr")?;
    let ports = parameters.list("port")?;
    let count = hosts.len().max(addresses.len()).max(1);
    ensure!(
        [hosts.len(), addresses.len()].iter().all(|listed| [0, count].contains(listed))
            && [0, 1, count].contains(&ports.len()),
        "`host`, `hostaddr` and `port` list different numbers of servers; mend the URL, or PGHOST and PGPORT"
    );
    let common = common_config(parameters)?;
    let password_file = parameters.path("passfile")?.or_else(|| files::in_home(".pgpass"));
    let password_file = password_file.filter(|_| common.get_password().is_none());
    let passwords = password_file.as_deref().map(PasswordFile::read).unwrap_or_default();
    // Without a user, the driver takes the name of this process's user.
    let user = common.get_user().map(String::from).or(std::env::var("USER").ok()).unwrap_or_default();
    let sockets = if Path::new(PACKAGED_SOCKETS).is_dir() { PACKAGED_SOCKETS } else { "/tmp" };
    let mut servers = Vec::new();
    for index in 0..count {
        let [host, address, port] = [hosts.get(index), addresses.get(index), ports.get(index).or(ports.first())]
            .map(|item| item.copied().filter(|item| !item.is_empty()));
        let host = host.or(address).unwrap_or(sockets);
        let port = port.map_or(Ok(DEFAULT_PORT), str::parse).map_err(|_| parameters.invalid("port", "a port"))?;
        let mut config = common.clone();
        config.host(host).port(port);
        if let Some(address) = address {
            config.hostaddr(address.parse::<IpAddr>().map_err(|_| parameters.invalid("hostaddr", "an IP address"))?);
        }
        let listed_as = if host == sockets { "localhost" } else { host };
        if let Some(password) =
            passwords.find([listed_as, &port.to_string(), common.get_dbname().unwrap_or(&user), &user])
        {
            config.password(password);
        }
        servers.push(config);
    }
    Ok(servers)
}

/// Returns what the servers' configurations share.
fn common_config(parameters: &Parameters) -> anyhow::Result<Config> {
    let mut config = Config::new();
    if let Some(user) = parameters.text("user")? {
        config.user(user);
    }
    if let Some(password) = parameters.bytes("password") {
        config.password(password);
    }
    if let Some(name) = parameters.text("dbname")? {
        config.dbname(name);
    }
    if let Some(options) = parameters.text("options")? {
        config.options(options);
    }
    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    if let Some(binding) = parameters.choice("channel_binding", &bindings)? {
        config.channel_binding(binding);
    }
    let orders = [("disable", LoadBalanceHosts::Disable), ("random", LoadBalanceHosts::Random)];
    if let Some(order) = parameters.choice("load_balance_hosts", &orders)? {
        config.load_balance_hosts(order);
    }
    if tls::is_direct(parameters)? {
        config.ssl_negotiation(SslNegotiation::Direct);
    }
    if parameters.text("target_session_attrs")?.is_some_and(|wanted| !wanted.eq_ignore_ascii_case("any")) {
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    }

    // libpq reads zero as no limit, or as the system's. A host must notice a silent server, so it keeps its default.
    let positive =
        |name| anyhow::Ok(parameters.number::<i32>(name)?.filter(|&number| number > 0).map(i32::cast_unsigned));
    let time = |name, unit: Duration| anyhow::Ok(positive(name)?.map(|count| unit * count));
    let second = Duration::from_secs(1);
    config
        .connect_timeout(time("connect_timeout", second)?.unwrap_or(SOCKET_TIMEOUT))
        .keepalives(parameters.number::<i32>("keepalives")? != Some(0))
        .keepalives_idle(time("keepalives_idle", second)?.unwrap_or(SOCKET_TIMEOUT))
        .keepalives_interval(time("keepalives_interval", second)?.unwrap_or(SOCKET_TIMEOUT / 5))
        .tcp_user_timeout(time("tcp_user_timeout", Duration::from_millis(1))?.unwrap_or(2 * SOCKET_TIMEOUT));
    if let Some(count) = positive("keepalives_count")? {
        config.keepalives_retries(count);
    }
    Ok(config)
}

#[cfg(test)]
#[test]
fn a_url_is_shown_with_all_but_its_secrets() {
    for (url, shown) in [
        ("postgres://u:pw@a:1,[::1]:2/d?sslmode=require", Some("postgres://u@a:1,[::1]:2/d?sslmode=require")),
        ("postgresql:///d?password=pw&host=%2Frun&sslpassword=pw&pw=1", Some("postgresql:///d?host=%2Frun")),
        ("postgres://h/d?pass%77ord=pw", Some("postgres://h/d")),
        ("postgres://u:pw", None),
        ("postgres://u:p/w@h/d", None),
    ] {
        assert_eq!(without_password(url).as_deref(), shown);
    }
}
