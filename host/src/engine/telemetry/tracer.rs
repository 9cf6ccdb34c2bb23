//! Sends spans to an OpenTelemetry collector, as OTLP over HTTP. A span that cannot be sent is dropped.

use std::sync::Arc;
use std::time::Duration;

use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1 as otlp;
use parking_lot::Mutex;
use prost::Message;
use url::Url;

use super::ThrottledLog;
use crate::engine::environment::Environment;
use crate::engine::tasks::Tasks;
use crate::model::failure::Failure;
use crate::model::origin::http_url;
use crate::model::rows::RunHeader;
use crate::model::time::Timestamp;
use crate::model::trace::SpanId;

const QUEUED_SPANS: usize = 32_768;
const BATCH_SPANS: usize = 2048;
const INTERVAL: Duration = Duration::from_millis(500);

pub struct Tracer {
    url: Url,
    queue: Mutex<Vec<otlp::Span>>,
}

pub struct Span<'a> {
    pub id: SpanId,
    pub parent: Option<SpanId>,
    pub header: &'a RunHeader,
    pub name: &'a str,
    /// `None` for the run's own span.
    pub attempt: Option<u32>,
    pub from: Timestamp,
    pub to: Timestamp,
    pub error: Option<&'a Failure>,
}

fn attribute(key: &str, value: any_value::Value) -> KeyValue {
    KeyValue { key: key.into(), value: Some(AnyValue { value: Some(value) }), ..KeyValue::default() }
}

fn text(key: &str, value: &str) -> KeyValue {
    attribute(key, any_value::Value::StringValue(value.into()))
}

fn number(key: &str, value: u32) -> KeyValue {
    attribute(key, any_value::Value::IntValue(value.into()))
}

impl Tracer {
    pub fn new(endpoint: &str) -> Result<Self, String> {
        let base = endpoint.trim_end_matches('/').trim_end_matches("/v1/traces");
        Ok(Self { url: http_url("otlp_endpoint", &format!("{base}/v1/traces"))?, queue: Mutex::default() })
    }

    pub fn add(&self, Span { id, parent, header, name, attempt, from, to, error }: Span) {
        let run = [
            text("stepwell.namespace", &header.namespace),
            text("stepwell.run", &header.id),
            text("stepwell.handler", &header.handler),
            number("stepwell.version", header.version),
        ];
        let own = [
            attempt.map(|attempt| number("stepwell.attempt", attempt)),
            error.map(|error| text("error.type", &error.code)),
        ];
        let failed = |error: &Failure| otlp::Status {
            code: otlp::status::StatusCode::Error.into(),
            message: error.message.chars().take(256).collect(),
        };
        let nanos = |time: Timestamp| time.millis().saturating_mul(1_000_000);
        let span = otlp::Span {
            trace_id: id.trace.into(),
            span_id: id.span.into(),
            parent_span_id: parent.map(|parent| parent.span.into()).unwrap_or_default(),
            name: name.into(),
            kind: otlp::span::SpanKind::Internal.into(),
            start_time_unix_nano: nanos(from),
            end_time_unix_nano: nanos(to),
            attributes: run.into_iter().chain(own.into_iter().flatten()).collect(),
            status: error.map(failed),
            ..otlp::Span::default()
        };
        let mut queue = self.queue.lock();
        if queue.len() < QUEUED_SPANS {
            queue.push(span);
        }
    }

    /// Sends the queued spans at intervals, and once more when the host stops.
    pub async fn export(self: Arc<Self>, environment: Arc<dyn Environment>, tasks: Arc<Tasks>) {
        let mut errors = ThrottledLog::default();
        while !tasks.is_stopping() {
            tasks.until_stopping(tokio::time::sleep(INTERVAL)).await;
            let spans = std::mem::take(&mut *self.queue.lock());
            if let Some(Err(error)) = tasks.with_grace(self.send(&*environment, spans)).await {
                errors.log("spans were dropped", &error, environment.now());
            }
        }
    }

    async fn send(&self, environment: &dyn Environment, spans: Vec<otlp::Span>) -> Result<(), String> {
        for spans in spans.chunks(BATCH_SPANS) {
            let spans = otlp::ResourceSpans {
                resource: Some(Resource { attributes: vec![text("service.name", "stepwell")], ..Resource::default() }),
                scope_spans: vec![otlp::ScopeSpans { spans: spans.into(), ..otlp::ScopeSpans::default() }],
                ..otlp::ResourceSpans::default()
            };
            // `TracesData` has the same encoding as OTLP's export request.
            let body = otlp::TracesData { resource_spans: vec![spans] }.encode_to_vec();
            let request = http::Request::builder().header("content-type", "application/x-protobuf");
            let status = environment.post(&self.url, request, body).await?.status();
            if !status.is_success() {
                return Err(format!("the collector answered {status}"));
            }
        }
        Ok(())
    }
}
