//! What `breakerbox check` prints: the effective settings, for people.

use std::fmt::{self, Display, Formatter};
use std::net::IpAddr;
use std::time::Duration;

use breakerbox::internals::describe::{Field, describe};
use breakerbox::{Mode, Settings, fields};
use breakerbox_config::internals::one_line;
use breakerbox_config::pipeline::PipelineConfig;
use breakerbox_config::source::scalar::spell;

use super::{GatewayConfig, Route, Target};
use crate::config::HealthCheck;
use crate::config::jwt::JAVA_RULES;
use crate::config::web::join;

impl Display for GatewayConfig {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let base = &self.base;
        let breakers = base
            .breakers
            .iter()
            .map(|(name, config)| format!("{name}: {}", breaker(&config.settings, config.mode)));
        let pipelines = base
            .pipelines
            .iter()
            .filter_map(|(name, config)| Some(format!("{name}: {}", pipeline(config)?)));
        let services = self.services.iter().map(|(name, addresses)| {
            let check = self.health_checks.get(name).map(HealthCheck::describe);
            let service = fields!["addresses": Field::list(addresses), "health_check": check];
            format!("{name}: {}", Field::from(service))
        });
        let fallbacks = self.fallbacks.iter().map(|fallback| match fallback.status {
            Some(status) => format!("{}: {status}", fallback.path),
            None => format!("{}: 200 OK to a safe method, or else 503", fallback.path),
        });
        let cors =
            (self.cors.iter()).map(|(path, it)| format!("{path}: {}", Field::from(it.describe())));
        let jwt = (self.jwt.iter()).map(|it| Field::from(it.describe()).to_string());
        let jwt = jwt.flat_map(|settings| [settings, format!("({JAVA_RULES})")]);
        let mut routes: Vec<_> = self.routes.iter().flat_map(route).collect();
        if let left_out @ 1.. = self.outlines.len() - self.routes.len() {
            routes.push(format!("({left_out} with errors left out)"));
        }
        let sections = [
            ("Gateway", self.server()),
            ("Profiles", vec![join(&base.profiles)]),
            ("CORS", cors.collect()),
            ("Bearer tokens", jwt.collect()),
            ("Breakers", breakers.collect()),
            ("Pipelines, for Rust programs", pipelines.collect()),
            ("Upstreams", self.upstreams()),
            ("Services", services.collect()),
            ("Fallbacks", fallbacks.collect()),
            ("Routes, in match order", routes),
        ];
        for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
            writeln!(f, "{title}")?;
            lines
                .iter()
                .try_for_each(|line| writeln!(f, "  {}", one_line(line)))?;
        }
        Ok(())
    }
}

impl GatewayConfig {
    fn upstreams(&self) -> Vec<String> {
        let has_one_instance = |route: &Route| match &route.target {
            Target::Address(address) => address.host.parse::<IpAddr>().is_ok(),
            Target::Service(_) => false,
            Target::Forward(_) | Target::NoOp => true,
        };
        if self.routes.iter().all(has_one_instance) {
            return Vec::new();
        }
        let upstream = &self.upstream;
        vec![
            format!("host names: resolved every {}", spell(upstream.dns_refresh)),
            format!(
                "instance breaker: {}",
                breaker(&upstream.instance_breaker, Mode::Auto)
            ),
        ]
    }

    fn server(&self) -> Vec<String> {
        if self.outlines.is_empty() {
            return vec!["no routes".to_owned()];
        }
        let tls = if self.tls.is_some() { ", with TLS" } else { "" };
        let admin = self.admin.as_ref().map(|admin| match admin.token {
            Some(_) => format!("admin: {}, with a token", admin.listen),
            None => format!("admin: {}, without a token", admin.listen),
        });
        let fleet =
            (self.fleet.iter()).map(|fleet| format!("fleet: namespace {}", fleet.namespace));
        let trusted = &self.trusted_proxies;
        let proxies = match (&trusted.networks[..], &trusted.pattern) {
            (_, Some(_)) => Some("addresses that match Spring's pattern".to_owned()),
            ([], None) => None,
            (networks, None) => Some(join(networks)),
        };
        let proxies = proxies.map(|proxies| format!("trusted proxies: {proxies}"));
        let listen = [format!("listen: {}{tls}", self.listen)];
        let lines = listen.into_iter().chain(proxies);
        lines.chain(admin).chain(fleet).collect()
    }
}

fn breaker(settings: &Settings, mode: Mode) -> String {
    let described = describe(settings).into_iter();
    let texts = described.filter_map(|it| Some(format!("{}: {}", it.label, it.text?)));
    let mode = (mode != Mode::Auto).then(|| format!("Starts: {mode}"));
    Vec::from_iter(texts.chain(mode)).join("; ")
}

/// Returns `None` if the pipeline has no policy other than a breaker.
fn pipeline(pipeline: &PipelineConfig) -> Option<Field> {
    let fields = pipeline.describe();
    let has_more = (fields.iter()).any(|(key, field)| field.is_on() && *key != "breaker");
    has_more.then(|| fields.into())
}

fn route(route: &Route) -> Vec<String> {
    let (id, target, timeouts) = (&route.id, &route.target, route.timeouts);
    let response = spell(timeouts.response.unwrap_or(Duration::MAX));
    let body_idle = (timeouts.body_idle).map(|it| format!(", body idle timeout {}", spell(it)));
    let body_idle = body_idle.unwrap_or_default();
    let mut lines = vec![format!(
        "{id} -> {target} (response timeout {response}{body_idle})"
    )];
    lines.extend(route.predicates.iter().map(|it| format!("  if {it}")));
    let cors = route.cors.iter().map(|cors| Field::from(cors.describe()));
    lines.extend(cors.map(|cors| format!("  CORS: {cors}")));
    lines.extend(route.filters.iter().map(|filter| format!("  {filter}")));
    lines.extend(route.left_out.iter().map(|it| format!("  (without {it})")));
    lines
}
