//! Servers and certificates that the tests and the benchmarks share. Every function panics on an error.
//!
//! Depend on this crate by its path alone, with no version, so that Cargo leaves it out of packages.

mod certificate;
pub mod redis;

use std::process::{Child, Command};

pub use certificate::Certificate;

/// Sends `child` the signal called `name`, such as `HUP`.
pub fn signal(child: &Child, name: &str) {
    let kill = format!("kill -{name} {}", child.id());
    let status = Command::new("sh").args(["-c", &kill]).status();
    assert!(status.unwrap().success(), "{kill} failed");
}
