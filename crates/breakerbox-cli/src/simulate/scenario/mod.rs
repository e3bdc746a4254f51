//! Made-up traffic: phases of Poisson arrivals, each with a known probability of failure.

mod file;
mod model;
mod overload;
mod suite;

pub(super) use file::read;
pub(super) use model::{Callers, Group, MAX_RATE, Phase, Scenario};

pub(super) const GROUPS: [&str; 4] = ["suite", "overload", "health", "priorities"];

/// The built-in scenarios of one of the [`GROUPS`].
pub(super) fn group(name: &str) -> Option<Vec<&'static str>> {
    match name {
        "suite" => Some(suite::SUITE.into()),
        "overload" => Some(overload::OVERLOAD.map(|it| it.0).into()),
        "health" => Some(overload::HEALTH.map(|it| it.0).into()),
        "priorities" => Some(overload::PRIORITIES.map(|it| it.0).into()),
        _ => None,
    }
}

pub(super) fn built_in(name: &str, rate: Option<f64>) -> Option<Scenario> {
    suite::built_in(name, rate).or_else(|| overload::built_in(name, rate))
}
