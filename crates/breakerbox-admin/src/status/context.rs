//! What one reply to `GET /status` is made from.

use std::time::Duration;

use breakerbox::internals::fleet;

use super::history::History;
use super::query::Query;
use super::unit::Sources;

pub(super) struct ReportContext<'a> {
    pub(super) sources: &'a Sources,
    pub(super) history: &'a History,
    pub(super) query: &'a Query,
    pub(super) fleet: Option<&'a fleet::Status>,
    /// The time by the registry's clock.
    pub(super) now: Duration,
}
