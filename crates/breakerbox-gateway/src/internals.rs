//! Hooks for the `breakerbox` command, which pins this crate's exact version.
//! Nothing here is covered by the compatibility promise.

pub mod replay;

/// The gateway's verdicts, for tests that need no socket.
pub mod judge {
    pub use crate::judge::*;
}

use breakerbox_config::Problem;
use breakerbox_config::internals::error;

use crate::error::Error;
use crate::gateway::Gateway;
use crate::load::GatewayConfig;
use crate::plan::Prepared;
use crate::routing::unserved_forwards;

pub use crate::config::*;
pub use crate::filter::{Fallback, Filter};
pub use crate::load::{Outline, Route, Target};
pub use crate::net::blocking::BlockingClient;
pub use crate::upstream::Resolver;

/// [`Gateway::start`], with `resolver` for the upstreams' host names.
pub fn start_with(config: &GatewayConfig, resolver: Resolver) -> Result<Gateway, Error> {
    Gateway::start_with(config, resolver)
}

/// What a start or a reload finds besides the problems that `config` has. An error is put down to `file`.
pub fn check(config: &GatewayConfig, file: String) -> Vec<Problem> {
    let mut problems = unserved_forwards(config);
    let refusal = Prepared::new(config).err();
    problems.extend(refusal.map(|refusal| error(file, &refusal.to_string())));
    problems
}
