//! Filters as validated specs. Each has a file, with its syntax, its arguments and its line in
//! `check`; the file of the same name in `breakerbox-gateway` carries it out.

pub mod add_request_headers_if_not_present;
pub mod add_request_parameter;
pub mod bulkhead;
pub mod circuit_breaker;
pub mod claim_to_header;
pub mod dedupe_response_header;
pub mod fallback_headers;
pub mod forward_auth;
pub mod hedge;
pub mod map_request_header;
pub mod prefix_path;
pub mod preserve_host_header;
pub(super) mod reader;
pub mod redirect_to;
pub mod request_header;
pub mod request_header_size;
pub mod request_parameter;
pub mod request_rate_limiter;
pub mod request_size;
pub mod require_claim;
pub mod response_header;
pub mod retry;
pub mod rewrite_location_response_header;
pub mod rewrite_path;
pub mod rewrite_response_header;
pub mod secure_headers;
pub mod set_path;
pub mod set_status;
pub mod strip_prefix;

use std::fmt;

use super::args::Args;
use reader::Reader;

/// One way to write a filter: its name, the arguments of its shortcut form in order, and the
/// function that reads them.
pub(super) struct Syntax(
    pub(super) &'static str,
    pub(super) &'static [&'static str],
    pub(super) fn(&Args<'_, '_>, &mut Reader<'_, '_>) -> Option<Filter>,
);

macro_rules! filters {
    ($($file:ident::$spec:ident,)*) => {
        /// Exhaustive on purpose: the gateway does not compile until it implements each.
        #[derive(Clone, Debug)]
        pub enum Filter {
            $($spec($file::$spec),)*
        }

        impl fmt::Display for Filter {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$spec(spec) => spec.fmt(f),)*
                }
            }
        }

        pub(super) fn syntaxes() -> impl Iterator<Item = &'static Syntax> {
            [$($file::SYNTAX,)*].into_iter().flatten()
        }
    };
}

filters! {
    add_request_headers_if_not_present::AddRequestHeadersIfNotPresent,
    add_request_parameter::AddRequestParameter,
    bulkhead::Bulkhead,
    circuit_breaker::CircuitBreaker,
    claim_to_header::ClaimToHeader,
    dedupe_response_header::DedupeResponseHeader,
    fallback_headers::FallbackHeaders,
    forward_auth::ForwardAuth,
    hedge::Hedge,
    map_request_header::MapRequestHeader,
    prefix_path::PrefixPath,
    preserve_host_header::PreserveHostHeader,
    redirect_to::RedirectTo,
    request_header::RequestHeader,
    request_header_size::RequestHeaderSize,
    request_parameter::RequestParameter,
    request_rate_limiter::RequestRateLimiter,
    request_size::RequestSize,
    require_claim::RequireClaim,
    response_header::ResponseHeader,
    retry::Retry,
    rewrite_location_response_header::RewriteLocationResponseHeader,
    rewrite_path::RewritePath,
    rewrite_response_header::RewriteResponseHeader,
    secure_headers::SecureHeaders,
    set_path::SetPath,
    set_status::SetStatus,
    strip_prefix::StripPrefix,
}
