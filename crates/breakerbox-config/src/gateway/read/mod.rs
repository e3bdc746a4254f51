//! From keys to a [`GatewayConfig`].

mod args;
mod control;
mod filters;
mod policy_filters;
mod predicates;
mod routes;
mod server;
mod spring;
mod surprises;
mod targets;
mod web;

use super::GatewayConfig;
use crate::Loader;
use crate::dialect::Dialects;
use routes::RouteReader;
use spring::Spring;
use targets::Services;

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

        let listen = server::listen(&own, &spring);
        let tls = server::tls(&own.get("tls"), &spring);
        let workers = server::workers(&own);
        let access_log = server::access_log(&own);
        let limits = server::limits(&own.get("limits"), &spring);
        let (upstream, timeouts) = server::upstream(&own.get("upstream"), &spring);
        let trusted_proxies = server::trusted_proxies(&own, &spring);
        let admin = control::admin(&own.get("admin"), listen);
        let fleet = control::fleet(&own.get("fleet"));

        let services = Services::read(&own.get("services"), &root);
        let fallbacks = targets::fallbacks(&own.get("fallbacks"));
        let routes = RouteReader::new(&own, &spring, &services, &mut dialects).read(timeouts);
        surprises::check(&routes, &fallbacks, &dialects, fleet.is_some(), &root);
        if trusted_proxies.is_empty() {
            surprises::check_forwarding_headers(&routes);
        }
        spring.report_unsupported(&root, !routes.is_empty());

        GatewayConfig {
            base: dialects.into_config(),
            listen,
            tls,
            workers,
            access_log,
            limits,
            upstream,
            trusted_proxies,
            admin,
            fleet,
            services: services.into_addresses(),
            fallbacks,
            route_ids: routes.iter().map(|draft| draft.id.clone()).collect(),
            routes: routes
                .into_iter()
                .filter_map(routes::Draft::finish)
                .collect(),
        }
    }
}
