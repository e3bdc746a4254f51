//! The adapters, against real hyper, tonic and axum servers on loopback.

mod breaker;
mod grpc;
mod http;
mod http_pipeline;
mod isolation;
#[cfg(feature = "reqwest")]
mod middleware;
mod options;
mod overload;
mod pipeline;
mod readiness;
mod replay;
mod server;
mod stalls;
mod support;
