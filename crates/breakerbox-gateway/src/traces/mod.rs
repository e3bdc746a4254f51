//! OpenTelemetry: the standard variables, and the export of spans over OTLP/HTTP.
//!
//! Requests put their spans in the SDK's bounded queue without waiting. A thread of the SDK sends the spans.

pub(crate) mod spans;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use opentelemetry::trace::TracerProvider;
use opentelemetry::{InstrumentationScope, Key};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};

use crate::config::Url;
use crate::net::blocking::BlockingClient;
pub(crate) use spans::Spans;

const NAME: &str = "breakerbox";

const DEFAULT_TIMEOUT_MS: u64 = 10_000;

/// How long a gateway that stops waits for its last spans to be sent.
const LAST_EXPORT: Duration = Duration::from_secs(2);

/// Dropping the exporter sends the spans that are still queued.
pub(crate) struct Exporter {
    provider: SdkTracerProvider,
    pub(crate) tracer: SdkTracer,
}

impl Exporter {
    /// Returns `None` if the environment asks for no traces. A wrong variable is logged and does not stop the
    /// gateway, since such variables are often set for all the programs of a cluster.
    pub(crate) fn from_environment() -> Option<Self> {
        let is = |name, value| variable(name).is_some_and(|it| it.eq_ignore_ascii_case(value));
        if is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none") {
            return None;
        }
        let started = Self::start(&otlp_variable("ENDPOINT")?);
        (started.inspect_err(
            |error| tracing::error!(target: "breakerbox_gateway", error, "no traces will be sent"),
        ))
        .ok()
    }

    fn start(endpoint: &str) -> Result<Self, String> {
        if let Some(protocol) = otlp_variable("PROTOCOL").filter(|it| it != "http/protobuf") {
            return Err(format!(
                "OTEL_EXPORTER_OTLP_PROTOCOL is {protocol}, and the gateway sends only http/protobuf"
            ));
        }
        if let Some(compression) = otlp_variable("COMPRESSION").filter(|it| it != "none") {
            return Err(format!(
                "OTEL_EXPORTER_OTLP_COMPRESSION is {compression}, and the gateway does not compress spans"
            ));
        }
        let url =
            Url::parse(endpoint).map_err(|why| format!("OTEL_EXPORTER_OTLP_ENDPOINT {why}"))?;
        let trusted = Vec::from_iter(otlp_variable("CERTIFICATE").map(PathBuf::from));
        let timeout = otlp_variable("TIMEOUT").and_then(|it| it.parse().ok());
        let timeout =
            Duration::from_millis(timeout.filter(|it| *it > 0).unwrap_or(DEFAULT_TIMEOUT_MS));
        let client = BlockingClient::new(url.address.clone(), &trusted, timeout);
        let collector = Collector {
            client: client.map_err(|error| error.to_string())?,
            is_failing: AtomicBool::new(false),
        };
        let exporter = SpanExporter::builder()
            .with_http()
            .with_protocol(Protocol::HttpBinary);
        let exporter = exporter.with_http_client(collector).build();
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(exporter.map_err(|error| error.to_string())?)
            .with_resource(resource())
            .build();
        let scope = InstrumentationScope::builder(NAME).with_version(env!("CARGO_PKG_VERSION"));
        tracing::info!(target: "breakerbox_gateway", collector = %url.address, "sending traces");
        Ok(Self {
            tracer: provider.tracer_with_scope(scope.build()),
            provider,
        })
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        _ = self.provider.shutdown_with_timeout(LAST_EXPORT);
    }
}

/// By OpenTelemetry's rules, an empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|it| !it.is_empty())
}

/// Reads the exporter's variable for traces, or else its variable for all signals.
fn otlp_variable(setting: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{setting}")))
}

/// Describes this service from the environment. The default name is `breakerbox`, in place of `unknown_service`.
fn resource() -> Resource {
    let given = Resource::builder().build();
    match given.get(&Key::new("service.name")) {
        Some(name) if !name.as_str().starts_with("unknown_service") => given,
        _ => Resource::builder().with_service_name(NAME).build(),
    }
}

#[derive(Debug)]
struct Collector {
    client: BlockingClient,
    is_failing: AtomicBool,
}

#[async_trait::async_trait]
impl HttpClient for Collector {
    /// This blocks the SDK's thread, which has no other work. A run of failures is logged once.
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let reply = self.client.send(request);
        let error = match &reply {
            Ok(reply) if reply.status().is_success() => None,
            Ok(reply) => Some(format!("the collector answered {}", reply.status())),
            Err(error) => Some(error.clone()),
        };
        match (self.is_failing.swap(error.is_some(), Relaxed), error) {
            (false, Some(error)) => {
                tracing::warn!(target: "breakerbox_gateway", error, "cannot send traces to the collector")
            }
            (true, None) => {
                tracing::info!(target: "breakerbox_gateway", "the collector accepts traces again")
            }
            _ => {}
        }
        Ok(reply?)
    }
}
