//! Reads a [`GatewayConfig`] from the keys of the config files.

mod filters;
mod json;
mod locator;
mod misplaced;
mod report;
#[doc(hidden)]
mod route;
mod routes;
mod targets;
mod topics;
mod unapplied;
mod unsupported;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use breakerbox_config::Config;
use breakerbox_config::internals::ReadGateway;
use breakerbox_config::source::Source;
use breakerbox_config::source::scalar::whole;

use crate::config::keys::GatewayKeys;
use crate::config::{
    Address, AdminSettings, Cors, FleetSettings, HealthCheck, Jwt, Limits, PathPattern, Tls,
    TrustedProxies, UpstreamSettings, control, cors, health_check, jwt, server, upstream,
};
use crate::filter::Fallback;
use crate::filter::reader::Reader;
pub use route::{Outline, Route, Target};
use routes::RouteReader;
use targets::ServiceAddresses;

/// All that a gateway needs, validated and with its defaults filled in, from
/// [`Loader::load_gateway`](breakerbox_config::Loader::load_gateway).
///
/// `Display` lists the effective settings for people, and [`to_json`](Self::to_json) for programs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GatewayConfig {
    /// The problems, the files and the breakers, including breakers that only a filter names.
    pub base: Config,
    /// The config files that were looked for, each with whether it has any key.
    #[doc(hidden)]
    pub sought: BTreeMap<PathBuf, bool>,
    #[doc(hidden)]
    pub listen: SocketAddr,
    #[doc(hidden)]
    pub tls: Option<Tls>,
    /// The number of worker threads, or `None` for one for each core.
    pub(crate) workers: Option<NonZeroUsize>,
    pub(crate) access_log: bool,
    #[doc(hidden)]
    pub limits: Limits,
    #[doc(hidden)]
    pub upstream: UpstreamSettings,
    pub(crate) trusted_proxies: TrustedProxies,
    /// The CORS settings for routes without their own. The first path that matches applies.
    pub(crate) cors: Vec<(PathPattern, Cors)>,
    #[doc(hidden)]
    pub jwt: Option<Jwt>,
    #[doc(hidden)]
    pub admin: Option<AdminSettings>,
    #[doc(hidden)]
    pub fleet: Option<FleetSettings>,
    /// The addresses of each `lb://` service. No list is empty.
    #[doc(hidden)]
    pub services: BTreeMap<String, Vec<Address>>,
    /// The health check of each service that has one.
    pub(crate) health_checks: BTreeMap<String, HealthCheck>,
    /// Fixed replies for `forward:` paths. The first path that matches applies.
    #[doc(hidden)]
    pub fallbacks: Vec<Fallback>,
    /// The routes without errors, in match order.
    #[doc(hidden)]
    pub routes: Vec<Route>,
    /// All routes, with errors or not, in match order.
    #[doc(hidden)]
    pub outlines: Vec<Outline>,
}

impl ReadGateway for GatewayConfig {
    fn read(source: &Source) -> Self {
        let keys = &GatewayKeys::read(source.root());
        let own = &keys.own;
        let (listen, tls) = (server::listen(keys), server::tls(keys));
        let trusted_proxies = server::trusted_proxies(keys);
        let fleet = control::fleet(&own.get("fleet"));
        let fallbacks = own.get("fallbacks").items().into_iter();
        let fallbacks = fallbacks.filter_map(|item| targets::fallback(&item, &keys.regexes));
        let fallbacks = fallbacks.collect();

        let (upstream, timeouts) = upstream::read(keys);
        let services = ServiceAddresses::read(keys);
        let mut reader = Reader::new(keys, &trusted_proxies, fleet.is_some());
        let (outlines, routes) = RouteReader::new(&mut reader, &services, timeouts).read();
        let routes = Vec::from_iter(routes.into_iter().flatten());
        let services = services.into_addresses();
        let cors = cors::by_path(keys);

        if tls.is_some() {
            unsupported::report_tls(keys);
        }
        unsupported::report_prefixes(keys);
        unsupported::report_imports(keys, !outlines.is_empty());
        // A file without routes configures a service, whose security settings do not concern the gateway.
        if !outlines.is_empty() {
            topics::report(keys);
            unsupported::report_globals(keys);
            misplaced::report(keys);
            unapplied::report_own_keys(keys);
            unapplied::report_policies(keys, &routes);
        }

        GatewayConfig {
            admin: control::admin(&own.get("admin"), listen),
            workers: (own.get("workers").parse(whole(1, 1_024))).and_then(NonZeroUsize::new),
            access_log: own.get("access-log").is_true(),
            limits: server::limits(keys),
            jwt: jwt::read(keys),
            health_checks: health_check::read(keys, &services),
            sought: source.sought.clone(),
            listen,
            tls,
            upstream,
            trusted_proxies,
            cors,
            fleet,
            services,
            fallbacks,
            outlines,
            routes,
            // This comes last, because it collects the problems that were reported above.
            base: reader.dialects.into_config(),
        }
    }
}
