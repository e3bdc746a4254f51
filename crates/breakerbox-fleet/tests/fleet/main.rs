//! Nodes in one process, on real servers. Those that need `redis-server` are ignored; `.ci/fleet` runs them.
#![cfg(unix)]

mod access;
mod attaching;
mod failover;
mod failures;
mod format;
mod lending;
mod limits;
mod outages;
mod overrides;
mod support;

use breakerbox_test_servers::redis as server;
