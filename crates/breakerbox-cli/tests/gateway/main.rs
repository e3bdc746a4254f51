//! The real binary, between real clients and upstreams on loopback.
#![cfg(unix)]

mod balancing;
mod blame;
mod breaker;
mod check;
mod clients;
mod connecting;
mod connections;
mod cors;
mod deployment;
mod discovery;
mod edits;
mod endpoints;
mod fail_closed;
mod fallback;
mod fleet;
mod forward_auth;
mod forwarding;
mod grpc;
mod guide;
mod http2;
mod http_semantics;
mod instances;
mod lifecycle;
mod manual;
mod manual_clock;
mod matching;
mod overload;
mod policies;
mod policy_metrics;
mod predicates;
mod priorities;
mod proxying;
mod reasons;
mod replay;
mod request_id;
mod routing;
mod shell;
mod spring_filters;
mod support;
mod tls;
mod tokens;
#[cfg(feature = "traces")]
mod traces;
