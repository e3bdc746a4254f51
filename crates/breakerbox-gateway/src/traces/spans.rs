//! The spans of one request, by OpenTelemetry's conventions for HTTP.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use http::header::USER_AGENT;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, SpanContext, SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, Span};

use crate::config::Address;
use crate::ending::{AttemptRecord, AttemptResult};

const TRACEPARENT: &str = "traceparent";
const TRACESTATE: &str = "tracestate";
pub(crate) const GRPC_STATUS: &str = "rpc.grpc.status_code";

/// Clients' text is cut to this length, so that a full queue of spans has a bounded size.
const MAX_TEXT_BYTES: usize = 512;

pub(crate) struct Spans {
    tracer: SdkTracer,
    pub(crate) request: Span,
    pub(crate) began: SystemTime,
    /// One span for each of the request's attempts, in the same order.
    attempts: Vec<Span>,
}

impl Spans {
    /// Continues the client's trace or begins a new trace. Sets `traceparent` in `head` to the request's span.
    pub(crate) fn begin(tracer: &SdkTracer, head: &mut Parts) -> Self {
        let headers = &mut head.headers;
        let given = [TRACEPARENT, TRACESTATE].into_iter().filter_map(|name| {
            let lines = headers
                .get_all(name)
                .iter()
                .filter_map(|line| line.to_str().ok());
            let value = Vec::from_iter(lines).join(",");
            (1..=MAX_TEXT_BYTES)
                .contains(&value.len())
                .then(|| (name.to_owned(), value))
        });
        let given = HashMap::<_, _>::from_iter(given);
        let parent = TraceContextPropagator::new().extract_with_context(&Context::new(), &given);
        if !parent.has_active_span() {
            headers.remove(TRACESTATE);
        }
        let began = SystemTime::now();
        let mut request = start(tracer, SpanKind::Server, &head.method, &parent, began);
        name_parent(headers, request.span_context());
        if let Some(agent) = headers.get(USER_AGENT).and_then(|it| it.to_str().ok()) {
            request.set_attribute(text("user_agent.original", agent));
        }
        Self {
            tracer: tracer.clone(),
            request,
            began,
            attempts: Vec::new(),
        }
    }

    /// Begins the span of `attempt`. `earlier` holds the request's previous attempts.
    pub(crate) fn begin_attempt(
        &mut self,
        attempt: &AttemptRecord,
        earlier: &[AttemptRecord],
        address: &Address,
        method: &Method,
        path: &str,
        headers: &mut HeaderMap,
    ) {
        let parent = Context::new().with_remote_span_context(self.request.span_context().clone());
        let mut span = start(
            &self.tracer,
            SpanKind::Client,
            method,
            &parent,
            self.began + attempt.began,
        );
        // A filter may have removed `traceparent` on purpose, to hide the trace from this upstream.
        if headers.contains_key(TRACEPARENT) {
            name_parent(headers, span.span_context());
        }
        if span.is_recording() {
            span.set_attributes([
                text("url.full", &format!("{address}{path}")),
                text("server.address", &address.host),
                number("server.port", address.port),
                text("network.peer.address", &attempt.instance.ip().to_string()),
                number("network.peer.port", attempt.instance.port()),
            ]);
            let repeated = || {
                earlier
                    .iter()
                    .filter(|it| it.is_fallback == attempt.is_fallback)
            };
            if let Some(last) = repeated().next_back() {
                let count = KeyValue::new("http.request.resend_count", repeated().count() as i64);
                span.set_attribute(count.clone());
                match repeated().all(|it| it.ended.is_some()) {
                    true => (self.request).add_event(
                        "retry",
                        vec![count, text("breakerbox.after", &last.result.to_string())],
                    ),
                    false => self.request.add_event("hedge", vec![count]),
                }
            }
            if attempt.is_fallback {
                span.set_attribute(KeyValue::new("breakerbox.fallback", true));
            }
        }
        self.attempts.push(span);
    }

    /// Ends the attempts' spans, once the request is over after `elapsed`. They end only now, since the end of a
    /// body can still fail an attempt.
    pub(crate) fn end_attempts(&mut self, attempts: &[AttemptRecord], elapsed: Duration) {
        for (span, attempt) in self.attempts.iter_mut().zip(attempts) {
            end_attempt(
                span,
                attempt.result,
                self.began + attempt.ended.unwrap_or(elapsed),
            );
        }
    }
}

fn end_attempt(span: &mut Span, result: AttemptResult, at: SystemTime) {
    let (status, is_error) = match result {
        AttemptResult::Status(status) => (Some(status), status >= 400),
        AttemptResult::Grpc(code) => {
            span.set_attribute(number(GRPC_STATUS, code.into()));
            (Some(200), code != 0)
        }
        AttemptResult::Failed(_) => (None, true),
        AttemptResult::Cancelled => (None, false),
    };
    span.set_attributes(status.map(|it| number("http.response.status_code", it)));
    if is_error {
        fail(span, &result.to_string());
    }
    span.end_with_timestamp(at);
}

fn start(
    tracer: &SdkTracer,
    kind: SpanKind,
    method: &Method,
    parent: &Context,
    at: SystemTime,
) -> Span {
    let builder = tracer.span_builder(known_method(method).unwrap_or("HTTP"));
    let mut span = builder
        .with_kind(kind)
        .with_start_time(at)
        .start_with_context(tracer, parent);
    span.set_attribute(KeyValue::new(
        "http.request.method",
        known_method(method).unwrap_or("_OTHER"),
    ));
    if known_method(method).is_none() {
        span.set_attribute(text("http.request.method_original", method.as_str()));
    }
    span
}

/// Only these methods appear in span names, so that clients cannot create an unlimited number of names.
pub(crate) fn known_method(method: &Method) -> Option<&'static str> {
    let known = [
        "GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "TRACE", "CONNECT", "QUERY",
    ];
    known.into_iter().find(|it| method == it)
}

/// Sets `traceparent` to `span`. The SDK's propagator is not used, since it would add an empty `tracestate`.
fn name_parent(headers: &mut HeaderMap, span: &SpanContext) {
    let (trace, parent, flags) = (span.trace_id(), span.span_id(), u8::from(span.is_sampled()));
    let value = HeaderValue::try_from(format!("00-{trace}-{parent}-{flags:02x}"));
    // If the header map is full, the request goes on without `traceparent`.
    _ = headers.try_insert(TRACEPARENT, value.expect("digits are valid"));
}

pub(crate) fn fail(span: &mut Span, error_type: &str) {
    span.set_attribute(text("error.type", error_type));
    span.set_status(Status::error(""));
}

pub(crate) fn text(key: &'static str, value: &str) -> KeyValue {
    KeyValue::new(
        key,
        value[..value.floor_char_boundary(MAX_TEXT_BYTES)].to_owned(),
    )
}

pub(crate) fn number(key: &'static str, value: u16) -> KeyValue {
    KeyValue::new(key, i64::from(value))
}
