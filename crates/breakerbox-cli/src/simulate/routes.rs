//! Which of a log's calls are played, which breakers get them, and how their routes judge them.

use std::collections::BTreeMap;
use std::iter::successors;

use breakerbox::Outcome;
use breakerbox_gateway::GatewayConfig;
use breakerbox_gateway::internals::{
    BreakerRules, PathPattern, Predicate, Route, Target, matches_path,
};

use super::request::{key_of, target_of};
use super::status::{CLIENT_LEFT, NO_STATUS, UNKNOWN, verdict};
use super::traffic::OfferedCall;

/// For a call that names none of the config's routes.
pub(super) const NO_ROUTE: u32 = u32::MAX;

/// Routes may forward in a circle.
const MAX_FORWARDS: usize = 8;

#[derive(clap::Args)]
#[command(next_help_heading = "Logs")]
pub(super) struct Selection {
    /// Play only calls whose path fits a route's pattern, such as '/orders/**'; may be repeated
    #[arg(long, value_name = "PATTERN")]
    path: Vec<PathPattern>,
    /// Play only calls that the log has under this route; may be repeated
    #[arg(long, value_name = "ID")]
    route: Vec<String>,
}

pub(super) struct RouteLookup<'a> {
    selection: &'a Selection,
    in_match_order: &'a [Route],
    /// Each route's number, by its id. Routes with the same id share a number.
    numbers: BTreeMap<&'a [u8], u32>,
    /// The hash of each route's target.
    services: Vec<u64>,
}

/// The rules of the routes that name one breaker, by the routes' numbers.
#[derive(Default)]
pub(super) struct RulesByRoute(BTreeMap<u32, BreakerRules>);

impl Selection {
    pub(super) fn is_empty(&self) -> bool {
        self.path.is_empty() && self.route.is_empty()
    }
}

impl<'a> RouteLookup<'a> {
    pub(super) fn new(selection: &'a Selection, config: Option<&'a GatewayConfig>) -> Self {
        let routes = config.map_or(&[][..], |it| &it.routes);
        let mut numbers = BTreeMap::new();
        for (route, number) in routes.iter().zip(0..) {
            numbers.entry(route.id.as_bytes()).or_insert(number);
        }
        let service = |route: &Route| key_of(route.target.to_string().as_bytes());
        Self {
            selection,
            in_match_order: routes,
            numbers,
            services: Vec::from_iter(routes.iter().map(service)),
        }
    }

    /// What each breaker guards, by its name.
    pub(super) fn by_breaker(&self) -> BTreeMap<&'a str, RulesByRoute> {
        let mut breakers = BTreeMap::<_, RulesByRoute>::new();
        for route in self.in_match_order {
            // A request that is forwarded is logged under the route that it came by.
            let passed = successors(Some(route), |it| self.forwarded_to(it));
            for (breaker, rules) in passed.take(MAX_FORWARDS).flat_map(BreakerRules::of) {
                let RulesByRoute(guarded) = breakers.entry(breaker).or_default();
                let number = self.number(route.id.as_bytes());
                guarded.entry(number).or_insert(rules);
            }
        }
        breakers
    }

    fn forwarded_to(&self, route: &Route) -> Option<&'a Route> {
        let Target::Forward(path) = &route.target else {
            return None;
        };
        let number = self.by_path(path.to_string().as_bytes())?;
        self.in_match_order.get(number as usize)
    }

    pub(super) fn service(&self, route: u32) -> Option<u64> {
        self.services.get(route as usize).copied()
    }

    pub(super) fn selects_paths(&self) -> bool {
        !self.selection.path.is_empty()
    }

    pub(super) fn selects_ids(&self) -> bool {
        !self.selection.route.is_empty()
    }

    /// Whether the log is likely to mix the calls of several routes.
    pub(super) fn need_telling_apart(&self) -> bool {
        self.numbers.len() > 1 && self.selection.is_empty()
    }

    /// Whether a call is played. `request` gives a path, a URL or a whole request line.
    #[inline]
    pub(super) fn selects<'t>(&self, id: &[u8], request: impl FnOnce() -> &'t [u8]) -> bool {
        let Selection { path, route } = self.selection;
        (route.is_empty() || route.iter().any(|it| it.as_bytes() == id))
            && (path.is_empty() || matches_path(path, path_of(&String::from_utf8_lossy(request()))))
    }

    /// The route that the log names, or else the route that the path leads to.
    #[inline]
    pub(super) fn of_call<'t>(&self, id: &[u8], request: impl FnOnce() -> &'t [u8]) -> u32 {
        match self.number(id) {
            NO_ROUTE if self.numbers.len() > 1 => self.by_path(request()).unwrap_or(NO_ROUTE),
            number => number,
        }
    }

    /// The route that a path leads to, or `None` if that depends on a predicate that the log cannot answer.
    fn by_path(&self, request: &[u8]) -> Option<u32> {
        let request = String::from_utf8_lossy(request);
        let path = Some(path_of(&request)).filter(|path| !path.is_empty())?;
        let mut fitting = self.in_match_order.iter().filter(|route| {
            let mut patterns = route.predicates.iter().filter_map(Predicate::paths);
            patterns.all(|patterns| matches_path(patterns, path))
        });
        let first = fitting.next()?;
        let is_sure = first.predicates.iter().all(|it| it.paths().is_some());
        (is_sure || fitting.next().is_none()).then(|| self.number(first.id.as_bytes()))
    }

    #[inline]
    fn number(&self, id: &[u8]) -> u32 {
        self.numbers.get(id).copied().unwrap_or(NO_ROUTE)
    }
}

fn path_of(request: &str) -> &str {
    target_of(request).split('?').next().unwrap_or_default()
}

impl RulesByRoute {
    /// Returns `None` if the route does not use this breaker. An unknown route gets the first route's rules.
    pub(super) fn rules(&self, route: u32) -> Option<&BreakerRules> {
        match route {
            NO_ROUTE => self.0.values().next(),
            route => self.0.get(&route),
        }
    }

    /// The call as this breaker's route would end it, or `None` if it is another route's.
    pub(super) fn judge<'a>(&self, mut call: OfferedCall<'a>) -> Option<OfferedCall<'a>> {
        let rules = self.rules(call.route)?;
        let limit = rules.time_limit.map_or(u128::MAX, |limit| limit.as_nanos());
        if limit < call.latency.into() && call.status != UNKNOWN {
            (call.latency, call.outcome) = (limit as u64, Outcome::Failure);
            call.status = NO_STATUS;
        } else if call.status == CLIENT_LEFT && rules.ignores_drops {
            (call.outcome, call.status) = (Outcome::Ignore, NO_STATUS);
        } else if let Some(verdict) = verdict(rules, call.status) {
            call.outcome = verdict.outcome();
        }
        Some(call)
    }
}
