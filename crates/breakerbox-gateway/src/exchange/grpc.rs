//! The gRPC codes and trailers that the gateway itself sends to clients.

use std::error::Error;

use breakerbox_tower::internals::{grpc_status, is_grpc};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::failure::Failure;
use super::reply::Reply;

const STATUS: HeaderName = HeaderName::from_static("grpc-status");
const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");

const GRPC: HeaderValue = HeaderValue::from_static("application/grpc");

const CANCELLED: i32 = 1;
const UNKNOWN: i32 = 2;
const DEADLINE_EXCEEDED: i32 = 4;
const PERMISSION_DENIED: i32 = 7;
const RESOURCE_EXHAUSTED: i32 = 8;
const UNIMPLEMENTED: i32 = 12;
const INTERNAL: i32 = 13;
const UNAVAILABLE: i32 = 14;
const UNAUTHENTICATED: i32 = 16;

/// The code that gRPC's specification gives an HTTP status.
fn implied_code(status: StatusCode) -> i32 {
    match status.as_u16() {
        400 => INTERNAL,
        401 => UNAUTHENTICATED,
        403 => PERMISSION_DENIED,
        404 => UNIMPLEMENTED,
        429 | 502..=504 => UNAVAILABLE,
        _ => UNKNOWN,
    }
}

fn code(status: StatusCode) -> i32 {
    match status.as_u16() {
        // A reply that the gateway makes has no gRPC message, so it cannot be a success.
        200..300 => UNAVAILABLE,
        408 => DEADLINE_EXCEEDED,
        413 => RESOURCE_EXHAUSTED,
        _ => implied_code(status),
    }
}

/// Makes a reply of trailers only, since a gRPC client would take a body for a message. A `grpc-status` or
/// `grpc-message` in `headers` is kept.
pub(crate) fn reply(status: StatusCode, message: &'static str, mut headers: HeaderMap) -> Reply {
    headers.insert(CONTENT_TYPE, GRPC);
    headers.entry(STATUS).or_insert(code(status).into());
    (headers.entry(MESSAGE)).or_insert(HeaderValue::from_static(message));
    let mut reply = Reply::default();
    // Some clients ignore the gRPC code unless the status is 200, so another status is sent only if it implies the
    // code.
    if grpc_status(&headers) == Some(implied_code(status)) {
        *reply.status_mut() = status;
    }
    *reply.headers_mut() = headers;
    reply
}

/// Whether the call ended as `UNAVAILABLE` before any message.
pub(crate) fn is_unavailable(reply: &Reply) -> bool {
    reply.status() == StatusCode::OK
        && is_grpc(reply.headers())
        && grpc_status(reply.headers()) == Some(UNAVAILABLE)
}

/// The trailers for a reply that broke off, by the client's fault or with `error`. They carry the code that the
/// client would see if it were connected directly to the upstream.
pub(crate) fn broken_off(
    clients_fault: Option<&Failure>,
    error: &(dyn Error + 'static),
) -> HeaderMap {
    let reset = std::iter::successors(Some(error), |&error| error.source())
        .find_map(|error| error.downcast_ref::<h2::Error>())
        .filter(|error| error.is_reset() && error.is_remote())
        .and_then(h2::Error::reason);
    let code = match (clients_fault, reset) {
        (Some(failure), _) => code(failure.status),
        (_, None | Some(h2::Reason::REFUSED_STREAM)) => UNAVAILABLE,
        (_, Some(h2::Reason::CANCEL)) => CANCELLED,
        (_, Some(h2::Reason::ENHANCE_YOUR_CALM)) => RESOURCE_EXHAUSTED,
        (_, Some(h2::Reason::INADEQUATE_SECURITY)) => PERMISSION_DENIED,
        (_, Some(_)) => INTERNAL,
    };
    let message = clients_fault.map_or("the upstream broke off", |failure| failure.message);
    HeaderMap::from_iter([
        (STATUS, code.into()),
        (MESSAGE, HeaderValue::from_static(message)),
    ])
}
