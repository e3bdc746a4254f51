//! Servers, certificates and tokens that the tests and the benchmarks share. A function that returns no `Result`
//! panics on an error.
//!
//! Depend on this crate by its path alone, with no version, so that Cargo leaves it out of packages.

mod certificate;
mod process;
pub mod redis;
mod token;
mod wait;

pub use certificate::Certificate;
pub use process::{Process, free_port, kilobytes, read_log, replace_file};
pub use token::{KEYS, SigningKey};
pub use wait::{PATIENCE, wait_every, wait_until};
