//! The line that is logged for each request.

use breakerbox_tower::internals::AttemptFault;

use crate::ending::Delivery;
use crate::exchange::attempts::{Attempts, millis};
use crate::exchange::{AttemptResult, Exchange};

/// Logs a request. The query is left out, since it often holds secrets.
pub(super) fn write(exchange: &Exchange, attempts: &Attempts, route: Option<&str>, got: &Delivery) {
    let (last, reason, now) = (
        attempts.last(),
        got.ending.reason(),
        exchange.started.elapsed(),
    );
    // A request can fail before it has an instance, as when a name does not resolve.
    let result = last.as_ref().map(|it| it.result);
    let upstream = match result.or(reason.map(AttemptResult::Failed)) {
        Some(AttemptResult::Status(status)) => &status.to_string(),
        Some(AttemptResult::Grpc(_)) => "200",
        Some(AttemptResult::Failed(kind)) if kind.fault() != AttemptFault::Local => "failed",
        _ => "none",
    };
    tracing::info!(
        target: "breakerbox_gateway::access",
        id = exchange.id.as_str(),
        trace_id = exchange.id.trace_id(),
        client = %exchange.client_info.address,
        method = exchange.method.as_str(),
        path = exchange.target.path(),
        query = exchange.target.query().map(|_| true),
        grpc = exchange.is_grpc.then_some(true),
        route,
        status = got.status,
        grpc_status = got.grpc_status,
        outcome = got.ending.outcome(),
        reason = reason.map(|it| it.name()),
        refused_by = got.ending.refused_by(),
        fallback = got.is_fallback.then_some(true),
        fallback_failure = got.fallback_failure.map(|it| it.name()),
        instance = last.as_ref().map(|it| display(it.instance)),
        upstream = %upstream,
        attempts = last.as_ref().map(|_| attempts.describe(now)),
        bytes = got.bytes,
        complete = got.is_complete,
        headers_ms = millis(exchange.waited.get()),
        duration_ms = millis(now),
        "request"
    );
}
