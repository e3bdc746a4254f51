//! What HTTP and gRPC messages mean to a breaker.

pub(crate) mod attempt;
mod body;
mod body_error;
mod classifier;
pub(crate) mod grpc;
mod idle;
pub(crate) mod judge;
pub(crate) mod options;
pub(crate) mod retry_after;
pub(crate) mod rules;

pub use body::JudgedBody;
pub use body_error::BodyError;
pub use classifier::HttpClassifier;
use http::Method;

/// Whether sending a request twice does no more than sending it once, going by its method:
/// `GET`, `HEAD`, `OPTIONS`, `TRACE`, `PUT`, `DELETE` and `QUERY`.
pub fn is_idempotent(method: &Method) -> bool {
    method.is_idempotent() || method == "QUERY"
}
