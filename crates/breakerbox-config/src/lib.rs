//! Makes [breakerbox]'s breakers and pipelines from YAML and `.properties` files: those written
//! for Resilience4j or Hystrix as they are, or with breakerbox's own keys.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("application.yml");
//! std::fs::write(&path, "
//! resilience4j:
//!   circuitbreaker.instances.orders: {failureRateThreshold: 25, slidingWindowSize: 20}
//!   retry.instances.orders: {maxAttempts: 2}
//! ")?;
//!
//! let policies = breakerbox_config::load(&path)?;
//! let orders = policies.pipeline("orders")?;
//! assert_eq!(orders.run(|| async { Ok::<_, std::io::Error>(7) }).await?, 7);
//!
//! let breaker = policies.registry().get("orders");
//! assert_eq!(breaker.settings().threshold(), 0.25);
//! assert_eq!(breaker.successes(), 1);
//! # Ok(()) }
//! ```
//!
//! [`Loader`] adds overlays and profiles, and gives the resulting settings without building
//! anything. The manual's `docs/reference/config.md` lists the keys.
//!
//! # Features
//!
//! - `tokio`, on by default: async pipelines sleep on tokio's timer. Without it, give one to
//!   [`Config::build_with_timer`], or use blocking pipelines.

mod config;
mod error;
mod loader;
mod policies;
mod problem;

// The gateway reads its own keys with these modules. They are outside the compatibility promise.
#[doc(hidden)]
#[allow(missing_debug_implementations, reason = "values may be secrets")]
pub mod dialect;
#[doc(hidden)]
pub mod internals;
#[doc(hidden)]
pub mod pipeline;
#[doc(hidden)]
#[allow(missing_debug_implementations, reason = "values may be secrets")]
pub mod source;

use std::path::PathBuf;

pub use config::{BreakerConfig, Config};
pub use error::Error;
pub use loader::Loader;
pub use policies::Policies;
pub use problem::{Problem, Severity};

/// Reads one file and builds its breakers and pipelines: short for
/// `Loader::new().file(path).load().build()`.
///
/// # Errors
///
/// The file cannot be read, or has errors. All of them are listed, each with its line.
pub fn load(path: impl Into<PathBuf>) -> Result<Policies, Error> {
    Loader::new().file(path).load().build()
}

/// Compiles and runs the examples in the manual.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/reference/config.md")]
struct Manual;
