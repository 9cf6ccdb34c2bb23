//! Finds the OpenTelemetry collector, and carries the exporter's requests to it through the host's own HTTP client.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use opentelemetry_http::{HttpClient, HttpError};
use parking_lot::Mutex;
use url::Url;

use crate::engine::environment::Environment;
use crate::model::origin::http_url;
use crate::model::retry_after::retry_after;

const PATH: &str = "/v1/traces";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const RETRIES: u32 = 5;
const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_DELAY: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Collector {
    pub url: Url,
    timeout: Duration,
}

/// As OpenTelemetry specifies, an empty variable counts as not set.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Returns the name and the value of one of the exporter's settings. The variable for traces overrides the general one.
fn exporter_variable(setting: &str) -> Option<(String, String)> {
    let names = [format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"), format!("OTEL_EXPORTER_OTLP_{setting}")];
    names.into_iter().find_map(|name| variable(&name).map(|value| (name, value)))
}

fn with_path(base: &str) -> String {
    format!("{}{PATH}", base.trim_end_matches('/').trim_end_matches(PATH))
}

impl Collector {
    pub fn from_setting(endpoint: &str) -> Result<Self, String> {
        http_url("otlp_endpoint", &with_path(endpoint)).map(Self::at)
    }

    /// The variables may have been meant for another program, so an endpoint that the host cannot use is only a warning.
    pub fn from_variables() -> Option<Self> {
        let is_disabled = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let exporters = variable("OTEL_TRACES_EXPORTER").unwrap_or("otlp".into());
        if is_disabled || !exporters.split(',').any(|exporter| exporter.trim().eq_ignore_ascii_case("otlp")) {
            return None;
        }
        let (name, endpoint) = exporter_variable("ENDPOINT")?;
        let url = http_url(&name, &if name.contains("TRACES") { endpoint } else { with_path(&endpoint) });
        let warn = |error: &String| {
            tracing::warn!(
                "no traces are sent: {error}; name the collector's OTLP/HTTP port, such as http://localhost:4318, and put a key in OTEL_EXPORTER_OTLP_HEADERS"
            );
        };
        url.inspect_err(warn).ok().map(Self::at)
    }

    fn at(url: Url) -> Self {
        if let Some((name, _)) = exporter_variable("PROTOCOL").filter(|(_, protocol)| protocol != "http/protobuf") {
            tracing::warn!("{name} is ignored: traces are sent as http/protobuf, for which a collector's port is 4318");
        }
        if let Some((name, _)) = exporter_variable("CERTIFICATE") {
            tracing::warn!("{name} is ignored; to trust the collector's authority, serve with --ca-file");
        }
        if let Some((name, _)) = exporter_variable("CLIENT_CERTIFICATE") {
            tracing::warn!("{name} is ignored, since the host presents no certificate; use OTEL_EXPORTER_OTLP_HEADERS");
        }
        let timeout = exporter_variable("TIMEOUT").and_then(|(_, millis)| millis.parse().ok());
        Self { url, timeout: timeout.filter(|&millis| millis > 0).map_or(DEFAULT_TIMEOUT, Duration::from_millis) }
    }
}

/// The exporter's own retries would put a thread of the runtime to sleep, so this client does the retrying.
#[derive(Clone)]
pub struct CollectorClient {
    pub collector: Collector,
    pub environment: Arc<dyn Environment>,
    /// Why the last request got no reply. The exporter reports that only as "network error".
    pub failure: Arc<Mutex<Option<String>>>,
}

impl fmt::Debug for CollectorClient {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("CollectorClient")
    }
}

impl CollectorClient {
    async fn post(&self, request: &http::Request<Bytes>) -> Result<http::Response<Bytes>, String> {
        let Collector { url, timeout } = &self.collector;
        // Without the exporter's own User-Agent, the request gets the host's.
        let headers = request.headers().iter().filter(|(name, value)| {
            *name != http::header::USER_AGENT || !value.as_bytes().starts_with(b"OTel-OTLP-Exporter")
        });
        let builder = headers.fold(http::Request::builder(), |builder, (name, value)| builder.header(name, value));
        let reply = tokio::time::timeout(*timeout, self.environment.post(url, builder, request.body().to_vec())).await;
        reply.map_err(|_| format!("the collector did not answer within {timeout:?}"))?
    }
}

#[async_trait]
impl HttpClient for CollectorClient {
    async fn send_bytes(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, HttpError> {
        let mut reply = self.post(&request).await;
        for retry in 0..RETRIES {
            let asked = match &reply {
                // These are the statuses that OTLP calls transient.
                Ok(reply) if matches!(reply.status().as_u16(), 429 | 502..=504) => {
                    retry_after(reply.headers(), self.environment.now())
                }
                Ok(_) => break,
                Err(_) => None,
            };
            tokio::time::sleep(asked.unwrap_or_default().clamp(FIRST_DELAY * 2u32.pow(retry), LONGEST_DELAY)).await;
            reply = self.post(&request).await;
        }
        *self.failure.lock() = reply.as_ref().err().cloned();
        Ok(reply?)
    }
}
