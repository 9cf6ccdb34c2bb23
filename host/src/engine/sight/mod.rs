//! How runs are seen from outside as they go: streams, metrics and traces. None of it holds a run up.

mod feed;
mod metrics;
mod news;
mod tracer;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashlink::LinkedHashMap;
use parking_lot::Mutex;
use tokio::sync::watch;

use self::feed::Feed;
use self::metrics::{Counters, Metrics};
pub use self::news::News;
use self::tracer::{Span, Tracer};
use super::Engine;
use super::registry::Registry;
use crate::journal::entry::{Entry, Stamped};
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::rows::{RunHeader, RunKey, Status};
use crate::model::time::Timestamp;
use crate::model::trace::SpanId;
use crate::model::writes::{Changes, Expect, RunWrite, Write};
use crate::model::{Operation, Seq};
use crate::store::Peers;

/// Another host that streams a run says so again well within this time.
const WATCHED_FOR: Duration = Duration::from_secs(15);

pub struct Sight {
    pub feeds: Registry<Feed>,
    pub metrics: Metrics,
    tracer: Option<Tracer>,
    /// Tell relays of any change to a run, and of a message.
    pub changes: watch::Sender<()>,
    pub messages: watch::Sender<()>,
    /// Tells of a write that may have left a chore.
    pub chores: watch::Sender<()>,
    peers: Option<Arc<dyn Peers>>,
    /// The runs that other hosts stream, each with when one last said so, oldest first.
    watched: Mutex<LinkedHashMap<RunKey, Instant>>,
}

impl Sight {
    pub fn new(otlp_endpoint: Option<&str>, peers: Option<Arc<dyn Peers>>) -> Result<Self, String> {
        Ok(Self {
            feeds: Registry::default(),
            metrics: Metrics::new(),
            tracer: otlp_endpoint.map(Tracer::new).transpose()?,
            changes: watch::Sender::default(),
            messages: watch::Sender::default(),
            chores: watch::Sender::default(),
            peers,
            watched: Mutex::default(),
        })
    }

    /// Says that these writes are on disk, each with the end of its run's journal.
    pub fn announce<'a>(&self, writes: impl IntoIterator<Item = (&'a Write, Seq)>) {
        let (mut has_changes, mut has_messages, mut has_chores) = (false, false, false);
        for (write, end) in writes {
            let write = match *write {
                Write::Run(ref write) => write,
                Write::Delete { run, generation, revision } => &RunWrite {
                    run,
                    expect: Expect::Present { generation, revision: Some(revision) },
                    write_id: None,
                    changes: Changes::default(),
                },
                Write::Trim { .. } | Write::MoveCursor { .. } | Write::FinishChore { .. } => continue,
            };
            self.take_in(News::Wrote(write.run, end));
            self.peers.iter().flat_map(|_| News::of(write, end)).for_each(|news| self.tell(&news));
            has_chores |= match &write.expect {
                Expect::Absent(header) => header.concurrency.is_some(),
                _ => !write.changes.children.is_empty(),
            };
            (has_changes, has_messages) = (true, has_messages || write.changes.publishes);
        }
        for (is_so, news) in [(has_changes, News::Changes), (has_chores, News::Chores), (has_messages, News::Messages)]
        {
            if is_so {
                self.tell(&news);
                self.take_in(news);
            }
        }
    }

    /// Tells the other hosts, if there can be any.
    pub fn tell(&self, news: &News) {
        self.peers.iter().for_each(|peers| peers.send(Json::of(news).as_str()));
    }

    pub fn take_in(&self, news: News) {
        match news {
            News::Wrote(run, end) => self.feeds.peek(run).iter().for_each(|feed| feed.wake(end)),
            News::Chunk(run, after, chunk) => self.feeds.peek(run).iter().for_each(|feed| feed.push(after, &chunk)),
            News::Changes => self.changes.send_modify(|()| {}),
            News::Messages => self.messages.send_modify(|()| {}),
            News::Chores => self.chores.send_modify(|()| {}),
            News::Watching(run) => {
                let mut watched = self.watched.lock();
                watched.insert(run, Instant::now());
                while watched.front().is_some_and(|(_, said)| said.elapsed() > WATCHED_FOR) {
                    watched.pop_front();
                }
            }
            _ => {}
        }
    }

    pub fn is_watched_elsewhere(&self, run: RunKey) -> bool {
        self.watched.lock().get(&run).is_some_and(|said| said.elapsed() < WATCHED_FOR)
    }
}

/// Turns the entries that one run's owner writes into counts and spans.
pub struct Witness {
    pub header: RunHeader,
    /// The run's own, if it has a caller's to pass on or this host exports spans.
    pub span: Option<SpanId>,
    caller: Option<SpanId>,
    sight: Arc<Sight>,
    counters: Arc<Counters>,
    open_since: Mutex<HashMap<Operation, Timestamp>>,
}

impl Engine {
    pub(super) fn witness(&self, header: RunHeader, caller: Option<SpanId>) -> Arc<Witness> {
        let (sight, counters) = (self.sight.clone(), self.sight.metrics.of(&header.namespace, &header.handler));
        let span = (caller.is_some() || sight.tracer.is_some()).then(|| SpanId::of_run(&header, caller));
        Arc::new(Witness { header, span, caller, sight, counters, open_since: Mutex::default() })
    }
}

impl Witness {
    pub fn note(&self, Stamped { at, entry }: &Stamped) {
        match entry {
            Entry::StepStarted(step) if self.traced().is_some() => {
                self.open_since.lock().insert(step.operation, *at);
            }
            Entry::StepCompleted(step) => self.attempted(step.operation, &step.name, step.attempt, *at, None),
            Entry::StepRetrying(step) => {
                self.attempted(step.operation, &step.name, step.attempt, *at, Some(&step.error))
            }
            Entry::StepFailed(step) | Entry::StepExhausted(step) => {
                self.attempted(step.operation, &step.name, step.attempt, *at, Some(&step.error));
            }
            Entry::RunCompleted(_) => self.ended(Status::Completed, *at, None),
            Entry::RunFailed(run) => self.ended(Status::Failed, *at, Some(&run.error)),
            Entry::RunCancelled(run) => self.ended(Status::Cancelled, *at, Some(&run.error)),
            Entry::RunBlocked(_) => drop(self.counters.blocked.inc()),
            _ => {}
        }
    }

    pub fn ended(&self, status: Status, to: Timestamp, error: Option<&Failure>) {
        self.counters.ended(status).inc();
        if let Some((tracer, id)) = self.traced() {
            let (header, from) = (&self.header, self.header.created_at);
            tracer.add(Span { id, parent: self.caller, header, name: &header.handler, attempt: None, from, to, error });
        }
    }

    fn attempted(&self, operation: Operation, name: &str, attempt: u32, to: Timestamp, error: Option<&Failure>) {
        self.counters.attempts[usize::from(error.is_some())].inc();
        if let Some((tracer, run)) = self.traced() {
            // An attempt that a host's death cut short has no known start.
            let (id, from) =
                (run.of_attempt(operation, attempt), self.open_since.lock().remove(&operation).unwrap_or(to));
            tracer.add(Span {
                id,
                parent: Some(run),
                header: &self.header,
                name,
                attempt: Some(attempt),
                from,
                to,
                error,
            });
        }
    }

    fn traced(&self) -> Option<(&Tracer, SpanId)> {
        self.sight.tracer.as_ref().zip(self.span.filter(|span| span.sampled))
    }
}
