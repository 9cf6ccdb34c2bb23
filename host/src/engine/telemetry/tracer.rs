//! Queues spans, and sends them in batches with `opentelemetry-otlp`.
//!
//! A run outlives the process that began its span, so the spans are built whole from the journal's entries, and not by
//! the SDK's tracer.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use opentelemetry::trace::{SpanContext, SpanKind, Status, TraceContextExt, TraceFlags, TraceId};
use opentelemetry::{Context, InstrumentationScope, KeyValue};
use opentelemetry_otlp::{ExporterBuildError, Protocol, RetryPolicy, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::{EnvResourceDetector, TelemetryResourceDetector};
use opentelemetry_sdk::trace::{Config, SamplingDecision, ShouldSample, SpanData, SpanExporter as _};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::ThrottledLog;
use super::collector::{Collector, CollectorClient, variable};
use crate::engine::environment::Environment;
use crate::engine::tasks::with_grace_after;
use crate::model::failure::Failure;
use crate::model::rows::RunHeader;
use crate::model::time::Timestamp;
use crate::model::trace::SpanId;

const QUEUED_SPANS: usize = 32_768;
const BATCH_SPANS: usize = 2048;
const INTERVAL_MS: usize = 500;

pub struct Tracer {
    collector: Collector,
    sampler: Box<dyn ShouldSample>,
    queue: Mutex<Vec<SpanData>>,
    queue_limit: usize,
    /// How many spans have found the queue full since that was last logged.
    overflow: AtomicU64,
}

pub struct Span<'a> {
    pub id: &'a SpanId,
    pub parent: Option<&'a SpanId>,
    pub header: &'a RunHeader,
    pub name: &'a str,
    /// `None` for the run's own span.
    pub attempt: Option<u32>,
    pub from: Timestamp,
    pub to: Timestamp,
    pub error: Option<&'a Failure>,
}

fn number(name: &str, default: usize) -> usize {
    variable(name).and_then(|value| value.parse().ok()).filter(|&number| number > 0).unwrap_or(default)
}

fn context_of(id: &SpanId, is_remote: bool) -> SpanContext {
    let state = id.tracestate().and_then(|state| state.parse().ok()).unwrap_or_default();
    let span = opentelemetry::SpanId::from_bytes(id.span);
    SpanContext::new(TraceId::from_bytes(id.trace), span, TraceFlags::new(id.flags), is_remote, state)
}

impl Tracer {
    pub fn new(collector: Collector) -> Self {
        Self {
            collector,
            // The default configuration reads `OTEL_TRACES_SAMPLER`.
            sampler: Config::default().sampler,
            queue: Mutex::default(),
            queue_limit: number("OTEL_BSP_MAX_QUEUE_SIZE", QUEUED_SPANS),
            overflow: AtomicU64::new(0),
        }
    }

    /// Decides whether a run's spans are sent. The standard samplers look only at the trace's id and at the caller, so
    /// every host decides alike.
    pub fn sample(&self, run: SpanId, caller: Option<&SpanId>) -> SpanId {
        let parent = caller.map(|caller| Context::new().with_remote_span_context(context_of(caller, true)));
        let trace = TraceId::from_bytes(run.trace);
        let result = self.sampler.should_sample(parent.as_ref(), trace, "", &SpanKind::Internal, &[], &[]);
        run.with_sampled(result.decision == SamplingDecision::RecordAndSample)
    }

    pub fn add(&self, Span { id, parent, header, name, attempt, from, to, error }: Span) {
        let mut attributes = vec![
            KeyValue::new("stepwell.namespace", header.namespace.clone()),
            KeyValue::new("stepwell.run", header.id.clone()),
            KeyValue::new("stepwell.handler", header.handler.clone()),
            KeyValue::new("stepwell.version", i64::from(header.version)),
        ];
        attributes.extend(attempt.map(|attempt| KeyValue::new("stepwell.attempt", i64::from(attempt))));
        attributes.extend(error.map(|error| KeyValue::new("error.type", error.code.clone())));
        let span = SpanData {
            span_context: context_of(id, false),
            parent_span_id: opentelemetry::SpanId::from_bytes(parent.map_or([0; 8], |parent| parent.span)),
            parent_span_is_remote: attempt.is_none() && parent.is_some(),
            span_kind: SpanKind::Internal,
            name: name.to_owned().into(),
            start_time: from.into(),
            end_time: to.into(),
            attributes,
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: error
                .map_or(Status::Unset, |error| Status::error(String::from_iter(error.message.chars().take(256)))),
            instrumentation_scope: InstrumentationScope::builder("stepwell").build(),
        };
        let mut queue = self.queue.lock();
        if queue.len() < self.queue_limit {
            queue.push(span);
        } else {
            self.overflow.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Sends the queued spans at intervals, and once more when the host has stopped and no more can end.
    pub async fn export(self: Arc<Self>, environment: Arc<dyn Environment>, stopped: CancellationToken) {
        let client = CollectorClient { collector: self.collector.clone(), environment, failure: Arc::default() };
        let exporter = match exporter(client.clone()) {
            Ok(exporter) => exporter,
            Err(error) => return tracing::warn!("no traces are sent: {error}"),
        };
        let interval = Duration::from_millis(number("OTEL_BSP_SCHEDULE_DELAY", INTERVAL_MS) as u64);
        let mut errors = ThrottledLog::default();
        // The pass that begins after a stop is the last, so that it has the spans which ended during the pass before.
        let mut is_last = false;
        let passes = async {
            while !is_last {
                is_last = stopped.run_until_cancelled(tokio::time::sleep(interval)).await.is_none();
                if let Err(error) = self.send(&exporter, &client).await {
                    errors.log("spans were dropped", &error, client.environment.now());
                }
            }
        };
        with_grace_after(&stopped, passes).await;
    }

    async fn send(&self, exporter: &SpanExporter, client: &CollectorClient) -> Result<(), String> {
        let mut spans = std::mem::take(&mut *self.queue.lock()).into_iter();
        let batch_spans = number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", BATCH_SPANS);
        let mut result = Ok(());
        while spans.len() > 0 {
            if let Err(error) = exporter.export(spans.by_ref().take(batch_spans).collect()).await {
                result = Err(client.failure.lock().take().unwrap_or(error.to_string()));
            }
        }
        result.and_then(|()| match self.overflow.swap(0, Ordering::Relaxed) {
            0 => Ok(()),
            count => Err(format!("{count} found the queue full; raise OTEL_BSP_MAX_QUEUE_SIZE, or sample")),
        })
    }
}

/// The builder reads the variables for headers and compression.
fn exporter(client: CollectorClient) -> Result<SpanExporter, ExporterBuildError> {
    let mut exporter = SpanExporter::builder()
        .with_http()
        .with_protocol(Protocol::HttpBinary)
        .with_endpoint(client.collector.url.as_str())
        .with_retry_policy(RetryPolicy::disabled())
        .with_http_client(client)
        .build()?;
    // Each source overrides those before it.
    let resource = Resource::builder_empty()
        .with_service_name("stepwell")
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_detector(Box::new(EnvResourceDetector::new()))
        .with_attributes(variable("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name)));
    exporter.set_resource(&resource.build());
    Ok(exporter)
}
