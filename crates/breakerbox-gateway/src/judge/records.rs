//! The results that a judge has seen, and the rule that charges a failure to the smallest part that explains it.

use std::time::Duration;

use super::causes::Causes;
use super::durations::Durations;
use super::endpoints::Endpoints;
use super::standing::{Standing, StandingTable, mean_rate};

/// How long a client's results count. The time is short, because no breaker cuts off a client that is at fault.
const CLIENT_MEMORY: Duration = Duration::from_secs(10);
const ENDPOINT_MEMORY: Duration = Duration::from_secs(60);

/// A single succeeding sibling may be only a monitor, so this many must succeed to outweigh the failing siblings.
const QUORUM: usize = 2;

/// A client that has failed this often in a row has been to several instances, since requests take turns.
const CLIENT_STREAK: u32 = 3;

/// Instances take turns, so a table with fewer places than instances would keep only one result of each.
const REMEMBERED_INSTANCES: usize = 256;

/// The part that a failure is charged to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// Other clients succeed, so no breaker counts the failure.
    Client,
    /// Other instances succeed.
    Instance,
    /// Other endpoints succeed.
    Endpoint,
    /// No smaller part explains the failure.
    Route,
}

/// Which results a call belongs to.
#[derive(Clone, Copy)]
pub(super) struct Keys {
    pub(super) endpoint: u64,
    pub(super) client: u64,
    /// This is `None` for a route's judge.
    pub(super) instance: Option<u64>,
}

#[derive(Default)]
pub(super) struct Records {
    pub(super) endpoints: Endpoints,
    /// The results of each client and each instance, over all endpoints.
    clients: StandingTable,
    instances: StandingTable<REMEMBERED_INSTANCES>,
    /// The time of the latest success of any endpoint.
    pub(super) served_at: Duration,
    /// This is `None` until a call has failed or been slow.
    pub(super) causes: Option<Causes>,
}

impl Records {
    /// Records a success, and returns the durations of the endpoint's calls.
    pub(super) fn add_success(&mut self, keys: Keys, now: Duration) -> &mut Durations {
        self.add_result(keys, false, now);
        self.served_at = now;
        let endpoint = self.endpoints.get(keys.endpoint);
        endpoint.standing.add(false, now);
        &mut endpoint.durations
    }

    fn add_result(&mut self, keys: Keys, has_failed: bool, now: Duration) {
        let endpoint = self.endpoints.get(keys.endpoint);
        self.clients.update(keys.client).add(has_failed, now);
        endpoint.clients.update(keys.client).add(has_failed, now);
        if let Some(instance) = keys.instance {
            self.instances.update(instance).add(has_failed, now);
            endpoint.instances.update(instance).add(has_failed, now);
        }
    }

    /// Records a refusal by the route's breaker if `is_routes`, and otherwise by the endpoint's breaker.
    pub(super) fn add_refusal(
        &mut self,
        keys: Keys,
        is_routes: bool,
        is_open: bool,
        now: Duration,
    ) {
        let endpoint = self.endpoints.get(keys.endpoint);
        endpoint.clients.add_refusal(keys.client, is_open, now);
        if is_routes {
            self.clients.add_refusal(keys.client, is_open, now);
            endpoint.standing.add_refusal(is_open, now);
        }
    }

    /// Records a failure of `instance`, and returns whether the request would have done better at one of `siblings`.
    pub(super) fn is_instances_fault(
        &mut self,
        keys: Keys,
        instance: u64,
        siblings: &[u64],
        now: Duration,
    ) -> bool {
        self.add_result(keys, true, now);
        let client = self.endpoints.get(keys.endpoint).clients.get(keys.client);
        if client.failures_in_a_row() >= CLIENT_STREAK && self.is_clients_fault(keys, now) {
            return false;
        }
        let here = &self.endpoints.get(keys.endpoint).instances;
        let standings = |key: &u64| [self.instances.get(*key), here.get(*key)];
        let known = siblings.iter().filter(|it| !here.has_forgotten(**it));
        let known = Vec::from_iter(known.map(standings));
        // When every instance fails now and then, the best sibling is only the luckiest, so the mean is used.
        let rates = known.iter().map(|[all, here]| all.rate().max(here.rate()));
        let rate = match known.iter().any(|it| it.iter().all(Standing::is_clean)) {
            true => rates.fold(1.0, f32::min),
            false => rates.sum::<f32>() / known.len() as f32,
        };
        !known.is_empty() && standings(&instance).iter().any(|it| it.is_worse_than(rate))
    }

    /// Whether the client fails more than the other clients. Only the clients of the same endpoint show that the
    /// endpoint works.
    fn is_clients_fault(&mut self, keys: Keys, now: Duration) -> bool {
        let (client, since) = (keys.client, now.saturating_sub(CLIENT_MEMORY));
        let here = &self.endpoints.get(keys.endpoint).clients;
        let overall_rate = mean_rate(self.clients.siblings(client, since)).unwrap_or(0.0);
        mean_rate(here.siblings(client, since))
            .is_some_and(|rate| here.get(client).is_worse_than(rate.max(overall_rate)))
    }

    /// Records a failure on a route, and returns the part at fault. An endpoint is charged only with `isolates`.
    pub(super) fn charge_on_route(
        &mut self,
        keys: Keys,
        isolates: bool,
        asks_for_pause: bool,
        now: Duration,
    ) -> Part {
        self.add_result(keys, true, now);
        if self.is_clients_fault(keys, now) {
            return Part::Client;
        }

        let (client, since) = (keys.client, now.saturating_sub(CLIENT_MEMORY));
        let clients_rate = mean_rate(self.clients.siblings(client, since)).unwrap_or(0.0);
        let endpoint = self.endpoints.get(keys.endpoint);
        endpoint.standing.add(true, now);
        let (own, is_cut_off) = (endpoint.standing, endpoint.is_cut_off());
        let seen_since = now.saturating_sub(ENDPOINT_MEMORY);
        let siblings = self.endpoints.siblings(keys.endpoint, seen_since);
        let rate = mean_rate(siblings.iter());
        // A `Retry-After` applies only to its own URL, unless other endpoints and other clients fail too.
        let pauses_own_url = asks_for_pause && (rate < Some(0.5) || clients_rate < 0.5);
        let is_endpoints = is_cut_off
            || rate.is_some_and(|rate| own.is_worse_than(rate))
            || siblings.iter().filter(|it| it.is_steady(now)).count() >= QUORUM
            || pauses_own_url;
        // One client that fails on many endpoints, which no other client uses, is not an outage.
        let is_clients = self.clients.siblings(client, since).count() >= QUORUM
            && self.clients.get(client).is_worse_than(clients_rate);
        match (isolates, is_clients) {
            (true, _) if is_clients || is_endpoints => Part::Endpoint,
            (false, true) => Part::Client,
            _ => Part::Route,
        }
    }
}
