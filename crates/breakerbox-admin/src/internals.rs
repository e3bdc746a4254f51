//! Hooks for the gateway and `breakerbox demo`, which pin this crate's exact version.
//! Nothing here is covered by the compatibility promise.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::admin::Admin;
pub use crate::dashboard::{Limited, Switch};
pub use crate::listen::{BACKLOG, listen};

/// Puts a button for the switch on the dashboard.
pub fn add_switch(admin: &Admin, switch: Arc<dyn Switch>) {
    admin.state.switches.add(switch);
}

/// Has cards show the limits that `limits` gives, by their breakers' names. The first call counts,
/// and a service that watches any policy has made it.
pub fn show_limits(
    admin: &Admin,
    limits: impl Fn() -> BTreeMap<String, Limited> + Send + Sync + 'static,
) {
    _ = admin.state.limits.set(Box::new(limits));
}
