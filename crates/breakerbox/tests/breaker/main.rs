//! The breaker and the registry, through their public API.
#![cfg(not(breakerbox_loom))]

mod support;
mod traces;
