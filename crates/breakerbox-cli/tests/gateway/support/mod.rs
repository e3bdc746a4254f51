#[cfg(target_os = "linux")]
pub(crate) mod dns;
pub(crate) mod http2;
mod process;
mod upstream;
mod wire;

use std::time::Duration;

pub(crate) use breakerbox_test_servers::{Certificate, PATIENCE, wait_until};
pub(crate) use process::{Gateway, command};
pub(crate) use upstream::{Gate, Refusing, Upstream, reply};
pub(crate) use wire::{Message, Wire};

/// A time limit for tests that then let [`PAST_SHORT_LIMIT`] pass, to show that the limit does not apply.
pub(crate) const SHORT_LIMIT: &str = "400ms";
pub(crate) const PAST_SHORT_LIMIT: Duration = Duration::from_millis(700);

/// The line that cuts Spring's time limit for the breaker `b` from a second to [`SHORT_LIMIT`].
pub(crate) fn short_time_limiter() -> String {
    format!("resilience4j.timelimiter.instances.b.timeoutDuration: {SHORT_LIMIT}\n")
}

/// A file with one route, `r`, for every path. `filters` is the inside of a YAML list.
pub(crate) fn route(uri: impl std::fmt::Display, filters: &str) -> String {
    format!(
        "breakerbox.routes:\n- id: r\n  uri: {uri}\n  predicates: [Path=/**]\n  filters: [{filters}]\n"
    )
}

/// The same under Spring's prefix.
pub(crate) fn spring_route(uri: impl std::fmt::Display, filters: &str) -> String {
    route(uri, filters).replace("breakerbox.routes", "spring.cloud.gateway.routes")
}
