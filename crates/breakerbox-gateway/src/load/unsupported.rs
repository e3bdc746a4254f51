//! Settings that a file may ask for and that breakerbox does not carry out.
//!
//! A setting that would restrict access is an error, and any other is a warning, unless
//! `breakerbox.ignore-settings` lists it. Features with many keys are in [`super::topics`].

use breakerbox_config::Severity::{self, Error, Warning};
use breakerbox_config::source::Node;
use breakerbox_config::source::scalar::boolean;

use crate::config::args::within_limit;
use crate::config::jwt;
use crate::config::spring::{Grammar, JWT_PREFIX, Spring};

/// A key, the severity of setting it, and what the gateway does instead.
type Row = (&'static str, Severity, &'static str);

const NO_SECURITY: &str = "this security library does not run here, so routes could be served to \
                           everyone; check bearer tokens with breakerbox.jwt, or use ForwardAuth";
const NO_CIPHERS: &str = "the ciphers cannot be chosen; all have forward secrecy and AEAD";
const NO_BUNDLES: &str = "bundles are not read; set server.ssl.enabled-protocols for the versions";
const BY_TRUST: &str = "forwarding headers follow trusted-proxies alone";
const FIXED_LIMIT: &str = "upstream replies have a fixed limit";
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

const MAX_IGNORED: usize = 100;

/// Keys at the top level of the files.
#[rustfmt::skip]
const GLOBAL: &[Row] = &[
    ("security.basic", Error, NO_SECURITY),
    ("security.user", Error, NO_SECURITY),
    ("security.oauth2", Error, NO_SECURITY),
    ("security.require-ssl", Error, NO_SECURITY),
    ("keycloak.security-constraints", Error, NO_SECURITY),
    ("keycloak.bearer-only", Error, NO_SECURITY),
    ("keycloak.realm", Error, NO_SECURITY),
    ("keycloak.auth-server-url", Error, NO_SECURITY),
    ("keycloak.resource", Error, NO_SECURITY),
    ("keycloak.ssl-required", Error, NO_SECURITY),
    ("keycloak.policy-enforcer-config", Error, NO_SECURITY),
    ("azure.activedirectory", Error, NO_SECURITY),
    ("okta.oauth2", Error, NO_SECURITY),
    ("spring.cloud.azure.active-directory", Error, NO_SECURITY),
    ("spring.application.json", Error, "this JSON is not read, and may restrict access; save it to a file, and name that too"),
    ("server.tls", Error, "TLS is set under server.ssl or breakerbox.tls"),
];

/// Keys under each of the gateway's prefixes.
#[rustfmt::skip]
const PREFIXED: &[Row] = &[
    ("routes-map", Error, "these routes would not be served; list them under routes, each with its id"),
    ("filters", Error, MISPLACED),
    ("predicates", Error, MISPLACED),
    ("filter.remove-hop-by-hop", Error, "these headers would be passed on; use RemoveRequestHeader and RemoveResponseHeader"),
    ("redis-rate-limiter", Warning, "give the limits as arguments of each RequestRateLimiter"),
    ("set-status", Warning, "SetStatus adds no header with the original status"),
    ("x-forwarded", Warning, BY_TRUST),
    ("x-forwarded-request-headers-filter", Warning, BY_TRUST),
    ("forwarded", Warning, BY_TRUST),
    ("forwarded-request-headers-filter", Warning, BY_TRUST),
    ("loadbalancer", Warning, "an lb:// name without addresses is an error at the start"),
    ("httpclient.proxy", Warning, "upstreams are connected to directly"),
    ("httpclient.compression", Warning, "Accept-Encoding and bodies pass through unchanged"),
    ("httpclient.websocket", Warning, "WebSocket frames pass through unchanged"),
    ("httpclient.max-header-size", Warning, FIXED_LIMIT),
    ("httpclient.max-initial-line-length", Warning, FIXED_LIMIT),
    ("httpclient.ssl.key-store", Warning, "no client certificate is presented"),
    ("httpclient.ssl.ssl-bundle", Warning, "list PEM files under breakerbox.upstream.ca-certificates"),
];

/// Boolean keys under each prefix, each with the value that is not supported.
#[rustfmt::skip]
const SWITCHES: &[(bool, Row)] = &[
    (false, ("enabled", Error, "the routes would be served all the same; take them out")),
    (false, ("fail-on-route-definition-error", Warning, "a route with an error always stops the start; correct it, or use breakerbox.ignore-filters")),
    (true, ("httpclient.ssl.use-insecure-trust-manager", Warning, "certificates are always verified; list the issuer under breakerbox.upstream.ca-certificates")),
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

/// Holds the prefixes of `breakerbox.ignore-settings`.
pub(super) struct Unsupported(Vec<String>);

impl Unsupported {
    pub(super) fn new(own: &Node<'_>) -> Self {
        let list = own.get("ignore-settings");
        let keys = within_limit(&list, list.list(), MAX_IGNORED, "keys");
        let keys = keys.iter().map(|key| key.text().to_owned());
        // A lone dot would be a prefix of every key.
        Self(Vec::from_iter(
            keys.filter(|key| key.contains(char::is_alphanumeric)),
        ))
    }

    /// `node` without the keys that `breakerbox.ignore-settings` lists.
    pub(super) fn without_ignored<'a>(&self, node: &Node<'a>) -> Node<'a> {
        node.except(&self.0)
    }

    /// Reports `node` if it has a value that `ignore-settings` does not cover.
    pub(super) fn report(&self, node: &Node<'_>, severity: Severity, instead: &str) {
        if self.without_ignored(node).is_set() {
            self.report_reason(node, severity, &format!("not supported: {instead}"));
        }
    }

    /// Like `report`, but also for a key that has no value.
    pub(super) fn report_reason(&self, node: &Node<'_>, severity: Severity, reason: &str) {
        let node = self.without_ignored(node);
        if !node.exists() {
            return;
        }
        let or_ignore = match severity {
            Error => ". To serve without it, list this key in breakerbox.ignore-settings",
            _ => "",
        };
        node.report(severity, format!("{reason}{or_ignore}"));
    }

    /// Checks `server.ssl`, if the traffic port has TLS.
    pub(super) fn report_tls(&self, spring: &Spring<'_>) {
        let ssl = spring.global("server.ssl");
        let client_auth = ssl.get("client-auth");
        if (client_auth.value()).is_some_and(|mode| !mode.text().eq_ignore_ascii_case("none")) {
            let instead =
                "client certificates are not asked for; check them in front of the gateway";
            self.report(&client_auth, Error, instead);
        }
        self.report(&ssl.get("ciphers"), Error, NO_CIPHERS);
        let (protocol, versions) = (ssl.get("protocol"), ssl.get("enabled-protocols"));
        let is_restrictive = |name: &str| !["TLS", "TLSv1.2"].contains(&name.trim());
        if protocol.unresolved_texts().any(is_restrictive) && !versions.is_set() {
            let instead = "this limits no versions; set server.ssl.enabled-protocols";
            self.report(&protocol, Error, instead);
        }
        let instead = "one certificate serves every name";
        self.report(&ssl.get("server-name-bundles"), Warning, instead);
        if let Some(used) = ssl.get("bundle").value() {
            let kinds = ["spring.ssl.bundle.pem", "spring.ssl.bundle.jks"];
            let bundles = kinds.iter().flat_map(|kind| spring.global(kind).named());
            for (_, bundle) in bundles.filter(|(name, _)| *name == used.text()) {
                self.report(&bundle.get("options"), Error, NO_BUNDLES);
            }
        }
        ssl.accept(SSL);
        self.without_ignored(&ssl).report_unknown_keys(Error);
    }

    /// Call this after all supported keys have been read, since it reports the rest as unknown.
    pub(super) fn report_prefixes(&self, root: &Node<'_>, spring: &Spring<'_>) {
        for (_, prefix) in &spring.prefixes {
            let is_at = |(position, (key, ..)): &&(bool, Row)| {
                prefix.get(key).parse(boolean) == Some(*position)
            };
            let switches = SWITCHES.iter().filter(is_at).map(|(_, row)| row);
            for (key, severity, instead) in PREFIXED.iter().chain(switches) {
                self.report(&prefix.get(key), *severity, instead);
            }
            let read = GATEWAY_PREFIXES.map(|prefix| format!("{prefix}.filter.secure-headers"));
            let instead = "filters keep their defaults; give arguments on each filter";
            self.report(&prefix.get("filter").except(&read), Warning, instead);
            prefix.accept(HARMLESS);
            self.without_ignored(prefix).report_unknown_keys(Warning);
        }
        for path in [
            "spring.gateway.routes",
            "spring.cloud.routes",
            "cloud.gateway",
            "spring.application.cloud",
        ] {
            let stray = self.without_ignored(&root.get(path));
            if stray.is_set() {
                stray.warn(
                    "ignored here; routes go under spring.cloud.gateway, so check the indentation",
                );
            }
        }
    }

    /// An import that was not followed may hold routes or access restrictions.
    pub(super) fn report_imports(&self, root: &Node<'_>, has_routes: bool) {
        let severity = if has_routes { Error } else { Warning };
        for (import, unfollowed) in root.source().unfollowed_imports() {
            match unfollowed.is_missing {
                // `ignore-settings` can excuse a config server, but must not hide that a file is missing.
                true => import.report(severity, &unfollowed.why),
                false => self.report_reason(&import, severity, &unfollowed.why),
            }
        }
        for key in [
            "spring.config.location",
            "spring.config.additional-location",
        ] {
            let instead = "this is read from the environment only; use spring.config.import";
            self.report(&root.get(key).in_files(), severity, instead);
        }
    }

    /// Checks the keys outside the gateway's prefixes, if the files have routes.
    pub(super) fn report_globals(&self, root: &Node<'_>, spring: &Spring<'_>) {
        let read = jwt::SPRING_KEYS.map(|key| format!("{JWT_PREFIX}.{key}"));
        let security = root.get("spring.security").except(&read);
        self.report(&security, Error, NO_SECURITY);
        for (key, severity, instead) in GLOBAL {
            self.report(&root.get(key), *severity, instead);
        }
        // Only the MVC gateway runs in a servlet container, and it parses uploads only if told to.
        let is_mvc = spring.has_routes(Grammar::Mvc);
        let uploads = root.get("spring.servlet.multipart");
        let parses_uploads = is_mvc && is_on(&uploads.get("enabled"));
        let severity = |is_enforced| if is_enforced { Error } else { Warning };
        for key in [
            "server.tomcat.max-connections",
            "server.jetty.max-connections",
        ] {
            self.report(&root.get(key), severity(is_mvc), NO_CONTAINER);
        }
        for key in ["max-request-size", "max-file-size"] {
            self.report(&uploads.get(key), severity(parses_uploads), NO_UPLOAD_LIMIT);
        }
        // `named` leaves out other programs' environment variables, such as `SERVER_NAME`.
        for (_, server) in root.named().iter().filter(|(name, _)| *name == "server") {
            server.accept(SERVER);
            self.without_ignored(server).report_unknown_keys(Warning);
        }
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
