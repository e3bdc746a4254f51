//! Making each plan, and keeping what it hands on to the next.

use std::sync::Arc;

use breakerbox::Registry;
use breakerbox_config::gateway::{GatewayConfig, Scheme};
use breakerbox_fleet::Fleet;
use breakerbox_tower::internals::ReplayBudget;

use super::draft::{Draft, Lasting, addresses_of};
use super::{FixedReply, Plan, Routes};
use crate::log::FailureLog;
use crate::metrics::Metrics;
use crate::tls::{self, Connectors};
use crate::{Error, fleet};

pub(crate) struct Planner {
    pub(super) registry: Registry,
    pub(super) metrics: Arc<Metrics>,
    pub(super) fleet: Option<Fleet>,
    pub(super) lasting: Lasting,
    has_routes: bool,
}

impl Planner {
    /// Joins the fleet, if `config` names one.
    pub(crate) fn new(
        config: &GatewayConfig,
        registry: Registry,
        metrics: Arc<Metrics>,
    ) -> Result<Self, Error> {
        refuse_errors(config)?;
        let fleet = config
            .fleet
            .as_ref()
            .map(|config| fleet::attach(config, &registry));
        Ok(Self {
            registry,
            metrics,
            fleet: fleet.transpose()?,
            lasting: Lasting::default(),
            has_routes: false,
        })
    }

    pub(crate) fn fleet(&self) -> Option<&Fleet> {
        self.fleet.as_ref()
    }

    pub(crate) fn plan(&mut self, config: &GatewayConfig) -> Result<Plan, Error> {
        // What can be wrong with files comes first, while nothing that is running has changed.
        refuse_errors(config)?;
        if config.routes.is_empty() && self.has_routes {
            // A file that is being saved is empty for a moment.
            return Err(Error::new(
                "the files have no routes; to serve none, restart",
            ));
        }
        let (acceptor, connectors) = read_certificates(config)?;

        let mut draft = Draft::new(config, self);
        for (name, breaker) in &config.base.breakers {
            let made = draft.breaker(name, &breaker.settings, breaker.mode);
            made.map_err(|error| Error::new(format!("breaker {name:?}: {error}")))?;
        }
        let mut routes = Vec::with_capacity(config.routes.len());
        for route in &config.routes {
            let made = draft.route(route);
            routes
                .push(made.map_err(|error| Error::new(format!("route {:?}: {error}", route.id)))?);
        }
        let addresses = draft.addresses;
        let earlier = {
            let lasting = draft.lasting;
            std::mem::replace(&mut self.lasting, lasting)
        };

        for name in earlier.modes.keys() {
            if !self.lasting.modes.contains_key(name) {
                self.registry.remove(name);
            }
        }
        let total = config.limits.replay_total;
        let replay_budget = match earlier.replay_budget {
            Some((size, budget)) if size == total => budget,
            _ => ReplayBudget::new(total),
        };
        self.lasting.replay_budget = Some((total, replay_budget.clone()));
        self.has_routes = !routes.is_empty();
        let by_id = routes
            .iter()
            .map(|route| (route.config.id.clone(), Arc::clone(&route.metrics)));
        self.metrics.set_routes(by_id.collect());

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

fn refuse_errors(config: &GatewayConfig) -> Result<(), Error> {
    let problems = config.base.problems.iter();
    let errors: Vec<_> = problems
        .filter(|problem| problem.is_error())
        .map(ToString::to_string)
        .collect();
    if errors.is_empty() {
        Ok(())
    } else {
        Err(Error::new(errors.join("\n")))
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
