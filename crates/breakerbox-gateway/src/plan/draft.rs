//! Turning routes into stages and targets, with the breakers, buckets and slots of the plan before.

use std::collections::HashMap;
use std::time::Duration;

use breakerbox::internals::fleet::set_mode_locally;
use breakerbox::{Bulkhead, ConfigError, Mode, Settings};
use breakerbox_config::gateway::{self as config, Address, Filter, GatewayConfig};
use breakerbox_tower::internals::ReplayBudget;

use super::{Planner, Policy, Route, Stage, Target};
use crate::filter::{BreakerPolicy, BulkheadPolicy, HedgePolicy, RateLimitPolicy, RetryPolicy};
use crate::upstream::{Balancer, Instance, Service};

/// What has a state that a reload must not lose.
#[derive(Default)]
pub(super) struct Lasting {
    /// Each breaker, with the mode that the files give it.
    pub(super) modes: HashMap<String, Mode>,
    /// By route, in the order of their filters.
    limiters: HashMap<String, Vec<RateLimitPolicy>>,
    bulkheads: HashMap<(String, u32, Duration), BulkheadPolicy>,
    semaphores: HashMap<(String, u32), Bulkhead>,
    pub(super) replay_budget: Option<(usize, ReplayBudget)>,
}

pub(super) fn addresses_of<'a>(
    target: &'a config::Target,
    config: &'a GatewayConfig,
) -> &'a [Address] {
    match target {
        config::Target::Address(address) => std::slice::from_ref(address),
        config::Target::Service(name) => config.services.get(name).map_or(&[], Vec::as_slice),
        _ => &[],
    }
}

pub(super) struct Draft<'a> {
    config: &'a GatewayConfig,
    planner: &'a Planner,
    pub(super) lasting: Lasting,
    places: HashMap<Address, usize>,
    pub(super) addresses: Vec<Address>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(config: &'a GatewayConfig, planner: &'a Planner) -> Self {
        Self {
            config,
            planner,
            lasting: Lasting::default(),
            places: HashMap::new(),
            addresses: Vec::new(),
        }
    }

    /// An operator's override stands until the files change the mode.
    pub(super) fn breaker(
        &mut self,
        name: &str,
        settings: &Settings,
        mode: Mode,
    ) -> Result<breakerbox::Breaker, ConfigError> {
        let breaker = self.planner.registry.configure(name, settings.clone())?;
        let earlier = self.planner.lasting.modes.get(name);
        if *earlier.unwrap_or(&Mode::Auto) != mode {
            // `set_mode` would be an override for the whole fleet.
            set_mode_locally(&breaker, mode);
        }
        self.lasting.modes.insert(name.to_owned(), mode);
        Ok(breaker)
    }

    pub(super) fn route(&mut self, config: &config::Route) -> Result<Route, ConfigError> {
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
                let mut policy = RateLimitPolicy::new(config, earlier)?;
                if let Some(fleet) = &self.planner.fleet {
                    policy.share(fleet, &format!("{route}#{}", limiters.len()));
                }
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
