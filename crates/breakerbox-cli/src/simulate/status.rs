//! A call's status: that of HTTP, or one of the numbers here. The gateway's classifier judges it.

use breakerbox_gateway::internals::BreakerRules;
use breakerbox_tower::internals::{AttemptVerdict, HttpAttempt, ResponseHead};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, StatusCode};

/// There is no status, and only the call's outcome is known.
pub(super) const NO_STATUS: u16 = 0;
/// The server that wrote the log refused the call, so nobody knows how it would have ended.
/// Its outcome is a failure if an open circuit refused it.
pub(super) const UNKNOWN: u16 = 1;
/// No connection could be made.
pub(super) const UNREACHABLE: u16 = 2;
/// nginx's status for a call whose client left before the reply.
pub(super) const CLIENT_LEFT: u16 = 499;
/// gRPC's codes count from here.
pub(super) const FIRST_GRPC_CODE: u16 = 1_000;

/// Classifies a reply's status by a route's rules. Returns `None` if there was no reply.
pub(super) fn verdict(rules: &BreakerRules, status: u16) -> Option<AttemptVerdict> {
    let mut headers = HeaderMap::new();
    let status = match status {
        FIRST_GRPC_CODE.. => {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
            headers.insert("grpc-status", (status - FIRST_GRPC_CODE).into());
            StatusCode::OK
        }
        ..100 | CLIENT_LEFT => return None,
        _ => StatusCode::from_u16(rules.new_status.unwrap_or(status)).ok()?,
    };
    Some(HttpAttempt::new(Ok(ResponseHead::new(status, &headers))).judge(&rules.classifier))
}
