//! The admin service, as its clients see it.

mod access;
mod actuator;
mod browser;
mod dashboard;
mod events;
mod hystrix;
mod metrics;
mod serving;
mod support;
