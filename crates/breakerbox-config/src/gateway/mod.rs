//! The gateway's settings, as [`Loader::load_gateway`](crate::Loader::load_gateway) resolves them.
//!
//! Everything here is validated, and has its defaults filled in: a proxy only has to carry it out.

mod filter;
mod java_regex;
mod json;
mod pattern;
mod read;
mod report;
mod route;
mod secret;
mod server;
pub(crate) mod template;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroUsize;

pub use filter::{
    BulkheadFilter, CircuitBreakerFilter, DedupeStrategy, FallbackHeadersFilter, Filter,
    HedgeFilter, KeyResolver, RateLimiterFilter, RetryFilter, StatusSet,
};
pub use java_regex::{Rewrite, TextPattern};
pub use pattern::{HostPattern, PathPattern, segment_value};
pub use route::{Address, Fallback, Predicate, RequestHead, Route, Scheme, Target, query_values};
pub use secret::Secret;
pub use server::{Admin, Fleet, Limits, Tls, TrustedProxies, Upstream};
pub use template::{PathTemplate, ValueTemplate, Variables};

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
    /// Set if there is an admin port.
    #[doc(hidden)]
    pub admin: Option<Admin>,
    /// Set if state is shared with other gateways.
    #[doc(hidden)]
    pub fleet: Option<Fleet>,
    /// The addresses behind each `lb://` name; at least one each.
    #[doc(hidden)]
    pub services: BTreeMap<String, Vec<Address>>,
    /// Fixed replies for `forward:` paths; the first that fits answers.
    #[doc(hidden)]
    pub fallbacks: Vec<Fallback>,
    /// The routes without errors, in match order.
    #[doc(hidden)]
    pub routes: Vec<Route>,
    /// The ids of all routes, with errors or not, in match order.
    route_ids: Vec<String>,
}
