//! Retry, hedging, rate limits, bulkheads, timeouts and pipelines, on the manual clock.
#![cfg(not(breakerbox_loom))]

mod bulkhead;
mod hedge;
mod pipeline;
mod rate_limit;
mod retry;
mod rig;
mod runtimes;
mod support;
mod waiting;
