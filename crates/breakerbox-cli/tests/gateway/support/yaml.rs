//! Pieces of config files.

use std::fmt::Display;
use std::time::Duration;

/// A file with one route, `r`, for every path. `filters` is the inside of a YAML list.
pub(crate) fn route(uri: impl Display, filters: &str) -> String {
    format!(
        "breakerbox.routes:\n- id: r\n  uri: {uri}\n  predicates: [Path=/**]\n  filters: [{filters}]\n"
    )
}

/// Like [`route`], but under Spring's prefix.
pub(crate) fn spring_route(uri: impl Display, filters: &str) -> String {
    route(uri, filters).replace("breakerbox.routes", "spring.cloud.gateway.routes")
}

pub(crate) fn service(addresses: &[&dyn Display]) -> String {
    let addresses: Vec<_> = addresses
        .iter()
        .map(|address| format!("'{address}'"))
        .collect();
    format!("breakerbox.services.s: [{}]\n", addresses.join(", "))
}

/// Two requests for each key, and then none for a quarter of an hour.
pub(crate) fn limiter(key: &str) -> String {
    let bucket = "{replenishRate: 1, burstCapacity: 2000, requestedTokens: 1000}";
    format!(
        "{{name: RequestRateLimiter, args: {{key-resolver: '{key}', redis-rate-limiter: {bucket}}}}}"
    )
}

/// A time limit for tests that then let [`PAST_SHORT_LIMIT`] pass, to show that the limit does not apply.
pub(crate) const SHORT_LIMIT: &str = "400ms";

pub(crate) const PAST_SHORT_LIMIT: Duration = Duration::from_millis(700);

/// The line that cuts Spring's time limit for the breaker `b` from a second to [`SHORT_LIMIT`].
pub(crate) fn short_time_limiter() -> String {
    format!("resilience4j.timelimiter.instances.b.timeoutDuration: {SHORT_LIMIT}\n")
}
