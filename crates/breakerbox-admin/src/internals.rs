//! Hooks for `breakerbox demo`, which pins this crate's exact version.
//! Nothing here is covered by the compatibility promise.

use std::sync::Arc;

use crate::{Admin, lock};

/// An upstream that viewers of the dashboard can break and mend.
pub trait Switch: Send + Sync + 'static {
    /// What the upstream is called.
    fn name(&self) -> &str;
    /// Whether it is broken now.
    fn is_broken(&self) -> bool;
    /// Breaks or mends it.
    fn set_broken(&self, broken: bool);
}

/// Puts a button for the switch on the dashboard.
pub fn add_switch(admin: &Admin, switch: Arc<dyn Switch>) {
    lock(&admin.shared.switches).push(switch);
}
