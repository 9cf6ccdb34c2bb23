//! Prometheus metrics. They count what this process has done since it started.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::Gauges;
use crate::engine::types::{Queue, RelayHealth, RelayState};
use crate::model::rows::Status;
use crate::model::throttle::Throttle;
use crate::model::time::Timestamp;

/// Only this many handlers get series of their own. The rest share a series whose labels are empty, as no name is.
const HANDLERS: usize = 100;

/// Only this many queues get series: those with the most waiting tasks.
const QUEUES: usize = 1000;

type Labelled<M> = Family<Vec<(&'static str, String)>, M>;

pub struct Metrics {
    pub commit_seconds: Histogram,
    pub handed_back: Counter,
    started: Labelled<Counter>,
    ended: Labelled<Counter>,
    blocked: Labelled<Counter>,
    attempts: Labelled<Counter>,
    events: Labelled<Counter>,
    webhook_requests: Labelled<Counter>,
    by_handler: Mutex<HashMap<(String, String), Arc<Counters>>>,
}

/// The counters of one handler.
pub struct Counters {
    pub started: Counter,
    pub blocked: Counter,
    pub events: Counter,
    pub attempts_completed: Counter,
    pub attempts_failed: Counter,
    /// Attempts that were open when the handler abandoned their step.
    pub attempts_cancelled: Counter,
    ended: [Counter; 3],
    /// The namespace and the handler that label the series.
    labels: (String, String),
}

#[derive(Clone, Copy)]
pub enum WebhookOutcome {
    Answered,
    Failed,
    TimedOut,
    /// The handler did not get the request, or the host could not finish it.
    Refused,
}

const ENDS: [Status; 3] = [Status::Completed, Status::Failed, Status::Cancelled];

impl Counters {
    pub fn ended(&self, status: Status) -> &Counter {
        &self.ended[ENDS.iter().position(|&end| end == status).expect("the run has ended")]
    }
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            commit_seconds: Histogram::new(exponential_buckets(0.000_25, 2.0, 14)),
            handed_back: Counter::default(),
            started: Family::default(),
            ended: Family::default(),
            blocked: Family::default(),
            attempts: Family::default(),
            events: Family::default(),
            webhook_requests: Family::default(),
            by_handler: Mutex::default(),
        }
    }

    pub fn counters(&self, namespace: &str, handler: &str) -> Arc<Counters> {
        let mut known = self.by_handler.lock();
        let key = (namespace.to_owned(), handler.to_owned());
        let key = if known.len() < HANDLERS || known.contains_key(&key) { key } else { Default::default() };
        if let Some(counters) = known.get(&key) {
            return counters.clone();
        }
        let counter = |family: &Labelled<Counter>, status: Option<Status>| {
            let status = status.map(|status| ("status", status.as_str().into()));
            let names = [("namespace", key.0.clone()), ("handler", key.1.clone())];
            family.get_or_create_owned(&names.into_iter().chain(status).collect())
        };
        let counters = Counters {
            started: counter(&self.started, None),
            blocked: counter(&self.blocked, None),
            events: counter(&self.events, None),
            attempts_completed: counter(&self.attempts, Some(Status::Completed)),
            attempts_failed: counter(&self.attempts, Some(Status::Failed)),
            attempts_cancelled: counter(&self.attempts, Some(Status::Cancelled)),
            ended: ENDS.map(|status| counter(&self.ended, Some(status))),
            labels: key.clone(),
        };
        known.entry(key).or_insert(counters.into()).clone()
    }

    /// Only a handler that gets such requests has these series.
    pub fn count_webhook(&self, namespace: &str, handler: &str, outcome: WebhookOutcome) {
        let (namespace, handler) = self.counters(namespace, handler).labels.clone();
        let outcome = match outcome {
            WebhookOutcome::Answered => "answered",
            WebhookOutcome::Failed => "failed",
            WebhookOutcome::TimedOut => "timed_out",
            WebhookOutcome::Refused => "refused",
        };
        let labels = vec![("namespace", namespace), ("handler", handler), ("outcome", outcome.into())];
        self.webhook_requests.get_or_create(&labels).inc();
    }

    pub fn render(&self, gauges: &Gauges) -> String {
        let Gauges {
            executing,
            parked,
            relays,
            blobs,
            queues,
            throttles,
            now,
            tasks,
            lag,
            socket_waits,
            shortages,
            instance_limit,
        } = gauges;
        let mut registry = Registry::with_prefix("stepwell");
        registry.register("runs_started", "Runs that were started", self.started.clone());
        registry.register("runs_ended", "Runs that ended", self.ended.clone());
        registry.register("runs_blocked", "Times that a run was blocked", self.blocked.clone());
        registry.register("attempts", "Attempts of steps that ended", self.attempts.clone());
        registry.register("events_accepted", "Events that a mailbox accepted", self.events.clone());
        registry.register("webhook_requests", "Requests to webhook handlers", self.webhook_requests.clone());
        registry.register("commit_seconds", "How long each commit took", self.commit_seconds.clone());
        registry.register("runs_handed_back", "Times that a run was left to a newer release", self.handed_back.clone());
        registry.register("socket_waits", "Requests that had to wait for a socket", ConstCounter::new(*socket_waits));
        let help = "Times that the host was short of memory, address space or files";
        registry.register("shortages", help, ConstCounter::new(*shortages));
        registry.register("instance_limit", "Runs that may be in memory now", ConstGauge::new(*instance_limit as i64));
        for (name, help, age) in [
            ("oldest_chore_seconds", "How long the oldest chore has waited", lag.oldest_chore),
            ("oldest_due_run_seconds", "How long the oldest due run has waited for a host", lag.oldest_due_run),
        ] {
            registry.register(name, help, ConstGauge::new(age.as_secs_f64()));
        }
        register_queues(&mut registry, queues, *now);
        register_throttles(&mut registry, throttles, *now);
        let deaths = Labelled::<Counter>::default();
        for task in tasks {
            deaths.get_or_create(&vec![("name", task.name.clone())]).inc_by(task.deaths);
        }
        registry.register("background_job_deaths", "Times that a background job has died", deaths);
        let mut gauges = |name: &str, help: &str, label, values: Vec<(String, u64)>| {
            let family = Labelled::<Gauge>::default();
            for (key, value) in values {
                family.get_or_create(&vec![(label, key)]).set(value as i64);
            }
            registry.register(name, help, family);
        };
        let instances = vec![("executing".into(), *executing as u64), ("parked".into(), *parked as u64)];
        gauges("instances", "Runs in memory", "state", instances);
        let dead = tasks.iter().map(|task| (task.name.clone(), task.is_dead.into())).collect();
        gauges("background_job_dead", "1 while a background job has died and not been restarted", "name", dead);
        let counts = blobs.iter().map(|usage| (usage.namespace.clone(), usage.blobs)).collect();
        gauges("blobs", "Blobs that are stored or being uploaded", "namespace", counts);
        let sizes = blobs.iter().map(|usage| (usage.namespace.clone(), usage.bytes)).collect();
        gauges("blob_bytes", "Bytes that count against the quota for blobs", "namespace", sizes);
        let each =
            |value: fn(&RelayHealth) -> u64| relays.iter().map(|relay| (relay.name.clone(), value(relay))).collect();
        gauges("relay_backlog", "Runs that a relay is behind with", "relay", each(|relay| relay.backlog));
        gauges("relay_set_aside", "Entries that are set aside", "relay", each(|relay| relay.set_aside));
        let failing = each(|relay| relay.error.is_some().into());
        gauges("relay_failing", "1 while a relay's last delivery failed or was refused", "relay", failing);
        gauges(
            "relay_breaker_open",
            "1 while a relay's breaker is open",
            "relay",
            each(|relay| (relay.state == RelayState::Open).into()),
        );
        let mut text = String::new();
        encode(&mut text, &registry).expect("a string takes any text");
        text
    }
}

fn register_queues(registry: &mut Registry, queues: &[(String, Queue)], now: Timestamp) {
    let mut queues = Vec::from_iter(queues);
    queues.sort_by_key(|(_, queue)| std::cmp::Reverse(queue.waiting));
    let mut register = |name: &str, help: &str, value: &dyn Fn(&Queue) -> f64| {
        let family = Labelled::<Gauge<f64, AtomicU64>>::default();
        for (namespace, queue) in queues.iter().take(QUEUES) {
            family
                .get_or_create(&vec![("namespace", namespace.clone()), ("queue", queue.name.clone())])
                .set(value(queue));
        }
        registry.register(name, help, family);
    };
    register("queue_waiting", "Tasks that wait for a worker", &|queue| queue.waiting as f64);
    register("queue_claimed", "Tasks that workers have", &|queue| queue.claimed as f64);
    register("queue_workers", "Workers that have lately been heard from", &|queue| queue.workers.len() as f64);
    register("queue_oldest_task_seconds", "How long the oldest waiting task has waited", &|queue| {
        queue.oldest_at.map_or(0.0, |at| now.since(at).as_secs_f64())
    });
}

fn register_throttles(registry: &mut Registry, throttles: &[(String, Throttle)], now: Timestamp) {
    let mut register = |name: &str, help: &str, value: &dyn Fn(&Throttle) -> f64| {
        let family = Labelled::<Gauge<f64, AtomicU64>>::default();
        for (namespace, throttle) in throttles {
            let labels = vec![("namespace", namespace.clone()), ("throttle", throttle.name.clone())];
            family.get_or_create(&labels).set(value(throttle));
        }
        registry.register(name, help, family);
    };
    register("throttle_waiting", "Attempts that wait for their turn", &|throttle| throttle.waiting as f64);
    register("throttle_running", "Open attempts that have passed the throttle", &|throttle| throttle.running as f64);
    register("throttle_oldest_wait_seconds", "How long the oldest waiting attempt has waited", &|throttle| {
        throttle.oldest_at.map_or(0.0, |at| now.since(at).as_secs_f64())
    });
}
