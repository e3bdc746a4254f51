//! Retry, hedging, rate limits, bulkheads, timeouts and pipelines, on the manual clock.
#![cfg(not(breakerbox_loom))]

mod adaptive;
mod adaptive_readiness;
mod bulkhead;
mod deadlines;
mod dropped_waiters;
mod harmless;
mod hedge;
mod isolation;
mod pipeline;
mod priorities;
mod rate_limit;
mod repeats;
mod reports;
mod retry;
mod rig;
mod runtimes;
mod support;
mod waiting;
mod ways_to_call;
