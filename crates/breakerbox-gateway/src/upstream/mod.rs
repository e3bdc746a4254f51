//! Takes a request from the last filter to the upstream. `service` has its balancer choose an instance, and
//! `attempt` sends the request over a connection from that instance's `pool`.
//!
//! In the background, `discovery` resolves each host `name`, updates the instances of each `cluster`, and runs each
//! `health_check`.

mod address_users;
mod attempt;
mod cluster;
mod dial;
mod discovery;
pub(crate) mod fetch;
mod health_check;
mod http1;
mod http2;
mod name;
mod outgoing;
mod pool;
mod pools;
mod record;
mod service;
mod shortage;

pub(crate) use attempt::Options;
pub(crate) use cluster::{Cluster, ClusterSpec};
pub(crate) use discovery::Discovery;
pub use name::Resolver;
pub(crate) use name::system_resolver;
pub(crate) use pools::{Pools, Upstreams};
pub(crate) use service::Service;
