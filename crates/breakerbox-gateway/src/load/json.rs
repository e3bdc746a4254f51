//! What `breakerbox check --json` prints. Fields may be added, but none changed.

use std::time::Duration;

use breakerbox::Settings;
use breakerbox::internals::describe::{Field, describe};
use breakerbox_config::BreakerConfig;
use serde_json::{Value, json};

use super::{GatewayConfig, Route};
use crate::config::{Cors, PathPattern};

impl GatewayConfig {
    /// The breakers, pipelines, services, routes, access settings and problems, as a JSON object.
    pub fn to_json(&self) -> String {
        let base = &self.base;
        let breakers = base.breakers.iter().map(|(name, it)| (name, breaker(it)));
        let pipelines = (base.pipelines.iter()).map(|(name, it)| (name, object(it.describe())));
        let problems = base.problems.iter().map(|problem| {
            json!({
                "severity": problem.severity.to_string(),
                "file": problem.file,
                "line": problem.line,
                "message": problem.message,
            })
        });
        let services = self.services.iter().map(|(name, addresses)| {
            let service = json!({
                "addresses": Value::from_iter(addresses.iter().map(ToString::to_string)),
                "health_check": self.health_checks.get(name).map(|it| object(it.describe())),
            });
            (name.clone(), service)
        });
        let proxies = &self.trusted_proxies;
        let report = json!({
            "breakers": Value::from_iter(breakers),
            "pipelines": Value::from_iter(pipelines),
            "routes": Vec::from_iter(self.outlines.iter().map(|route| &route.id)),
            "timeouts": Value::from_iter(self.routes.iter().map(timeouts)),
            "route_details": Value::from_iter(self.routes.iter().map(route)),
            "cors": Value::from_iter(self.cors.iter().map(cors)),
            "jwt": self.jwt.as_ref().map(|jwt| object(jwt.describe())),
            "services": Value::from_iter(services),
            "upstream": {
                "dns_refresh_ms": millis(self.upstream.dns_refresh),
                "instance_breaker": object(fields(&self.upstream.instance_breaker)),
            },
            "trusted_proxies": {
                "networks": Value::from_iter(proxies.networks.iter().map(ToString::to_string)),
                "has_pattern": proxies.pattern.is_some(),
            },
            "profiles": base.profiles,
            "problems": Value::from_iter(problems),
        });
        format!("{report:#}")
    }
}

/// Milliseconds, as an integer where possible. An unlimited duration is null.
fn millis(duration: Duration) -> Value {
    match u64::try_from(duration.as_millis()) {
        Ok(whole) if Duration::from_millis(whole) == duration => whole.into(),
        Ok(_) => (duration.as_nanos() as f64 / 1e6).into(),
        Err(_) => Value::Null,
    }
}

fn value(field: Field) -> Value {
    match field {
        Field::Absent => Value::Null,
        Field::Count(count) => count.into(),
        Field::Number(number) => number.into(),
        Field::Time(duration) => millis(duration),
        Field::Switch(is_on) => is_on.into(),
        Field::Text(text) => text.into(),
        Field::List(items) => items.into(),
        Field::Group(fields) => object(fields),
    }
}

fn object(fields: impl IntoIterator<Item = (&'static str, Field)>) -> Value {
    Value::from_iter(fields.into_iter().map(|(key, field)| (key, value(field))))
}

fn fields(settings: &Settings) -> impl Iterator<Item = (&'static str, Field)> {
    describe(settings).into_iter().flat_map(|it| it.fields)
}

fn breaker(BreakerConfig { settings, mode, .. }: &BreakerConfig) -> Value {
    object(fields(settings).chain([("mode", Field::text(mode))]))
}

fn timeouts(route: &Route) -> Value {
    json!({
        "route": route.id,
        "connect_ms": millis(route.timeouts.connect),
        "response_ms": route.timeouts.response.map(millis),
        "body_idle_ms": route.timeouts.body_idle.map(millis),
        "body_idle_off": route.timeouts.body_idle == Some(Duration::MAX),
    })
}

fn cors((path, cors): &(PathPattern, Cors)) -> Value {
    object([vec![("path", Field::text(path))], cors.describe()].concat())
}

fn route(route: &Route) -> Value {
    let filters = route.filters.iter().map(|filter| {
        json!({
            "name": filter.name,
            "settings": object(filter.describe()),
            "admits": filter.authorizes(),
            "identity_headers": value(Field::list(filter.identity_headers())),
        })
    });
    json!({
        "id": route.id,
        "uri": route.target.to_string(),
        "predicates": value(Field::list(&route.predicates)),
        "cors": route.cors.as_ref().map(|cors| object(cors.describe())),
        "filters": Value::from_iter(filters),
        "ignored_filters": route.left_out,
    })
}
