//! Settings that a file may ask for and that breakerbox does not carry out.
//!
//! A setting that would restrict access is an error, and any other is a warning, unless
//! `breakerbox.ignore-settings` lists it. Features with many keys are in [`super::topics`].

use breakerbox_config::Severity::{self, Error, Warning};
use breakerbox_config::source::Node;
use breakerbox_config::source::scalar::boolean;

use crate::config::jwt;
use crate::config::keys::{GatewayKeys, Grammar, JWT_PREFIX};

/// Some keys, the severity of setting one of them, and what the gateway does instead. `KEY=false` means
/// that only the value `false` is reported, and likewise for `KEY=true`.
type Rule = (&'static [&'static str], Severity, &'static str);

const NO_SECURITY: &str = "this security library does not run here, so routes could be served to \
                           everyone; check bearer tokens with breakerbox.jwt, or use ForwardAuth";
const NO_CIPHERS: &str = "the ciphers cannot be chosen; all have forward secrecy and AEAD";
const NO_BUNDLES: &str = "bundles are not read; set server.ssl.enabled-protocols for the versions";
const NO_UPLOAD_LIMIT: &str = "uploads are not parsed; limit them with the filter RequestSize";
const NO_CONTAINER: &str = "there is no servlet container; set breakerbox.limits.connections";
pub(super) const MISPLACED: &str =
    "this key is not read here, so it protects nothing; check its spelling and indentation";

pub(super) const GATEWAY_PREFIXES: [&str; 4] = [
    "spring.cloud.gateway",
    "spring.cloud.gateway.server.webflux",
    "spring.cloud.gateway.server.webmvc",
    "spring.cloud.gateway.mvc",
];

/// Keys at the top level of the files.
#[rustfmt::skip]
const GLOBAL: &[Rule] = &[
    (&["security.basic", "security.user", "security.oauth2", "security.require-ssl"], Error, NO_SECURITY),
    (
        &["keycloak.security-constraints", "keycloak.bearer-only", "keycloak.realm", "keycloak.auth-server-url",
          "keycloak.resource", "keycloak.ssl-required", "keycloak.policy-enforcer-config"],
        Error,
        NO_SECURITY,
    ),
    (&["azure.activedirectory", "spring.cloud.azure.active-directory", "okta.oauth2"], Error, NO_SECURITY),
    (&["spring.application.json"], Error, "this JSON is not read, and may restrict access; save it to a file, and name that too"),
    (&["server.tls"], Error, "TLS is set under server.ssl or breakerbox.tls"),
];

/// Keys under each of the gateway's prefixes.
#[rustfmt::skip]
const PREFIXED: &[Rule] = &[
    (&["routes-map"], Error, "these routes would not be served; list them under routes, each with its id"),
    (&["filters", "predicates"], Error, MISPLACED),
    (&["filter.remove-hop-by-hop"], Error, "these headers would be passed on; use RemoveRequestHeader and RemoveResponseHeader"),
    (&["redis-rate-limiter"], Warning, "give the limits as arguments of each RequestRateLimiter"),
    (&["set-status"], Warning, "SetStatus adds no header with the original status"),
    (
        &["x-forwarded", "x-forwarded-request-headers-filter", "forwarded", "forwarded-request-headers-filter"],
        Warning,
        "forwarding headers follow trusted-proxies alone",
    ),
    (&["loadbalancer"], Warning, "an lb:// name without addresses is an error at the start"),
    (&["httpclient.proxy"], Warning, "upstreams are connected to directly"),
    (&["httpclient.compression"], Warning, "Accept-Encoding and bodies pass through unchanged"),
    (&["httpclient.websocket"], Warning, "WebSocket frames pass through unchanged"),
    (&["httpclient.max-header-size", "httpclient.max-initial-line-length"], Warning, "upstream replies have a fixed limit"),
    (&["httpclient.ssl.key-store"], Warning, "no client certificate is presented"),
    (&["httpclient.ssl.ssl-bundle"], Warning, "list PEM files under breakerbox.upstream.ca-certificates"),
    (&["enabled=false"], Error, "the routes would be served all the same; take them out"),
    (&["fail-on-route-definition-error=false"], Warning, "a route with an error always stops the start; correct it, or use breakerbox.ignore-filters"),
    (&["httpclient.ssl.use-insecure-trust-manager=true"], Warning, "certificates are always verified; list the issuer under breakerbox.upstream.ca-certificates"),
];

/// Settings that need no report, since most only tune or monitor the JVM.
const HARMLESS: &[&str] = &[
    "discovery.locator",
    "metrics",
    "observability",
    "actuator",
    "httpserver",
    "route-refresh-listener",
    "route-filter-cache-enabled",
    "streaming-media-types",
    "streaming-buffer-size",
    "httpclient.wiretap",
    "httpclient.pool",
    "httpclient.ssl.handshake-timeout",
    "httpclient.ssl.close-notify-flush-timeout",
    "httpclient.ssl.close-notify-read-timeout",
    "httpclient.ssl.key-store-password",
    "httpclient.ssl.key-store-type",
    "httpclient.ssl.key-password",
    "http-client.type",
];

/// Spring Boot's keys under `server`, past and present.
#[rustfmt::skip]
const SERVER: &[&str] = &[
    "address", "port", "ssl", "tls", "compression", "connection-timeout", "context-path", "error",
    "forward-headers-strategy", "use-forward-headers", "http2", "max-http-header-size",
    "max-http-request-header-size", "mime-mappings", "server-header", "session", "shutdown",
    "reactive", "servlet", "jetty", "netty", "tomcat", "undertow",
];

/// The keys under `server.ssl` that are applied, or that only locate a key store.
#[rustfmt::skip]
const SSL: &[&str] = &[
    "enabled", "certificate", "certificate-private-key", "key-alias", "key-password",
    "key-store", "key-store-password", "key-store-provider", "key-store-type",
    "trust-store", "trust-store-password", "trust-store-provider", "trust-store-type",
    "trust-certificate", "trust-certificate-private-key",
];

fn apply(rules: &[Rule], parent: &Node<'_>, keys: &GatewayKeys<'_>) {
    for (paths, severity, instead) in rules {
        for path in *paths {
            let (switch, position) = path.split_once('=').unzip();
            let node = parent.get(switch.unwrap_or(path));
            let position = position.map(|it| it.parse().expect("a rule has true or false"));
            if position.is_none() || node.parse(boolean) == position {
                keys.unsupported(&node, *severity, instead);
            }
        }
    }
}

/// Checks `server.ssl`, if the traffic port has TLS.
pub(super) fn report_tls(keys: &GatewayKeys<'_>) {
    let ssl = keys.global("server.ssl");
    let client_auth = ssl.get("client-auth");
    if (client_auth.value()).is_some_and(|mode| !mode.text().eq_ignore_ascii_case("none")) {
        let instead = "client certificates are not asked for; check them in front of the gateway";
        keys.unsupported(&client_auth, Error, instead);
    }
    keys.unsupported(&ssl.get("ciphers"), Error, NO_CIPHERS);
    let (protocol, versions) = (ssl.get("protocol"), ssl.get("enabled-protocols"));
    let is_restrictive = |name: &str| !["TLS", "TLSv1.2"].contains(&name.trim());
    if protocol.unresolved_texts().any(is_restrictive) && !versions.is_set() {
        let instead = "this limits no versions; set server.ssl.enabled-protocols";
        keys.unsupported(&protocol, Error, instead);
    }
    let instead = "one certificate serves every name";
    keys.unsupported(&ssl.get("server-name-bundles"), Warning, instead);
    if let Some(used) = ssl.get("bundle").value() {
        let kinds = ["spring.ssl.bundle.pem", "spring.ssl.bundle.jks"];
        let bundles = kinds.iter().flat_map(|kind| keys.global(kind).named());
        for (_, bundle) in bundles.filter(|(name, _)| *name == used.text()) {
            keys.unsupported(&bundle.get("options"), Error, NO_BUNDLES);
        }
    }
    ssl.accept(SSL);
    keys.without_ignored(&ssl).report_unknown_keys(Error);
}

/// Call this after all supported keys have been read, since it reports the rest as unknown.
pub(super) fn report_prefixes(keys: &GatewayKeys<'_>) {
    for (_, prefix) in &keys.prefixes {
        apply(PREFIXED, prefix, keys);
        let read = GATEWAY_PREFIXES.map(|prefix| format!("{prefix}.filter.secure-headers"));
        let instead = "filters keep their defaults; give arguments on each filter";
        keys.unsupported(&prefix.get("filter").except(&read), Warning, instead);
        prefix.accept(HARMLESS);
        keys.without_ignored(prefix).report_unknown_keys(Warning);
    }
    for path in [
        "spring.gateway.routes",
        "spring.cloud.routes",
        "cloud.gateway",
        "spring.application.cloud",
    ] {
        let stray = keys.without_ignored(&keys.root.get(path));
        if stray.is_set() {
            stray.warn(
                "ignored here; routes go under spring.cloud.gateway, so check the indentation",
            );
        }
    }
}

/// An import that was not followed may hold routes or access restrictions.
pub(super) fn report_imports(keys: &GatewayKeys<'_>, has_routes: bool) {
    let severity = if has_routes { Error } else { Warning };
    for (import, unfollowed) in keys.root.source().unfollowed_imports() {
        match unfollowed.is_missing {
            // `ignore-settings` can excuse a config server, but must not hide that a file is missing.
            true => import.report(severity, &unfollowed.why),
            false => keys.report_unless_ignored(&import, severity, &unfollowed.why),
        }
    }
    for key in [
        "spring.config.location",
        "spring.config.additional-location",
    ] {
        let instead = "this is read from the environment only; use spring.config.import";
        keys.unsupported(&keys.root.get(key).in_files(), severity, instead);
    }
}

/// Checks the keys outside the gateway's prefixes, if the files have routes.
pub(super) fn report_globals(keys: &GatewayKeys<'_>) {
    let root = &keys.root;
    let read = jwt::SPRING_KEYS.map(|key| format!("{JWT_PREFIX}.{key}"));
    let security = root.get("spring.security").except(&read);
    keys.unsupported(&security, Error, NO_SECURITY);
    apply(GLOBAL, root, keys);
    // Only the MVC gateway runs in a servlet container, and it parses uploads only if told to.
    let is_mvc = keys.has_routes(Grammar::Mvc);
    let uploads = root.get("spring.servlet.multipart");
    let parses_uploads = is_mvc && is_on(&uploads.get("enabled"));
    let severity = |is_enforced| if is_enforced { Error } else { Warning };
    for key in [
        "server.tomcat.max-connections",
        "server.jetty.max-connections",
    ] {
        keys.unsupported(&root.get(key), severity(is_mvc), NO_CONTAINER);
    }
    for key in ["max-request-size", "max-file-size"] {
        keys.unsupported(&uploads.get(key), severity(parses_uploads), NO_UPLOAD_LIMIT);
    }
    // `named` leaves out other programs' environment variables, such as `SERVER_NAME`.
    for (_, server) in root.named().iter().filter(|(name, _)| *name == "server") {
        server.accept(SERVER);
        keys.without_ignored(server).report_unknown_keys(Warning);
    }
}

/// Whether a feature's key is set, and not switched off.
pub(super) fn is_on(node: &Node<'_>) -> bool {
    let is_off = |node: &Node<'_>| {
        ["", "false", "none"]
            .iter()
            .any(|value| has_value(node, value))
    };
    let switches = ["enabled", "access", "add-mappings"].map(|key| node.get(key));
    node.is_set()
        && !(node.is_scalar() && is_off(node))
        && !switches
            .iter()
            .any(|switch| switch.is_set() && is_off(switch))
}

/// An unset placeholder matches no value. It is not an error, because the gateway does not use these keys.
pub(super) fn has_value(node: &Node<'_>, value: &str) -> bool {
    node.peek().is_ok_and(|text| {
        text.trim().eq_ignore_ascii_case(value)
            || (value == "false" && boolean(text.trim()) == Ok(false))
    })
}
