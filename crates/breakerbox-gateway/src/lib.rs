//! An HTTP reverse proxy with circuit breakers, configured as Spring Cloud Gateway is.
//!
//! `breakerbox gateway` runs it from files. This crate embeds it in another program:
//!
//! ```
//! use breakerbox_config::Loader;
//! use breakerbox_gateway::Gateway;
//!
//! let yaml = "
//! breakerbox:
//!   listen: 127.0.0.1:0
//!   routes:
//!     - id: orders
//!       uri: http://127.0.0.1:9001
//!       predicates: [Path=/orders/**]
//!       filters: [CircuitBreaker=orders]
//! ";
//! let gateway = Gateway::start(&Loader::new().text("gateway.yml", yaml).load_gateway())?;
//! assert_ne!(gateway.address().port(), 0);
//! assert!(gateway.registry().find("orders").is_some());
//! gateway.shutdown();
//! # Ok::<(), breakerbox_gateway::Error>(())
//! ```
//!
//! It logs through `tracing`, under the targets `breakerbox` (transitions), `breakerbox_gateway` and
//! `breakerbox_gateway::access`. Signals and the watching of files are left to the program.
//!
//! With the feature `traces`, which is on by default, it sends OpenTelemetry spans if the environment
//! has `OTEL_EXPORTER_OTLP_ENDPOINT`.

// Imports run one way: `server`, `plan`, `routing`, `load`, `predicate`, `filter`, `access`, `upstream`, `exchange`,
// `traces`, `judge`, `net`, `config`.
mod access;
#[doc(hidden)]
mod config;
mod control;
mod ending;
mod error;
mod exchange;
mod filter;
mod fleet;
mod gateway;
mod judge;
mod load;
mod lock;
mod metrics;
mod net;
mod plan;
#[doc(hidden)]
mod predicate;
mod routing;
mod server;
mod thread;
mod throttle;
#[cfg(feature = "traces")]
mod traces;
mod upstream;
mod versioned;

#[doc(hidden)]
pub mod internals;

pub use error::Error;
pub use gateway::Gateway;
pub use load::GatewayConfig;
