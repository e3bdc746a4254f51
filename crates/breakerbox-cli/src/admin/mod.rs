//! The commands that ask a running gateway's admin port.

mod client;
pub(crate) mod order;
pub(crate) mod status;
