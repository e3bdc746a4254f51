//! What `breakerbox check` prints: the effective settings, for people.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use breakerbox::{Backoff, Jitter, Mode, Window};

use super::json::verdict_name;
use super::web::join;
use super::{GatewayConfig, Predicate, Route, Target};
use crate::BreakerConfig;
use crate::pipeline::PipelineConfig;
use crate::problem::one_line;
use crate::source::scalar::spell;

impl Display for GatewayConfig {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let base = &self.base;
        let breakers = base
            .breakers
            .iter()
            .map(|(name, config)| format!("{name}: {}", breaker(config)));
        let pipelines = base
            .pipelines
            .iter()
            .filter_map(|(name, config)| Some(format!("{name}: {}", pipeline(config)?)));
        let services = self
            .services
            .iter()
            .map(|(name, addresses)| format!("{name}: {}", join(addresses)));
        let fallbacks = self.fallbacks.iter().map(|fallback| match fallback.status {
            Some(status) => format!("{}: {status}", fallback.path),
            None => format!("{}: 200 OK to a safe method, or else 503", fallback.path),
        });
        let mut routes: Vec<_> = self.routes.iter().flat_map(route).collect();
        if self.outlines.len() > self.routes.len() {
            routes.push(format!(
                "({} with errors left out)",
                self.outlines.len() - self.routes.len()
            ));
        }
        let sections = [
            (
                "Gateway",
                if self.outlines.is_empty() {
                    vec!["no routes".to_owned()]
                } else {
                    self.server()
                },
            ),
            ("Profiles", vec![join(&base.profiles)]),
            ("Breakers", breakers.collect()),
            ("Pipelines, for Rust programs", pipelines.collect()),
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
    fn server(&self) -> Vec<String> {
        let mut lines = vec![format!(
            "listen: {}{}",
            self.listen,
            if self.tls.is_some() { ", with TLS" } else { "" }
        )];
        lines.extend(self.admin.iter().map(|admin| {
            format!(
                "admin: {}, {} token",
                admin.listen,
                if admin.token.is_some() {
                    "with a"
                } else {
                    "without a"
                }
            )
        }));
        lines.extend(
            self.fleet
                .iter()
                .map(|fleet| format!("fleet: namespace {}", fleet.namespace)),
        );
        lines
    }
}

fn percent(share: f64) -> String {
    format!("{}%", (share * 1e8).round() / 1e6)
}

fn limit(duration: Option<Duration>) -> String {
    spell(duration.unwrap_or(Duration::MAX))
}

pub(super) fn schedule(backoff: Backoff) -> String {
    let mut text = spell(backoff.base());
    if backoff.factor() > 1.0 {
        text += &format!(" growing {}x", backoff.factor());
        text.extend(backoff.max().map(|max| format!(" up to {}", spell(max))));
    }
    if backoff.jitter() != Jitter::None {
        text += " with jitter";
    }
    text
}

fn breaker(BreakerConfig { settings, mode }: &BreakerConfig) -> String {
    let (threshold, minimum) = (percent(settings.threshold()), settings.min_requests());
    let mut rules = Vec::from_iter(settings.window().map(|window| match window {
        Window::Count(calls) => format!(
            "{threshold} of the last {calls} calls (at least {})",
            minimum.min(calls)
        ),
        Window::Time { length, .. } | Window::Fixed(length) => format!(
            "{threshold} of at least {minimum} calls in {}",
            spell(length)
        ),
        other => format!("{threshold} of {other:?}"),
    }));
    rules.extend(
        settings
            .evidence()
            .map(|limit| format!("evidence {limit} of a failure rate above {threshold}")),
    );
    rules.extend(
        settings
            .consecutive_failures()
            .map(|failures| format!("{failures} failures in a row")),
    );
    rules.extend(
        settings
            .slow_calls()
            .map(|(slow, rate)| format!("{} slower than {}", percent(rate), spell(slow))),
    );
    let mut text = format!(
        "opens at {}; cooldown {}; half-open max {}, verdict {}",
        rules.join(" or "),
        schedule(settings.cooldown()),
        settings.half_open_max(),
        verdict_name(settings.verdict()),
    );
    text.extend(
        settings
            .half_open_timeout()
            .map(|timeout| format!(", timeout {}", spell(timeout))),
    );
    if *mode != Mode::Auto {
        text += &format!("; starts {mode}");
    }
    text
}

/// `None` if it is no more than a breaker.
fn pipeline(pipeline: &PipelineConfig) -> Option<String> {
    let policies = [
        pipeline
            .deadline
            .map(|deadline| format!("deadline {}", spell(deadline))),
        pipeline.retry.map(|retry| {
            format!(
                "retries {} after {}",
                retry.retries,
                schedule(retry.backoff)
            )
        }),
        pipeline
            .hedge
            .map(|hedge| format!("backups {} after {}", hedge.backups, spell(hedge.delay))),
        pipeline.rate_limiter.map(|limiter| {
            format!(
                "rate {} in {}",
                limiter.rate.permits(),
                spell(limiter.rate.period())
            )
        }),
        pipeline
            .bulkhead
            .map(|bulkhead| format!("{} at once", bulkhead.max_concurrent)),
        pipeline
            .breaker
            .as_ref()
            .map(|name| format!("breaker {name}")),
        pipeline
            .timeout
            .map(|timeout| format!("timeout {}", spell(timeout))),
    ];
    let policies: Vec<_> = policies.into_iter().flatten().collect();
    (policies.len() > usize::from(pipeline.breaker.is_some())).then(|| policies.join("; "))
}

fn route(route: &Route) -> Vec<String> {
    let target = match &route.target {
        Target::Address(address) => address.to_string(),
        Target::Service(name) => format!("lb://{name}"),
        Target::Forward(path) => format!("forward:{path}"),
        Target::NoOp => "no://op".to_owned(),
    };
    let mut lines = vec![format!(
        "{} -> {target} (response timeout {})",
        route.id,
        limit(route.response_timeout)
    )];
    lines.extend(
        route
            .predicates
            .iter()
            .map(|condition| format!("  if {}", predicate(condition))),
    );
    lines.extend(route.filters.iter().map(|filter| format!("  {filter}")));
    lines
}

/// The values that headers and parameters must have, or are given, may be credentials.
fn predicate(predicate: &Predicate) -> String {
    let test = |has_pattern| {
        if has_pattern {
            "matches its pattern"
        } else {
            "is present"
        }
    };
    match predicate {
        Predicate::Path(patterns) => format!("Path {}", join(patterns)),
        Predicate::Host(patterns) => format!("Host {}", join(patterns)),
        Predicate::Method(methods) => format!("Method {}", join(methods)),
        Predicate::Header(name, pattern) => format!("Header {name} {}", test(pattern.is_some())),
        Predicate::Query(name, pattern) => format!("Query {name} {}", test(pattern.is_some())),
    }
}
