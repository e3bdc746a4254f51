//! Hooks for `breakerbox demo`, which pins this crate's exact version.
//! Nothing here is covered by the compatibility promise.

use std::sync::Arc;

use crate::admin::Admin;
pub use crate::dashboard::Switch;

/// Puts a button for the switch on the dashboard.
pub fn add_switch(admin: &Admin, switch: Arc<dyn Switch>) {
    admin.state.switches.add(switch);
}
