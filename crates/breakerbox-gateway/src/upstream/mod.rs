//! From the last filter to the upstream: `service` chooses an address, `attempt` sends to it over a
//! connection from its `pool`.

mod attempt;
mod http1;
mod http2;
mod outgoing;
mod pool;
mod service;

pub(crate) use pool::{Pools, Upstreams};
pub(crate) use service::{Instance, Service};
