//! Warns of settings that only the application's own Java code applied, and that now protect nothing.

use std::collections::HashSet;

use breakerbox_config::Severity::Warning;
use breakerbox_config::source::{Node, relaxed};

use super::Route;
use super::unsupported::{Unsupported, is_on};
use crate::config::spring::Spring;
use crate::filter::circuit_breaker::bulkhead_name;

/// Top-level keys of breakerbox and of libraries, which other checks cover.
#[rustfmt::skip]
const LIBRARIES: &[&str] = &[
    "breakerbox", "server", "resilience4j", "hystrix", "management", "logging", "eureka", "springdoc",
    "keycloak", "okta", "azure", "bucket4j",
];
/// The keys under `spring` where applications put settings of their own.
const UNDER_SPRING: &[&str] = &["app", "application", "gateway", "jwt", "auth"];

/// Parts of the names that applications give to their security settings.
const TOKEN_WORDS: &[&str] = &["jwt", "jwks", "oidc"];
const AUTH_WORDS: &[&str] = &["authoriz", "security", "apikey", "satoken", "shiro"];
const AUTH_NAMES: &[&str] = &["token", "secure", "sso", "cas"];
#[rustfmt::skip]
const LIST_WORDS: &[&str] = &[
    "whitelist", "allowlist", "blacklist", "blocklist", "denylist", "allowedips", "blockedips", "publicpaths", "openendpoints",
];

const NOT_AUTHENTICATED: &str = "Java code that reads this does not run, so it authenticates \
    nobody; use breakerbox.jwt or ForwardAuth";

pub(super) fn report(
    root: &Node<'_>,
    spring: &Spring<'_>,
    routes: &[Route],
    unsupported: &Unsupported,
) {
    let has_cors = root.get("breakerbox.cors").is_set() || spring.setting("globalcors").is_set();
    let instead = |name: &str| {
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        if has(TOKEN_WORDS) {
            (!spring.wants_tokens).then_some(NOT_AUTHENTICATED)
        } else if has(AUTH_WORDS)
            || AUTH_NAMES.contains(&name)
            || name.replace("author", "").contains("auth")
        {
            Some(NOT_AUTHENTICATED)
        } else if has(&["ratelimit", "throttl"]) {
            Some("Java code that reads this does not run; use the filter RequestRateLimiter")
        } else if has(LIST_WORDS) {
            Some(
                "Java code that reads this does not run; use predicates or breakerbox.jwt.public-paths",
            )
        } else {
            ((name.starts_with("cors") || name == "allowedorigins") && !has_cors)
                .then_some("Java code that reads this does not run; set breakerbox.cors")
        }
    };
    // A key does take effect if a placeholder in the gateway's settings refers to it.
    let settings = ["breakerbox", "spring.cloud.gateway"].map(|key| root.get(key));
    let placeholders = settings
        .iter()
        .flat_map(Node::unresolved_texts)
        .flat_map(|it| it.split("${").skip(1));
    let applied =
        HashSet::<_>::from_iter(placeholders.filter_map(|it| it.split([':', '}']).next()));
    let is_applied = |node: &Node<'_>| node.leaves().iter().all(|it| applied.contains(&*it.key()));
    let mut unread = root.in_files().without_value().named();
    while let Some((name, node)) = unread.pop() {
        let (is_top, name) = (node.key() == name, relaxed(name));
        let children = || node.without_value().named().into_iter();
        match instead(&name) {
            Some(_) if !is_on(&node) || is_applied(&node) => {}
            _ if is_top && LIBRARIES.contains(&&*name) => {}
            _ if is_top && name == "spring" => {
                unread.extend(children().filter(|it| UNDER_SPRING.contains(&it.0)))
            }
            // Some keys under `security` belong to a library, and `unsupported` reports those as errors.
            Some(instead) if !(is_top && name == "security") => {
                unsupported.report(&node, Warning, instead)
            }
            _ => unread.extend(
                children().filter(|it| !(is_top && name == "security" && it.0 == "oauth2")),
            ),
        }
    }
    report_policies(&root.get("resilience4j"), routes, unsupported);
}

/// In Spring, annotations and beans apply these policies.
fn report_policies(resilience4j: &Node<'_>, routes: &[Route], unsupported: &Unsupported) {
    let instead = |filter| format!("no route applies this; give the routes the filter {filter}");
    for (key, filter) in [("ratelimiter", "RequestRateLimiter"), ("retry", "Retry")] {
        unsupported.report(&resilience4j.get(key), Warning, &instead(filter));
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
            unsupported.report(node, Warning, &instead("Bulkhead with this name"));
        }
    }
}
