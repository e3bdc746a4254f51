//! From the last filter to the upstream: `balancer` chooses an address by its `health`, and
//! `attempt` sends to it over a connection from its `pool`.

mod attempt;
mod balancer;
mod dial;
mod health;
mod http1;
mod http2;
mod outgoing;
mod pool;
mod service;

pub(crate) use pool::{Pools, Upstreams};
pub(crate) use service::{Instance, Service};
