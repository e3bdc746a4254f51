//! The first phase of a start or reload, which `breakerbox check` also runs.

use std::collections::HashMap;
use std::sync::Arc;

use breakerbox::{ConfigError, Registry};
use tokio_rustls::TlsAcceptor;

use crate::access::Verifier;
use crate::config::{Address, Predicate, Scheme};
use crate::error::Error;
use crate::exchange::ClientRules;
use crate::filter::{Chain, Filter, ForwardTarget, NoOp, Preparation, Step};
use crate::load::{GatewayConfig, Route, Target};
use crate::metrics::RouteMetrics;
use crate::net::tls::{self, Connectors};
use crate::routing::{Guards, Router};
use crate::upstream::{ClusterSpec, Options, Service, Upstreams};
use crate::{control, fleet};

pub(super) const MAX_BREAKERS: u32 = 1_000_000;

/// All that the workers need to serve requests. After the commit, only its clusters' instances
/// change. A reload makes a new plan, and requests in flight finish on the old plan.
pub(crate) struct Plan {
    pub(crate) router: Router,
    pub(crate) upstreams: Arc<Upstreams>,
    pub(crate) client_rules: ClientRules,
    pub(crate) access_log: bool,
    #[cfg(feature = "traces")]
    pub(crate) tracer: Option<opentelemetry_sdk::trace::SdkTracer>,
    /// Whether there is an access log or a tracer.
    pub(crate) records_attempts: bool,
    pub(crate) acceptor: Option<TlsAcceptor>,
    pub(crate) unrouted: Arc<RouteMetrics>,
}

/// A plan that is not yet connected to the running breakers, rate limiters and bulkheads.
pub(crate) struct Prepared {
    pub(super) plan: Plan,
    /// A service refers to its cluster by its index in this list.
    pub(super) clusters: Vec<ClusterSpec>,
}

impl Prepared {
    /// Reads certificates and keys. It resolves no name, opens no connection, and starts no thread.
    pub(crate) fn new(config: &GatewayConfig) -> Result<Self, Error> {
        let registry = Registry::builder().capacity(MAX_BREAKERS).build();
        let registry = registry.map_err(Error::new)?;
        if let Some(admin) = &config.admin {
            control::admin(admin, &registry, Arc::default())?;
        }
        if let Some(fleet) = &config.fleet {
            fleet::check(fleet)?;
        }
        let mut builder = Builder {
            config,
            registry,
            numbers: HashMap::new(),
            clusters: Vec::new(),
        };
        for (name, breaker) in &config.base.breakers {
            let made = builder.registry.configure(name, breaker.settings.clone());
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
            let chain = Chain::new("", vec![Step::Edit(Arc::new(reply.clone()))], None);
            router.fixed_replies.push(vec![path], chain);
        }
        let keys = config.jwt.as_ref().and_then(|jwt| jwt.keys.url());
        let addresses = builder.clusters.iter().flat_map(|it| &it.addresses);
        let uses_tls =
            (addresses.chain(keys.map(|url| &url.address))).any(|it| it.scheme == Scheme::Https);
        let connectors = Connectors::new(&config.upstream, uses_tls, keys.is_some())?;
        let tokens = config.jwt.as_ref().map(Verifier::new).transpose()?;
        router.guards = Guards::new(config, tokens);
        let plan = Plan {
            router,
            acceptor: config.tls.as_ref().map(tls::acceptor).transpose()?,
            upstreams: Arc::new(Upstreams {
                clusters: Vec::new(),
                connectors,
            }),
            client_rules: ClientRules::new(config.limits.clone(), config.trusted_proxies.clone()),
            access_log: config.access_log,
            #[cfg(feature = "traces")]
            tracer: None,
            records_attempts: config.access_log,
            unrouted: Arc::default(),
        };
        let clusters = builder.clusters;
        Ok(Self { plan, clusters })
    }
}

struct Builder<'a> {
    config: &'a GatewayConfig,
    /// A scratch registry, which refuses the names and settings that the gateway's would.
    registry: Registry,
    /// The numbers of the clusters, by their `uri`.
    numbers: HashMap<String, usize>,
    clusters: Vec<ClusterSpec>,
}

impl Builder<'_> {
    fn chain(&mut self, route: &Route) -> Result<Chain, ConfigError> {
        let (timeouts, registry) = (route.timeouts, self.registry.clone());
        let options = Options {
            timeouts,
            introduces_clients: route.introduces_clients,
        };
        let (cluster, last) = match &route.target {
            Target::Address(address) => (Some(self.cluster_at(address)), None),
            Target::Service(name) => (Some(self.cluster_of(name)?), None),
            Target::Forward(path) => (
                None,
                Some(Step::Wrap(Box::new(ForwardTarget(path.clone())))),
            ),
            Target::NoOp => (None, Some(Step::Edit(Arc::new(NoOp)))),
        };
        let mut preparation = Preparation {
            response_timeout: timeouts.response,
            registry: &registry,
            service_at: &mut |address| {
                Service::new(
                    self.cluster_at(address),
                    Options::for_own_requests(timeouts.connect),
                )
            },
        };
        let steps = route.filters.iter().map(|it| it.prepare(&mut preparation));
        let steps = steps.chain(last.map(Ok)).collect::<Result<_, _>>()?;
        let service = cluster.map(|cluster| (Service::new(cluster, options), timeouts.response));
        let mut chain = Chain::new(&route.id, steps, service);
        let is_host = |it: &Predicate| matches!(it, Predicate::Host(_));
        let sends_host = |it: &Filter| it.name == "PreserveHostHeader";
        chain.depends_on_host =
            route.predicates.iter().any(is_host) || route.filters.iter().any(sends_host);
        let policies = Vec::from_iter(route.filters.iter().filter(|it| it.is_wrap()).cloned());
        chain.describe = Some(Box::new(move || {
            (policies.iter().map(|it| (it.name, it.describe().into()))).collect()
        }));
        Ok(chain)
    }

    /// The number of the cluster behind a route's own address.
    fn cluster_at(&mut self, address: &Address) -> usize {
        *self.numbers.entry(address.to_string()).or_insert_with(|| {
            self.clusters.push(ClusterSpec {
                service: None,
                addresses: vec![address.clone()],
                health_check: None,
            });
            self.clusters.len() - 1
        })
    }

    /// The number of a service's cluster, which is made once however many routes lead to it.
    fn cluster_of(&mut self, name: &str) -> Result<usize, ConfigError> {
        let uri = format!("lb://{name}");
        if let Some(number) = self.numbers.get(&uri) {
            return Ok(*number);
        }
        let spec = ClusterSpec {
            service: Some(name.to_owned()),
            addresses: self.config.services[name].clone(),
            health_check: self.config.health_checks.get(name).cloned(),
        };
        // Check the instance breakers' names now. Discovery creates the breakers later, when it cannot fail.
        for address in spec.addresses.iter().filter(|_| spec.addresses.len() > 1) {
            let settings = self.config.upstream.instance_breaker.clone();
            (self.registry).configure(&spec.breaker_name(address, None), settings)?;
        }
        self.numbers.insert(uri, self.clusters.len());
        self.clusters.push(spec);
        Ok(self.clusters.len() - 1)
    }
}
