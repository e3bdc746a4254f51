//! Adapters that put [`breakerbox`] on HTTP and gRPC clients and servers.

mod http;
mod replay;

#[doc(hidden)]
pub mod internals;

pub use crate::http::{HttpClassifier, JudgedBody, is_idempotent};
pub use replay::ReplayBody;

/// The error of a guarded service, as in tower.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
