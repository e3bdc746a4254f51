//! The filters. Each has a file of the same name as its spec's in `breakerbox-config`, and
//! implements one of the two traits in `chain`.

mod add_request_headers_if_not_present;
mod add_request_parameter;
mod bulkhead;
mod chain;
mod circuit_breaker;
mod claim_to_header;
mod dedupe_response_header;
mod fallback_headers;
mod fixed_reply;
mod forward;
mod forward_auth;
mod handover;
mod hedge;
mod map_request_header;
mod prefix_path;
mod preserve_host_header;
mod redirect_to;
mod request_header;
mod request_header_size;
mod request_parameter;
mod request_rate_limiter;
mod request_size;
mod require_claim;
mod response_header;
mod retry;
mod rewrite_location_response_header;
mod rewrite_path;
mod rewrite_response_header;
mod secure_headers;
mod set_path;
mod set_status;
mod strip_prefix;
mod variables;

use breakerbox::{ConfigError, Registry};
use breakerbox_config::gateway::{Address, Fallback, Filter, Route, Target};

use crate::upstream::Service;
pub(crate) use chain::{Chain, Context, Found, Resolve};
use chain::{Edit, Step, Wrap};
pub(crate) use handover::{Handover, Kept};
pub(crate) use variables::Variables;

/// Makes the service for an address that a filter sends to.
pub(crate) type ServiceAt<'a> = dyn FnMut(&Address) -> Service + 'a;

#[deny(
    clippy::wildcard_enum_match_arm,
    reason = "a filter that is left out would admit everyone"
)]
fn prepare(
    filter: &Filter,
    route: &Route,
    registry: &Registry,
    service_at: &mut ServiceAt<'_>,
) -> Result<Step, ConfigError> {
    Ok(match filter {
        Filter::AddRequestHeadersIfNotPresent(spec) => edit(spec.clone()),
        Filter::AddRequestParameter(spec) => edit(spec.clone()),
        Filter::Bulkhead(spec) => wrap(bulkhead::Bulkhead::new(spec, route.response_timeout)?),
        Filter::CircuitBreaker(spec) => {
            wrap(circuit_breaker::CircuitBreaker::new(spec, route, registry)?)
        }
        Filter::ClaimToHeader(spec) => edit(spec.clone()),
        Filter::DedupeResponseHeader(spec) => edit(spec.clone()),
        Filter::FallbackHeaders(spec) => edit(spec.clone()),
        Filter::ForwardAuth(spec) => {
            let service = service_at(&spec.url.address);
            wrap(forward_auth::ForwardAuth::new(spec, service, registry))
        }
        Filter::Hedge(spec) => wrap(hedge::Hedge::new(spec)?),
        Filter::MapRequestHeader(spec) => edit(spec.clone()),
        Filter::PrefixPath(spec) => edit(spec.clone()),
        Filter::PreserveHostHeader(spec) => edit(spec.clone()),
        Filter::RedirectTo(spec) => edit(spec.clone()),
        Filter::RequestHeader(spec) => edit(spec.clone()),
        Filter::RequestHeaderSize(spec) => edit(spec.clone()),
        Filter::RequestParameter(spec) => edit(spec.clone()),
        Filter::RequestRateLimiter(spec) => {
            wrap(request_rate_limiter::RequestRateLimiter::new(spec)?)
        }
        Filter::RequestSize(spec) => edit(spec.clone()),
        Filter::RequireClaim(spec) => edit(spec.clone()),
        Filter::ResponseHeader(spec) => edit(spec.clone()),
        Filter::Retry(spec) => wrap(retry::Retry::new(spec)?),
        Filter::RewriteLocationResponseHeader(spec) => wrap(spec.clone()),
        Filter::RewritePath(spec) => edit(rewrite_path::RewritePath::new(spec, route)),
        Filter::RewriteResponseHeader(spec) => edit(spec.clone()),
        Filter::SecureHeaders(spec) => edit(spec.clone()),
        Filter::SetPath(spec) => edit(spec.clone()),
        Filter::SetStatus(spec) => edit(spec.clone()),
        Filter::StripPrefix(spec) => edit(spec.clone()),
    })
}

fn edit(filter: impl Edit + 'static) -> Step {
    Step::Edit(Box::new(filter))
}

fn wrap(filter: impl Wrap + 'static) -> Step {
    Step::Wrap(Box::new(filter))
}

/// `service` has the addresses of the route's target, if that has any.
pub(crate) fn route_chain(
    route: &Route,
    service: Option<Service>,
    registry: &Registry,
    service_at: &mut ServiceAt<'_>,
) -> Result<Chain, ConfigError> {
    let steps = route
        .filters
        .iter()
        .map(|it| prepare(it, route, registry, service_at));
    let mut steps = steps.collect::<Result<Vec<_>, _>>()?;
    match &route.target {
        Target::Forward(path) => steps.push(wrap(forward::Forward(path.clone()))),
        Target::NoOp => steps.push(edit(fixed_reply::NoOp)),
        Target::Address(_) | Target::Service(_) => {}
    }
    let service = service.map(|service| (service, route.response_timeout));
    Ok(Chain::new(&route.id, steps, service))
}

pub(crate) fn fixed_chain(reply: &Fallback) -> Chain {
    Chain::new("", vec![edit(reply.clone())], None)
}
