//! Spring's discovery locator, which makes a route for each service.

use std::collections::{HashMap, HashSet};

use breakerbox_config::internals::source_of;
use breakerbox_config::source::{Node, Source, shorten};
use serde_json::{Value as Json, json};

use super::route::Route;
use super::targets::ServiceAddresses;
use crate::config::definition::resolve;
use crate::filter::Filter;
use crate::predicate::Predicate;

/// The default prefix of the ids of Spring's generated routes.
const ID_PREFIX: &str = "ReactiveCompositeDiscoveryClient_";

/// Generates a config file with the key `routes`, so that the locator's routes are read like any
/// others. Returns `None` if the locator is off, or if its settings need Java.
pub(super) fn routes<'a>(
    locator: &Node<'_>,
    services: impl ExactSizeIterator<Item = &'a str>,
) -> Option<Source> {
    if !locator.get("enabled").is_true() {
        return None;
    }
    if services.len() == 0 {
        locator.warn(
            "makes no route, since no service is listed; list each under breakerbox.services",
        );
        return None;
    }
    let prefix = locator.get("route-id-prefix").value();
    let prefix = prefix.as_ref().map_or(ID_PREFIX, |it| it.text());
    let lowers_case = locator.get("lower-case-service-id").is_true();
    let mut routes = Vec::new();
    for service in services {
        let setting = |key, default: String| match locator.get(key) {
            node if node.is_set() => argument(&node, &node, service),
            _ => Some(default),
        };
        if setting("include-expression", "true".into())? != "true" {
            continue;
        }
        let id = if lowers_case {
            service.to_lowercase()
        } else {
            service.to_owned()
        };
        let list = |key, default: String| match locator.get(key) {
            list if list.exists() => list.items().iter().map(|it| definition(it, &id)).collect(),
            _ => Some(json!([default])),
        };
        let pattern = regex_syntax::escape(&id);
        routes.push(json!({
            "id": format!("{prefix}{service}"),
            "uri": setting("url-expression", format!("lb://{service}"))?,
            "predicates": list("predicates", format!("Path=/{id}/**"))?,
            "filters": list("filters", format!("RewritePath=/{pattern}/?(?<remaining>.*),/$1"))?,
        }));
    }
    let text = json!({"routes": routes}).to_string();
    Some(source_of("locator.yml", text))
}

/// Converts one predicate or filter, whose arguments are in Spring's expression language.
fn definition(item: &Node<'_>, service: &str) -> Option<Json> {
    if item.is_scalar() {
        let written = resolve(item, item)?;
        let (name, arguments) = written
            .text()
            .split_once('=')
            .unwrap_or((written.text(), ""));
        return Some(format!("{name}={}", evaluate(arguments, service, item)?).into());
    }
    let args = item.get("args");
    let named = args.named_up_to(|_| false, usize::MAX).into_iter();
    let named = named.map(|(key, node)| Some((key, argument(&node, &args, service)?)));
    Some(
        json!({"name": item.get("name").value()?.text(), "args": named.collect::<Option<Json>>()?}),
    )
}

fn argument(node: &Node<'_>, scope: &Node<'_>, service: &str) -> Option<String> {
    evaluate(resolve(node, scope)?.text(), service, node)
}

/// Evaluates a subset of Spring's expression language: `'text'`, numbers, booleans and `serviceId`,
/// joined by `+`. Commas between expressions are kept.
fn evaluate(expression: &str, service: &str, node: &Node<'_>) -> Option<String> {
    let mut text = String::new();
    for (place, piece) in expression.split('\'').enumerate() {
        if place % 2 == 1 {
            text += piece;
            continue;
        }
        for term in piece.replace(',', "+,+").split('+').map(str::trim) {
            match term {
                "serviceId" => text += service,
                "serviceId.toLowerCase()" => text += &service.to_lowercase(),
                "" | "," | "true" | "false" => text += term,
                _ if term.parse::<f64>().is_ok() => text += term,
                _ => {
                    node.warn(format!(
                        "\"{}\" is Java code, so the locator makes no routes; write each route out",
                        shorten(term)
                    ));
                    return None;
                }
            }
        }
    }
    Some(text)
}

/// The access restrictions of the routes in the files, by target.
pub(super) struct Restrictions<'a> {
    by_target: HashMap<String, HashSet<String>>,
    services: &'a ServiceAddresses,
}

impl<'a> Restrictions<'a> {
    pub(super) fn of<'r>(
        written: impl Iterator<Item = &'r Route>,
        services: &'a ServiceAddresses,
    ) -> Self {
        let mut by_target = HashMap::<_, HashSet<_>>::new();
        for route in written {
            let demands = by_target.entry(route.target.to_string()).or_default();
            demands.extend(restrictions(route));
        }
        Self {
            by_target,
            services,
        }
    }

    /// Whether the generated `route` has every restriction that other routes put on its target. Warns if not.
    pub(super) fn are_kept_by(&self, route: &Route, locator: &Node<'_>) -> bool {
        let target = route.target.to_string();
        let kept = Vec::from_iter(restrictions(route));
        let listed = target
            .strip_prefix("lb://")
            .and_then(|name| self.services.addresses.get(name));
        let addresses = listed.into_iter().flatten().map(ToString::to_string);
        let demands = addresses
            .chain([target.clone()])
            .filter_map(|it| self.by_target.get(&it));
        let skipped = demands.flatten().filter(|it| !kept.contains(it)).min();
        if let Some(skipped) = skipped {
            let (target, skipped) = (shorten(&target), shorten(skipped));
            locator.warn(format!(
                "makes no route to {target}, since clients would get around {skipped}"
            ));
        }
        skipped.is_none()
    }
}

/// Describes the filters and predicates of a route that restrict access.
fn restrictions(route: &Route) -> impl Iterator<Item = String> {
    use Predicate::{Host, Method, Path, Time, Weight};
    let restricts = |it: &&Filter| it.authorizes() || it.name == "RequestRateLimiter";
    let only_selects =
        |it: &&Predicate| matches!(it, Path(_) | Host(_) | Method(_) | Time(_) | Weight { .. });
    let predicates = route.predicates.iter().filter(move |it| !only_selects(it));
    let filters = route.filters.iter().filter(restricts);
    (filters.map(ToString::to_string)).chain(predicates.map(ToString::to_string))
}
