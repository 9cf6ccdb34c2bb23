//! Metrics, traces and rate-limited log lines. Nothing here ever holds a run up.

mod collector;
mod metrics;
mod run;
mod throttled_log;
mod tracer;

use std::sync::Arc;
use std::time::Duration;

use self::collector::Collector;
pub use self::metrics::WebhookOutcome;
use self::metrics::{Counters, Metrics};
pub use self::run::RunTelemetry;
pub use self::throttled_log::ThrottledLog;
use self::tracer::Tracer;
use crate::engine::environment::Environment;
use crate::engine::tasks::{TaskState, Tasks};
use crate::engine::types::{Queue, RelayHealth};
use crate::model::blob::BlobUsage;
use crate::model::rows::RunHeader;
use crate::model::throttle::Throttle;
use crate::model::time::Timestamp;
use crate::model::trace::SpanId;

pub struct Telemetry {
    metrics: Metrics,
    tracer: Option<Arc<Tracer>>,
}

/// The values that are read when metrics are requested, and not counted as things happen.
pub struct Gauges {
    pub executing: usize,
    pub parked: usize,
    pub relays: Vec<RelayHealth>,
    pub blobs: Vec<BlobUsage>,
    /// Each queue, with its namespace.
    pub queues: Vec<(String, Queue)>,
    /// Likewise each throttle.
    pub throttles: Vec<(String, Throttle)>,
    pub now: Timestamp,
    pub tasks: Vec<TaskState>,
    pub lag: Lag,
    pub socket_waits: u64,
    pub shortages: u64,
    pub instance_limit: usize,
}

/// How long the oldest item of each queue has been waiting. An empty queue has no lag.
#[derive(Clone, Copy)]
pub struct Lag {
    pub oldest_chore: Duration,
    pub oldest_due_run: Duration,
}

impl Telemetry {
    /// Without an `otlp_endpoint`, OpenTelemetry's variables may name the collector, if `inherits_endpoint` is true.
    pub fn new(otlp_endpoint: Option<&str>, inherits_endpoint: bool) -> Result<Self, String> {
        let collector = match otlp_endpoint {
            Some(endpoint) => Some(Collector::from_setting(endpoint)?),
            None => inherits_endpoint.then(Collector::from_variables).flatten(),
        };
        Ok(Self { metrics: Metrics::new(), tracer: collector.map(Tracer::new).map(Arc::new) })
    }

    /// Starts the task that sends spans to the collector, if there is a collector.
    pub fn start(&self, environment: &Arc<dyn Environment>, tasks: &Arc<Tasks>) {
        if let Some(tracer) = self.tracer.clone() {
            let environment = environment.clone();
            let stopped = tasks.stopped();
            tasks.spawn_reporter("traces", move || tracer.clone().export(environment.clone(), stopped.clone()));
        }
    }

    pub fn counters(&self, namespace: &str, handler: &str) -> Arc<Counters> {
        self.metrics.counters(namespace, handler)
    }

    pub fn count_webhook(&self, namespace: &str, handler: &str, outcome: WebhookOutcome) {
        self.metrics.count_webhook(namespace, handler, outcome);
    }

    pub fn count_handed_back(&self) {
        self.metrics.handed_back.inc();
    }

    pub fn observe_commit(&self, duration: Duration) {
        self.metrics.commit_seconds.observe(duration.as_secs_f64());
    }

    /// `caller` is the span that started the run.
    pub fn for_run(&self, header: Arc<RunHeader>, caller: Option<SpanId>) -> RunTelemetry {
        let counters = self.counters(&header.namespace, &header.handler);
        RunTelemetry::new(header, caller, counters, self.tracer.clone())
    }

    /// Returns all metrics as OpenMetrics text.
    pub fn render(&self, gauges: &Gauges) -> String {
        self.metrics.render(gauges)
    }
}
