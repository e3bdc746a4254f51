//! `GET /status`: what the clients of each route or pipeline got, in the words that the dashboard and
//! `breakerbox status` show. `page/api.js` describes the same JSON.
//!
//! A *unit* is whatever has a card: a route, a pipeline, or a breaker on its own. The module `unit` reads the current
//! figures, `history` keeps earlier figures, and `trouble` finds outages in them. From the current and the earlier
//! figures, `state` decides the state of each unit, and `report` fills in the types of `json`.

mod context;
mod details;
mod history;
pub mod json;
mod level;
mod outages;
mod parts;
mod query;
mod report;
mod series;
mod state;
#[cfg(test)]
mod tests;
mod totals;
mod trouble;
mod unit;
mod words;

pub(crate) use history::History;
pub(crate) use query::Query;
pub(crate) use report::report;
pub use totals::{COUNTERS, Counter, Totals};
pub(crate) use unit::Sources;
pub use unit::{InstanceReading, RouteSource, StatusUnit, Unfinished};
