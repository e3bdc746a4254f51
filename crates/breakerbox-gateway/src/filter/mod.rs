//! The filters. Each is one file, with a `SYNTAX`, and one line in `filters!`.

mod chain;
mod definition;
mod fixed_reply;
mod forward;
mod handover;
mod prelude;
pub(crate) mod reader;
mod variables;

pub(crate) use chain::{Chain, Context, ForwardMatch, Resolve, Step};
pub use definition::Filter;
pub(crate) use definition::{Preparation, Role};
pub use fixed_reply::Fallback;
pub(crate) use fixed_reply::NoOp;
pub(crate) use forward::ForwardTarget;
pub(crate) use handover::{Handover, SharedState};
use reader::Reader;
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
    add_request_parameter,
    bulkhead,
    circuit_breaker,
    claim_to_header,
    dedupe_response_header,
    fallback_headers,
    forward_auth,
    hedge,
    map_request_header,
    prefix_path,
    preserve_host_header,
    priority,
    redirect_to,
    request_header,
    request_header_size,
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

/// Puts a route's filters in running order, and connects the filters that work together.
pub(crate) fn arrange(filters: &mut Vec<Filter>, reader: &Reader<'_, '_>) {
    retry::fit_to_breakers(filters);
    // Authorization runs before the resilience filters. A fallback must not serve an unauthorized
    // client, and the time spent on authorization must not count against the upstream.
    let has_role = |filter: &Filter, role| filter.access.role == role;
    if let Some(last) = filters
        .iter()
        .rposition(|it| has_role(it, Role::Authorizes))
    {
        filters[..=last].sort_by_key(|it| has_role(it, Role::GuardsUpstream));
    }
    circuit_breaker::add_adaptive_limit(filters, reader);
}
