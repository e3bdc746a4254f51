use std::path::Path;

use breakerbox::Settings;
use breakerbox_config::Severity::Error;

use super::*;
use crate::support::*;

fn with_route(keys: &str) -> GatewayConfig {
    sound(&(spring("") + keys))
}

#[test]
fn the_traffic_port() {
    for (keys, address) in [
        ("", "127.0.0.1:8080"),
        ("server.port: 81", "[::]:81"),
        ("server: {port: 81, address: '::1'}", "[::1]:81"),
        (
            "server.port: ${UNSET}\nbreakerbox.listen: localhost:82",
            "127.0.0.1:82",
        ),
        ("breakerbox.listen: ':83'", "[::]:83"),
        ("breakerbox.listen: 84", "127.0.0.1:84"),
    ] {
        assert_eq!(with_route(keys).listen.to_string(), address);
    }
}

#[test]
fn paths_are_relative_to_their_file() {
    let text =
        "breakerbox: {tls: {certificate: a.pem, key: b.pem}, upstream.ca-certificates: c.pem}";
    let config = loader()
        .text("conf/app.yml", text)
        .load_gateway::<GatewayConfig>();
    assert_eq!(config.tls.unwrap().key, Path::new("conf/b.pem"));
    assert_eq!(config.upstream.ca_certificates, [Path::new("conf/c.pem")]);
}

#[test]
fn limits_and_upstreams() {
    let config = with_route(
        "server: {max-http-header-size: 4KB, netty.idle-timeout: 9s}
breakerbox.limits: {connections: 7, replay-total: 2MB, drain-timeout: 0}
breakerbox.upstream.instance-breaker.consecutive-failures: 9",
    );
    let limits = config.limits;
    assert_eq!(
        (limits.header_size, limits.connections, limits.replay_total),
        (8 << 10, 7, 2 << 20)
    );
    assert_eq!(
        (limits.idle_timeout, limits.drain_timeout),
        (secs(9), secs(0))
    );
    assert_eq!(
        config.upstream.instance_breaker,
        Settings::consecutive(9, secs(5))
    );
}

#[test]
fn admin_and_fleet() {
    let config = sound(
        "breakerbox.admin: {listen: ':9090', token: a, read-only-token: b}
breakerbox.fleet: {url: 'valkey://localhost', quorum: 100%, rate-limit-timeout: 20ms}",
    );
    let (admin, fleet) = (config.admin.unwrap(), config.fleet.unwrap());
    assert_eq!(
        [
            admin.token.unwrap().expose(),
            admin.read_only_token.unwrap().expose()
        ],
        ["a", "b"]
    );
    assert_eq!(
        (
            fleet.namespace.as_str(),
            fleet.quorum,
            fleet.rate_limit_timeout
        ),
        ("default", 1.0, ms(20))
    );

    let unset = sound(
        "breakerbox: {admin: {listen: 9090, token: '${T:}'}, fleet: {url: '${U:}', namespace: a}}",
    );
    assert!(unset.admin.unwrap().token.is_none() && unset.fleet.is_none());
}

#[test]
fn server_errors() {
    for (keys, part) in [
        (
            "breakerbox.listen: example.test:80",
            "IP address and a port",
        ),
        (
            "breakerbox.admin: {listen: ':9090', token: '${T:}'}",
            "set breakerbox.admin.token",
        ),
        ("breakerbox.admin.listen: 8080", "the traffic port too"),
        (
            "breakerbox.admin: {listen: 9090, read-only-token: a}",
            "protects nothing",
        ),
        ("breakerbox.fleet.namespace: a", "has no url"),
        ("breakerbox.limits.header-size: 1KB", "from 8KB"),
        (
            "breakerbox.limits.conections: 1",
            "nearest known key is connections",
        ),
        ("breakerbox.tls.key: a.pem", "two PEM files"),
        ("server.ssl.key-store: a.p12", "two PEM files"),
        (
            "server.ssl: {certificate: a, certificate-private-key: b, client-auth: need}",
            "client certificates",
        ),
    ] {
        assert_problems(&load(&(spring("") + keys)).base, &[(Error, 2, part)]);
    }
}
