//! The admin service, as its clients see it.

mod access;
mod actuator;
mod browser;
mod dashboard;
mod events;
mod history;
mod hystrix;
mod metrics;
mod policies;
mod serving;
mod support;
