//! Turns a configuration into a plan for serving requests, in two phases. `prepare` does all that
//! can fail, and leaves the running gateway alone. `commit` cannot fail.

mod chain;
mod commit;
mod prepare;

pub(crate) use commit::{LiveState, Plan};
pub(crate) use prepare::Prepared;
