//! The settings that apply to the whole gateway, and a route's timeouts.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use breakerbox::internals::describe::Fields;
use breakerbox::{Settings, fields};
use http::HeaderValue;
use http::uri::PathAndQuery;
use ipnet::IpNet;

use super::{Regex, Secret};

/// The certificate that the traffic port presents.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tls {
    /// A PEM file with the certificate chain, leaf first.
    pub certificate: PathBuf,
    /// A PEM file with the private key.
    pub key: PathBuf,
    /// The list is never empty.
    pub versions: Vec<TlsVersion>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TlsVersion {
    V1_2,
    V1_3,
}

/// How the gateway connects to upstreams.
#[derive(Clone, Debug)]
pub struct Upstream {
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

/// A `GET` that each instance of a service must answer with a 2xx or a 3xx.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HealthCheck {
    pub path: PathAndQuery,
    /// The port to check, or `None` for the instance's port.
    pub port: Option<u16>,
    /// The `Host` header, or `None` for the instance's address.
    pub host: Option<HeaderValue>,
    /// The time from the end of one check to the start of the next.
    pub interval: Duration,
    pub timeout: Duration,
}

impl HealthCheck {
    /// The query is left out, since it may hold a secret.
    pub(crate) fn describe(&self) -> Fields {
        fields![
            "path": self.path.path(),
            "port": self.port,
            "host": self.host.as_ref().and_then(|it| it.to_str().ok()),
            "interval_ms": self.interval,
            "timeout_ms": self.timeout,
        ]
    }
}

/// The limits on each client, and on all clients together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Bytes in a request's line and headers; at least 8 KB.
    pub header_size: usize,
    /// Time for a client to send its headers.
    pub header_timeout: Duration,
    /// Time that a client may pause while it sends a body.
    pub body_timeout: Duration,
    /// Time that a client's connection may sit without a request.
    pub idle_timeout: Duration,
    /// Client connections at once.
    pub connections: usize,
    /// Bytes of one request's body that are kept for a retry, hedge or fallback.
    pub replay_per_request: usize,
    /// Bytes of all requests' bodies together that are kept for retries, hedges and fallbacks.
    pub replay_total: usize,
    /// Time that requests get to finish at shutdown.
    pub drain_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            header_size: 64 << 10,
            header_timeout: Duration::from_secs(10),
            body_timeout: Duration::from_secs(30),
            idle_timeout: Duration::from_secs(75),
            connections: 10_000,
            replay_per_request: 1 << 20,
            replay_total: 32 << 20,
            drain_timeout: Duration::from_secs(30),
        }
    }
}

/// The admin port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Admin {
    /// The address must be on loopback unless there is a `token`.
    pub listen: SocketAddr,
    /// The bearer token for reading and for controlling breakers. It is never empty.
    pub token: Option<Secret>,
    /// A bearer token for reading only, which requires `token`.
    pub read_only_token: Option<Secret>,
}

/// The store through which gateways share breaker state and rate limits.
#[derive(Clone, Debug, PartialEq)]
pub struct Fleet {
    /// The store's URL, which may hold a password.
    pub url: Secret,
    /// Keeps this fleet's keys apart from those of others.
    pub namespace: String,
    /// More than this share of the nodes must open a breaker for the rest to follow; in (0, 1].
    pub quorum: f64,
    /// How long a request waits for the store to decide on its rate limit.
    pub rate_limit_timeout: Duration,
    /// PEM files with certificate authorities to trust for the store.
    pub ca_certificates: Vec<PathBuf>,
}

/// The peers whose `Forwarded` and `X-Forwarded-*` headers are believed; none by default.
#[derive(Clone, Debug, Default)]
pub struct TrustedProxies {
    pub networks: Vec<IpNet>,
    /// Spring's form of the setting: a regular expression that must match the whole address.
    pub pattern: Option<Regex>,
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
    /// The longest pause in a reply's body. If this is `None`, a body of known length may pause for
    /// `response`, and any other body without limit.
    pub body_idle: Option<Duration>,
}

impl Timeouts {
    /// The defaults of routes in breakerbox's own schema.
    pub(crate) const DEFAULT_RESPONSE: Duration = Duration::from_secs(30);
    pub(crate) const DEFAULT_CONNECT: Duration = Duration::from_secs(5);
}
