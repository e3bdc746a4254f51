//! Hooks for the `breakerbox` command, which pins this crate's exact version.
//! Nothing here is covered by the compatibility promise.

/// The gateway's verdicts, for the simulator and for tests that need no socket.
pub mod judge {
    pub use crate::judge::*;
}

use std::net::IpAddr;
use std::time::Duration;

use breakerbox_config::Problem;
use breakerbox_config::internals::error;
use breakerbox_tower::HttpClassifier;

use crate::error::Error;
use crate::exchange::client_info::{network_of, parse_address};
use crate::exchange::path::normalize;
use crate::filter::circuit_breaker::BreakerSpec;
use crate::gateway::Gateway;
use crate::load::GatewayConfig;
use crate::plan::Prepared;
use crate::predicate::patterns::is_for_path;
use crate::routing::unserved_forwards;

pub use crate::config::*;
pub use crate::filter::{Fallback, Filter};
pub use crate::load::{Outline, Route, Target};
pub use crate::net::blocking::BlockingClient;
pub use crate::predicate::Predicate;
pub use crate::upstream::Resolver;

/// [`Gateway::start`], with `resolver` for the upstreams' host names.
pub fn start_with(config: &GatewayConfig, resolver: Resolver) -> Result<Gateway, Error> {
    Gateway::start_with(config, resolver)
}

/// The problems that a start or a reload would find, besides those already in `config`. An error is attributed to
/// `file`.
pub fn check(config: &GatewayConfig, file: String) -> Vec<Problem> {
    let mut problems = unserved_forwards(config);
    let refusal = Prepared::new(config).err();
    problems.extend(refusal.map(|refusal| error(file, &refusal.to_string())));
    problems
}

/// What a route's filters say about one of its breakers.
#[derive(Debug, Default)]
pub struct BreakerRules {
    /// Tells which statuses are failures.
    pub classifier: HttpClassifier,
    /// The status that a filter inside the breaker gives to every reply.
    pub new_status: Option<u16>,
    /// The time after which a call fails as a timeout.
    pub time_limit: Option<Duration>,
    /// Whether a call whose client leaves goes uncounted.
    pub ignores_drops: bool,
    /// Whether the route has only one circuit, so that no endpoint is cut off separately.
    pub has_single_circuit: bool,
    /// Whether the breaker is inside a filter that repeats requests.
    pub counts_each_attempt: bool,
}

impl BreakerRules {
    /// The name and the rules of each breaker on `route`.
    pub fn of(route: &Route) -> impl Iterator<Item = (&str, Self)> {
        let repeats = |it: &Filter| ["Retry", "Hedge"].contains(&it.name);
        (route.filters.iter().enumerate()).filter_map(move |(place, filter)| {
            let spec = filter.spec::<BreakerSpec>()?;
            let (outer, inner) = route.filters.split_at(place);
            // The response timeout ends only one attempt, after which an inner filter may make another attempt.
            let has_one_attempt = !inner.iter().any(repeats);
            let response_timeout = route.timeouts.response.filter(|_| has_one_attempt);
            let rules = Self {
                classifier: spec.classifier(),
                new_status: inner.iter().find_map(Filter::new_status),
                time_limit: spec.timeout.into_iter().chain(response_timeout).min(),
                ignores_drops: spec.cancel_on_disconnect,
                has_single_circuit: !spec.isolates_endpoints,
                counts_each_attempt: outer.iter().any(repeats),
            };
            Some((spec.breaker.as_str(), rules))
        })
    }
}

/// Whether a `Path` predicate with these patterns holds for a request with this path.
pub fn matches_path(patterns: &[PathPattern], path: &str) -> bool {
    normalize(path).is_some_and(|path| patterns.iter().any(|it| is_for_path(it, &path)))
}

/// The client that an address belongs to. The address may have a port.
pub fn client_of(address: &[u8]) -> Option<IpAddr> {
    parse_address(address).map(network_of)
}
