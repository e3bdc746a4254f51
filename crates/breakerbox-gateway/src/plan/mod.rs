//! A configuration made ready to serve, in two phases: `prepare` does all that can fail and touches
//! nothing that is running, and `commit` cannot fail.

mod commit;
mod prepare;

pub(crate) use commit::Running;
pub(crate) use prepare::{Plan, Prepared};
