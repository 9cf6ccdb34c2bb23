//! Sharing a database with other hosts. What they tell each other only makes things quicker: each also polls.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde_json::value::RawValue;

use super::Engine;
use super::sight::News;
use crate::model::rows::{HostNumber, RunKey};
use crate::model::time::Timestamp;
use crate::store::Peers;

/// The duties that are not a relay's. Each is done by one host at a time.
pub const CHORES: &str = "chores";
pub const SCHEDULES: &str = "schedules";
pub const RETENTION: &str = "retention";
/// How long this host's senders stand back when another host cannot get a write in.
const GIVE_WAY: Duration = Duration::from_millis(20);

impl Engine {
    pub(super) fn holds(&self, duty: &str) -> bool {
        self.peers.as_ref().is_none_or(|peers| peers.holds(duty))
    }

    /// Whether this host has the first go at a run that is due. It goes back to the host that had it, which may still
    /// have its instance. The others are dealt out by key.
    pub(super) fn is_first_for(&self, run: RunKey, last_host: HostNumber) -> bool {
        let Some((own, hosts)) = self.peers.as_ref().map(|peers| peers.hosts()) else { return true };
        match hosts.contains(&last_host) {
            true => last_host == own,
            false => {
                hosts.is_empty() || hosts[(run.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % hosts.len()] == own
            }
        }
    }

    pub(super) async fn listen(self: Arc<Self>, peers: Arc<dyn Peers>) {
        while let Some(text) = self.stopped.run_until_cancelled(peers.receive()).await {
            text.is_empty().then(|| self.scheduler.expect(Timestamp::default()));
            // A later release may tell of more.
            let items = serde_json::Deserializer::from_str(&text).into_iter::<&RawValue>().map_while(Result::ok);
            items.filter_map(|item| serde_json::from_str(item.get()).ok()).for_each(|news| self.take_in(news));
        }
    }

    fn take_in(self: &Arc<Self>, news: News) {
        match news {
            News::Amended(run) => drop(self.residents.poke(run)),
            News::Ended(run) => self.residents.dismiss(run),
            News::Settled(run) => self.tell_watchers(run, None),
            News::Due(time) => self.scheduler.expect(time),
            News::Schedules => self.schedules_changed.notify_one(),
            News::Tokens => self.has_tokens.store(true, SeqCst),
            News::Contended(run) if self.desks.peek(run).is_some() => {
                let engine = self.clone();
                self.tasks.spawn(async move { engine.give_way(run, GIVE_WAY).await });
            }
            other => self.sight.take_in(other),
        }
    }

    /// What no other loop would find if its notice were lost.
    pub(super) async fn poll_for_peers(self: Arc<Self>) {
        let mut earlier = HashSet::new();
        while self.stopped.run_until_cancelled(self.poll_once(&mut earlier)).await.is_some() {}
    }

    /// `earlier` has the runs that were executing at the last poll.
    async fn poll_once(&self, earlier: &mut HashSet<RunKey>) {
        tokio::time::sleep(self.poll).await;
        let executing = self.residents.poke_executing();
        // A body heeds no poke, and a forced cancel must stop its requests.
        for &run in executing.intersection(earlier) {
            if self.store.run(run).await.is_ok_and(|row| row.is_some_and(|row| row.status.has_ended())) {
                self.residents.dismiss(run);
            }
        }
        *earlier = executing;
        if !self.has_tokens.load(SeqCst) && self.store.has_tokens().await.unwrap_or(false) {
            self.has_tokens.store(true, SeqCst);
        }
    }

    /// Returns once the run has ended or is blocked, which another host may have done unheard.
    pub(super) async fn poll_until_settled(&self, run: RunKey) {
        if self.peers.is_none() {
            return std::future::pending().await;
        }
        loop {
            tokio::time::sleep(self.poll).await;
            if self.store.run(run).await.is_ok_and(|row| row.is_none_or(|row| row.status.is_ended_or_blocked())) {
                return;
            }
        }
    }
}
