//! The second phase, and the state that each plan hands on to the next.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use breakerbox::{Mode, Registry, Settings};
use breakerbox_fleet::Fleet;

use super::prepare::{MAX_BREAKERS, Plan, Prepared};
use crate::access::Verifier;
use crate::error::Error;
use crate::filter::{Handover, Kept};
use crate::fleet;
use crate::load::GatewayConfig;
use crate::metrics::Metrics;
use crate::upstream::{Discovery, Resolver};

pub(crate) struct Running {
    pub(crate) registry: Registry,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) fleet: Option<Fleet>,
    pub(crate) has_routes: bool,
    /// The config files, each with whether it has any key.
    pub(crate) files: BTreeMap<PathBuf, bool>,
    /// As the files have them.
    breakers: BTreeMap<String, (Settings, Mode)>,
    kept: Kept,
    discovery: Discovery,
}

impl Running {
    /// Joins the fleet, if `config` names one.
    pub(crate) fn new(
        config: &GatewayConfig,
        workers: usize,
        resolver: Resolver,
    ) -> Result<Self, Error> {
        // Room for a plan's breakers, and for as many that an embedding program adds.
        let registry = Registry::builder().timed(true).capacity(2 * MAX_BREAKERS);
        let registry = (registry.build()).map_err(|error| Error::new(error.to_string()))?;

        let fleet = config.fleet.as_ref().map(|it| fleet::attach(it, &registry));
        let discovery = Discovery::start(&registry, resolver).map_err(Error::no_thread)?;
        Ok(Self {
            registry,
            metrics: Arc::new(Metrics::new(workers, Box::new(discovery.census()))),
            discovery,
            fleet: fleet.transpose()?,
            has_routes: false,
            files: config.sought.clone(),
            breakers: BTreeMap::new(),
            kept: Kept::new(),
        })
    }

    pub(crate) fn commit(&mut self, prepared: Prepared) -> Plan {
        let Prepared {
            mut plan,
            breakers,
            discovery,
        } = prepared;
        for name in self
            .breakers
            .keys()
            .filter(|it| !breakers.contains_key(*it))
        {
            self.registry.remove(name);
        }
        for (name, (settings, mode)) in &breakers {
            // The name and the settings have passed in the prepared registry.
            _ = self.registry.configure(name, settings.clone());
            // An operator's override stands until the files change the mode.
            self.registry.get(name).configure_mode(*mode);
        }
        self.breakers = breakers;
        (self.discovery).commit(discovery, Arc::make_mut(&mut plan.upstreams));

        let mut handover = Handover {
            registry: &self.registry,
            fleet: self.fleet.as_ref(),
            running: std::mem::take(&mut self.kept),
            next: Kept::new(),
            limiters: HashMap::new(),
        };
        let chains = &mut plan.router.routes.chains;
        self.has_routes = !chains.is_empty();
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
        self.kept = handover.next;
        plan
    }
}
