//! The metrics, for a Prometheus scrape or for the `metrics` facade.

mod breakers;
#[cfg(feature = "metrics")]
mod facade;
mod family;
mod policies;
mod scrape;

#[cfg(feature = "metrics")]
pub use facade::MetricsPublisher;
pub use family::{Family, Metrics};
pub(crate) use scrape::{GatewayMetrics, scrape};
