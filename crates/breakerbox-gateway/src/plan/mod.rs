//! Turns a configuration into a plan for serving requests, in two phases. `prepare` does all that
//! can fail, and leaves the running gateway alone. `commit` cannot fail.

mod commit;
mod prepare;

pub(crate) use commit::LiveState;
pub(crate) use prepare::{Plan, Prepared};
