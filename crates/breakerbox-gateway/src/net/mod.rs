//! Sockets and TLS, to clients and upstreams alike.

pub(crate) mod blocking;
pub(crate) mod descriptors;
pub(crate) mod incoming;
pub(crate) mod socket;
pub(crate) mod timer;
pub(crate) mod tls;
pub(crate) mod transport;
pub(crate) mod tunnel;
