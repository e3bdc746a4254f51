//! Made-up traffic: phases of Poisson arrivals, each with a known probability of failure.

mod built_in;
mod file;
mod model;

pub(super) use built_in::{GROUPS, built_in, group};
pub(super) use file::read;
pub(super) use model::{Callers, MAX_RATE, Scenario, ScenarioPhase};
