//! Making plans, each with the breakers, buckets and counters of the one before.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use breakerbox::{Bulkhead, ConfigError, Mode, Registry, Settings};
use breakerbox_config::gateway::{self as config, Address, Filter, GatewayConfig, Scheme};
use breakerbox_tower::internals::ReplayBudget;

use super::{FixedReply, Plan, Policy, Route, Routes, Stage, Target};
use crate::Error;
use crate::filter::{BreakerPolicy, BulkheadPolicy, HedgePolicy, RateLimitPolicy, RetryPolicy};
use crate::log::FailureLog;
use crate::metrics::Metrics;
use crate::tls::{self, Connectors};
use crate::upstream::{Balancer, Instance, Service};

pub(crate) struct Planner {
    registry: Registry,
    metrics: Arc<Metrics>,
    lasting: Lasting,
    has_routes: bool,
}

/// What has a state that a reload must not lose.
#[derive(Default)]
struct Lasting {
    /// Each breaker, with the mode that the files give it.
    modes: HashMap<String, Mode>,
    /// By route, in the order of their filters.
    limiters: HashMap<String, Vec<RateLimitPolicy>>,
    bulkheads: HashMap<(String, u32, Duration), BulkheadPolicy>,
    semaphores: HashMap<(String, u32), Bulkhead>,
    replay_budget: Option<(usize, ReplayBudget)>,
}

impl Planner {
    pub(crate) fn new(registry: Registry, metrics: Arc<Metrics>) -> Self {
        Self {
            registry,
            metrics,
            lasting: Lasting::default(),
            has_routes: false,
        }
    }

    pub(crate) fn plan(&mut self, config: &GatewayConfig) -> Result<Plan, Error> {
        // What can be wrong with files comes first, while nothing that is running has changed.
        if config.base.has_errors() {
            let errors = config
                .base
                .problems
                .iter()
                .filter(|problem| problem.is_error());
            return Err(Error::new(
                errors
                    .map(ToString::to_string)
                    .collect::<Vec<_>>()
                    .join("\n"),
            ));
        }
        if config.routes.is_empty() && self.has_routes {
            // A file that is being saved is empty for a moment.
            return Err(Error::new(
                "the files have no routes; to serve none, restart",
            ));
        }
        let (acceptor, connectors) = read_certificates(config)?;
        let mut draft = Draft {
            config,
            planner: self,
            lasting: Lasting::default(),
            places: HashMap::new(),
            addresses: Vec::new(),
        };
        for (name, breaker) in &config.base.breakers {
            draft
                .breaker(name, &breaker.settings, breaker.mode)
                .map_err(|error| Error::new(format!("breaker {name:?}: {error}")))?;
        }
        let routes = config.routes.iter().map(|route| {
            draft
                .route(route)
                .map_err(|error| Error::new(format!("route {:?}: {error}", route.id)))
        });
        let routes = routes.collect::<Result<Vec<_>, _>>()?;
        let Draft {
            mut lasting,
            addresses,
            ..
        } = draft;

        let total = config.limits.replay_total;
        let kept = self
            .lasting
            .replay_budget
            .take()
            .filter(|(size, _)| *size == total);
        let replay_budget = kept.map_or_else(|| ReplayBudget::new(total), |(_, budget)| budget);
        lasting.replay_budget = Some((total, replay_budget.clone()));
        for name in self
            .lasting
            .modes
            .keys()
            .filter(|name| !lasting.modes.contains_key(*name))
        {
            self.registry.remove(name);
        }
        self.lasting = lasting;
        self.has_routes = !routes.is_empty();
        let by_id = routes
            .iter()
            .map(|route| (route.config.id.clone(), Arc::clone(&route.metrics)));
        self.metrics.set_routes(by_id.collect::<BTreeMap<_, _>>());

        Ok(Plan {
            routes: Routes::new(routes),
            fixed_replies: config.fallbacks.iter().map(FixedReply::new).collect(),
            addresses,
            limits: config.limits.clone(),
            upstream: config.upstream.clone(),
            trusted_proxies: config.trusted_proxies.clone(),
            access_log: config.access_log,
            acceptor,
            connectors,
            replay_budget,
            failure_log: FailureLog::new(),
            unrouted: self.metrics.unrouted(),
        })
    }
}

pub(crate) fn read_certificates(
    config: &GatewayConfig,
) -> Result<(Option<tokio_rustls::TlsAcceptor>, Connectors), Error> {
    let mut addresses = config
        .routes
        .iter()
        .flat_map(|route| addresses_of(&route.target, config));
    let uses_tls = addresses.any(|address| address.scheme == Scheme::Https);
    Ok((
        config.tls.as_ref().map(tls::acceptor).transpose()?,
        Connectors::new(&config.upstream, uses_tls)?,
    ))
}

fn addresses_of<'a>(target: &'a config::Target, config: &'a GatewayConfig) -> &'a [Address] {
    match target {
        config::Target::Address(address) => std::slice::from_ref(address),
        config::Target::Service(name) => config.services.get(name).map_or(&[], Vec::as_slice),
        _ => &[],
    }
}

struct Draft<'a> {
    config: &'a GatewayConfig,
    planner: &'a Planner,
    lasting: Lasting,
    places: HashMap<Address, usize>,
    addresses: Vec<Address>,
}

impl Draft<'_> {
    /// An operator's override stands until the files change the mode.
    fn breaker(
        &mut self,
        name: &str,
        settings: &Settings,
        mode: Mode,
    ) -> Result<breakerbox::Breaker, ConfigError> {
        let breaker = self.planner.registry.configure(name, settings.clone())?;
        if self
            .planner
            .lasting
            .modes
            .get(name)
            .copied()
            .unwrap_or(Mode::Auto)
            != mode
        {
            breaker.set_mode(mode);
        }
        self.lasting.modes.insert(name.to_owned(), mode);
        Ok(breaker)
    }

    fn route(&mut self, config: &config::Route) -> Result<Route, ConfigError> {
        let mut config = config.clone();
        let (mut stages, mut edits) = (Vec::new(), Vec::new());
        for filter in std::mem::take(&mut config.filters) {
            match self.policy(&filter, &config.id)? {
                None => edits.push(filter),
                policy => stages.push(Stage {
                    edits: std::mem::take(&mut edits),
                    policy,
                }),
            }
        }
        stages.push(Stage {
            edits,
            policy: None,
        });
        let target = match (&config.target, addresses_of(&config.target, self.config)) {
            (_, [address]) => Target::Service(Service::Lone(self.place(address))),
            (config::Target::Service(name), addresses) => {
                Target::Service(Service::Balanced(self.balancer(name, addresses)?))
            }
            (config::Target::Forward(path), _) => Target::Forward(path.clone()),
            _ => Target::Nothing,
        };
        Ok(Route {
            metrics: self.planner.metrics.route(&config.id),
            config,
            stages,
            target,
        })
    }

    fn place(&mut self, address: &Address) -> usize {
        *self.places.entry(address.clone()).or_insert_with(|| {
            self.addresses.push(address.clone());
            self.addresses.len() - 1
        })
    }

    fn balancer(&mut self, service: &str, addresses: &[Address]) -> Result<Balancer, ConfigError> {
        let settings = &self.config.upstream.instance_breaker;
        let instances = addresses.iter().map(|address| {
            let name = format!("{service}@{}:{}", address.authority.host(), address.port);
            Ok(Instance {
                pool: self.place(address),
                breaker: self.breaker(&name, settings, Mode::Auto)?,
            })
        });
        instances.collect::<Result<_, _>>().map(Balancer::new)
    }

    fn policy(&mut self, filter: &Filter, route: &str) -> Result<Option<Policy>, ConfigError> {
        let (earlier, lasting) = (&self.planner.lasting, &mut self.lasting);
        Ok(Some(match filter {
            Filter::CircuitBreaker(config) => {
                let semaphore = config.max_concurrent.map(|slots| {
                    carry_over(
                        (config.breaker.clone(), slots),
                        &earlier.semaphores,
                        &mut lasting.semaphores,
                        || Bulkhead::new(slots),
                    )
                });
                let breaker = self.planner.registry.get(&config.breaker);
                Policy::Breaker(BreakerPolicy::new(config, breaker, semaphore.transpose()?))
            }
            Filter::Retry(config) => Policy::Retry(RetryPolicy::new(config)?),
            Filter::Hedge(config) => Policy::Hedge(HedgePolicy::new(config)?),
            Filter::Bulkhead(config) => {
                let key = (config.name.clone(), config.max_concurrent, config.max_wait);
                Policy::Bulkhead(carry_over(
                    key,
                    &earlier.bulkheads,
                    &mut lasting.bulkheads,
                    || BulkheadPolicy::new(config),
                )?)
            }
            Filter::RequestRateLimiter(config) => {
                let limiters = lasting.limiters.entry(route.to_owned()).or_default();
                let earlier = earlier
                    .limiters
                    .get(route)
                    .and_then(|earlier| earlier.get(limiters.len()));
                let policy = RateLimitPolicy::new(config, earlier)?;
                limiters.push(policy.clone());
                Policy::RateLimit(policy)
            }
            _ => return Ok(None),
        }))
    }
}

/// The value that this plan or the one before has under `key`, or else a new one.
fn carry_over<K: std::hash::Hash + Eq, V: Clone>(
    key: K,
    earlier: &HashMap<K, V>,
    current: &mut HashMap<K, V>,
    make: impl FnOnce() -> Result<V, ConfigError>,
) -> Result<V, ConfigError> {
    let value = current
        .get(&key)
        .or(earlier.get(&key))
        .cloned()
        .map_or_else(make, Ok)?;
    current.insert(key, value.clone());
    Ok(value)
}
