//! The gateway's rules, for calls that the simulator replays.

use std::time::Duration;

use breakerbox::Outcome;
use breakerbox_tower::HttpClassifier;

use crate::config::PathPattern;
use crate::exchange::path::{normalize, without_blank_segments};
use crate::filter::{Filter, Variables, circuit_breaker};
use crate::load::Route;
use crate::routing::matching::path_fits;

/// How one of a route's breakers judges its calls.
#[derive(Debug)]
pub struct Rules {
    classifier: HttpClassifier,

    /// A call that takes longer fails then.
    pub time_limit: Option<Duration>,
    /// Whether a call whose client leaves goes uncounted.
    pub ignores_drops: bool,
}

impl Rules {
    /// Those of each breaker on `route`, with its name.
    pub fn of(route: &Route) -> impl Iterator<Item = (&str, Self)> {
        let filters = route.filters.iter().enumerate();
        filters.filter_map(|(place, filter)| {
            let filter = filter.spec::<circuit_breaker::Spec>()?;
            // The response timeout ends one attempt, and such a filter then makes another.
            let repeats = |it: &Filter| ["Retry", "Hedge"].contains(&it.name);
            let has_one_attempt = !route.filters[place..].iter().any(repeats);
            let response_timeout = route.timeouts.response.filter(|_| has_one_attempt);
            let rules = Self {
                classifier: filter.classifier(),

                time_limit: filter.timeout.into_iter().chain(response_timeout).min(),
                ignores_drops: filter.cancel_on_disconnect,
            };
            Some((filter.breaker.as_str(), rules))
        })
    }

    /// What an upstream's reply with this status counts as.
    pub fn outcome(&self, status: u16) -> Outcome {
        circuit_breaker::outcome_of_status(&self.classifier, status)
    }
}

/// Whether a `Path` predicate with these patterns holds for a request with this path.
pub fn matches_path(patterns: &[PathPattern], path: &str) -> bool {
    normalize(path).is_some_and(|path| {
        let path = without_blank_segments(&path);
        (patterns.iter()).any(|pattern| path_fits(pattern, &path, &mut Variables::default()))
    })
}
