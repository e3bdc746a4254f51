//! Lets many processes learn of an outage together, through Valkey or Redis.
//!
//! ```no_run
//! use breakerbox::{Registry, Settings};
//! use breakerbox_fleet::Fleet;
//!
//! let registry = Registry::builder().configure("orders", Settings::default()).build()?;
//! let fleet = Fleet::builder("redis://store.internal:6379").namespace("shop").attach(&registry)?;
//!
//! // Use the registry's breakers as usual.
//!
//! fleet.leave();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Every node keeps deciding for itself, and no call through a breaker waits for the store. A
//! background thread adds three things:
//!
//! - When most nodes have opened a breaker on their own evidence, the others open it too, unless
//!   their own calls are succeeding.
//! - During the outage, nodes take turns to probe.
//! - [`set_mode`](breakerbox::Breaker::set_mode) and [`reset`](breakerbox::Breaker::reset) on one
//!   node reach all nodes.
//!
//! A [`FleetRateLimiter`] holds one rate limit across the fleet. Without the store, nodes carry on
//! alone and rejoin by themselves. Both are logged through `tracing`, with the target `breakerbox_fleet`.

mod builder;
mod decide;
mod error;
mod fleet;
mod limiter;
mod node;
mod protocol;
mod store;
mod task;

pub use builder::FleetBuilder;
pub use error::Error;
pub use fleet::Fleet;
pub use limiter::{Allowance, FleetRateLimiter};

/// Ignores poisoning, since nothing that can panic runs under this crate's locks.
fn unpoisoned<Guard>(result: std::sync::LockResult<Guard>) -> Guard {
    result.unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Compiles the examples in the manual.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/reference/fleet.md")]
struct Manual;
