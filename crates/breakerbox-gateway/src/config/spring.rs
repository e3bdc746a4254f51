//! Finds a setting under the prefixes that releases of Spring Cloud Gateway have used.

use std::cell::OnceCell;
use std::collections::HashMap;

use breakerbox_config::dialect::GATEWAY_KEYS;
use breakerbox_config::source::Node;
use breakerbox_config::source::scalar::{boolean, choice};

/// The schema that a route is written in, which decides the route's defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Grammar {
    Own,
    WebFlux,
    Mvc,
}

pub(crate) struct Spring<'a> {
    /// This is empty if the files configure no gateway, since a service's port and TLS must not apply.
    root: Node<'a>,
    /// The gateway's prefixes. For each grammar, the newer prefix comes first.
    pub(crate) prefixes: [(Grammar, Node<'a>); 4],
    /// Whether `Host` patterns are matched with the port.
    pub(crate) host_has_port: bool,
    /// `filter.secure-headers`, which is looked up once because each look-up scans the keys of every route.
    pub(crate) secure_headers: Node<'a>,
    follows_forwarding_headers: OnceCell<bool>,
    /// Whether the files configure bearer tokens, even if those settings have errors.
    pub(crate) wants_tokens: bool,
    time_limiters_off: bool,
    time_limiter_off: HashMap<&'a str, bool>,
}

impl<'a> Spring<'a> {
    pub(crate) fn read(root: &Node<'a>) -> Self {
        let gateway = root.get("spring.cloud.gateway");
        let breakers = root.get("spring.cloud.circuitbreaker.resilience4j");
        let own = root.get("breakerbox");
        let is_gateway = gateway.exists() || GATEWAY_KEYS.iter().any(|key| own.get(key).exists());
        let by_name = breakers.get("disable-time-limiter-map").named().into_iter();
        let mut spring = Self {
            host_has_port: true,
            wants_tokens: own.get("jwt").exists() || (is_gateway && root.get(JWT_PREFIX).exists()),
            secure_headers: gateway.get("filter.secure-headers"),
            follows_forwarding_headers: OnceCell::new(),
            root: if is_gateway { root } else { &gateway }.clone(),
            prefixes: [
                (Grammar::WebFlux, gateway.get("server.webflux")),
                (Grammar::Mvc, gateway.get("server.webmvc")),
                (Grammar::Mvc, gateway.get("mvc")),
                (Grammar::WebFlux, gateway),
            ],
            time_limiters_off: breakers.get("disable-time-limiter").is_true(),
            time_limiter_off: by_name
                .filter_map(|(name, off)| Some((name, off.parse(boolean)?)))
                .collect(),
        };
        let include_port = spring.setting("predicate.host.include-port");
        spring.host_has_port = include_port.parse(boolean).unwrap_or(true);
        spring.secure_headers = spring.setting("filter.secure-headers");
        spring
    }

    pub(crate) fn has_routes(&self, grammar: Grammar) -> bool {
        (self.prefixes.iter()).any(|(its, prefix)| *its == grammar && prefix.get("routes").is_set())
    }

    /// Whether Spring would take a request's remote address from its forwarding headers.
    pub(crate) fn follows_forwarding_headers(&self) -> bool {
        *self.follows_forwarding_headers.get_or_init(|| {
            let strategies = [("native", true), ("framework", true), ("none", false)];
            let strategy = self.global("server.forward-headers-strategy");
            (strategy.parse(choice(&strategies)))
                .or_else(|| self.global("server.use-forward-headers").parse(boolean))
                .unwrap_or(false)
        })
    }

    /// A key outside the gateway's prefixes.
    pub(crate) fn global(&self, path: &'static str) -> Node<'a> {
        self.root.get(path)
    }

    /// A key under the newest prefix that has it.
    pub(crate) fn setting(&self, path: &'static str) -> Node<'a> {
        let [newer @ .., oldest] = self.prefixes.each_ref().map(|(_, prefix)| prefix.get(path));
        newer.into_iter().find(Node::exists).unwrap_or(oldest)
    }

    pub(crate) fn has_time_limiter(&self, breaker: &str) -> bool {
        let is_off = self.time_limiter_off.get(breaker);
        !is_off.unwrap_or(&self.time_limiters_off)
    }
}

pub(crate) const JWT_PREFIX: &str = "spring.security.oauth2.resourceserver.jwt";
