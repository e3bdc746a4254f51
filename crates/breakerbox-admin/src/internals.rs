//! Hooks for the gateway and `breakerbox demo`, which pin this crate's exact version.
//! Nothing here is covered by the compatibility promise.

use std::sync::Arc;

use crate::admin::Admin;
pub use crate::dashboard::Switch;
pub use crate::listen::{BACKLOG, listen};
use crate::lock::lock;
pub use crate::reading::BreakerReading;
pub use crate::status::{
    COUNTERS, Counter, InstanceReading, RouteSource, StatusUnit, Totals, Unfinished, json,
};

/// Puts a button for the switch on the dashboard.
pub fn add_switch(admin: &Admin, switch: Arc<Switch>) {
    lock(&admin.state.switches).push(switch);
}
