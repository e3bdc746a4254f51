//! Detects loops with `CDN-Loop` (RFC 8586). The gateway recognizes a request that it has already forwarded,
//! whichever host name or proxies brought the request back.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::failure::Failure;
use super::hop_by_hop::{items, joined};
use crate::ending::FailureKind;

pub(crate) const CDN_LOOP: HeaderName = HeaderName::from_static("cdn-loop");

/// A few passes are allowed, because a route may lead to the gateway's own port for another route to serve.
const MAX_PASSES: usize = 4;

/// Each process has its own name, so that a chain of gateways is not taken for a loop.
static NAME: LazyLock<String> =
    LazyLock::new(|| format!("breakerbox-{:08x}", RandomState::new().hash_one(()) as u32));

/// The value of `CDN-Loop` for a request that arrives without the header.
pub(crate) fn first_pass() -> HeaderValue {
    HeaderValue::from_static(&NAME)
}

/// Removes `CDN-Loop`, and returns its value with this pass added. Fails if the request has passed too often.
pub(super) fn take_passes(headers: &mut HeaderMap) -> Result<Option<HeaderValue>, Box<Failure>> {
    let passes = items(headers, CDN_LOOP).filter(|item| *item == NAME.as_bytes());
    if passes.count() >= MAX_PASSES {
        let message = "the request keeps coming back to this gateway";
        return Err(Failure::saying(
            FailureKind::Loop,
            StatusCode::LOOP_DETECTED,
            message,
        ));
    }
    let passes = joined(headers.get_all(CDN_LOOP).iter().chain([&first_pass()]), ",");
    Ok(headers.remove(CDN_LOOP).map(|_| passes))
}
