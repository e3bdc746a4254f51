//! The gateway's settings, as [`Loader::load_gateway`](crate::Loader::load_gateway) resolves them.
//!
//! Everything here is validated, and has its defaults filled in: a proxy only has to carry it out.
//! Nothing here looks at a request.

mod args;
mod cors;
pub mod filter;
mod json;
mod jwt;
mod pattern;
mod read;
mod regex;
mod report;
mod route;
mod secret;
mod server;
mod spring;
mod template;
mod url;
mod web;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;

pub use cors::{AnyOr, Cors};
pub use filter::Filter;
pub use jwt::{Algorithm, Jwt, KeySource};
pub use pattern::{Ending, Glob, HostPattern, PathPattern, Segment};
pub use regex::Regex;
pub use route::{Address, Fallback, Outline, Predicate, Route, Scheme, Target};
pub use secret::Secret;
pub use server::{Admin, Fleet, HealthCheck, Limits, Tls, TlsVersion, TrustedProxies, Upstream};
pub use template::{
    Forward, NOT_IN_PATH, Part, PathTemplate, RESERVED, ValueTemplate, has_dot_segment,
};
pub use url::Url;
pub use web::StatusSet;

use crate::Config;

/// All that a gateway needs, from [`Loader::load_gateway`](crate::Loader::load_gateway), to be handed
/// to the crate `breakerbox-gateway`.
///
/// `Display` lists the effective settings for people, and [`to_json`](Self::to_json) for programs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GatewayConfig {
    /// The problems, the files, and the breakers, those that only a filter names included.
    pub base: Config,
    /// The config files that were looked for, each with whether it has any key.
    #[doc(hidden)]
    pub sought: BTreeMap<PathBuf, bool>,
    /// The traffic port.
    #[doc(hidden)]
    pub listen: SocketAddr,
    /// Set if the traffic port speaks TLS.
    #[doc(hidden)]
    pub tls: Option<Tls>,
    /// Worker threads; `None` for one a core.
    #[doc(hidden)]
    pub workers: Option<NonZeroUsize>,
    /// Whether each request is logged.
    #[doc(hidden)]
    pub access_log: bool,
    /// Limits on clients.
    #[doc(hidden)]
    pub limits: Limits,
    /// How upstreams are connected to.
    #[doc(hidden)]
    pub upstream: Upstream,
    /// The peers whose forwarding headers are believed.
    #[doc(hidden)]
    pub trusted_proxies: TrustedProxies,
    /// For routes with no CORS settings of their own; the first whose path fits applies.
    #[doc(hidden)]
    pub cors: Vec<(PathPattern, Cors)>,
    /// Set if requests need a bearer token.
    #[doc(hidden)]
    pub jwt: Option<Jwt>,
    /// Set if there is an admin port.
    #[doc(hidden)]
    pub admin: Option<Admin>,
    /// Set if state is shared with other gateways.
    #[doc(hidden)]
    pub fleet: Option<Fleet>,
    /// The addresses behind each `lb://` name; at least one each.
    #[doc(hidden)]
    pub services: BTreeMap<String, Vec<Address>>,
    /// For those of `services` whose instances are checked.
    #[doc(hidden)]
    pub health_checks: BTreeMap<String, HealthCheck>,
    /// Fixed replies for `forward:` paths; the first that fits answers.
    #[doc(hidden)]
    pub fallbacks: Vec<Fallback>,
    /// The routes without errors, in match order.
    #[doc(hidden)]
    pub routes: Vec<Route>,
    /// All routes, with errors or not, in match order.
    #[doc(hidden)]
    pub outlines: Vec<Outline>,
}
