//! The filters. Each filter, or family of filters, is one file with a `SYNTAX`, and one line in `filters!`.

mod arrange;
mod chain;
mod configured;
mod fixed_reply;
mod forward;
mod handover;
mod prelude;
pub(crate) mod reader;
mod replacement;
mod variables;

pub(crate) use arrange::{FilterOrigin, ListedFilter, arrange};
pub(crate) use chain::{Chain, Context, ForwardMatch, Resolve};
pub use configured::Filter;
pub use fixed_reply::Fallback;
pub(crate) use fixed_reply::NoOp;
pub(crate) use forward::ForwardTarget;
pub(crate) use handover::{Handover, SharedState, StartingRoute};
pub(crate) use reader::Syntax;
pub(crate) use variables::Variables;

macro_rules! filters {
    ($($file:ident,)*) => {
        $(pub(crate) mod $file;)*

        pub(crate) fn syntaxes() -> impl Iterator<Item = &'static Syntax> {
            [$($file::SYNTAX,)*].into_iter().flatten()
        }
    };
}

filters! {
    add_request_headers_if_not_present,
    bulkhead,
    circuit_breaker,
    claim_to_header,
    dedupe_response_header,
    fallback_headers,
    forward_auth,
    hedge,
    map_request_header,
    prefix_path,
    priority,
    redirect_to,
    request_header,
    request_parameter,
    request_rate_limiter,
    request_size,
    require_claim,
    response_header,
    retry,
    rewrite_location_response_header,
    rewrite_path,
    rewrite_response_header,
    secure_headers,
    set_path,
    set_status,
    strip_prefix,
}
