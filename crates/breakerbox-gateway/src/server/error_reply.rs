//! Turns a [`Failure`] into a reply, and marks the replies that the gateway itself makes.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use crate::exchange::{Exchange, Failure, FailureKind, Reply, ReplyBody, grpc};

/// Adds the gateway to `Proxy-Status` (RFC 9209). Clients learn the kind of a policy, and never its name.
pub(super) fn add_proxy_status(headers: &mut HeaderMap, reason: Option<FailureKind>) {
    let value = match reason {
        None => HeaderValue::from_static("breakerbox; error=proxy_internal_response"),
        Some(kind) => {
            let (error, name) = (kind.proxy_error(), kind.counter());
            let value = format!("breakerbox; error={error}; details=\"{name}\"");
            HeaderValue::try_from(value).expect("the names are ASCII")
        }
    };
    headers.append(HeaderName::from_static("proxy-status"), value);
}

pub(super) fn error_reply(mut failure: Failure, exchange: &Exchange) -> Reply {
    if exchange.is_grpc {
        // The client's own deadline is no sign that the upstream is unavailable.
        if failure.kind.is_timeout() && exchange.is_past_deadline() {
            failure.status = StatusCode::REQUEST_TIMEOUT;
        }
        return grpc::reply(failure.status, failure.message, failure.headers);
    }
    let mut reply = match &failure.body {
        Some(body) => Reply::new(ReplyBody::whole(body.clone())),
        None => as_json(&failure, exchange),
    };
    *reply.status_mut() = failure.status;
    let own = std::mem::replace(reply.headers_mut(), failure.headers);
    reply.headers_mut().extend(own);
    reply
}

/// Makes a JSON body with the fields of Spring's error body.
fn as_json(failure: &Failure, exchange: &Exchange) -> Reply {
    let mut body = serde_json::json!({
        "timestamp": format!("{:.3}", jiff::Timestamp::now()),
        "path": exchange.target.path(),
        "status": failure.status.as_u16(),
        "error": failure.status.canonical_reason(),
        "message": failure.message,
        "requestId": exchange.id.as_str(),
    });
    if let Some(trace_id) = exchange.id.trace_id() {
        body["traceId"] = trace_id.into();
    }
    let mut reply = Reply::new(ReplyBody::whole(body.to_string()));
    reply
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    reply
}
