//! How the latest clients of one breaker have fared, which tells one client's failures from an outage.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};

use tokio::time::Instant;

use super::client_info::network_of;
use crate::lock::lock;

/// How long a result says something of the upstream, in milliseconds.
const MEMORY: u32 = 10_000;

/// While nothing fails, successes are noted this often at most, so that workers write nothing shared.
const PAUSE: u32 = 500;

const RESULTS: usize = 32;

/// So that no flood from one client pushes the others' results out.
const RESULTS_PER_CLIENT: usize = RESULTS / 2;

/// This many failures of other clients in a row outweigh their earlier successes.
const OUTAGE_STREAK: usize = 4;

/// An IPv4 address, or a digest of an IPv6 network, since one host may use all of its /64.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ClientId(u32);

impl From<IpAddr> for ClientId {
    fn from(address: IpAddr) -> Self {
        Self(match network_of(address) {
            IpAddr::V4(address) => address.to_bits(),
            IpAddr::V6(address) => {
                let network = (address.to_bits() >> 64) as u64;
                (network.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
            }
        })
    }
}

/// A client at a time, which is in milliseconds and wraps.
#[derive(Clone, Copy)]
pub(super) struct Visit {
    client: ClientId,
    at: u32,
}

impl Visit {
    pub(super) fn now(client: ClientId) -> Self {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        let at = (ORIGIN.elapsed().as_millis() as u32).wrapping_add(1);
        Self { client, at }
    }

    /// Another worker's visit may be a little later than this one.
    fn is_within(self, millis: u32, other: Self) -> bool {
        (self.at.wrapping_sub(other.at) as i32).unsigned_abs() < millis
    }
}

#[derive(Default)]
struct AtomicVisit(AtomicU64);

impl AtomicVisit {
    fn get(&self) -> Option<Visit> {
        let bits = self.0.load(Relaxed);
        let (client, at) = (ClientId((bits >> 32) as u32), bits as u32);
        (bits != 0).then_some(Visit { client, at })
    }

    fn set(&self, visit: Option<Visit>) {
        let bits = |visit: Visit| u64::from(visit.client.0) << 32 | u64::from(visit.at);
        self.0.store(visit.map_or(0, bits), Relaxed);
    }

    fn within(&self, millis: u32, now: Visit) -> Option<Visit> {
        self.get().filter(|visit| now.is_within(millis, *visit))
    }
}

/// The latest two clients to which something has happened.
#[derive(Default)]
struct Latest([AtomicVisit; 2]);

impl Latest {
    fn is_current(&self, visit: Visit) -> bool {
        match self.0.each_ref().map(|it| it.within(PAUSE, visit)) {
            [Some(_), Some(_)] => true,
            [latest, _] => latest.is_some_and(|latest| latest.client == visit.client),
        }
    }

    fn add(&self, visit: Visit) {
        if let Some(latest) = self.0[0].get().filter(|it| it.client != visit.client) {
            self.0[1].set(Some(latest));
        }
        self.0[0].set(Some(visit));
    }

    fn has_other_than(&self, visit: Visit) -> bool {
        let mut recent = self.0.iter().filter_map(|it| it.within(MEMORY, visit));
        recent.any(|it| it.client != visit.client)
    }
}

#[derive(Default)]
pub(crate) struct Witnesses {
    /// Oldest first, each with whether it failed.
    results: Mutex<VecDeque<(Visit, bool)>>,
    succeeded: Latest,
    failed: AtomicVisit,
    turned_away: Latest,
}

impl Witnesses {
    pub(super) fn has_seen_success(&self) -> bool {
        self.succeeded.0[0].get().is_some()
    }

    pub(super) fn add_success(&self, visit: Visit) {
        if self.succeeded.is_current(visit) && self.failed.within(MEMORY, visit).is_none() {
            return;
        }
        let mut results = lock(&self.results);
        push(&mut results, visit, false);
        self.succeeded.add(visit);
    }

    /// The circuit has refused this client, which has so had no chance to succeed.
    pub(super) fn add_rejection(&self, visit: Visit, is_open: bool) {
        if !self.turned_away.is_current(visit) {
            self.turned_away.add(visit);
        }
        // What happened before the cooldown says nothing of whose doing a failed probe is.
        if is_open && self.failed.get().is_some() {
            self.failed.set(None);
            lock(&self.results).clear();
        }
    }

    /// Takes note of a failure, and says whether it tells of the upstream: others do not succeed, or
    /// fail at least half as often.
    pub(super) fn add_failure(&self, visit: Visit) -> bool {
        let mut results = lock(&self.results);
        results.retain(|(earlier, _)| visit.is_within(MEMORY, *earlier));
        let is_own = |(earlier, _): &&(Visit, bool)| earlier.client == visit.client;
        let own_failures = results.iter().filter(is_own).filter(|it| it.1).count();
        let others = results.iter().rev().filter(|it| !is_own(it)).map(|it| it.1);
        let other_failures = others.clone().filter(|failed| *failed).count();
        let others_succeed = others.clone().take(OUTAGE_STREAK).any(|failed| !failed);
        let is_alone = others.count() == 0;
        push(&mut results, visit, true);
        self.failed.set(Some(visit));

        // Or one client could keep the circuit open by failing each probe.
        if is_alone && self.turned_away.has_other_than(visit) {
            return false;
        }
        !others_succeed || own_failures < 2 * other_failures
    }
}

fn push(results: &mut VecDeque<(Visit, bool)>, visit: Visit, has_failed: bool) {
    let is_own = |(earlier, _): &(Visit, bool)| earlier.client == visit.client;
    if results.iter().filter(|it| is_own(it)).count() >= RESULTS_PER_CLIENT {
        let oldest = results.iter().position(is_own);
        results.remove(oldest.expect("it has some"));
    } else if results.len() >= RESULTS {
        results.pop_front();
    }
    results.push_back((visit, has_failed));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn visit(client: u32, at: u32) -> Visit {
        let client = ClientId(client);
        Visit { client, at }
    }

    /// The share of failures that count, when `result` gives each millisecond's client and whether it fails.
    fn counted(mut result: impl FnMut(u32) -> (u32, bool)) -> f64 {
        let witnesses = Witnesses::default();
        witnesses.add_success(visit(2, 1));
        let (mut failures, mut counted) = (0, 0);
        for at in 1..60_000 {
            match result(at) {
                (client, false) => witnesses.add_success(visit(client, at)),
                (client, true) => {
                    failures += 1;
                    counted += u32::from(witnesses.add_failure(visit(client, at)));
                }
            }
        }
        f64::from(counted) / f64::from(failures)
    }

    #[test]
    fn a_flood_of_failures_does_not_count_beside_a_trickle_that_mostly_succeeds() {
        let flood_but_every = |gap| move |at| (1 + u32::from(at % gap == 0), at % gap != 0);
        assert_eq!(counted(flood_but_every(2)), 0.0);
        assert_eq!(counted(flood_but_every(9_000)), 0.0);
        let share = counted(|at| match at % 500 {
            0 => (2, at % 2_500 == 0),
            _ => (1, true),
        });
        assert!(share < 0.001, "{share}");
    }

    #[test]
    fn failures_that_clients_share_count_however_the_traffic_is_split() {
        for clients in [2, 3, 20, 5_000] {
            let share = counted(|at| (at % clients, at.wrapping_mul(0x9e37_79b9) % 10 < 6));
            assert!(share > 0.9, "{clients}: {share}");
        }
        let share = counted(|at| (1 + u32::from(at % 100 == 0), true));
        assert!(share > 0.99, "{share}");
    }

    #[test]
    fn a_lone_client_counts_until_it_keeps_another_out() {
        let witnesses = Witnesses::default();
        witnesses.add_success(visit(2, 1));
        assert!(!witnesses.add_failure(visit(1, MEMORY)));
        assert!(witnesses.add_failure(visit(1, MEMORY + 1)));
        witnesses.add_rejection(visit(1, 11_000), true);
        assert!(witnesses.add_failure(visit(1, 15_000)));
        witnesses.add_rejection(visit(2, 16_000), true);
        assert!(!witnesses.add_failure(visit(1, 20_000)));
        assert!(witnesses.add_failure(visit(2, 20_001)));
        assert!(witnesses.add_failure(visit(1, 25_000)));
    }

    #[test]
    fn after_an_outage_only_probes_tell_whose_doing_a_failed_probe_is() {
        for is_over in [true, false] {
            let witnesses = Witnesses::default();
            (1..20).for_each(|at| assert!(witnesses.add_failure(visit(1 + at % 2, at))));
            (20..30).for_each(|at| witnesses.add_rejection(visit(1 + at % 2, at), true));
            assert!(!witnesses.add_failure(visit(1, 5_000)));
            witnesses.add_rejection(visit(1, 5_001), false);
            match is_over {
                true => witnesses.add_success(visit(2, 5_002)),
                false => assert!(witnesses.add_failure(visit(2, 5_002))),
            }
            assert_eq!(witnesses.add_failure(visit(1, 5_003)), !is_over);
        }
    }

    #[test]
    fn an_ipv6_network_is_one_client() {
        let id = |address: &str| ClientId::from(address.parse::<IpAddr>().unwrap());
        assert!(id("2001:db8::1") == id("2001:db8::2"));
        assert!(id("2001:db8::1") != id("2001:db8:0:1::1"));
        assert!(id("::ffff:192.0.2.1") == id("192.0.2.1"));
    }
}
