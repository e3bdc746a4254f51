//! The first phase, which is also what `breakerbox check` runs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use breakerbox::{Breaker, ConfigError, Mode, Registry, Settings};
use breakerbox_config::gateway::{Address, GatewayConfig, Predicate, Route, Scheme, Target};
use breakerbox_tower::internals::ReplayBudget;
use tokio_rustls::TlsAcceptor;

use crate::access::Verifier;
use crate::error::Error;
use crate::exchange::ClientRules;
use crate::filter::{Chain, fixed_chain, route_chain};
use crate::metrics::RouteMetrics;
use crate::net::tls::{self, Connectors};
use crate::routing::{Guards, Router};
use crate::upstream::{ClusterSpec, DiscoverySpec, Options, Service, Upstreams};
use crate::{control, fleet};

pub(super) const MAX_BREAKERS: u32 = 1_000_000;

/// Once committed it never changes, but for the instances of its clusters.
/// A reload makes another, and requests under way finish on the old.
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
    pub(super) discovery: DiscoverySpec,
}

impl Prepared {
    /// Reads certificates and keys. It resolves no name, opens no connection, and starts no thread.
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
            clusters: Vec::new(),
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
        let mut addresses = builder.clusters.iter().flat_map(|it| &it.addresses);
        let uses_tls = addresses.any(|address| address.scheme == Scheme::Https)
            || config.jwt.as_ref().is_some_and(|jwt| jwt.keys.uses_tls());
        let connectors = Connectors::new(&config.upstream, uses_tls)?;
        let tokens = config
            .jwt
            .as_ref()
            .map(|it| Verifier::new(it, &connectors.http1));
        router.guards = Guards::new(config, tokens.transpose()?);
        let plan = Plan {
            router,
            acceptor: config.tls.as_ref().map(tls::acceptor).transpose()?,
            upstreams: Arc::new(Upstreams {
                clusters: Vec::new(),
                connectors,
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
            discovery: DiscoverySpec {
                clusters: builder.clusters,
                instance_breaker: config.upstream.instance_breaker.clone(),
                dns_refresh: config.upstream.dns_refresh,
            },
        })
    }
}

struct Builder<'a> {
    config: &'a GatewayConfig,
    /// Not the gateway's. It refuses what that one would.
    registry: Registry,
    breakers: BTreeMap<String, (Settings, Mode)>,
    /// Of the clusters, by their `uri`.
    numbers: HashMap<String, usize>,
    clusters: Vec<ClusterSpec>,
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
        let service = match &route.target {
            Target::Address(address) => Some(self.service(address, Options::of(route))),
            Target::Service(name) => Some(self.named_service(name, Options::of(route))?),
            Target::Forward(_) | Target::NoOp => None,
        };
        route_chain(route, service, &self.registry.clone(), &mut |address| {
            // The filter has a time limit of its own.
            let options = Options {
                response_timeout: None,
                body_idle_timeout: None,
                ..Options::of(route)
            };
            self.service(address, options)
        })
    }

    /// The way to send to `address`.
    fn service(&mut self, address: &Address, options: Options) -> Service {
        let spec = ClusterSpec {
            service: None,
            addresses: vec![address.clone()],
            health_check: None,
        };
        Service::new(self.cluster(spec), options)
    }

    fn named_service(&mut self, name: &str, options: Options) -> Result<Service, ConfigError> {
        let spec = ClusterSpec {
            service: Some(name.to_owned()),
            addresses: self.config.services[name].clone(),
            health_check: self.config.health_checks.get(name).cloned(),
        };
        // The breakers are discovery's to make, when it is too late to refuse their names.
        for address in spec.addresses.iter().filter(|_| spec.addresses.len() > 1) {
            let settings = self.config.upstream.instance_breaker.clone();
            (self.registry).configure(&spec.breaker_name(address, None), settings)?;
        }
        Ok(Service::new(self.cluster(spec), options))
    }

    fn cluster(&mut self, spec: ClusterSpec) -> usize {
        *self.numbers.entry(spec.uri()).or_insert_with(|| {
            self.clusters.push(spec);
            self.clusters.len() - 1
        })
    }
}
