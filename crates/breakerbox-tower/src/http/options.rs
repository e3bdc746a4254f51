//! How a call's priority and deadline travel with an HTTP request.

use breakerbox::adapter::Start;
use breakerbox::{CallOptions, Pipeline, Priority};
use http::{Extensions, HeaderMap};

use super::grpc;

/// Gives the pipeline the options that a request brings: a [`CallOptions`] or a [`Priority`] among its
/// extensions, and its `grpc-timeout`.
#[inline]
pub(crate) fn with_options(
    pipeline: Pipeline,
    extensions: &Extensions,
    headers: &HeaderMap,
) -> Pipeline {
    let from_header = |timeout| CallOptions::new().with_deadline(timeout);
    let given = [
        extensions.get::<CallOptions>().cloned(),
        extensions.get::<Priority>().copied().map(Into::into),
        grpc::timeout(headers).map(from_header),
    ];
    match given.into_iter().flatten().reduce(CallOptions::and) {
        Some(options) => pipeline.with(options),
        None => pipeline,
    }
}

/// Sends the rest of the caller's deadline to the server, and tells inner layers which attempt this
/// is. The pipeline's own limits are not sent, because they end at the response's headers, whereas
/// `grpc-timeout` would also cut off a stream.
#[inline]
pub(crate) fn pass_on(start: &Start<'_>, extensions: &mut Extensions, headers: &mut HeaderMap) {
    let time_left = start.options().time_left();
    if let Some(left) = time_left {
        headers.insert(grpc::TIMEOUT, grpc::format_timeout(left));
    }
    // An extension costs an allocation, so a first attempt with no deadline gets none.
    if time_left.is_some() || start.number() > 1 {
        extensions.insert(start.attempt());
    }
}
