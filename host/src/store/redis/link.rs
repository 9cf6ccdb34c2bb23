//! One connection to the server, which is replaced when it breaks.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{anyhow, bail};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, ErrorKind, Msg, PushInfo, PushKind, RedisError, RedisResult};
use tokio_util::task::AbortOnDropHandle;

use super::address::Address;
use super::fitness;
use crate::store::StoreError;

const LONGEST_GREETING: Duration = Duration::from_secs(5);
const NOT_REDIS: &str = "it does not answer as Redis does; check the URL's host and port, and that it starts with rediss:// only if the server has TLS";

#[derive(Debug, thiserror::Error)]
#[error("it is full; raise its `maxmemory`, or delete runs that have ended")]
struct Full;

/// Why a call has failed.
pub struct Failure {
    pub error: StoreError,
    /// Whether the server may yet run the call, because no reply to it has come.
    pub is_pending: bool,
    /// Whether the server has refused the call, or a new connection for it, for lack of memory.
    pub is_full: bool,
}

impl Failure {
    fn passing(cause: String, is_pending: bool) -> Self {
        Self { error: StoreError::Passing(format!("Redis: {cause}")), is_pending, is_full: false }
    }

    /// The call was not run.
    fn refused(error: anyhow::Error) -> Self {
        Self { is_full: error.is::<Full>(), ..Self::passing(format!("{error:#}"), false) }
    }
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

#[derive(Clone)]
pub struct Connector {
    pub address: Address,
    pub allows_unsafe: bool,
    /// Set when a check has found the server's settings unsafe, until one finds them safe.
    pub is_suspect: Arc<AtomicBool>,
}

/// A channel, and what to do with each of its messages.
#[derive(Clone)]
pub struct Subscription {
    pub channel: String,
    pub on_message: Arc<dyn Fn(&str) + Send + Sync>,
}

/// Many calls may use a link at once. Their replies come in order.
pub struct Link {
    connector: Connector,
    timeout: Duration,
    /// Each new connection subscribes to this, once it is set.
    pub subscription: OnceLock<Subscription>,
    kept: tokio::sync::Mutex<Option<Kept>>,
}

#[derive(Clone)]
pub struct Kept {
    pub connection: MultiplexedConnection,
    is_broken: Arc<AtomicBool>,
    _driver: Arc<AbortOnDropHandle<()>>,
}

impl Link {
    pub fn new(connector: &Connector, timeout: Duration) -> Self {
        Self { connector: connector.clone(), timeout, subscription: OnceLock::new(), kept: None.into() }
    }

    /// Each new connection checks the server, which may have been restarted with other settings, or be another server.
    pub async fn connection(&self) -> anyhow::Result<Kept> {
        let connect = async {
            let mut kept = self.kept.lock().await;
            let is_suspect = self.connector.is_suspect.load(Relaxed);
            if let Some(usable) = kept.clone().filter(|kept| !kept.is_broken.load(Relaxed) && !is_suspect) {
                return Ok(usable);
            }
            *kept = None;
            let is_broken = Arc::<AtomicBool>::default();
            let (is_closed, subscription) = (is_broken.clone(), self.subscription.get().cloned());
            let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
            let config = config.set_push_sender(move |push: PushInfo| {
                if push.kind == PushKind::Disconnection {
                    is_closed.store(true, Relaxed);
                } else if let Some((subscription, message)) = subscription.as_ref().zip(Msg::from_push_info(push)) {
                    (subscription.on_message)(&String::from_utf8_lossy(message.get_payload_bytes()));
                }
                Ok::<_, ()>(())
            });
            let address = &self.connector.address;
            let (mut connection, driver) =
                MultiplexedConnection::new_with_config(&address.login, address.dial().await?, config).await?;
            let driver = Arc::new(AbortOnDropHandle::new(tokio::spawn(driver)));
            fitness::check_kind(&mut connection).await?;
            self.check_settings(&mut connection).await?;
            if let Some(subscription) = self.subscription.get() {
                connection.subscribe(&subscription.channel).await?;
            }
            Ok(kept.insert(Kept { connection, is_broken, _driver: driver }).clone())
        };
        let connected: Result<anyhow::Result<_>, _> = tokio::time::timeout(LONGEST_GREETING, connect).await;
        connected.map_err(|_| anyhow!(NOT_REDIS))?.map_err(|error| match error.downcast_ref::<RedisError>() {
            Some(cause) if cause.kind() == ErrorKind::Parse => anyhow!(NOT_REDIS),
            Some(cause) => explain(cause),
            None => error,
        })
    }

    async fn check_settings(&self, connection: &mut MultiplexedConnection) -> anyhow::Result<()> {
        let risk = if self.connector.allows_unsafe { None } else { fitness::risk(connection).await? };
        self.connector.is_suspect.store(risk.is_some(), Relaxed);
        risk.map_or(Ok(()), |risk| bail!("{risk}, or accept the risk of losing runs with --allow-unsafe-redis"))
    }

    /// Settings can change while the server runs. If they have become unsafe, every link refuses calls until they are
    /// safe.
    pub async fn check_settings_again(&self) -> Result<(), Failure> {
        let check = async |connection: &mut _| Ok(self.check_settings(connection).await);
        self.call(check).await?.map_err(Failure::refused)
    }

    pub async fn call<T>(
        &self,
        call: impl AsyncFnOnce(&mut MultiplexedConnection) -> RedisResult<T>,
    ) -> Result<T, Failure> {
        let Kept { mut connection, is_broken, _driver } = self.connection().await.map_err(Failure::refused)?;
        let Ok(reply) = tokio::time::timeout(self.timeout, call(&mut connection)).await else {
            is_broken.store(true, Relaxed);
            return Err(Failure::passing(format!("it did not answer within {:?}", self.timeout), true));
        };
        // After a failover, the address may lead a new connection to the new primary.
        if reply.as_ref().is_err_and(|error| matches!(error.code(), None | Some("READONLY"))) {
            is_broken.store(true, Relaxed);
        }
        reply.map_err(|error| match error.code() {
            Some("DAMAGED") => {
                let error = StoreError::Lasting(format!("Redis: {}", error.detail().unwrap_or_default()));
                Failure { error, is_pending: false, is_full: false }
            }
            Some(_) => Failure::refused(explain(&error)),
            None => Failure::passing(format!("the connection has broken ({error})"), true),
        })
    }
}

fn explain(error: &RedisError) -> anyhow::Error {
    let detail = error.detail().unwrap_or_default();
    let remedy = match error.code() {
        Some("OOM") => return Full.into(),
        Some("LOST") => {
            return anyhow!(
                "it no longer has the data that this host opened, as after a flush or a restart without its log; \
                    restore that, or restart every host"
            );
        }
        // The server would quote the command's arguments, which for a login include the password.
        Some(_) if detail.starts_with("unknown command") => {
            let command = detail.split(',').next().unwrap_or_default();
            return anyhow!(
                "{command}; Stepwell needs Redis 7.0 or later, and a proxy in front of it must pass RESP3 on"
            );
        }
        Some("TAKEN") => return anyhow!("the key {detail:?} is not Stepwell's; give the URL another `prefix`"),
        Some("WRONGTYPE") => "another program may have written a key with Stepwell's prefix",
        Some("NOAUTH") => return anyhow!("it needs a password; give one as in redis://:PASSWORD@HOST"),
        Some("WRONGPASS") => "check the URL's user and password",
        // A refusal within the script has no code of its own, and its words differ between versions.
        Some(code) if code == "NOPERM" || detail.contains("ACL") || detail.starts_with("The user") => {
            "give the user the rights that docs/redis.md lists, on the keys and channels with the URL's `prefix`"
        }
        Some("READONLY") => "connect to the primary",
        Some(_) if detail.contains("DB index") => "give the URL a lower number, or none",
        Some("LOADING" | "BUSY") => "wait for it",
        Some(_) => "see the server's log",
        None if error.kind() == ErrorKind::AuthenticationFailed => "check the URL's user and password",
        None => "if the server has TLS, start the URL with rediss://, and give `cert` and `key` if it asks for those",
    };
    match error.code() {
        Some(code) => anyhow!("{code} {}; {remedy}", detail.trim_end_matches('.')),
        None => anyhow!("{error}; {remedy}"),
    }
}
