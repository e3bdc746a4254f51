//! The metrics, for a Prometheus scrape or for the `metrics` facade.

#[cfg(feature = "metrics")]
mod facade;
mod policies;
mod scrape;
mod text;

#[cfg(feature = "metrics")]
pub use facade::MetricsPublisher;
pub(crate) use scrape::{Collector, scrape};
pub use text::{CounterFamily, GaugeFamily, HistogramFamily, Metrics};
