//! The keys of the files as the gateway's readers see them: under `breakerbox`, under the prefixes that
//! releases of Spring Cloud Gateway have used, and elsewhere.

use std::cell::OnceCell;
use std::collections::HashMap;

use breakerbox_config::Severity;
use breakerbox_config::dialect::GATEWAY_KEYS;
use breakerbox_config::source::Node;
use breakerbox_config::source::scalar::{boolean, choice};

use super::base_path::BasePath;
use super::definition::within_limit;
use super::regex::Regexes;

pub(crate) const JWT_PREFIX: &str = "spring.security.oauth2.resourceserver.jwt";
const MAX_IGNORED: usize = 100;

/// The schema that a route is written in, which decides the route's defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Grammar {
    Own,
    WebFlux,
    Mvc,
}

pub(crate) struct GatewayKeys<'a> {
    pub(crate) root: Node<'a>,
    /// The keys under `breakerbox`.
    pub(crate) own: Node<'a>,
    /// Whether the files configure a gateway. If they do not, a service's port and TLS must not apply.
    is_gateway: bool,
    /// The prefixes in `breakerbox.ignore-settings`.
    ignored: Vec<String>,
    pub(crate) base_path: BasePath,
    pub(crate) regexes: Regexes,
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

impl<'a> GatewayKeys<'a> {
    pub(crate) fn read(root: Node<'a>) -> Self {
        let gateway = root.get("spring.cloud.gateway");
        let breakers = root.get("spring.cloud.circuitbreaker.resilience4j");
        let own = root.get("breakerbox");
        let is_gateway = gateway.exists() || GATEWAY_KEYS.iter().any(|key| own.get(key).exists());
        let by_name = breakers.get("disable-time-limiter-map").named().into_iter();
        let ignored = own.get("ignore-settings");
        let ignored = within_limit(&ignored, ignored.list(), MAX_IGNORED, "keys");
        let ignored = ignored.iter().map(|key| key.text().to_owned());
        let mut keys = Self {
            // A lone dot would be a prefix of every key.
            ignored: Vec::from_iter(ignored.filter(|key| key.contains(char::is_alphanumeric))),
            base_path: BasePath::default(),
            regexes: Regexes::default(),
            host_has_port: true,
            wants_tokens: own.get("jwt").exists() || (is_gateway && root.get(JWT_PREFIX).exists()),
            secure_headers: gateway.get("filter.secure-headers"),
            follows_forwarding_headers: OnceCell::new(),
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
            root,
            own,
            is_gateway,
        };
        let include_port = keys.spring("predicate.host.include-port");
        keys.host_has_port = include_port.parse(boolean).unwrap_or(true);
        keys.secure_headers = keys.spring("filter.secure-headers");
        keys.base_path = keys.read_base_path().unwrap_or_default();
        keys
    }

    /// The MVC and WebFlux gateways each read only their own key. A file without routes has no base path.
    fn read_base_path(&self) -> Option<BasePath> {
        let keys = [
            (Grammar::Mvc, "server.servlet", "context-path"),
            (Grammar::WebFlux, "spring.webflux", "base-path"),
        ];
        let mut in_use = keys.into_iter().filter(|it| self.has_routes(it.0));
        in_use.find_map(|(_, block, key)| {
            let block = self.without_ignored(&self.global(block));
            // YAML reads `base-path:/shop`, which lacks a space, as a string and not as a key.
            if block.without_named_children().is_set() {
                block.error(format!(
                    "takes keys; write `{key}: /PATH`, with a plain space after the colon"
                ));
            }
            block.get(key).parse(BasePath::parse)
        })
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
        // If the files configure no gateway, return an empty node, so that a service's `server.port` is not used.
        match self.is_gateway {
            true => self.root.get(path),
            false => self.prefixes[0].1.get(path),
        }
    }

    /// A key under the newest prefix that has it.
    pub(crate) fn spring(&self, path: &'static str) -> Node<'a> {
        let [newer @ .., oldest] = self.prefixes.each_ref().map(|(_, prefix)| prefix.get(path));
        newer.into_iter().find(Node::exists).unwrap_or(oldest)
    }

    pub(crate) fn has_time_limiter(&self, breaker: &str) -> bool {
        let is_off = self.time_limiter_off.get(breaker);
        !is_off.unwrap_or(&self.time_limiters_off)
    }

    /// `node` without the keys that `breakerbox.ignore-settings` lists.
    pub(crate) fn without_ignored<'n>(&self, node: &Node<'n>) -> Node<'n> {
        node.except(&self.ignored)
    }

    /// Reports `node` if it has a value that `ignore-settings` does not cover.
    pub(crate) fn unsupported(&self, node: &Node<'_>, severity: Severity, instead: &str) {
        if self.without_ignored(node).is_set() {
            self.report_unless_ignored(node, severity, &format!("not supported: {instead}"));
        }
    }

    /// Like `unsupported`, but also for a key that has no value.
    pub(crate) fn report_unless_ignored(&self, node: &Node<'_>, severity: Severity, reason: &str) {
        let node = self.without_ignored(node);
        if !node.exists() {
            return;
        }
        let or_ignore = match severity {
            Severity::Error => ". To serve without it, list this key in breakerbox.ignore-settings",
            _ => "",
        };
        node.report(severity, format!("{reason}{or_ignore}"));
    }
}

/// Spring's key is read only if breakerbox's is absent, so that a second file can override a bad value.
pub(super) fn either<'a>(own: Node<'a>, spring: Node<'a>) -> Node<'a> {
    if own.is_set() { own } else { spring }
}
