//! Hooks for the gateway and `breakerbox demo`, which pin this crate's exact version.
//! Nothing here is covered by the compatibility promise.

use std::sync::Arc;

use crate::admin::Admin;
pub use crate::dashboard::Switch;
pub use crate::listen::{BACKLOG, listen};
pub use crate::reading::Reading;
pub use crate::status::{COUNTERS, Counter, Instance, Routes, Totals, Unfinished, Unit};

/// Puts a button for the switch on the dashboard.
pub fn add_switch(admin: &Admin, switch: Arc<dyn Switch>) {
    admin.state.switches.add(switch);
}
