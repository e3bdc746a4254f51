//! The instances that a log names, each service with the judge that the gateway would give it.

use std::collections::BTreeMap;
use std::sync::Arc;

use breakerbox::{Breaker, Registry};
use breakerbox_gateway::internals::judge::{self, Balancer, Check, Health, Instance, Results};

/// Calls to further services or instances are judged as if the log named no instance.
const MAX_SERVICES: usize = 256;
const MAX_INSTANCES: usize = 256;

/// An instance counts as gone once it has missed this many turns. A log does not say when an instance is removed, and
/// its old successes would otherwise get an outage blamed on each remaining instance.
const MISSED_TURNS: u64 = 10;

pub(super) struct LoggedServices {
    /// Makes the instances' breakers, with the registry's default settings.
    registry: Registry,
    by_key: BTreeMap<u64, LoggedService>,
}

#[derive(Default)]
struct LoggedService {
    members: Vec<LoggedInstance>,
    /// `None` while only one instance is known, as in the gateway.
    balancer: Option<Balancer>,
    results: Results,
    calls: u64,
}

struct LoggedInstance {
    key: u64,
    breaker: Breaker,
    health: Arc<Health>,
    /// The number of the service's latest call that went to this instance.
    latest_call: u64,
}

impl LoggedServices {
    pub(super) fn new(registry: Registry) -> Self {
        let by_key = BTreeMap::new();
        Self { registry, by_key }
    }

    /// Begins a call to the instance that the log has for it.
    pub(super) fn begin(
        &mut self,
        service: u64,
        instance: u64,
        request: &judge::JudgedRequest<'_>,
    ) -> Option<judge::JudgedCall> {
        if self.by_key.len() == MAX_SERVICES && !self.by_key.contains_key(&service) {
            return None;
        }
        let name = || format!("{service}@{instance}");
        let service = self.by_key.entry(service).or_default();
        let place = service.members.iter().position(|it| it.key == instance);
        let place = place.or_else(|| service.add(instance, &name(), &self.registry))?;
        service.calls += 1;
        service.members[place].latest_call = service.calls;
        service.members[place].health.set_check(Check::Passed);
        let present_since = service.present_since();
        for absent in (service.members.iter()).filter(|it| it.latest_call < present_since) {
            absent.health.set_check(Check::Failed);
        }
        Some(service.balancer.as_ref()?.begin_at(place, request))
    }
}

impl LoggedService {
    fn present_since(&self) -> u64 {
        (self.calls).saturating_sub(MISSED_TURNS * self.members.len() as u64)
    }

    /// Returns the new instance's place.
    fn add(&mut self, key: u64, name: &str, registry: &Registry) -> Option<usize> {
        if self.members.len() == MAX_INSTANCES {
            let present_since = self.present_since();
            let absent = (self.members.iter()).position(|it| it.latest_call < present_since);
            self.members.remove(absent?);
        }
        self.members.push(LoggedInstance {
            key,
            breaker: registry.get(name),
            health: Health::new(registry, false),
            latest_call: 0,
        });
        let instances = Vec::from_iter(self.members.iter().map(|it| Instance {
            breaker: it.breaker.clone(),
            health: Arc::clone(&it.health),
        }));
        self.balancer =
            (instances.len() > 1).then(|| Balancer::new(registry, instances, self.results.clone()));
        Some(self.members.len() - 1)
    }
}
