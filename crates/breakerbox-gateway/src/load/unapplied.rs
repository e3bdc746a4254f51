//! Warns of settings that only the application's own Java code applied, and that now protect nothing.

use std::collections::HashSet;

use breakerbox_config::Severity::Warning;
use breakerbox_config::source::{Node, looks_secret, relaxed};

use super::route::Route;
use super::unsupported::is_on;
use crate::config::keys::GatewayKeys;
use crate::filter::circuit_breaker::bulkhead_name;

/// Top-level keys of breakerbox and of libraries, which other checks cover.
#[rustfmt::skip]
const LIBRARIES: &[&str] = &[
    "breakerbox", "server", "resilience4j", "hystrix", "management", "logging", "eureka", "springdoc",
    "keycloak", "okta", "azure", "bucket4j",
];
/// The keys under `spring` where applications put settings of their own.
const UNDER_SPRING: &[&str] = &["app", "application", "gateway", "jwt", "auth"];

#[rustfmt::skip]
const LIST_WORDS: &[&str] = &[
    "whitelist", "allowlist", "blacklist", "blocklist", "denylist", "allowedips", "blockedips", "publicpaths", "openendpoints",
];

/// If a key seems to restrict access, returns the end of its warning. `path` is the relaxed key without
/// its dots, so that `rate.limit` counts as `rate-limit` does. `name` is the key's last segment.
fn advice(path: &str, name: &str, has_tokens: bool, has_cors: bool) -> Option<&'static str> {
    // The word `author` is not about authentication.
    let path = path.replace("authoriz", "auth").replace("author", "");
    let has = |words: &[&str]| words.iter().any(|word| path.contains(word));
    // A key named like a credential, such as `api.key`, suggests a check in Java code, which does not run here.
    let authenticates = match has(&["jwt", "jwks", "oidc"]) {
        true => !has_tokens,
        false => {
            looks_secret(name)
                || has(&["auth", "security", "apikey", "shiro"])
                || ["secure", "sso", "cas"].contains(&name)
        }
    };
    if authenticates {
        Some(", so it authenticates nobody; use breakerbox.jwt or ForwardAuth")
    } else if has(&["ratelimit", "throttl"]) {
        Some("; use the filter RequestRateLimiter")
    } else if has(LIST_WORDS) {
        Some("; use predicates or breakerbox.jwt.public-paths")
    } else {
        let is_cors = name.starts_with("cors") || path.ends_with("allowedorigins");
        (is_cors && !has_cors).then_some("; set breakerbox.cors")
    }
}

/// Warns of the application's own keys that seem to restrict access.
pub(super) fn report_own_keys(keys: &GatewayKeys<'_>) {
    let has_cors = keys.own.get("cors").is_set() || keys.spring("globalcors").is_set();
    let root = keys.root.in_files();
    // A key does take effect if a placeholder in the settings of the gateway or a library refers to it.
    let (mut applied, mut unread) = (HashSet::new(), Vec::new());
    for (name, node) in children(&root, "") {
        let is_library = LIBRARIES.contains(&&*name);
        if is_library || name == "spring" {
            let placeholders = node
                .unresolved_texts()
                .flat_map(|it| it.split("${").skip(1));
            applied.extend(
                placeholders
                    .filter_map(|it| it.split([':', '}']).next())
                    .map(relaxed),
            );
        }
        let below = children(&node, "").into_iter();
        match &*name {
            "spring" => unread.extend(below.filter(|it| UNDER_SPRING.contains(&&*it.0))),
            // `unsupported` reports `security.oauth2` as an error.
            "security" => unread.extend(below.filter(|it| it.0 != "oauth2")),
            _ if !is_library => unread.push((name, node)),
            _ => {}
        }
    }
    let is_applied = |leaf: &Node<'_>| applied.contains(&relaxed(&leaf.key()));
    while let Some((path, node)) = unread.pop() {
        let name = path.rsplit('.').next().unwrap_or_default();
        match advice(&path.replace('.', ""), name, keys.wants_tokens, has_cors) {
            Some(_) if !is_on(&node) || node.leaves().iter().all(is_applied) => {}
            Some(advice) => {
                let instead = format!("Java code that reads this does not run{advice}");
                keys.unsupported(&node, Warning, &instead);
            }
            None => unread.extend(children(&node, &format!("{path}."))),
        }
    }
}

/// The keys below `node`, each with its relaxed name after `prefix`.
fn children<'a>(node: &Node<'a>, prefix: &str) -> Vec<(String, Node<'a>)> {
    let named = node.without_value().named().into_iter();
    Vec::from_iter(named.map(|(name, child)| (prefix.to_owned() + &relaxed(name), child)))
}

/// In Spring, annotations and beans apply these policies.
pub(super) fn report_policies(keys: &GatewayKeys<'_>, routes: &[Route]) {
    let resilience4j = keys.root.get("resilience4j");
    let instead = |filter| format!("no route applies this; give the routes the filter {filter}");
    for (key, filter) in [("ratelimiter", "RequestRateLimiter"), ("retry", "Retry")] {
        keys.unsupported(&resilience4j.get(key), Warning, &instead(filter));
    }
    let filters = routes.iter().flat_map(|route| &route.filters);
    let named = HashSet::<_>::from_iter(filters.filter_map(bulkhead_name));
    for module in ["bulkhead", "thread-pool-bulkhead"].map(|key| resilience4j.get(key)) {
        let instances =
            ["instances", "backends"].map(|key| module.get(key).without_value().named());
        for (_, node) in instances
            .iter()
            .flatten()
            .filter(|it| !named.contains(it.0))
        {
            keys.unsupported(node, Warning, &instead("Bulkhead with this name"));
        }
    }
}
