//! What shows only when routes are seen together.

use std::collections::{HashMap, HashSet};

use super::routes::Draft;
use crate::dialect::Dialects;
use crate::gateway::{Fallback, Filter, KeyResolver, PathPattern, PathTemplate, Predicate, Target};
use crate::source::{Node, shorten};

pub(super) fn check(
    routes: &[Draft<'_>],
    fallbacks: &[Fallback],
    dialects: &Dialects<'_>,
    has_fleet: bool,
    root: &Node<'_>,
) {
    check_ids(routes);
    check_forwards(routes, fallbacks);
    check_breakers(routes, dialects);
    check_bulkheads(routes);

    let mut filters = routes.iter().flat_map(|route| &route.filters);
    if !has_fleet && filters.any(|(filter, _)| matches!(filter, Filter::RequestRateLimiter(_))) {
        let stores = [root.get("spring.data.redis"), root.get("spring.redis")];
        for store in stores.iter().filter(|store| store.is_set()) {
            store.warn(
                "not used, so rate limits hold per process; set breakerbox.fleet.url to share them",
            );
        }
    }
}

/// For a gateway that trusts no proxy.
pub(super) fn check_forwarding_headers(routes: &[Draft<'_>]) {
    let check = |name: &str, node: &Node<'_>| {
        if name == "forwarded" || name.starts_with("x-forwarded-") {
            node.warn(format!(
                "{} is removed from every request before this sees it; \
                 list the proxies that send it under breakerbox.trusted-proxies",
                shorten(name)
            ));
        }
    };
    for route in routes {
        for predicate in &route.predicates {
            if let Predicate::Header(name, _) = predicate {
                check(name.as_str(), &route.node.get("predicates"));
            }
        }
        for (filter, node) in &route.filters {
            if let Filter::RequestRateLimiter(limiter) = filter
                && let KeyResolver::Header(name) = &limiter.key
            {
                check(name.as_str(), node);
            }
        }
    }
}

fn check_ids(routes: &[Draft<'_>]) {
    let mut ids = HashSet::new();
    for route in routes.iter().filter(|route| !ids.insert(&route.id)) {
        route.node.warn(format!(
            "another route has the id \"{}\", so logs and metrics cannot tell them apart; rename one",
            shorten(&route.id)
        ));
    }
}

fn check_forwards(routes: &[Draft<'_>], fallbacks: &[Fallback]) {
    // For each path, the first two routes that fit: one of them is not the route that asks.
    let mut servers: HashMap<String, Vec<usize>> = HashMap::new();
    let mut is_served = |template: &PathTemplate, asking: usize| {
        let path = template.to_string();
        let fits = |pattern: &PathPattern| pattern.could_match(&path);
        if fallbacks.iter().any(|fallback| fits(&fallback.path)) {
            return true;
        }
        let serves = |index: &usize| {
            routes[*index]
                .predicates
                .iter()
                .all(|predicate| match predicate {
                    Predicate::Path(patterns) => patterns.iter().any(fits),
                    _ => true,
                })
        };
        let found = servers.entry(path.clone());
        let found = found.or_insert_with(|| (0..routes.len()).filter(serves).take(2).collect());
        found.iter().any(|index| *index != asking)
    };
    for (index, route) in routes.iter().enumerate() {
        let mut check = |template: &PathTemplate, node: &Node<'_>, effect: &str| {
            if !is_served(template, index) {
                let path = shorten(&template.to_string());
                node.warn(format!(
                    "nothing serves forward:{path}, so {effect}; \
                     add a route for that path, or a reply under breakerbox.fallbacks"
                ));
            }
        };
        if let Some(Target::Forward(template)) = &route.target {
            check(template, &route.node.get("uri"), "the route answers 404");
        }
        for (filter, node) in &route.filters {
            if let Filter::CircuitBreaker(filter) = filter
                && let Some(template) = &filter.fallback
            {
                check(
                    template,
                    node,
                    "failures are answered as if there were no fallback",
                );
            }
        }
    }
}

fn check_breakers(routes: &[Draft<'_>], dialects: &Dialects<'_>) {
    let mut first_users: HashMap<&str, (&str, String)> = HashMap::new();
    let mut reported = HashSet::new();
    for route in routes {
        for (filter, node) in &route.filters {
            let Filter::CircuitBreaker(filter) = filter else {
                continue;
            };
            let call = filter
                .timeout
                .into_iter()
                .chain(route.timeouts.response)
                .min();
            dialects.check_half_open_timeout(&filter.breaker, call, node);

            let upstream = match &route.target {
                Some(Target::Address(address)) => format!("{}:{}", address.host, address.port),
                Some(Target::Service(name)) => name.clone(),
                _ => continue,
            };
            let (first_id, first_upstream) = first_users
                .entry(&filter.breaker)
                .or_insert((&route.id, upstream.clone()));
            if *first_upstream != upstream && reported.insert(&filter.breaker) {
                node.warn(format!(
                    "the breaker \"{}\" guards different upstreams (routes \"{}\" and \"{}\"), so \
                     one that fails cuts off the other; give each its own name, or leave the name out",
                    shorten(&filter.breaker),
                    shorten(first_id),
                    shorten(&route.id),
                ));
            }
        }
    }
}

fn check_bulkheads(routes: &[Draft<'_>]) {
    let mut by_name = HashMap::new();
    for (filter, node) in routes.iter().flat_map(|route| &route.filters) {
        if let Filter::Bulkhead(bulkhead) = filter
            && *by_name.entry(&bulkhead.name).or_insert(bulkhead) != bulkhead
        {
            node.error(format!(
                "the bulkhead \"{}\" has other limits elsewhere; make them equal, or give it another name",
                shorten(&bulkhead.name)
            ));
        }
    }
}
