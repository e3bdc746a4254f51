//! The second phase of a start or reload, and the state that outlasts reloads.

use std::collections::HashMap;
use std::sync::Arc;

use breakerbox::Registry;
use breakerbox_fleet::Fleet;

use super::prepare::{MAX_BREAKERS, Plan, Prepared};
use crate::access::Verifier;
use crate::error::Error;
use crate::filter::{Handover, SharedState};
use crate::fleet;
use crate::load::GatewayConfig;
use crate::metrics::Metrics;
use crate::upstream::{Discovery, Resolver};

pub(crate) struct LiveState {
    pub(crate) registry: Registry,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) fleet: Option<Fleet>,
    /// The configuration in force.
    config: GatewayConfig,
    shared_state: SharedState,
    discovery: Discovery,
    #[cfg(feature = "traces")]
    exporter: Option<crate::traces::Exporter>,
}

impl LiveState {
    /// Joins the fleet, if `config` names one.
    pub(crate) fn new(
        config: &GatewayConfig,
        workers: usize,
        resolver: Resolver,
    ) -> Result<Self, Error> {
        // Leave room for the configured breakers, and as many again for an embedding program.
        let registry = Registry::builder().timed(true).capacity(2 * MAX_BREAKERS);
        let registry = registry.build().map_err(Error::new)?;

        let fleet = config.fleet.as_ref().map(|it| fleet::attach(it, &registry));
        let discovery = Discovery::start(&registry, resolver).map_err(Error::no_thread)?;
        Ok(Self {
            registry,
            metrics: Arc::new(Metrics::new(workers, Box::new(discovery.census()))),
            discovery,
            fleet: fleet.transpose()?,
            config: config.clone(),
            shared_state: SharedState::new(),
            #[cfg(feature = "traces")]
            exporter: crate::traces::Exporter::from_environment(),
        })
    }

    /// Describes the first change that a reload cannot make, or that is probably an accident.
    pub(crate) fn needs_restart(&self, new: &GatewayConfig) -> Option<String> {
        let old = &self.config;
        // A file that is being saved is empty, or absent, for a moment.
        let mut empty = new.sought.iter().filter(|(_, has_keys)| !**has_keys);
        if let Some((file, _)) = empty.find(|(file, _)| old.sought.get(*file) == Some(&true)) {
            return Some(format!("{} has lost all its keys", file.display()));
        } else if new.routes.is_empty() && !old.routes.is_empty() {
            return Some("the files have lost all routes".to_owned());
        }
        let changes = [
            ("listen", old.listen != new.listen),
            ("workers", old.workers != new.workers),
            ("admin", old.admin != new.admin),
            ("fleet", old.fleet != new.fleet),
        ];
        let (key, _) = changes.into_iter().find(|(_, is_made)| *is_made)?;
        Some(format!("breakerbox.{key} has changed"))
    }

    /// Connects `prepared`, which must have been made from `config`, to the running state.
    pub(crate) fn commit(&mut self, prepared: Prepared, config: &GatewayConfig) -> Plan {
        let Prepared { mut plan, clusters } = prepared;
        let (earlier, breakers) = (
            std::mem::replace(&mut self.config, config.clone()),
            &config.base.breakers,
        );
        for name in earlier.base.breakers.keys() {
            if !breakers.contains_key(name) {
                self.registry.remove(name);
            }
        }
        for (name, breaker) in breakers {
            // This cannot fail, because the scratch registry accepted the same name and settings.
            _ = self.registry.configure(name, breaker.settings.clone());
            // An operator's override stands until the files change the mode.
            self.registry.get(name).configure_mode(breaker.mode);
        }
        (self.discovery).commit(
            clusters,
            &config.upstream,
            Arc::make_mut(&mut plan.upstreams),
        );

        let mut handover = Handover {
            registry: &self.registry,
            fleet: self.fleet.as_ref(),
            upstreams: &plan.upstreams,
            running: std::mem::take(&mut self.shared_state),
            next: SharedState::new(),
            limiters: HashMap::new(),
        };
        let chains = &mut plan.router.routes.chains;

        self.metrics.set_routes(chains.iter().map(|it| &*it.id));
        for chain in chains {
            chain.metrics = self.metrics.route(&chain.id);
            chain.commit(&mut handover);
        }
        plan.unrouted = self.metrics.unrouted();
        let rules = &mut plan.client_rules;
        handover.share(
            ("replay", ""),
            &mut rules.replay_budget,
            |budget, running| {
                running.resize(rules.limits.replay_total);
                budget.clone_from(running);
            },
        );
        if let Some(tokens) = &mut plan.router.guards.tokens {
            handover.share(("tokens", ""), tokens, Verifier::take_over);
            tokens.start(&self.discovery, &plan.upstreams.connectors);
        }
        self.shared_state = handover.next;
        #[cfg(feature = "traces")]
        if let Some(exporter) = &self.exporter {
            (plan.tracer, plan.records_attempts) = (Some(exporter.tracer.clone()), true);
        }
        plan
    }
}
