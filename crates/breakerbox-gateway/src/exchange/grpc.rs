//! The gRPC codes, trailers and deadlines that the gateway itself sends to clients and upstreams.

use std::error::Error;
use std::time::Duration;

use breakerbox::Outcome;
use breakerbox_tower::HttpClassifier;
use breakerbox_tower::internals::{
    GRPC_TIMEOUT, format_grpc_timeout, grpc_status, grpc_timeout, is_grpc,
};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::failure::Failure;
use super::reply::Reply;
use crate::ending::FailureKind;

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

/// Whether a head or trailers have a code that counts as a failure by default.
pub(crate) fn has_failed(headers: &HeaderMap) -> bool {
    grpc_status(headers)
        .filter(|code| *code != 0)
        .is_some_and(|code| {
            let head = HeaderMap::from_iter([(CONTENT_TYPE, GRPC), (STATUS, code.into())]);
            HttpClassifier::new().outcome(StatusCode::OK, &head) == Some(Outcome::Failure)
        })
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

/// Subtracts the time spent in the gateway from `grpc-timeout`, and refuses the call if no time is left. A
/// malformed value is passed on, for the upstream to refuse.
pub(crate) fn shorten_timeout(
    headers: &mut HeaderMap,
    spent: Duration,
) -> Result<(), Box<Failure>> {
    let Some(timeout) = grpc_timeout(headers) else {
        return Ok(());
    };
    let left = timeout.saturating_sub(spent);
    if left.is_zero() {
        return Err(Failure::saying(
            FailureKind::RequestTimeout,
            StatusCode::REQUEST_TIMEOUT,
            "the deadline has passed",
        ));
    }
    headers.insert(GRPC_TIMEOUT, format_grpc_timeout(left));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_shortened_in_the_finest_unit_that_fits() {
        for (sent, left) in [
            ("300m", Some("50000000n")),
            ("1S", Some("750000u")),
            ("2M", Some("119750m")),
            ("99999999H", Some("99999998H")),
            ("soon", Some("soon")),
            ("100000000m", Some("100000000m")),
            ("250000u", None),
            ("1n", None),
        ] {
            let mut headers =
                HeaderMap::from_iter([(GRPC_TIMEOUT, HeaderValue::from_static(sent))]);
            let kept = shorten_timeout(&mut headers, Duration::from_millis(250)).ok();
            assert_eq!(kept.map(|()| headers[GRPC_TIMEOUT].to_str().unwrap()), left);
        }
    }
}
