//! The second phase of a start or reload, and the state that outlasts reloads.

use std::collections::HashMap;
use std::sync::Arc;

use breakerbox::Registry;
use breakerbox_fleet::Fleet;
use tokio_rustls::TlsAcceptor;

use super::chain;
use super::prepare::{MAX_BREAKERS, Prepared};
use crate::access::Verifier;
use crate::error::Error;
use crate::exchange::ClientRules;
use crate::filter::{Chain, Handover, SharedState};
use crate::fleet;
use crate::load::GatewayConfig;
use crate::metrics::{GatewayMetrics, RouteMetrics};
use crate::predicate::Predicate;
use crate::routing::{Guards, Router};
use crate::upstream::{ClusterSpec, Discovery, Resolver, Upstreams};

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

pub(crate) struct LiveState {
    pub(crate) registry: Registry,
    pub(crate) metrics: Arc<GatewayMetrics>,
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
            metrics: Arc::new(GatewayMetrics::new(
                workers,
                Box::new(discovery.instance_counter()),
            )),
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

    /// Makes the plan for `config`, from the running state and from what was `prepared` for `config`.
    pub(crate) fn commit(&mut self, prepared: Prepared, config: &GatewayConfig) -> Plan {
        let earlier = std::mem::replace(&mut self.config, config.clone());
        let breakers = &config.base.breakers;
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
        let uris = prepared.clusters.iter().map(ClusterSpec::uri);
        let mut handover = Handover {
            registry: &self.registry,
            fleet: self.fleet.as_ref(),
            clusters: &HashMap::from_iter(uris.zip(0..)),
            running: std::mem::take(&mut self.shared_state),
            next: SharedState::new(),
            limiters: HashMap::new(),
        };
        let mut upstreams = Upstreams {
            clusters: Vec::new(),
            connectors: prepared.connectors,
        };
        (self.discovery).commit(prepared.clusters, &config.upstream, &mut upstreams);

        let mut router = Router::default();
        (self.metrics).set_routes(config.routes.iter().map(|it| &*it.id));
        for route in &config.routes {
            let chain = chain::start(route, &upstreams, &self.metrics, &mut handover);
            router.routes.push(route.predicates.clone(), chain);
        }
        for reply in &config.fallbacks {
            let mut chain = Chain::new("", Arc::default());
            chain.push_edit(Arc::new(reply.clone()));
            let path = Predicate::Path(vec![reply.path.clone()]);
            router.fixed_replies.push(vec![path], chain);
        }
        let tokens = prepared.tokens.map(|tokens| {
            let mut tokens = handover.share(("tokens", ""), tokens, Verifier::take_over);
            tokens.start(&self.discovery, &upstreams.connectors);
            tokens
        });
        router.guards = Guards::new(config, tokens);
        let mut rules = ClientRules::new(config.limits.clone(), config.trusted_proxies.clone());
        rules.replay_budget = handover.share(("replay", ""), rules.replay_budget, |new, old| {
            old.resize(config.limits.replay_total);
            new.clone_from(old);
        });
        self.shared_state = handover.next;

        let records_attempts = config.access_log;
        #[cfg(feature = "traces")]
        let records_attempts = records_attempts || self.exporter.is_some();
        Plan {
            router,
            upstreams: Arc::new(upstreams),
            client_rules: rules,
            access_log: config.access_log,
            #[cfg(feature = "traces")]
            tracer: self.exporter.as_ref().map(|it| it.tracer.clone()),
            records_attempts,
            acceptor: prepared.acceptor,
            unrouted: self.metrics.unrouted(),
        }
    }
}
