//! Settings that a file may ask for and that breakerbox does not carry out.
//!
//! One that would keep somebody or something out is an error, and any other a warning, until
//! `breakerbox.ignore-settings` lists it.

use crate::Severity::{self, Error, Warning};
use crate::gateway::spring::Spring;
use crate::source::scalar::boolean;
use crate::source::{Node, relaxed};

/// A key, how bad it is that it is set, and what happens instead.
type Row = (&'static str, Severity, &'static str);

const NO_SECURITY: &str = "this security library does not run here, so routes would be served to \
                           everyone; authenticate in front of the gateway or behind it";
const NO_BASE_PATH: &str = "routes match the whole path; put the base into their Path predicates";
const NO_CIPHERS: &str = "the ciphers cannot be chosen; all have forward secrecy and AEAD";
const NO_BUNDLES: &str = "bundles are not read; set server.ssl.enabled-protocols for the versions";
const BY_TRUST: &str = "forwarding headers follow trusted-proxies alone";
const FIXED_LIMIT: &str = "upstream replies have a fixed limit";
const MISPLACED: &str =
    "this is no key here, so it guards nothing; use default-filters, or a route";

/// From the top of the files.
#[rustfmt::skip]
const GLOBAL: &[Row] = &[
    ("spring.security", Error, NO_SECURITY),
    ("security.basic", Error, NO_SECURITY),
    ("security.user", Error, NO_SECURITY),
    ("security.oauth2", Error, NO_SECURITY),
    ("security.require-ssl", Error, NO_SECURITY),
    ("keycloak.security-constraints", Error, NO_SECURITY),
    ("keycloak.bearer-only", Error, NO_SECURITY),
    ("okta.oauth2", Error, NO_SECURITY),
    ("spring.cloud.azure.active-directory", Error, NO_SECURITY),
    ("spring.webflux.base-path", Warning, NO_BASE_PATH),
    ("server.servlet.context-path", Warning, NO_BASE_PATH),
];

/// Under each of the gateway's prefixes.
#[rustfmt::skip]
const PREFIXED: &[Row] = &[
    ("default-filter", Error, MISPLACED),
    ("global-filters", Error, MISPLACED),
    ("filters", Error, MISPLACED),
    ("predicates", Error, MISPLACED),
    ("filter.remove-hop-by-hop", Error, "these headers would be passed on; use RemoveRequestHeader and RemoveResponseHeader"),
    ("filter", Warning, "filters keep their defaults; give arguments on each filter"),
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

/// Switches under each prefix, each with the position that is not supported.
#[rustfmt::skip]
const SWITCHES: &[(bool, Row)] = &[
    (false, ("enabled", Error, "the routes would be served all the same; take them out")),
    (false, ("fail-on-route-definition-error", Warning, "a route with an error always stops the start; mend it, or use breakerbox.ignore-filters")),
    (true, ("discovery.locator.enabled", Warning, "no routes are made from discovered services; write a route for each, with its addresses under breakerbox.services")),
    (true, ("httpclient.ssl.use-insecure-trust-manager", Warning, "certificates are always verified; list the issuer under breakerbox.upstream.ca-certificates")),
];

/// Settings that tune the JVM's machinery, or its own monitoring.
const INERT: &[&str] = &[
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

/// Holds the prefixes of `breakerbox.ignore-settings`.
pub(super) struct Unsupported(Vec<String>);

/// `a.B-c[0]` as `a.bc.0.`, so that a prefix of the text is a prefix of the key.
fn comparable(key: &str) -> String {
    relaxed(key).replace('[', ".").replace(']', "") + "."
}

impl Unsupported {
    pub(super) fn new(own: &Node<'_>) -> Self {
        let ignored = own.get("ignore-settings").list();
        Self(ignored.iter().map(|key| comparable(key.text())).collect())
    }

    /// Reports what of `node` is set and not ignored.
    fn report(&self, node: &Node<'_>, severity: Severity, instead: &str) {
        if !node.is_set() {
            return;
        }
        let key = comparable(&node.key());
        if self.0.iter().any(|ignored| key.starts_with(ignored)) {
            return;
        }
        if !node.is_scalar() && self.0.iter().any(|ignored| ignored.starts_with(&key)) {
            let children = node.without_value().named().into_iter();
            return children.for_each(|(_, child)| self.report(&child, severity, instead));
        }
        let or_ignore = match severity {
            Error => ". To serve without it, list this key in breakerbox.ignore-settings",
            _ => "",
        };
        node.report(severity, format!("not supported: {instead}{or_ignore}"));
    }

    /// Spring refuses a request from any origin that is not listed, so only `*` keeps nobody out.
    pub(super) fn report_cors(&self, node: &Node<'_>) {
        fn lists_origins(node: &Node<'_>) -> bool {
            node.without_value().named().iter().any(|(name, child)| {
                match relaxed(name).starts_with("allowedorigin") {
                    true => child.unresolved_texts().all(|text| text.trim() != "*"),
                    false => lists_origins(child),
                }
            })
        }
        let (severity, effect) = match lists_origins(node) {
            true => (Error, "other origins would not be refused"),
            false => (Warning, "preflights go upstream"),
        };
        let instead = format!(
            "no CORS headers are added and {effect}; answer CORS upstream, or add the headers with \
             SetResponseHeader"
        );
        self.report(node, severity, &instead);
    }

    /// For a traffic port with TLS.
    pub(super) fn report_tls(&self, spring: &Spring<'_>) {
        let ssl = spring.global("server.ssl");
        let client_auth = ssl.get("client-auth");
        if (client_auth.value()).is_some_and(|mode| !mode.text().eq_ignore_ascii_case("none")) {
            let instead =
                "client certificates are not asked for; check them in front of the gateway";
            self.report(&client_auth, Error, instead);
        }
        self.report(&ssl.get("ciphers"), Error, NO_CIPHERS);
        if let Some(used) = ssl.get("bundle").value() {
            let kinds = ["spring.ssl.bundle.pem", "spring.ssl.bundle.jks"];
            let bundles = kinds.iter().flat_map(|kind| spring.global(kind).named());
            for (_, bundle) in bundles.filter(|(name, _)| *name == used.text()) {
                self.report(&bundle.get("options"), Error, NO_BUNDLES);
            }
        }
    }

    /// To be called last, when all that is known has been asked for.
    pub(super) fn report_rest(&self, root: &Node<'_>, spring: &Spring<'_>, has_routes: bool) {
        for (_, prefix) in &spring.prefixes {
            self.report_cors(&prefix.get("globalcors"));
            let is_at = |(position, (key, ..)): &&(bool, Row)| {
                prefix.get(key).parse(boolean) == Some(*position)
            };
            let switches = SWITCHES.iter().filter(is_at).map(|(_, row)| row);
            for (key, severity, instead) in PREFIXED.iter().chain(switches) {
                self.report(&prefix.get(key), *severity, instead);
            }
            prefix.accept(INERT);
            prefix.report_unknown_keys(Warning);
        }
        if has_routes {
            for (key, severity, instead) in GLOBAL {
                self.report(&root.get(key), *severity, instead);
            }
            let compression = root.get("server.compression.enabled");
            if compression.unresolved_texts().any(|text| text != "false") {
                self.report(
                    &compression,
                    Warning,
                    "bodies pass through unchanged; compress upstream",
                );
            }
        }
        for path in [
            "spring.gateway.routes",
            "spring.cloud.routes",
            "cloud.gateway",
            "spring.application.cloud",
        ] {
            let stray = root.get(path);
            if stray.is_set() {
                stray.warn(
                    "ignored here; routes go under spring.cloud.gateway, so check the indentation",
                );
            }
        }
    }
}
