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

/// After this many failures in a row, a client's failures may be charged to the client in place of an instance.
/// Instances take turns, so one broken instance rarely causes such a streak.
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
        if client.failures_in_a_row() >= CLIENT_STREAK
            && self.is_clients_fault(keys, self.other_clients_rate(keys.client, now), now)
        {
            return false;
        }
        let on_endpoint = &self.endpoints.get(keys.endpoint).instances;
        let standings = |key: &u64| [self.instances.get(*key), on_endpoint.get(*key)];
        // A sibling whose results were pushed out of the endpoint's table would look healthy, so it is left out.
        let siblings = siblings
            .iter()
            .filter(|it| !on_endpoint.has_forgotten(**it));
        let siblings = Vec::from_iter(siblings.map(standings));
        if siblings.is_empty() {
            return false;
        }
        // A sibling with no recent failure sets the rate to compare with. If all siblings fail now and then, the
        // lowest rate is only luck, so the siblings' mean is used.
        let rates = siblings
            .iter()
            .map(|[overall, on_endpoint]| overall.rate().max(on_endpoint.rate()));
        let rate = match siblings.iter().any(|it| it.iter().all(Standing::is_clean)) {
            true => rates.fold(1.0, f32::min),
            false => rates.sum::<f32>() / siblings.len() as f32,
        };
        standings(&instance).iter().any(|it| it.is_worse_than(rate))
    }

    /// The mean failure rate of all clients but `client`, over all endpoints.
    fn other_clients_rate(&self, client: u64, now: Duration) -> f32 {
        let since = now.saturating_sub(CLIENT_MEMORY);
        mean_rate(self.clients.siblings(client, since)).unwrap_or(0.0)
    }

    /// Whether the client fails more than the other clients of its endpoint, and more than `other_clients_rate`.
    /// Only the clients of the same endpoint show that the endpoint works.
    fn is_clients_fault(&mut self, keys: Keys, other_clients_rate: f32, now: Duration) -> bool {
        let on_endpoint = &self.endpoints.get(keys.endpoint).clients;
        let (own, since) = (
            on_endpoint.get(keys.client),
            now.saturating_sub(CLIENT_MEMORY),
        );
        mean_rate(on_endpoint.siblings(keys.client, since))
            .is_some_and(|rate| own.is_worse_than(rate.max(other_clients_rate)))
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
        let clients_rate = self.other_clients_rate(keys.client, now);
        if self.is_clients_fault(keys, clients_rate, now) {
            return Part::Client;
        }

        let (client, since) = (keys.client, now.saturating_sub(CLIENT_MEMORY));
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
