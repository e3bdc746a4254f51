//! Adapters that put [`breakerbox`] on tower services, and on HTTP and gRPC clients and servers.
//!
//! | To guard | With a breaker | With a whole [`Pipeline`](breakerbox::Pipeline) |
//! |---|---|---|
//! | a hyper or tonic client | [`BreakerLayer::http`], [`KeyedBreakerLayer::per_host`] | [`PipelineLayer::http`] |
//! | any other tower service | [`BreakerLayer::new`], [`KeyedBreakerLayer::new`] | [`PipelineLayer::new`] |
//! | a reqwest client | | `PipelineMiddleware` |
//! | an axum, tonic or hyper server | | [`ServerLayer`] |
//!
//! A client's layer fails with a [`BoxError`] that downcasts to [`Rejected`](breakerbox::Rejected),
//! [`TimedOut`](breakerbox::TimedOut) or the inner service's own error; [`ErrorExt`] tells them apart.
//! [`HttpClassifier`] says which responses are failures.
//!
//! # Features
//!
//! - `tokio` (default): turns on the same feature of `breakerbox`, so that pipelines have a timer.
//! - `reqwest`: `PipelineMiddleware`, for `reqwest-middleware` 0.5 and reqwest 0.13.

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

mod breaker;
mod classify;
mod error_ext;
mod http;
mod key;
mod local;
#[cfg(feature = "reqwest")]
mod middleware;
mod pipeline;
mod readiness;
mod replay;
mod server;
mod timer;

#[doc(hidden)]
pub mod internals;

pub use crate::http::{BodyError, HttpClassifier, JudgedBody, is_idempotent};
pub use breaker::{
    BreakerFuture, BreakerLayer, BreakerService, KeyedBreakerFuture, KeyedBreakerLayer,
    KeyedBreakerService,
};
pub use classify::{AnyError, Classify, ClassifyFn};
pub use error_ext::ErrorExt;
pub use key::{Key, PerHost, Unkeyed};
#[cfg(feature = "reqwest")]
pub use middleware::PipelineMiddleware;
pub use pipeline::{AnyRequests, HttpRequests, PipelineFuture, PipelineLayer, PipelineService};
pub use replay::ReplayBody;
pub use server::{ServerLayer, ServerService};

/// The error of a guarded service, as in tower.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Compiles and runs the examples in the manual.
#[cfg(all(doctest, feature = "reqwest"))]
#[doc = include_str!("../../../docs/reference/tower.md")]
struct Manual;
