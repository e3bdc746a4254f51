//! See and steer the breakers of a [`Registry`](breakerbox::Registry): a live dashboard, Prometheus
//! metrics under Resilience4j's names, its Actuator endpoints, and a Hystrix stream.
//!
//! ```no_run
//! use breakerbox::Registry;
//! use breakerbox_admin::Admin;
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let registry = Registry::new();
//! let admin = Admin::builder(registry.clone()).build()?;
//! tokio::spawn(admin.bind("127.0.0.1:9090".parse()?).await?.serve());
//! # Ok(()) }
//! ```
//!
//! [`Admin`] is also a tower and a hyper service, to mount in a server of your own. Either way it
//! needs a tokio runtime.
//!
//! | Path | Serves |
//! |---|---|
//! | `/` | the dashboard |
//! | `/status` | what the dashboard shows, as JSON |
//! | `/metrics`, `/actuator/prometheus` | metrics |
//! | `/actuator/circuitbreakers` | states, and overrides by POST |
//! | `/actuator/circuitbreakerevents` | recent transitions and resets |
//! | `/actuator/health` | health, by breaker |
//! | `/hystrix.stream` | server-sent events for the Hystrix dashboard and Turbine |
//! | `/livez`, `/readyz` | probes, which need no token |
//!
//! [`AdminBuilder::watch`] adds the other policies. With the feature `metrics`, `MetricsPublisher` gives the
//! same figures to a program's own exporter.

mod access;
mod actuator;
mod admin;
mod dashboard;
mod endpoints;
mod error;
mod events;
mod hystrix;
mod listen;
mod lock;
mod metrics;
mod pending;
mod reading;
mod reply;
mod sampler;
mod server;
mod status;
mod window;

#[doc(hidden)]
pub mod internals;

pub use admin::{Admin, AdminBuilder};
pub use error::Error;
#[cfg(feature = "metrics")]
pub use metrics::MetricsPublisher;
// For the gateway, which pins this crate's exact version.
#[doc(hidden)]
pub use metrics::{Family, Metrics};
pub use reply::AdminBody;
pub use server::AdminServer;

/// Compiles and runs the examples in the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../docs/reference/admin.md")]
    struct Admin;
    #[cfg(feature = "metrics")]
    #[doc = include_str!("../../../docs/reference/metrics.md")]
    struct Metrics;
}
