//! Spring's gateway prefixes: the settings that carry over, and a word on those that do not.

use std::collections::HashMap;

use crate::Severity;
use crate::dialect::GATEWAY_KEYS;
use crate::source::Node;
use crate::source::scalar::boolean;

/// Whose defaults a route gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Grammar {
    Own,
    WebFlux,
    Mvc,
}

impl Grammar {
    pub(super) fn unknown_keys(self) -> Severity {
        if self == Self::Own {
            Severity::Error
        } else {
            Severity::Warning
        }
    }
}

/// Settings that change what clients or upstreams get, with what happens instead.
const UNSUPPORTED: &[(&str, &str)] = &[
    (
        "globalcors",
        "no CORS headers are added and preflights go upstream; answer CORS there, or add the headers with SetResponseHeader",
    ),
    (
        "filter",
        "filters keep their defaults; give arguments on each filter",
    ),
    (
        "redis-rate-limiter",
        "give the limits as arguments of each RequestRateLimiter",
    ),
    (
        "set-status",
        "SetStatus adds no header with the original status",
    ),
    (
        "x-forwarded",
        "X-Forwarded-* headers follow trusted-proxies alone",
    ),
    (
        "x-forwarded-request-headers-filter",
        "X-Forwarded-* headers follow trusted-proxies alone",
    ),
    (
        "forwarded",
        "the Forwarded header follows trusted-proxies alone",
    ),
    (
        "forwarded-request-headers-filter",
        "the Forwarded header follows trusted-proxies alone",
    ),
    (
        "loadbalancer",
        "an lb:// name without addresses is an error at the start",
    ),
    ("httpclient.proxy", "upstreams are connected to directly"),
    (
        "httpclient.compression",
        "Accept-Encoding and bodies pass through unchanged",
    ),
    (
        "httpclient.websocket",
        "WebSocket frames pass through unchanged",
    ),
    (
        "httpclient.max-header-size",
        "upstream replies have a fixed limit",
    ),
    (
        "httpclient.max-initial-line-length",
        "upstream replies have a fixed limit",
    ),
    (
        "httpclient.ssl.key-store",
        "no client certificate is presented",
    ),
    (
        "httpclient.ssl.ssl-bundle",
        "list PEM files under breakerbox.upstream.ca-certificates",
    ),
];

/// Settings that tune the JVM's machinery, or its own monitoring.
const INERT: &[&str] = &[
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

pub(super) struct Spring<'a> {
    /// Empty in the file of a service, whose port and TLS are its own business.
    root: Node<'a>,
    /// The gateway's prefixes; of each grammar, the newer first.
    pub(super) prefixes: [(Grammar, Node<'a>); 4],
    time_limiters_off: bool,
    time_limiter_off: HashMap<&'a str, bool>,
}

impl<'a> Spring<'a> {
    pub(super) fn read(root: &Node<'a>) -> Self {
        let gateway = root.get("spring.cloud.gateway");
        let breakers = root.get("spring.cloud.circuitbreaker.resilience4j");
        let own = root.get("breakerbox");
        let is_gateway = gateway.exists() || GATEWAY_KEYS.iter().any(|key| own.get(key).exists());
        let by_name = breakers.get("disable-time-limiter-map").named().into_iter();
        Self {
            root: if is_gateway {
                root.clone()
            } else {
                gateway.clone()
            },
            prefixes: [
                (Grammar::WebFlux, gateway.get("server.webflux")),
                (Grammar::Mvc, gateway.get("server.webmvc")),
                (Grammar::Mvc, gateway.get("mvc")),
                (Grammar::WebFlux, gateway),
            ],
            time_limiters_off: breakers
                .get("disable-time-limiter")
                .parse(boolean)
                .unwrap_or(false),
            time_limiter_off: by_name
                .filter_map(|(name, off)| Some((name, off.parse(boolean)?)))
                .collect(),
        }
    }

    /// A key outside the gateway's prefixes.
    pub(super) fn global(&self, path: &'static str) -> Node<'a> {
        self.root.get(path)
    }

    /// A key under the newest prefix that has it.
    pub(super) fn setting(&self, path: &'static str) -> Node<'a> {
        let [newest, older @ ..] = self.prefixes.each_ref().map(|(_, prefix)| prefix.get(path));
        older.into_iter().fold(
            newest,
            |found, next| if found.exists() { found } else { next },
        )
    }

    pub(super) fn has_time_limiter(&self, breaker: &str) -> bool {
        !self
            .time_limiter_off
            .get(breaker)
            .unwrap_or(&self.time_limiters_off)
    }

    /// To be called last, when all that is known has been asked for.
    pub(super) fn report_unsupported(&self, root: &Node<'_>, has_routes: bool) {
        let lacking =
            |node: &Node<'_>, instead: &str| node.warn(format!("not supported: {instead}"));
        for (_, prefix) in &self.prefixes {
            for (path, instead) in UNSUPPORTED {
                let node = prefix.get(path);
                if node.is_set() {
                    lacking(&node, instead);
                }
            }
            let switches = [
                (
                    "discovery.locator.enabled",
                    true,
                    "no routes are made from discovered services; write a route for each, with its addresses under breakerbox.services",
                ),
                (
                    "httpclient.ssl.use-insecure-trust-manager",
                    true,
                    "certificates are always verified; list the issuer under breakerbox.upstream.ca-certificates",
                ),
                (
                    "fail-on-route-definition-error",
                    false,
                    "a route with an error always stops the start; mend it, or use breakerbox.ignore-filters",
                ),
                (
                    "enabled",
                    false,
                    "the routes are served all the same; take them out",
                ),
            ];
            for (path, surprising, instead) in switches {
                let node = prefix.get(path);
                if node.parse(boolean) == Some(surprising) {
                    lacking(&node, instead);
                }
            }
            prefix.accept(&["discovery.locator"]);
            prefix.accept(INERT);
            prefix.report_unknown_keys(Severity::Warning);
        }

        let elsewhere = [
            (
                "spring.security",
                "Spring Security does not run here, so routes are served without it; authenticate in front of the gateway or behind it",
            ),
            (
                "spring.webflux.base-path",
                "routes match the whole path; put the base into their Path predicates",
            ),
            (
                "server.compression.enabled",
                "bodies pass through unchanged; compress upstream",
            ),
        ];
        let has_spring_routes = has_routes && self.setting("routes").is_set();
        for (path, instead) in elsewhere.into_iter().filter(|_| has_spring_routes) {
            let node = self.global(path);
            if node
                .unresolved_texts()
                .any(|text| !matches!(text, "" | "false"))
            {
                lacking(&node, instead);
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
