//! `breakerbox.upstream`: the connections to upstreams, and the routes' default timeouts.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use breakerbox::Settings;
use breakerbox_config::dialect::native_settings;
use breakerbox_config::source::Node;
use breakerbox_config::source::scalar::{boolean, duration, or_off, positive_duration};

use super::keys::{GatewayKeys, either};
use super::web::{pem_paths, timeout, timeout_or_zero};

/// The allowed intervals between name look-ups, and between health checks.
pub(super) const PERIODS: RangeInclusive<Duration> =
    Duration::from_millis(100)..=Duration::from_secs(60 * 60);

/// How the gateway connects to upstreams.
#[derive(Clone, Debug)]
pub struct UpstreamSettings {
    /// PEM files with certificate authorities to trust besides the system's.
    pub ca_certificates: Vec<PathBuf>,
    /// Whether `https` upstreams are offered HTTP/2.
    pub http2: bool,
    /// How long an unused connection is kept.
    pub idle_timeout: Duration,
    /// The settings of each instance's breaker, in a service with several instances.
    pub instance_breaker: Settings,
    /// How often host names are resolved.
    pub dns_refresh: Duration,
}

/// The time limits of a route.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// Time for one attempt to bring response headers; `None` for no limit.
    pub response: Option<Duration>,
    /// Whether `response` is the default, which a gRPC call's own deadline then replaces.
    pub response_is_default: bool,
    /// Time to connect to one address.
    pub connect: Duration,
    /// The longest pause in a reply's body, or `Duration::MAX` for no limit. If this is `None`, a
    /// stream of messages may pause without limit, and any other body for `response`.
    pub body_idle: Option<Duration>,
}

impl Timeouts {
    /// The defaults of routes in breakerbox's own schema.
    pub(crate) const DEFAULT_RESPONSE: Duration = Duration::from_secs(30);
    pub(crate) const DEFAULT_CONNECT: Duration = Duration::from_secs(5);
}

/// Also returns the default timeouts of routes, indexed by their [`Grammar`](super::keys::Grammar).
pub(crate) fn read(keys: &GatewayKeys<'_>) -> (UpstreamSettings, [Timeouts; 3]) {
    let own = keys.own.get("upstream");
    let consecutive = Settings::consecutive(3, Duration::from_secs(5));
    let setting = |key, springs| either(own.get(key), keys.spring(springs));
    let authorities = setting(
        "ca-certificates",
        "httpclient.ssl.trusted-x509-certificates",
    );
    let idle = setting("idle-timeout", "httpclient.pool.max-idle-time").duration(timeout_or_zero);
    let instance_breaker = own.get("instance-breaker");
    let upstream = UpstreamSettings {
        ca_certificates: pem_paths(&authorities),
        http2: own.get("http2").parse(boolean).unwrap_or(true),
        idle_timeout: idle.unwrap_or(Duration::from_secs(30)),
        instance_breaker: native_settings(&instance_breaker, consecutive),
        dns_refresh: (own.get("dns-refresh").parse(period)).unwrap_or(Duration::from_secs(5)),
    };
    instance_breaker.reject_unknown_keys();
    own.accept(&["health-check"]);
    let timeouts = timeouts(&own, keys);
    own.reject_unknown_keys();
    (upstream, timeouts)
}

fn timeouts(own: &Node<'_>, keys: &GatewayKeys<'_>) -> [Timeouts; 3] {
    let response = own.get("response-timeout").duration(response_timeout);
    let connect = own.get("connect-timeout").duration(timeout);
    let body_idle = own.get("body-idle-timeout").duration(body_idle_timeout);
    let own = Timeouts {
        response: response.unwrap_or(Some(Timeouts::DEFAULT_RESPONSE)),
        response_is_default: response.is_none(),
        connect: connect.unwrap_or(Timeouts::DEFAULT_CONNECT),
        body_idle,
    };
    // The keys of each of Spring's HTTP clients.
    let netty =
        ["httpclient.response-timeout", "httpclient.connect-timeout"].map(|key| keys.spring(key));
    let mvc =
        ["http-client.read-timeout", "http-client.connect-timeout"].map(|key| keys.spring(key));
    let [boot_4, boot_3] = ["spring.http.clients", "spring.http.client"]
        .map(|client| ["read-timeout", "connect-timeout"].map(|key| keys.global(client).get(key)));
    let first_of = |clients: &[&[Node<'_>; 2]]| Timeouts {
        response: response
            .or_else(|| (clients.iter()).find_map(|[key, _]| key.duration(response_timeout)))
            .flatten(),
        response_is_default: false,
        connect: connect
            .or_else(|| clients.iter().find_map(|[_, key]| key.duration(timeout)))
            .unwrap_or(Duration::from_secs(30)),
        body_idle,
    };
    let webflux = first_of(&[&netty, &mvc]);
    let mvc = first_of(&[&mvc, &boot_4, &boot_3, &netty]);
    [own, webflux, mvc]
}

pub(super) fn period(text: &str) -> Result<Duration, String> {
    match duration(text)? {
        period if PERIODS.contains(&period) => Ok(period),
        _ => Err("is not allowed; write a time from 100ms to 1h, with its unit".into()),
    }
}

pub(crate) fn body_idle_timeout(text: &str) -> Result<Duration, String> {
    Ok(or_off(timeout)(text)?.unwrap_or(Duration::MAX))
}

/// `off`, or as in Spring a negative number, means no limit.
pub(crate) fn response_timeout(text: &str) -> Result<Option<Duration>, String> {
    match text.strip_prefix('-').map(positive_duration) {
        Some(Ok(_)) => Ok(None),
        _ => or_off(timeout)(text),
    }
}
