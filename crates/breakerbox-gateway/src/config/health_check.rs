//! Active health checks. For each setting, breakerbox's keys override Spring Cloud LoadBalancer's.
//! Within either, the keys for one service override the keys for all services.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use breakerbox::fields;
use breakerbox::internals::describe::Fields;
use breakerbox_config::source::scalar::{boolean, duration, or_off, whole};
use breakerbox_config::source::{Node, relaxed};
use http::HeaderValue;
use http::uri::PathAndQuery;

use super::keys::GatewayKeys;
use super::upstream::{PERIODS, period};
use super::url::Address;
use super::web::is_host;

/// A `GET` that each instance of a service must answer with a 2xx or a 3xx.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HealthCheck {
    pub path: PathAndQuery,
    /// The port to check, or `None` for the instance's port.
    pub port: Option<u16>,
    /// The `Host` header, or `None` for the instance's address.
    pub host: Option<HeaderValue>,
    /// The time from the end of one check to the start of the next.
    pub interval: Duration,
    pub timeout: Duration,
}

impl HealthCheck {
    /// The query is left out, since it may hold a secret.
    pub(crate) fn describe(&self) -> Fields {
        fields![
            "path": self.path.path(),
            "port": self.port,
            "host": self.host.as_ref().and_then(|it| it.to_str().ok()),
            "interval_ms": self.interval,
            "timeout_ms": self.timeout,
        ]
    }
}

const INTERVAL: Duration = Duration::from_secs(5);
const SPRING_INTERVAL: Duration = Duration::from_secs(25);
const SPRING_PATH: &str = "/actuator/health";

/// The settings in one block of keys, which may override another block.
#[derive(Clone, Default)]
struct CheckSettings {
    /// `Some(None)` turns the checks off.
    path: Option<Option<PathAndQuery>>,
    port: Option<u16>,
    host: Option<HeaderValue>,
    interval: Option<Duration>,
    timeout: Option<Duration>,
}

impl CheckSettings {
    fn over(self, below: Self) -> Self {
        Self {
            path: self.path.or(below.path),
            port: self.port.or(below.port),
            host: self.host.or(below.host),
            interval: self.interval.or(below.interval),
            timeout: self.timeout.or(below.timeout),
        }
    }
}

pub(crate) fn read(
    keys: &GatewayKeys<'_>,
    services: &BTreeMap<String, Vec<Address>>,
) -> BTreeMap<String, HealthCheck> {
    let own = keys.own.get("upstream.health-check");
    let is_field =
        |key: &str| ["path", "port", "host", "interval", "timeout"].contains(&&*relaxed(key));
    let named = own.get("services").named_up_to(is_field, 1).into_iter();
    let named = named.map(|(name, node)| (name.to_ascii_lowercase(), (own_layer(&node), node)));
    let (mut named, for_all): (BTreeMap<_, _>, _) = (named.collect(), own_layer(&own));
    let balancer = SpringBalancer::read(&keys.global("spring.cloud.loadbalancer"));

    let (mut checks, mut has_path) = (BTreeMap::new(), false);
    for name in services.keys() {
        let lower = name.to_ascii_lowercase();
        let layer = named.remove(&lower).map(|it| it.0).unwrap_or_default();
        let layer = layer.over(for_all.clone()).over(balancer.layer(&lower));
        let interval = layer.interval.unwrap_or(INTERVAL);
        has_path |= layer.path.is_some();
        if let Some(path) = layer.path.flatten() {
            let check = HealthCheck {
                path,
                port: layer.port,
                host: layer.host,
                interval,
                timeout: layer.timeout.unwrap_or(interval),
            };
            checks.insert(name.clone(), check);
        }
    }
    for (_, node) in named.values() {
        node.warn("no lb:// service has this name, so this checks nothing; check its spelling");
    }
    if own.is_set() && !has_path {
        own.warn("checks nothing; it needs a path, and routes to lb:// services");
    }
    checks
}

fn own_layer(node: &Node<'_>) -> CheckSettings {
    let rooted = |text: &str| match text.starts_with('/') {
        true => path(text),
        false => Err("is not a path; write it as /health".into()),
    };
    let layer = CheckSettings {
        path: node.get("path").parse(or_off(rooted)),
        port: node.get("port").parse(whole(1, u16::MAX)),
        host: node.get("host").parse(host),
        interval: node.get("interval").parse(period),
        timeout: node.get("timeout").parse(period),
    };
    node.reject_unknown_keys();
    layer
}

fn host(text: &str) -> Result<HeaderValue, String> {
    (text.parse().ok().filter(|_| is_host(text)))
        .ok_or("is not a host; write it as orders.internal".into())
}

fn path(text: &str) -> Result<PathAndQuery, String> {
    let path = format!("/{}", text.strip_prefix('/').unwrap_or(text));
    (path.parse().ok())
        .filter(|parsed: &PathAndQuery| text.is_ascii() && parsed.as_str() == path)
        .ok_or("has a character that is not allowed in a URL; percent-encode it".into())
}

/// The keys under `spring.cloud.loadbalancer`, or under one of its `clients`.
#[derive(Default)]
struct SpringBalancer {
    is_on: Option<bool>,
    /// The paths by lower-case service name, or for `default`. A blank path is `None`.
    paths: HashMap<String, Option<PathAndQuery>>,
    rest: CheckSettings,
    clients: HashMap<String, SpringBalancer>,
}

impl SpringBalancer {
    fn read(node: &Node<'_>) -> Self {
        let is_field = |key: &str| ["configurations", "healthcheck"].contains(&&*relaxed(key));
        let clients = node.get("clients").without_value().named_up_to(is_field, 1);
        let is_on = is_switched_on(node);
        let is_any_on = clients.iter().any(|it| is_switched_on(&it.1) == Some(true));
        let client = |(name, node): &(String, Node<'_>)| {
            let is_used = is_switched_on(node).or(is_on) == Some(true);
            (name.to_ascii_lowercase(), Self::block(node, is_used))
        };
        Self {
            clients: clients.iter().map(client).collect(),
            ..Self::block(node, is_on == Some(true) || is_any_on)
        }
    }

    fn block(node: &Node<'_>, is_used: bool) -> Self {
        let (keys, is_on) = (node.get("health-check"), is_switched_on(node));
        if !is_used {
            if keys.is_set() {
                keys.warn(
                    "has no effect; set spring.cloud.loadbalancer.configurations to health-check",
                );
            }
            return Self {
                is_on,
                ..Self::default()
            };
        }
        let paths = keys
            .get("path")
            .named_up_to(|_| false, usize::MAX)
            .into_iter();
        // Without repeated checks, Spring checks only when it fetches the instances again.
        let interval = match keys.get("repeat-health-check").parse(boolean) {
            Some(false) => keys.get("refetch-instances-interval"),
            _ => keys.get("interval"),
        };
        let interval = interval.duration(duration);
        Self {
            is_on,
            paths: (paths.map(|(name, it)| (name.to_ascii_lowercase(), it.parse(path)))).collect(),
            rest: CheckSettings {
                port: keys.get("port").parse(whole(1, u16::MAX)),
                interval: interval.map(|it| it.clamp(*PERIODS.start(), *PERIODS.end())),
                ..CheckSettings::default()
            },
            clients: HashMap::new(),
        }
    }

    fn layer(&self, service: &str) -> CheckSettings {
        let blocks = || self.clients.get(service).into_iter().chain([self]);
        if blocks().find_map(|it| it.is_on) != Some(true) {
            return CheckSettings::default();
        }
        let path_of = |name| blocks().find_map(|it| it.paths.get(name).cloned());
        // A blank path turns off a service's checks, but a blank default path means `/`.
        let default = match path_of("default") {
            Some(path) => path.unwrap_or(PathAndQuery::from_static("/")),
            None => PathAndQuery::from_static(SPRING_PATH),
        };
        let defaults = CheckSettings {
            path: Some(path_of(service).unwrap_or(Some(default))),
            interval: Some(SPRING_INTERVAL),
            ..CheckSettings::default()
        };
        blocks().rfold(defaults, |below, it| it.rest.clone().over(below))
    }
}

fn is_switched_on(node: &Node<'_>) -> Option<bool> {
    let chosen = node.get("configurations").value()?;
    Some(chosen.text().eq_ignore_ascii_case("health-check"))
}
