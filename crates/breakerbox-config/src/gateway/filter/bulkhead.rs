//! `Bulkhead` limits the requests in flight.

use std::fmt;
use std::time::Duration;

use breakerbox::Verdict;

use super::{Filter, Reader, Syntax};
use crate::gateway::args::Args;
use crate::pipeline::BulkheadConfig;
use crate::source::scalar::{boolean, count, duration};
use crate::source::shorten;

/// How many requests may wait, unless a declared bulkhead has a queue of its own.
const QUEUE: u32 = 1_000;

#[derive(Clone, Debug)]
pub struct Bulkhead {
    /// Filters of one name share their slots, and have equal arguments.
    pub name: String,
    /// Whether it finds its own limit.
    pub is_adaptive: bool,
    /// If it is adaptive, its ceiling, or `u32::MAX`.
    pub max_concurrent: u32,
    /// How many requests may wait for a slot; 0 exactly if `max_wait` is.
    pub queue: u32,
    pub max_wait: Duration,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax("Bulkhead", &["maxConcurrent", "maxWait"], read)];

fn read(args: &Args<'_, '_>, reader: &mut Reader<'_, '_>) -> Option<Filter> {
    let name = match args.value("name") {
        Some(name) => name.text().to_owned(),
        None => reader.route.get().id.clone(),
    };
    let pipeline = reader.dialects.pipelines.get(&name);
    let declared = pipeline.and_then(|pipeline| pipeline.bulkhead.as_ref());
    let max_wait = args.parse("maxWait", duration);
    let max_wait = max_wait.or(declared.map(|declared| declared.longest_wait()));
    let max_wait = max_wait.unwrap_or_default();
    let is_adaptive = args.parse("adaptive", boolean);
    let (is_adaptive, max_concurrent) = match (args.parse("maxConcurrent", limit), declared) {
        (Some(Some(calls)), _) => (is_adaptive == Some(true), calls),
        (Some(None), _) => (true, BulkheadConfig::NO_CEILING),
        (None, Some(it)) => (is_adaptive.unwrap_or(it.is_adaptive), it.max_concurrent),
        (None, None) if is_adaptive == Some(true) => (true, BulkheadConfig::NO_CEILING),
        (None, None) => return args.required("maxConcurrent").and(None),
    };
    let queue = match declared.map(|declared| declared.queue) {
        _ if max_wait.is_zero() => 0,
        Some(queue @ 1..) => queue,
        _ => QUEUE,
    };
    let limits = (is_adaptive, max_concurrent, max_wait);
    if *reader.bulkheads.entry(name.clone()).or_insert(limits) != limits {
        args.node().error(format!(
"the bulkhead \"{}\" has other limits elsewhere; make them equal, or give it another name",
shorten(&name)
));
    }
    Some(Filter::Bulkhead(Bulkhead {
        name,
        is_adaptive,
        max_concurrent,
        queue,
        max_wait,
    }))
}

/// A number of calls, or `None` for `adaptive`.
fn limit(text: &str) -> Result<Option<u32>, String> {
    match text.eq_ignore_ascii_case("adaptive") {
        true => Ok(None),
        false => (count(text).map(Some)).map_err(|reason| format!("{reason}, or write adaptive")),
    }
}

/// Gives a route's adaptive limit to its innermost breaker, since only together can they tell
/// overload from an outage. A route without a bulkhead gets one for an adaptive breaker.
pub(crate) fn pair_with_breaker(mut filters: Vec<Filter>, reader: &Reader<'_, '_>) -> Vec<Filter> {
    let has_bulkhead = filters.iter().any(|filter| match filter {
        Filter::CircuitBreaker(hystrix) => hystrix.max_concurrent.is_some(),
        filter => matches!(filter, Filter::Bulkhead(_)),
    });
    let given = (filters.iter().enumerate()).find_map(|(place, filter)| match filter {
        Filter::Bulkhead(given) if given.is_adaptive => Some((place, given.clone())),
        _ => None,
    });
    let mut breakers = filters.iter_mut().rev().filter_map(|filter| match filter {
        Filter::CircuitBreaker(breaker) => Some(breaker),
        _ => None,
    });
    let is_adaptive = |name: &str| {
        let settings = &reader.dialects.breakers[name].settings;
        settings.evidence().is_some() && settings.verdict() == Verdict::Evidence
    };
    if let Some((place, given)) = given {
        if let Some(breaker) = breakers.next() {
            breaker.limit = Some(given);
            filters.remove(place);
        }
    } else if !has_bulkhead && let Some(breaker) = breakers.find(|it| is_adaptive(&it.breaker)) {
        breaker.limit_is_implied = true;
        breaker.limit = Some(Bulkhead {
            name: breaker.breaker.clone(),
            is_adaptive: true,
            max_concurrent: BulkheadConfig::NO_CEILING,
            queue: 0,
            max_wait: Duration::ZERO,
        });
    }
    filters
}

/// A limit, as `check` words it.
pub(crate) fn describe(is_adaptive: bool, max_concurrent: u32) -> String {
    match (is_adaptive, max_concurrent) {
        (true, BulkheadConfig::NO_CEILING) => "adaptive limit".to_owned(),
        (true, ceiling) => format!("adaptive limit, up to {ceiling} at once"),
        (false, calls) => format!("{calls} at once"),
    }
}

impl fmt::Display for Bulkhead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limit = describe(self.is_adaptive, self.max_concurrent);
        write!(f, "Bulkhead {}; {limit}", self.name)
    }
}
