//! Reads a [`GatewayConfig`] from the keys of the config files.

mod control;
mod filters;
mod health_checks;
mod json;
mod locator;
mod misplaced;
mod predicates;
mod report;
#[doc(hidden)]
mod route;
mod routes;
mod server;
mod targets;
mod topics;
mod unapplied;
mod unsupported;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use breakerbox_config::Config;
use breakerbox_config::dialect::Dialects;
use breakerbox_config::internals::ReadGateway;
use breakerbox_config::source::Source;
use breakerbox_config::source::scalar::whole;

use crate::config::base_path::BasePath;
use crate::config::limit_key::key_resolvers;
use crate::config::regex::Regexes;
use crate::config::spring::{Grammar, Spring};
use crate::config::{
    Address, Admin, Cors, Fleet, HealthCheck, Jwt, Limits, PathPattern, Tls, TrustedProxies,
    Upstream, cors, jwt,
};
use crate::filter::Fallback;
use crate::filter::reader::Reader;
pub use route::{Outline, Route, Target};
use routes::RouteReader;
use targets::Services;
use unsupported::Unsupported;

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
    #[doc(hidden)]
    pub workers: Option<NonZeroUsize>,
    #[doc(hidden)]
    pub access_log: bool,
    #[doc(hidden)]
    pub limits: Limits,
    #[doc(hidden)]
    pub upstream: Upstream,
    #[doc(hidden)]
    pub trusted_proxies: TrustedProxies,
    /// The CORS settings for routes without their own. The first path that matches applies.
    #[doc(hidden)]
    pub cors: Vec<(PathPattern, Cors)>,
    #[doc(hidden)]
    pub jwt: Option<Jwt>,
    #[doc(hidden)]
    pub admin: Option<Admin>,
    #[doc(hidden)]
    pub fleet: Option<Fleet>,
    /// The addresses of each `lb://` service. No list is empty.
    #[doc(hidden)]
    pub services: BTreeMap<String, Vec<Address>>,
    /// The health check of each service that has one.
    #[doc(hidden)]
    pub health_checks: BTreeMap<String, HealthCheck>,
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
        let root = source.root();
        let own = root.get("breakerbox");
        let spring = Spring::read(&root);
        let mut dialects = Dialects::read(source);
        let (regexes, unsupported) = (Regexes::default(), Unsupported::new(&own));

        let listen = server::listen(&own, &spring);
        let tls = server::tls(&own.get("tls"), &spring);
        let (upstream, timeouts) = server::upstream(&own.get("upstream"), &spring);
        let trusted_proxies = server::trusted_proxies(&own, &spring, &regexes);
        let fleet = control::fleet(&own.get("fleet"));
        let services = Services::read(&own, &root);
        let fallbacks = own.get("fallbacks").items().into_iter();
        let fallbacks = fallbacks
            .filter_map(|item| targets::fallback(&item, &regexes))
            .collect();

        let locator = unsupported.without_ignored(&spring.setting("discovery.locator"));
        let located = locator::routes(&locator, services.names());
        let reader = Reader {
            grammar: Grammar::Own,
            spring: &spring,
            dialects: &mut dialects,
            regexes: &regexes,
            key_resolvers: key_resolvers(&own.get("key-resolvers")),
            trusts_proxies: !trusted_proxies.networks.is_empty()
                || trusted_proxies.pattern.is_some(),
            unused_stores: (["spring.data.redis", "spring.redis"].iter())
                .map(|key| root.get(key))
                .filter(|store| store.is_set() && fleet.is_none())
                .collect(),
            guarded: Default::default(),
            bulkheads: Default::default(),
            route: Default::default(),
        };
        let base = BasePath::read(&spring, |node| unsupported.without_ignored(node));
        let listed = RouteReader::new(&own, reader, &services, &base, &unsupported).read(
            &own,
            located.as_ref().map(|it| (it, &locator)),
            timeouts,
        );
        let (outlines, routes): (Vec<_>, Vec<_>) =
            listed.into_iter().map(|it| (it.outline, it.route)).unzip();
        let routes = Vec::from_iter(routes.into_iter().flatten());
        let services = services.into_addresses();
        let health_checks = health_checks::read(&own, &spring, &services);
        if tls.is_some() {
            unsupported.report_tls(&spring);
        }
        let limits = server::limits(&own.get("limits"), &spring);
        let cors = cors::by_path(&own.get("cors"), &spring, &base, &regexes);
        let jwt = jwt::read(&own.get("jwt"), &spring, &base, &regexes);
        unsupported.report_prefixes(&root, &spring);
        unsupported.report_imports(&root, !outlines.is_empty());
        // A file without routes configures a service, whose security settings do not concern the gateway.
        if !outlines.is_empty() {
            topics::report(&root, &spring, &unsupported);
            unsupported.report_globals(&root, &spring);
            misplaced::report(&root, &unsupported);
            unapplied::report(&root, &spring, &routes, &unsupported);
        }

        GatewayConfig {
            admin: control::admin(&own.get("admin"), listen),
            workers: (own.get("workers").parse(whole(1, 1_024))).and_then(NonZeroUsize::new),
            access_log: own.get("access-log").is_true(),
            sought: source.sought.clone(),
            listen,
            tls,
            limits,
            upstream,
            trusted_proxies,
            cors,
            jwt,
            fleet,
            services,
            health_checks,
            fallbacks,
            outlines,
            routes,
            // This comes last, because it collects the problems that were reported above.
            base: dialects.into_config(),
        }
    }
}
