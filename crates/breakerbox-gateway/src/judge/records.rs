//! The results that a judge has seen, and the rule that charges a failure to the smallest part that explains it.

use std::time::Duration;

use super::causes::Causes;
use super::durations::Durations;
use super::endpoints::Endpoints;
use super::standing::{StandingTable, mean_rate};

/// How long a client's results count. The time is short, because no breaker cuts off a client that is at fault.
const CLIENT_MEMORY: Duration = Duration::from_secs(10);
const ENDPOINT_MEMORY: Duration = Duration::from_secs(60);

/// A single succeeding sibling may be only a monitor, so this many must succeed to outweigh the failing siblings.
const QUORUM: usize = 2;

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
    /// The client for a route's judge, and the instance for a service's.
    pub(super) member: u64,
}

#[derive(Default)]
pub(super) struct Records {
    pub(super) endpoints: Endpoints,
    /// The results of each client or instance, over all endpoints.
    members: StandingTable,
    /// The time of the latest success of any endpoint.
    pub(super) served_at: Duration,
    /// This is `None` until a call has failed or been slow.
    pub(super) causes: Option<Causes>,
}

impl Records {
    /// Records a success, and returns the durations of the endpoint's calls.
    pub(super) fn add_success(&mut self, keys: Keys, now: Duration) -> &mut Durations {
        self.add_to_member(keys, false, now);
        self.served_at = now;
        let endpoint = self.endpoints.get(keys.endpoint);
        endpoint.standing.add(false, now);
        &mut endpoint.durations
    }

    fn add_to_member(&mut self, keys: Keys, has_failed: bool, now: Duration) {
        let endpoint = self.endpoints.get(keys.endpoint);
        for table in [&mut self.members, &mut endpoint.members] {
            table.update(keys.member).add(has_failed, now);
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
        endpoint.members.add_refusal(keys.member, is_open, now);
        if is_routes {
            self.members.add_refusal(keys.member, is_open, now);
            endpoint.standing.add_refusal(is_open, now);
        }
    }

    /// Records a failure in a service. The instance is at fault if any of `siblings` does better, since requests
    /// could go to that sibling.
    pub(super) fn is_instances_fault(
        &mut self,
        keys: Keys,
        siblings: &[u64],
        now: Duration,
    ) -> bool {
        self.add_to_member(keys, true, now);
        let (overall, here) = (&self.members, &self.endpoints.get(keys.endpoint).members);
        let known = siblings.iter().filter(|it| !overall.has_forgotten(**it));
        let rates = known.map(|it| overall.get(*it).rate().max(here.get(*it).rate()));
        let own = [overall.get(keys.member), here.get(keys.member)];
        (rates.reduce(f32::min)).is_some_and(|best| own.iter().any(|it| it.is_worse_than(best)))
    }

    /// Records a failure on a route, and returns the part at fault. An endpoint is charged only with `isolates`.
    pub(super) fn charge_on_route(
        &mut self,
        keys: Keys,
        isolates: bool,
        asks_for_pause: bool,
        now: Duration,
    ) -> Part {
        self.add_to_member(keys, true, now);
        let (client, since) = (keys.member, now.saturating_sub(CLIENT_MEMORY));
        let endpoint = self.endpoints.get(keys.endpoint);
        let clients_rate = mean_rate(self.members.siblings(client, since)).unwrap_or(0.0);
        // Only the clients of the same endpoint show that the endpoint works.
        let peers_rate = mean_rate(endpoint.members.siblings(client, since));
        let own = endpoint.members.get(client);
        if peers_rate.is_some_and(|rate| own.is_worse_than(rate.max(clients_rate))) {
            return Part::Client;
        }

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
        let is_clients = self.members.siblings(client, since).count() >= QUORUM
            && self.members.get(client).is_worse_than(clients_rate);
        match (isolates, is_clients) {
            (true, _) if is_clients || is_endpoints => Part::Endpoint,
            (false, true) => Part::Client,
            _ => Part::Route,
        }
    }
}
