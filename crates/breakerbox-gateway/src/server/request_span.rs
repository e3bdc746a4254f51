//! Describes a finished request in its span, by OpenTelemetry's conventions for HTTP.

use http::Version;
use opentelemetry::KeyValue;
use opentelemetry::trace::Span as _;

use crate::config::web::split_port;
use crate::ending::{Delivery, FailureKind};
use crate::exchange::Exchange;
use crate::exchange::attempts::Attempts;
use crate::traces::spans::{GRPC_STATUS, fail, known_method, number, text};

/// Ends the request's spans, if the request is traced.
pub(super) fn end(exchange: &Exchange, attempts: &Attempts, route: Option<&str>, got: &Delivery) {
    let spans = attempts.spans.as_ref().map(|spans| spans.borrow_mut());
    let Some(mut spans) = spans.filter(|spans| spans.request.is_recording()) else {
        return;
    };
    spans.end_attempts(&attempts.list.borrow(), exchange.started.elapsed());
    let (answered, span) = (spans.began + exchange.waited.get(), &mut spans.request);
    let (client, (host, port)) = (&exchange.client_info, split_port(exchange.client_host()));
    let version = match exchange.version {
        Version::HTTP_10 => "1.0",
        Version::HTTP_2 => "2",
        _ => "1.1",
    };
    span.set_attributes([
        text("url.scheme", if client.is_https { "https" } else { "http" }),
        text("url.path", exchange.target.path()),
        text("server.address", host),
        text("client.address", &client.address.to_string()),
        text("network.protocol.version", version),
        text("breakerbox.request_id", exchange.id.as_str()),
        text("breakerbox.outcome", got.ending.outcome()),
    ]);
    span.set_attributes(port.map(|it| number("server.port", it)));
    if let Some(route) = route {
        span.update_name(format!(
            "{} {route}",
            known_method(&exchange.method).unwrap_or("HTTP")
        ));
        span.set_attribute(text("http.route", route));
    }
    let reason = got.ending.reason();
    span.set_attributes(reason.map(|it| text("breakerbox.reason", &it.name())));
    if let Some(policy) = got.ending.refused_by() {
        span.add_event_with_timestamp(
            "refused",
            answered,
            vec![text("breakerbox.refused_by", &policy)],
        );
    }
    if got.is_fallback {
        span.set_attribute(KeyValue::new("breakerbox.fallback", true));
    }
    // If the client has left, the span ends at that time, though the call may have gone on.
    if got.status == Delivery::CLIENT_LEFT && reason.is_some() {
        return span.end_with_timestamp(answered);
    }
    span.set_attribute(number("http.response.status_code", got.sent_status));
    span.set_attributes(
        got.grpc_status
            .map(|it| KeyValue::new(GRPC_STATUS, i64::from(it))),
    );
    // A 4xx is no error of a server's span, and neither is a failure that a fallback has hidden.
    match (got.status, reason) {
        (500.., None | Some(FailureKind::ErrorStatus)) => fail(span, &got.status.to_string()),
        (500.., Some(reason)) => fail(span, &reason.name()),
        (_, Some(reason)) if !reason.is_refusal() && !got.is_fallback => fail(span, &reason.name()),
        _ => {}
    }
    span.end();
}
