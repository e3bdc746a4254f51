//! The real binary, between real clients and upstreams on loopback.
#![cfg(unix)]

mod balancing;
mod breaker;
mod check;
mod clients;
mod edits;
mod fail_closed;
mod fallback;
mod fleet;
mod http2;
mod lifecycle;
mod manual;
mod matching;
mod policies;
mod proxying;
mod routing;
mod support;
mod tls;
