//! What a client is told of a [`Failure`].

use http::HeaderValue;
use http::header::CONTENT_TYPE;

use crate::exchange::{Exchange, Failure, Reply, ReplyBody};

pub(super) fn error_reply(failure: Failure, exchange: &Exchange) -> Reply {
    let mut reply = if exchange.is_grpc {
        as_grpc(&failure)
    } else {
        as_json(&failure, exchange)
    };
    *reply.status_mut() = failure.status;
    let own = std::mem::replace(reply.headers_mut(), failure.headers);
    reply.headers_mut().extend(own);
    reply
}

/// With the fields of Spring's error body.
fn as_json(failure: &Failure, exchange: &Exchange) -> Reply {
    let body = serde_json::json!({
        "timestamp": format!("{:.3}", jiff::Timestamp::now()),
        "path": exchange.target.path(),
        "status": failure.status.as_u16(),
        "error": failure.status.canonical_reason(),
        "message": failure.message,
        "requestId": exchange.id.to_string(),
    });
    let mut reply = Reply::new(ReplyBody::whole(body.to_string()));
    reply
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    reply
}

/// A gRPC client would take a body for a message. The code is the one that gRPC's
/// specification gives the status, so clients agree whichever of the two they read.
fn as_grpc(failure: &Failure) -> Reply {
    let code = match failure.status.as_u16() {
        400 => "13",
        401 => "16",
        403 => "7",
        404 => "12",
        429 | 502..=504 => "14",
        _ => "2",
    };
    let mut reply = Reply::default();
    for (name, value) in [
        ("content-type", "application/grpc"),
        ("grpc-status", code),
        ("grpc-message", failure.message),
    ] {
        reply
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    reply
}
