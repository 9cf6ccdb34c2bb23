//! Keeps a host's lease. Each beat renews the lease and the duties, and reads the format, the hosts and the time.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::connection::{Connection, Connector, KeptConnection, query};
use super::format::{FORMAT, READ_FORMAT};
use super::notices::{self, NOTIFY, Notices};
use super::uptime::Uptime;
use super::{Pool, in_time};
use crate::model::rows::HostNumber;
use crate::store::sql::value::Row;
use crate::store::{Lease, Peers, Result};

/// How often a lease is renewed within its length.
const BEATS: u32 = 10;
const RETRY_DELAY: Duration = Duration::from_millis(100);
const LEAVE_TIMEOUT: Duration = Duration::from_secs(3);

const RENEW: &str = "UPDATE hosts SET expires_at = clock_timestamp() + make_interval(secs => $2), takes_runs = $3
                     WHERE number = $1 RETURNING 1";
const ADD_HOST: &str = "INSERT INTO hosts VALUES ($1, clock_timestamp() + make_interval(secs => $2), $3, $4)";
const TAKE_DUTY: &str = "INSERT INTO duties VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";

const DESCRIBE_DUTY: &str = "UPDATE duties SET description = $3 WHERE name = $1 AND host = $2 AND description != $3";
/// Lists the hosts, and whether each one's lease has lapsed. After a restart of the server, no lease counts as lapsed
/// until its host has had time to reconnect.
const HOSTS: &str = "SELECT number, (greatest(expires_at, pg_postmaster_start_time() + make_interval(secs => $1)) < clock_timestamp())::int,
                     takes_runs FROM hosts ORDER BY number";
const TIME: &str = "SELECT (extract(epoch FROM clock_timestamp()) * 1e6)::bigint";
const TERMINATE_CONNECTIONS: &str = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                       WHERE datname = current_database() AND application_name || ' ' LIKE 'stepwell ' || $1::bigint || ' %'";
const DELETE_HOST: &str = "DELETE FROM hosts WHERE number = $1 AND (expires_at < clock_timestamp() OR number = $2)";
const FREE_RUNS: &str = "UPDATE runs SET due_at = 0, generation = generation + 1 WHERE key = ANY (ARRAY (
                             SELECT key FROM runs WHERE host = $1 AND due_at = 9223372036854775807
                             AND NOT EXISTS (SELECT FROM hosts WHERE number = $1) ORDER BY key + 0 FOR UPDATE))";

pub struct LeaseKeeper {
    host: HostNumber,
    lease: Duration,
    connector: Connector,
    pool: Pool,
    connection: KeptConnection,
    notices: Notices,
    state: Mutex<State>,
    opened: Uptime,
    /// The database's time at `opened`, in microseconds, by the latest reading.
    opened_at: AtomicU64,
    is_outdated: AtomicBool,
}

#[derive(Default)]
struct State {
    /// Set while this host wants a lease: the duties that it offers to do, each with its description.
    offers: Option<BTreeMap<String, String>>,
    takes_runs: bool,
    duties: BTreeSet<String>,
    hosts: Arc<[HostNumber]>,
    /// When the last renewal was sent.
    renewed: Option<Uptime>,
    /// When this host last regained contact with the database. Other hosts may have been cut off too, so it waits
    /// before it frees their runs.
    reconnected: Option<Uptime>,
    lapses: u64,
}

impl State {
    /// Gives up the duties and the share of due runs. The next beat tells the database.
    fn resign(&mut self) {
        self.takes_runs = false;
        self.duties.clear();
        if let Some(offers) = &mut self.offers {
            offers.clear();
        }
    }
}

impl LeaseKeeper {
    pub async fn open(
        connector: Connector,
        pool: Pool,
        host: HostNumber,
        lease: Duration,
    ) -> Result<(Arc<Self>, AbortOnDropHandle<()>)> {
        let notices = Notices::open(connector.clone(), host, lease / 2).await?;
        let keeper = Arc::new(Self {
            host,
            lease,
            connector,
            pool,
            connection: KeptConnection::new(lease / 2),
            notices,
            state: Mutex::default(),
            opened: Uptime::now(),
            opened_at: 0.into(),
            is_outdated: false.into(),
        });
        keeper.beat().await?;
        let kept = keeper.clone();
        let keeping = tokio::spawn(async move {
            // Neither loop returns. If they keep panicking, the lease lapses, and the host's health shows that.
            loop {
                let loops = futures::future::join(kept.keep_beating(), kept.notices.keep_sending());
                let Err(_panic) = AssertUnwindSafe(loops).catch_unwind().await;
                tracing::error!("the task that keeps this host's lease has died, and starts again");
                tokio::time::sleep(kept.lease / BEATS).await;
            }
        });
        Ok((keeper, AbortOnDropHandle::new(keeping)))
    }

    async fn keep_beating(self: &Arc<Self>) -> Infallible {
        let mut is_failing = false;
        let mut freeing: Option<AbortOnDropHandle<()>> = None;
        loop {
            let _ = tokio::time::timeout(
                if is_failing { RETRY_DELAY } else { self.lease / BEATS },
                self.notices.hosts_changed.notified(),
            )
            .await;
            let lapsed = self.beat().await;
            match (std::mem::replace(&mut is_failing, lapsed.is_err()), &lapsed) {
                (false, Err(error)) => tracing::warn!("the database is out of reach: {error}"),
                (true, Ok(_)) => tracing::info!("the database is back"),
                _ => {}
            }
            // A separate task frees the runs, since that may wait for locks and the next renewal must not.
            if let Some(host) =
                lapsed.unwrap_or_default().filter(|_| freeing.as_ref().is_none_or(|task| task.is_finished()))
            {
                let keeper = self.clone();
                freeing = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                    tracing::warn!("the lease of host {host} has lapsed, so its runs go on elsewhere");
                    in_time(keeper.free(host))
                        .await
                        .flatten()
                        .unwrap_or_else(|error| tracing::warn!("they wait: {error}"));
                })));
            }
        }
    }

    /// Renews the lease and the duties, and reads the hosts and the time. Returns a host whose lease has lapsed, if
    /// this host should free its runs.
    async fn beat(&self) -> Result<Option<HostNumber>> {
        let beat = async |connection: &mut Connection| {
            self.read_format(connection).await?;
            let sent = Uptime::now();
            let offers = self.state.lock().offers.clone();
            let seconds = self.lease.as_secs_f64();
            let takes_runs = self.state.lock().takes_runs;
            if offers.is_some() && connection.query(query!(RENEW, self.host, seconds, takes_runs)).await?.is_empty() {
                // The lapse is counted first, in case the reply to the next statement is lost.
                self.note_lapse();
                connection.query(query!(ADD_HOST, self.host, seconds, takes_runs, FORMAT as u64)).await?;
            }
            let offered = offers
                .iter()
                .flatten()
                .flat_map(|(duty, text)| [TAKE_DUTY, DESCRIBE_DUTY].map(|sql| query!(sql, duty, self.host, text)));
            let dropped = offers
                .as_ref()
                .filter(|offers| offers.is_empty())
                .map(|_| query!("DELETE FROM duties WHERE host = $1", self.host));
            let reads = [query!("SELECT name FROM duties WHERE host = $1", self.host), query!(HOSTS, seconds)];
            let mut replies = connection.run(&Vec::from_iter(offered.chain(dropped).chain(reads))).await?;
            let hosts = replies.pop().unwrap_or_default();
            let duties = replies.pop().unwrap_or_default();
            let read = |row: &dyn Row| Ok((row.get(0)?, row.get(1)?, row.get(2)?));
            let hosts = hosts.iter().map(|row| read(row)).collect::<Result<Vec<(HostNumber, bool, bool)>>>()?;
            self.read_time(connection).await?;

            let mut state = self.state.lock();
            state.duties = duties.iter().map(|row| row.get(0)).collect();
            state.hosts = hosts
                .iter()
                .filter_map(|&(host, has_lapsed, takes_runs)| (takes_runs && !has_lapsed).then_some(host))
                .collect();
            let earlier = std::mem::replace(&mut state.renewed, offers.as_ref().map(|_| sent));
            if earlier.is_some_and(|earlier| earlier.elapsed() > self.lease / 2) {
                state.reconnected = Some(sent);
            }
            let may_free_peers =
                offers.is_some() && state.reconnected.is_none_or(|reconnected| reconnected.elapsed() > self.lease / 2);
            Ok(hosts
                .into_iter()
                .find(|&(host, has_lapsed, _)| may_free_peers && has_lapsed && host != self.host)
                .map(|(host, ..)| host))
        };
        self.connection.with(async { Ok(self.connector.connect(drop).await?) }, beat).await
    }

    /// Resigns if a newer release has migrated the database. This comes first in a beat, since the migration may have
    /// changed what the other statements use.
    async fn read_format(&self, connection: &mut Connection) -> Result<()> {
        let rows = connection.query(query!(READ_FORMAT)).await?;
        let Some(row) = rows.first() else { return Ok(()) };
        let found: i32 = row.get(0);
        if found as usize > FORMAT {
            self.state.lock().resign();
            if !self.is_outdated.swap(true, Relaxed) {
                tracing::warn!(
                    "a newer release has migrated the database to format {found}, and this one knows up to {FORMAT}; \
                     this host gives up its duties, claims no more runs, and hands back its runs as their attempts \
                     end, so upgrade stepwell here"
                );
            }
        }
        Ok(())
    }

    fn note_lapse(&self) {
        let mut state = self.state.lock();
        if state.renewed.is_some() {
            tracing::warn!("this host's lease had lapsed, so others have its runs; it takes a new one");
            state.lapses += 1;
        }
    }

    /// Synchronizes the clock. A reading is dated by its arrival, so this clock is never ahead of the database's.
    async fn read_time(&self, connection: &mut Connection) -> Result<()> {
        let asked = Uptime::now();
        let rows = connection.query(query!(TIME)).await?;
        let opened_at =
            rows[0].get::<_, i64>(0).cast_unsigned().saturating_sub(self.opened.elapsed().as_micros() as u64);
        // A slow reading lags further behind, so it may only move the clock forward.
        if asked.elapsed() < RETRY_DELAY {
            self.opened_at.store(opened_at, Relaxed);
        } else {
            self.opened_at.fetch_max(opened_at, Relaxed);
        }
        Ok(())
    }

    async fn free(&self, host: HostNumber) -> Result<()> {
        let mut connection = self.pool.get().await?;
        if host != self.host {
            // A frozen host may hold locks. If this user may not end that host's connections, they time out instead.
            let _ = connection.query(query!(TERMINATE_CONNECTIONS, host)).await;
        }
        let notice = notices::hosts_changed();
        let statements = [
            query!("BEGIN"),
            query!(DELETE_HOST, host, self.host),
            query!(FREE_RUNS, host),
            query!(NOTIFY, &notice),
            query!("COMMIT"),
        ];
        connection.is_spoiled = true;
        connection.run(&statements).await?;
        connection.is_spoiled = false;
        Ok(())
    }

    /// Makes every host read the hosts and the duties at once.
    async fn announce(&self) -> Result<()> {
        self.beat().await?;
        Ok(in_time(self.pool.get().await?.query(query!(NOTIFY, &notices::hosts_changed()))).await?.map(drop)?)
    }

    /// Whether the lease surely holds. One beat is kept in reserve, for clocks that run at slightly different rates.
    fn has_lease(&self, state: &State) -> bool {
        state.offers.is_some()
            && state.renewed.is_some_and(|renewed| renewed.elapsed() < self.lease - self.lease / BEATS)
    }
}

#[async_trait]
impl Peers for LeaseKeeper {
    async fn join(&self, duties: Vec<String>, takes_runs: bool) -> Result<()> {
        let offers = Some(duties.into_iter().map(|duty| (duty, String::new())).collect());
        *self.state.lock() = State { offers, takes_runs, ..State::default() };
        self.announce().await
    }

    async fn resign(&self) {
        let had_lease = {
            let mut state = self.state.lock();
            state.resign();
            state.offers.is_some()
        };
        // If this fails, the next beat does the same.
        if had_lease {
            let _ = tokio::time::timeout(LEAVE_TIMEOUT, self.announce()).await;
        }
    }

    async fn leave(&self) {
        let had_lease = self.state.lock().offers.take().is_some();
        let leaving = async {
            let sent = self.notices.flush().await;
            // A beat that is under way could otherwise register the host again.
            self.connection.settle().await;
            if had_lease { self.free(self.host).await } else { sent }
        };
        if !matches!(tokio::time::timeout(LEAVE_TIMEOUT, leaving).await, Ok(Ok(()))) && had_lease {
            tracing::warn!("the database is out of reach, so other hosts wait for this one's lease to lapse");
        }
    }

    fn lease(&self) -> Lease {
        let state = self.state.lock();
        if self.has_lease(&state) { Lease::Held { lapses: state.lapses } } else { Lease::Uncertain }
    }

    fn is_outdated(&self) -> bool {
        self.is_outdated.load(Relaxed)
    }

    fn hosts(&self) -> (HostNumber, Arc<[HostNumber]>) {
        (self.host, self.state.lock().hosts.clone())
    }

    fn holds(&self, duty: &str) -> bool {
        let state = self.state.lock();
        self.has_lease(&state) && state.duties.contains(duty)
    }

    fn describe(&self, duty: &str, text: String) {
        let mut state = self.state.lock();
        if let Some(description) = state.offers.as_mut().and_then(|offers| offers.get_mut(duty)) {
            *description = text;
        }
    }

    async fn description(&self, duty: &str) -> Result<Option<String>> {
        let rows =
            in_time(self.pool.get().await?.query(query!("SELECT description FROM duties WHERE name = $1", duty)))
                .await??;
        Ok(rows.first().map(|row| row.get(0)))
    }

    fn send(&self, text: &str) {
        self.notices.send(text);
    }

    async fn receive(&self) -> String {
        self.notices.receive().await
    }

    fn now(&self) -> Duration {
        Duration::from_micros(self.opened_at.load(Relaxed)) + self.opened.elapsed()
    }
}
