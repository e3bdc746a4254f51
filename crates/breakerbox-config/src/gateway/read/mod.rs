//! From keys to a [`GatewayConfig`].

pub(super) mod base_path;
mod control;
mod filters;
mod health_checks;
mod imports;
mod misplaced;
mod predicates;
mod routes;
pub(super) mod server;
pub(super) mod targets;
mod unsupported;

use super::{GatewayConfig, cors, jwt};
use std::num::NonZeroUsize;

use super::filter::reader::Reader;
use super::filter::request_rate_limiter::key_resolvers;
use super::regex::Regexes;
use super::spring::{Grammar, Spring};
use crate::Loader;
use crate::dialect::Dialects;
use crate::source::scalar::{boolean, whole};
use base_path::BasePath;
use routes::RouteReader;
use targets::Services;
use unsupported::Unsupported;

impl Loader {
    /// Resolves all that [`load`](Self::load) does, and the gateway's settings too.
    ///
    /// It opens no connection, and no file but the config files.
    pub fn load_gateway(&self) -> GatewayConfig {
        let source = self.source();
        let root = source.root();
        let own = root.get("breakerbox");
        let spring = Spring::read(&root);
        let mut dialects = Dialects::read(&source);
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
        let base = BasePath::read(&spring, &unsupported);
        let listed =
            RouteReader::new(&own, reader, &services, &base, &unsupported).read(&own, timeouts);
        let (outlines, routes): (Vec<_>, Vec<_>) =
            listed.into_iter().map(|it| (it.outline, it.route)).unzip();
        let services = services.into_addresses();
        let health_checks = health_checks::read(&own, &spring, &services);
        if tls.is_some() {
            unsupported.report_tls(&spring);
        }
        let limits = server::limits(&own.get("limits"), &spring);
        let cors = cors::by_path(&own.get("cors"), &spring, &base, &regexes);
        let jwt = jwt::read(&own.get("jwt"), &spring, &base, &regexes);
        unsupported.report_prefixes(&root, &spring);
        imports::report(&root, &unsupported, !outlines.is_empty());
        // Without routes it is the file of a service, whose security is its own business.
        if !outlines.is_empty() {
            unsupported.report_globals(&root, &spring);
            misplaced::report(&root, &unsupported);
        }

        GatewayConfig {
            admin: control::admin(&own.get("admin"), listen),
            workers: (own.get("workers").parse(whole(1, 1_024))).and_then(NonZeroUsize::new),
            access_log: own.get("access-log").parse(boolean).unwrap_or(false),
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
            routes: routes.into_iter().flatten().collect(),
            // Last, since it takes the problems.
            base: dialects.into_config(),
        }
    }
}
