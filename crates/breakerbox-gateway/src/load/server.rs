//! Ports, TLS, limits and upstream connections. breakerbox's keys win over their Spring counterparts.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::time::Duration;

use breakerbox::Settings;
use breakerbox_config::dialect::native_settings;
use breakerbox_config::source::Node;
use breakerbox_config::source::scalar::{
    boolean, choice, duration, or_off, positive_duration, whole,
};

use crate::config::regex::Regexes;
use crate::config::spring::{Grammar, Spring};
use crate::config::web::{bounded, network, pem_path, pem_paths, size, socket_address, timeout};
use crate::config::{Limits, Timeouts, Tls, TlsVersion, TrustedProxies, Upstream};

const HEADER_SIZES: RangeInclusive<usize> = 8 << 10..=16 << 20;

/// The allowed intervals between name look-ups, and between health checks.
pub(super) const PERIODS: RangeInclusive<Duration> =
    Duration::from_millis(100)..=Duration::from_secs(60 * 60);

/// Spring's key is read only if breakerbox's is absent, so that a second file can override a bad value.
fn either<'a>(own: Node<'a>, spring: Node<'a>) -> Node<'a> {
    if own.is_set() { own } else { spring }
}

pub(super) fn listen(own: &Node<'_>, spring: &Spring<'_>) -> SocketAddr {
    let default = SocketAddr::from((Ipv4Addr::LOCALHOST, 8080));
    let listen = own.get("listen");
    if listen.is_set() {
        return listen.parse(socket_address).unwrap_or(default);
    }
    let ip = spring.global("server.address").parse(|text| match text {
        "localhost" => Ok(Ipv4Addr::LOCALHOST.into()),
        _ => text
            .parse::<IpAddr>()
            .map_err(|_| "is not an IP address; write one, or set breakerbox.listen".into()),
    });
    match (ip, spring.global("server.port").parse(whole(0, u16::MAX))) {
        (None, None) => default,
        (ip, port) => SocketAddr::new(
            ip.unwrap_or(Ipv6Addr::UNSPECIFIED.into()),
            port.unwrap_or(8080),
        ),
    }
}

pub(super) fn tls(own: &Node<'_>, spring: &Spring<'_>) -> Option<Tls> {
    let ssl = spring.global("server.ssl");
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

pub(super) fn period(text: &str) -> Result<Duration, String> {
    match duration(text)? {
        period if PERIODS.contains(&period) => Ok(period),
        _ => Err("is not allowed; write a time from 100ms to 1h, with its unit".into()),
    }
}

fn timeout_or_zero(text: &str) -> Result<Duration, String> {
    bounded(duration(text)?)
}

/// `off`, or as in Spring a negative number, means no limit.
pub(super) fn response_timeout(text: &str) -> Result<Option<Duration>, String> {
    match text.strip_prefix('-').map(positive_duration) {
        Some(Ok(_)) => Ok(None),
        _ => or_off(timeout)(text),
    }
}

pub(super) fn limits(own: &Node<'_>, spring: &Spring<'_>) -> Limits {
    let bytes = |text: &str| {
        usize::try_from(size(text)?)
            .map_err(|_| "is more than this machine can address; lower it".to_owned())
    };
    let header_bytes = |text: &str| match bytes(text)? {
        size if HEADER_SIZES.contains(&size) => Ok(size),
        _ => Err("is not allowed; write a size from 8KB to 16MB".into()),
    };
    let spring_header_size = either(
        spring.global("server.max-http-request-header-size"),
        spring.global("server.max-http-header-size"),
    );
    let clamped = |size: usize| size.clamp(*HEADER_SIZES.start(), *HEADER_SIZES.end());
    let header_size = own.get("header-size").parse(header_bytes);
    let header_size = header_size.or_else(|| spring_header_size.parse(bytes).map(clamped));
    let setting = |key, springs| either(own.get(key), spring.global(springs));
    let idle = setting("idle-timeout", "server.netty.idle-timeout").parse(timeout);
    let drain = setting(
        "drain-timeout",
        "spring.lifecycle.timeout-per-shutdown-phase",
    )
    .parse(timeout_or_zero);
    let mut limits = Limits::default();
    limits.header_size = header_size.unwrap_or(limits.header_size);
    limits.idle_timeout = idle.unwrap_or(limits.idle_timeout);
    limits.drain_timeout = drain.unwrap_or(limits.drain_timeout);
    own.update("connections", &mut limits.connections, whole(1, 10_000_000));
    own.update("header-timeout", &mut limits.header_timeout, timeout);
    own.update("body-timeout", &mut limits.body_timeout, timeout);
    own.update("replay-per-request", &mut limits.replay_per_request, bytes);
    own.update("replay-total", &mut limits.replay_total, bytes);
    own.reject_unknown_keys();
    limits
}

pub(super) fn upstream(
    own: &Node<'_>,
    spring: &Spring<'_>,
) -> (Upstream, impl Fn(Grammar) -> Timeouts + use<>) {
    let consecutive = Settings::consecutive(3, Duration::from_secs(5));
    let setting = |key, springs| either(own.get(key), spring.setting(springs));
    let authorities = setting(
        "ca-certificates",
        "httpclient.ssl.trusted-x509-certificates",
    );
    let idle = setting("idle-timeout", "httpclient.pool.max-idle-time").parse(timeout_or_zero);
    let instance_breaker = own.get("instance-breaker");
    let upstream = Upstream {
        ca_certificates: pem_paths(&authorities),
        http2: own.get("http2").parse(boolean).unwrap_or(true),
        idle_timeout: idle.unwrap_or(Duration::from_secs(30)),
        instance_breaker: native_settings(&instance_breaker, consecutive),
        dns_refresh: (own.get("dns-refresh").parse(period)).unwrap_or(Duration::from_secs(5)),
    };
    own.accept(&["health-check"]);
    instance_breaker.reject_unknown_keys();

    let response = own.get("response-timeout").parse(response_timeout);
    let connect = own.get("connect-timeout").parse(timeout);
    let body_idle = own
        .get("body-idle-timeout")
        .parse(or_off(timeout))
        .flatten();
    own.reject_unknown_keys();
    let own = Timeouts {
        response: response.unwrap_or(Some(Timeouts::DEFAULT_RESPONSE)),
        response_is_default: response.is_none(),
        connect: connect.unwrap_or(Timeouts::DEFAULT_CONNECT),
        body_idle,
    };
    // The keys of each of Spring's HTTP clients.
    let netty = ["httpclient.response-timeout", "httpclient.connect-timeout"]
        .map(|key| spring.setting(key));
    let mvc =
        ["http-client.read-timeout", "http-client.connect-timeout"].map(|key| spring.setting(key));
    let [boot_4, boot_3] = ["spring.http.clients", "spring.http.client"].map(|client| {
        ["read-timeout", "connect-timeout"].map(|key| spring.global(client).get(key))
    });
    let first_of = |clients: &[&[Node<'_>; 2]]| Timeouts {
        response: response
            .or_else(|| (clients.iter()).find_map(|[key, _]| key.parse(response_timeout)))
            .flatten(),
        response_is_default: false,
        connect: connect
            .or_else(|| clients.iter().find_map(|[_, key]| key.parse(timeout)))
            .unwrap_or(Duration::from_secs(30)),
        body_idle,
    };
    let webflux = first_of(&[&netty, &mvc]);
    let mvc = first_of(&[&mvc, &boot_4, &boot_3, &netty]);
    (upstream, move |grammar| match grammar {
        Grammar::Own => own,
        Grammar::WebFlux => webflux,
        Grammar::Mvc => mvc,
    })
}

pub(super) fn trusted_proxies(
    own: &Node<'_>,
    spring: &Spring<'_>,
    regexes: &Regexes,
) -> TrustedProxies {
    let listed = own.get("trusted-proxies");
    let pattern = spring.setting("trusted-proxies");
    let pattern = (!listed.exists()).then(|| pattern.parse(|java| regexes.compile_whole(java)));
    TrustedProxies {
        networks: listed.parse_each(network),
        pattern: pattern.flatten(),
    }
}
