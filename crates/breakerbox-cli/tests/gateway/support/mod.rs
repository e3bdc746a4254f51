mod command;
#[cfg(target_os = "linux")]
pub(crate) mod dns;
#[cfg(target_os = "linux")]
pub(crate) mod embedded;
pub(crate) mod http2;
pub(crate) mod load;
mod process;
mod upstream;
mod wire;
mod yaml;

pub(crate) use breakerbox_test_servers::{Certificate, PATIENCE, wait_until};
pub(crate) use command::{BINARY, command, exactly, in_project, run};
pub(crate) use process::Gateway;
pub(crate) use upstream::{Gate, Refusing, Upstream, reply};
pub(crate) use wire::{Message, Wire};
pub(crate) use yaml::{
    PAST_SHORT_LIMIT, SHORT_LIMIT, limiter, route, service, short_time_limiter, spring_route,
};
