//! A circuit breaker: it stops a program from calling a dependency that is down, and lets calls
//! through again once the dependency has recovered.
//!
//! ```
//! use breakerbox::{Breaker, Error, ManualClock, Settings, State};
//! use std::time::Duration;
//!
//! let clock = ManualClock::new(); // leave the clock out in real programs
//! let breaker = Breaker::builder()
//!     .settings(Settings::consecutive(2, Duration::from_secs(5)))
//!     .clock(clock.clone())
//!     .build()?;
//! let down = || Err::<u32, _>("connection refused");
//! let up = || Ok::<_, &str>(7);
//!
//! assert_eq!(breaker.call(down), Err(Error::Inner("connection refused")));
//! assert_eq!(breaker.call(down), Err(Error::Inner("connection refused")));
//!
//! // Open: the dependency is not called.
//! assert!(matches!(breaker.call(up), Err(Error::Rejected(_))));
//!
//! // After the cooldown a probe goes through, and its success closes the circuit.
//! clock.advance(Duration::from_secs(5));
//! assert_eq!(breaker.call(up), Ok(7));
//! assert_eq!(breaker.state(), State::Closed);
//! # Ok::<(), breakerbox::ConfigError>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | guard blocking or async calls | [`Breaker`] |
//! | choose when the circuit opens and closes | [`Settings`] |
//! | guard a stream, or a call that is no closure | [`Permit`] |
//! | keep a breaker per name, host or tenant | [`Registry`] |
//! | try again, or race a slow call | [`Retry`], [`Hedge`], [`RetryBudget`] |
//! | limit calls by rate, number or time | [`RateLimiter`], [`Bulkhead`], [`Timeout`] |
//! | survive overload, with no number to choose | [`PipelineBuilder::adaptive`] |
//! | use several of these on one call, with a fallback | [`Pipeline`] |
//! | give one call a priority or a deadline | [`CallOptions`] |
//! | keep all of them apart for each host or tenant | [`KeyedPipeline`] |
//! | see what a policy does | its `snapshot`, and [`PolicyEvent`] |
//! | put another framework's requests through a pipeline | [`adapter`] |
//! | test without sleeping | [`ManualClock`] |
//!
//! # Features
//!
//! None is on by default, and without them the crate has no dependency.
//!
//! - `redis`: a command of the `redis` crate takes the connection that [`Pipeline::run_mut`] lends.
//! - `serde`: [`Settings`] and snapshots can be serialized and deserialized.
//! - `tokio`: `TokioTimer`, which is then the default [`Timer`] of a [`Pipeline`], and
//!   `Pipeline::run_blocking`.
//! - `tracing`: each [`Transition`] is an event with the target `breakerbox`. Each [`PolicyEvent`]
//!   is a debug event with the target `breakerbox::policy`. Each attempt of a pipeline has a debug
//!   span with the same target.

/// Implements `Debug` for a type whose fields are not worth showing, or cannot be shown.
macro_rules! opaque_debug {
    ($name:ident $(<$($parameter:tt),*>)?) => {
        impl$(<$($parameter),*>)? std::fmt::Debug for $name$(<$($parameter),*>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

mod backoff;
mod breaker;
mod budget;
mod bulkhead;
mod circuit;
mod classifier;
mod clock;
mod config_error;
mod error;
mod event;
mod field;
mod handle;
mod hedge;
mod judgement;
mod latency;
mod listeners;
mod machine;
mod observe;
mod options;
mod pipeline;
mod random;
mod rate_limit;
mod registry;
mod report;
mod retry;
mod settings;
mod snapshot;
mod state;
mod sync;
mod timeout;
mod timings;
mod transition;

pub mod adapter;
#[doc(hidden)]
pub mod internals;

pub use backoff::{Backoff, Jitter};
pub use breaker::{Breaker, BreakerBuilder, OwnedPermit, Permit};
pub use budget::RetryBudget;
pub use bulkhead::{Bulkhead, BulkheadBuilder, BulkheadPermit};
pub use classifier::{Classifier, DefaultClassifier, ErrorClassifier};
#[cfg(feature = "tokio")]
pub use clock::TokioTimer;
pub use clock::{Clock, ManualClock, Sleep, Timer};
pub use config_error::ConfigError;
pub use error::{Error, Rejected, RejectedKind, TimedOut, TimedOutKind};
pub use event::{GiveUpReason, PolicyEvent, PolicyEventKind, RetryCause};
#[doc(hidden)]
pub use field::Field;
pub use hedge::{Hedge, HedgeBuilder};
pub use judgement::{Judgement, RetryDecision};
pub use listeners::Subscription;
pub use observe::Observable;
pub use options::{Attempt, CallOptions, Priority};
pub use pipeline::{BlockingPipeline, Borrowed, KeyedPipeline, Pipeline, PipelineBuilder};
pub use rate_limit::{KeyedRateLimiter, Rate, RateLimiter, RateLimiterBuilder};
pub use registry::{Registry, RegistryBuilder};
pub use report::snapshots::{
    BudgetSnapshot, BulkheadSnapshot, HedgeSnapshot, PipelineSnapshot, RateLimiterSnapshot,
    RetrySnapshot, TimeoutSnapshot,
};
pub use retry::{Retry, RetryBuilder};
pub use settings::{Settings, Verdict, Window};
pub use snapshot::Snapshot;
pub use state::{Mode, Outcome, State};
pub use timeout::Timeout;
pub use timings::{Latencies, Timings};
pub use transition::{Reason, Transition};

/// The result of locking, whether or not another thread panicked with the lock held. No user code
/// runs under the crate's locks, and a breaker must not spread a panic to every caller.
fn unpoisoned<Guard>(result: std::sync::LockResult<Guard>) -> Guard {
    result.unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Compiles and runs the examples in the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../README.md")]
    struct Readme;
    #[doc = include_str!("../../../docs/design/adaptive.md")]
    struct Adaptive;
    #[doc = include_str!("../../../docs/reference/fallbacks.md")]
    struct Fallbacks;
    #[doc = include_str!("../../../docs/reference/limits.md")]
    struct Limits;
    #[doc = include_str!("../../../docs/design/overload.md")]
    struct Overload;
    #[doc = include_str!("../../../docs/reference/pipeline.md")]
    struct Pipeline;
    #[doc = include_str!("../../../docs/reference/priorities.md")]
    struct Priorities;
    #[doc = include_str!("../../../docs/reference/registry.md")]
    struct Registry;
    #[doc = include_str!("../../../docs/reference/retries.md")]
    struct Retries;
    #[doc = include_str!("../../../docs/reference/settings.md")]
    struct Settings;
    #[doc = include_str!("../../../docs/reference/testing.md")]
    struct Testing;
}
