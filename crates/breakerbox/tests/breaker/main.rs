//! The breaker and the registry, through their public API.
#![cfg(not(breakerbox_loom))]

mod adaptive;
mod backoff;
mod calls;
mod guarantees;
mod listeners;
mod model;
mod properties;
mod real_clock;
mod registry;
mod rules;
mod serialization;
mod settings;
mod support;
mod traces;
mod verdicts;
