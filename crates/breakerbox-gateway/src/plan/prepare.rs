//! The first phase, which is also what `breakerbox check` runs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use breakerbox::{Breaker, ConfigError, Mode, Registry, Settings};
use breakerbox_config::gateway::{Address, GatewayConfig, Predicate, Route, Scheme, Target};
use breakerbox_tower::internals::ReplayBudget;
use tokio_rustls::TlsAcceptor;

use crate::error::Error;
use crate::exchange::ClientRules;
use crate::filter::{Chain, fixed_chain, route_chain};
use crate::metrics::RouteMetrics;
use crate::net::tls::{self, Connectors};
use crate::routing::Router;
use crate::upstream::{Instance, Service, Upstreams};
use crate::{control, fleet};

pub(super) const MAX_BREAKERS: u32 = 1_000_000;

/// Once committed it never changes. A reload makes another, and requests under way finish on the old.
pub(crate) struct Plan {
    pub(crate) router: Router,
    pub(crate) upstreams: Arc<Upstreams>,
    pub(crate) client_rules: ClientRules,
    pub(crate) access_log: bool,
    pub(crate) acceptor: Option<TlsAcceptor>,
    pub(crate) unrouted: Arc<RouteMetrics>,
}

/// A plan whose breakers, buckets and slots are still its own. Only a commit lets it serve.
pub(crate) struct Prepared {
    pub(super) plan: Plan,
    pub(super) breakers: BTreeMap<String, (Settings, Mode)>,
}

impl Prepared {
    /// Reads certificates and keys. It opens no connection, and starts no thread.
    pub(crate) fn new(config: &GatewayConfig) -> Result<Self, Error> {
        let registry = Registry::builder().capacity(MAX_BREAKERS).build();
        let registry = registry.map_err(|error| Error::new(error.to_string()))?;
        if let Some(admin) = &config.admin {
            control::admin(admin, &registry, Arc::default())?;
        }
        if let Some(fleet) = &config.fleet {
            fleet::check(fleet)?;
        }
        let mut builder = Builder {
            config,
            registry,
            breakers: BTreeMap::new(),
            numbers: HashMap::new(),
            addresses: Vec::new(),
        };
        for (name, breaker) in &config.base.breakers {
            let made = builder.breaker(name, &breaker.settings, breaker.mode);
            made.map_err(|error| Error::new(format!("breaker {name:?}: {error}")))?;
        }
        let mut router = Router::default();
        for route in &config.routes {
            let chain = builder.chain(route);
            let chain =
                chain.map_err(|error| Error::new(format!("route {:?}: {error}", route.id)))?;
            router.routes.push(route.predicates.clone(), chain);
        }
        for reply in &config.fallbacks {
            let path = Predicate::Path(vec![reply.path.clone()]);
            router.fixed_replies.push(vec![path], fixed_chain(reply));
        }
        let uses_tls = (builder.addresses.iter()).any(|address| address.scheme == Scheme::Https);
        let plan = Plan {
            router,
            acceptor: config.tls.as_ref().map(tls::acceptor).transpose()?,
            upstreams: Arc::new(Upstreams {
                addresses: builder.addresses,
                connectors: Connectors::new(&config.upstream, uses_tls)?,
                offers_http2: config.upstream.http2,
                idle_timeout: config.upstream.idle_timeout,
            }),
            client_rules: ClientRules {
                limits: config.limits.clone(),
                trusted_proxies: config.trusted_proxies.clone(),
                replay_budget: ReplayBudget::new(config.limits.replay_total),
            },
            access_log: config.access_log,
            unrouted: Arc::default(),
        };
        Ok(Self {
            plan,
            breakers: builder.breakers,
        })
    }
}

struct Builder<'a> {
    config: &'a GatewayConfig,
    /// Not the gateway's. It refuses what that one would.
    registry: Registry,
    breakers: BTreeMap<String, (Settings, Mode)>,
    numbers: HashMap<&'a Address, usize>,
    addresses: Vec<Address>,
}

impl<'a> Builder<'a> {
    fn breaker(
        &mut self,
        name: &str,
        settings: &Settings,
        mode: Mode,
    ) -> Result<Breaker, ConfigError> {
        (self.breakers).insert(name.to_owned(), (settings.clone(), mode));
        self.registry.configure(name, settings.clone())
    }

    fn chain(&mut self, route: &'a Route) -> Result<Chain, ConfigError> {
        let config = self.config;
        let (service, addresses) = match &route.target {
            Target::Address(address) => ("", std::slice::from_ref(address)),
            Target::Service(name) => (name.as_str(), &config.services[name][..]),
            Target::Forward(_) | Target::NoOp => return route_chain(route, None, &self.registry),
        };
        let mut instances = Vec::new();
        for address in addresses {
            let pool = *self.numbers.entry(address).or_insert_with(|| {
                self.addresses.push(address.clone());
                self.addresses.len() - 1
            });
            let breaker = (addresses.len() > 1).then(|| {
                let name = format!("{service}@{}:{}", address.authority.host(), address.port);
                self.breaker(&name, &config.upstream.instance_breaker, Mode::Auto)
            });
            instances.push(Instance {
                pool,
                breaker: breaker.transpose()?,
            });
        }
        route_chain(route, Some(Service::new(instances, route)), &self.registry)
    }
}
