//! The traffic port: its address, its TLS, its limits, and the proxies that it trusts.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use breakerbox_config::source::Node;
use breakerbox_config::source::scalar::{boolean, choice, whole};
use ipnet::IpNet;

use super::keys::{GatewayKeys, either};
use super::regex::Regex;
use super::web::{network, pem_path, size, socket_address, timeout, timeout_or_zero};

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

/// The peers whose `Forwarded` and `X-Forwarded-*` headers are believed; none by default.
#[derive(Clone, Debug, Default)]
pub struct TrustedProxies {
    pub networks: Vec<IpNet>,
    /// Spring's form of the setting: a regular expression that must match the whole address.
    pub pattern: Option<Regex>,
}

const HEADER_SIZES: RangeInclusive<usize> = 8 << 10..=16 << 20;

pub(crate) fn listen(keys: &GatewayKeys<'_>) -> SocketAddr {
    let default = SocketAddr::from((Ipv4Addr::LOCALHOST, 8080));
    let listen = keys.own.get("listen");
    if listen.is_set() {
        return listen.parse(socket_address).unwrap_or(default);
    }
    let ip = keys.global("server.address").parse(|text| match text {
        "localhost" => Ok(Ipv4Addr::LOCALHOST.into()),
        _ => text
            .parse::<IpAddr>()
            .map_err(|_| "is not an IP address; write one, or set breakerbox.listen".into()),
    });
    match (ip, keys.global("server.port").parse(whole(0, u16::MAX))) {
        (None, None) => default,
        (ip, port) => SocketAddr::new(
            ip.unwrap_or(Ipv6Addr::UNSPECIFIED.into()),
            port.unwrap_or(8080),
        ),
    }
}

pub(crate) fn tls(keys: &GatewayKeys<'_>) -> Option<Tls> {
    let own = &keys.own.get("tls");
    let ssl = keys.global("server.ssl");
    let (block, key) = if own.is_set() {
        own.accept(&["certificate", "key"]);
        own.reject_unknown_keys();
        (own, "key")
    } else if ssl.is_set() && ssl.get("enabled").parse(boolean) != Some(false) {
        (&ssl, "certificate-private-key")
    } else {
        return None;
    };
    let files = [block.get("certificate"), block.get(key)];
    if !files.iter().all(Node::is_set) {
        block.error(
            "TLS needs two PEM files, and reads no key store; set breakerbox.tls.certificate and \
             breakerbox.tls.key",
        );
    }
    let [certificate, key] = files.map(|file| pem_path(file.value()?));
    Some(Tls {
        certificate: certificate?,
        key: key?,
        versions: tls_versions(&ssl.get("enabled-protocols")),
    })
}

/// Older versions may be listed, but are never offered. Leaving them out can only refuse more clients.
fn tls_versions(list: &Node<'_>) -> Vec<TlsVersion> {
    let names = [
        ("TLSv1.3", Some(TlsVersion::V1_3)),
        ("TLSv1.2", Some(TlsVersion::V1_2)),
        ("TLSv1.1", None),
        ("TLSv1", None),
        ("SSLv3", None),
    ];
    let listed = list.list();
    let known = listed.iter().filter_map(|name| name.parse(choice(&names)));
    let versions: Vec<_> = known.flatten().collect();
    if !versions.is_empty() {
        return versions;
    }
    if !listed.is_empty() {
        list.error("has no version that is served; add TLSv1.2 or TLSv1.3");
    }
    vec![TlsVersion::V1_3, TlsVersion::V1_2]
}

pub(crate) fn limits(keys: &GatewayKeys<'_>) -> Limits {
    let own = keys.own.get("limits");
    let bytes = |text: &str| {
        usize::try_from(size(text)?)
            .map_err(|_| "is more than this machine can address; lower it".to_owned())
    };
    let header_bytes = |text: &str| match bytes(text)? {
        size if HEADER_SIZES.contains(&size) => Ok(size),
        _ => Err("is not allowed; write a size from 8KB to 16MB".into()),
    };
    let spring_header_size = either(
        keys.global("server.max-http-request-header-size"),
        keys.global("server.max-http-header-size"),
    );
    let clamped = |size: usize| size.clamp(*HEADER_SIZES.start(), *HEADER_SIZES.end());
    let header_size = own.get("header-size").parse(header_bytes);
    let header_size = header_size.or_else(|| spring_header_size.parse(bytes).map(clamped));
    let setting = |key, springs| either(own.get(key), keys.global(springs));
    let idle = setting("idle-timeout", "server.netty.idle-timeout").duration(timeout);
    let drain = setting(
        "drain-timeout",
        "spring.lifecycle.timeout-per-shutdown-phase",
    )
    .duration(timeout_or_zero);
    let header = own.get("header-timeout").duration(timeout);
    let body = own.get("body-timeout").duration(timeout);
    let mut limits = Limits::default();
    limits.header_size = header_size.unwrap_or(limits.header_size);
    limits.idle_timeout = idle.unwrap_or(limits.idle_timeout);
    limits.drain_timeout = drain.unwrap_or(limits.drain_timeout);
    limits.header_timeout = header.unwrap_or(limits.header_timeout);
    limits.body_timeout = body.unwrap_or(limits.body_timeout);
    own.update("connections", &mut limits.connections, whole(1, 10_000_000));
    own.update("replay-per-request", &mut limits.replay_per_request, bytes);
    own.update("replay-total", &mut limits.replay_total, bytes);
    own.reject_unknown_keys();
    limits
}

pub(crate) fn trusted_proxies(keys: &GatewayKeys<'_>) -> TrustedProxies {
    let listed = keys.own.get("trusted-proxies");
    let pattern = keys.spring("trusted-proxies");
    let pattern =
        (!listed.exists()).then(|| pattern.parse(|java| keys.regexes.compile_whole(java)));
    TrustedProxies {
        networks: listed.parse_each(network),
        pattern: pattern.flatten(),
    }
}
